//! Figures as people read them.

use jiff::SignedDuration;

/// In the config's units, rounded up to a decimal where it is not whole.
pub fn memory_size(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024).min(3);
    let tenths = (10 * u128::from(bytes)).div_ceil(1 << (10 * power));
    format!("{}{}", tenths as f64 / 10.0, ["b", "kb", "mb", "gb"][power as usize])
}

/// As in `850ms`, `4.2s` or `1h 5m 3s`.
pub fn duration(ms: u64) -> String {
    match ms {
        1..1000 => format!("{ms}ms"),
        ..60_000 => format!("{}s", (ms as f64 / 100.0).round() / 10.0),
        _ => format!("{:#}", SignedDuration::from_secs((ms / 1000) as i64)),
    }
}

/// In milliseconds, from what [`duration`] writes or from a number of seconds.
pub fn parse_duration(text: &str) -> Option<u64> {
    let duration = match text.parse::<f64>() {
        Ok(seconds) => SignedDuration::try_from_secs_f64(seconds).ok()?,
        Err(_) => text.parse().ok()?,
    };
    duration.as_millis().try_into().ok()
}

pub fn percent(share: f64, decimals: usize) -> String {
    format!("{:.decimals$}%", 100.0 * share)
}
