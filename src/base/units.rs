//! Figures as people read them.

/// A size as Redis prints it, such as `1.50M`.
pub fn human_bytes(bytes: u64) -> String {
    match bytes.max(1).ilog(1024) {
        0 => format!("{bytes}B"),
        power => {
            let unit = char::from(b"KMGTPE"[power as usize - 1]);
            format!("{:.2}{unit}", bytes as f64 / 1024_f64.powi(power as i32))
        }
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// A share for a reply, to a hundredth of a percent.
pub fn rounded(share: f64) -> f64 {
    (share * 1e4).round() / 1e4
}
