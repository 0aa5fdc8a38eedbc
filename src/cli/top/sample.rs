//! The parts of one `INFO` reply that `top` shows.

use std::time::Duration;

use proto::Fields;
use shard::Policy;

const COUNTERS: [&str; 6] = [
    "commands",
    "keyspace_hits",
    "keyspace_misses",
    "evicted_keys",
    "expired_keys",
    "oom_rejections",
];

pub struct Sample {
    pub version: String,
    pub run_id: String,
    /// By the server's clock, so that a slow reply does not bend the rates.
    pub time: Duration,
    pub uptime_seconds: u64,
    pub clients: u64,
    pub resident_bytes: u64,
    pub compressed_keys: u64,
    pub compression_saved_bytes: u64,
    pub compression_time: Duration,
    /// The busiest key, in words. It comes from `SHARD HOTKEYS`.
    pub hottest: Option<String>,
    /// The whole server, then each shard.
    pub rows: Vec<Figures>,
}

pub struct Figures {
    pub name: Option<String>,
    /// Absent where the shards' policies differ.
    pub policy: Option<Policy>,
    pub keys: u64,
    pub used_bytes: u64,
    /// 0 for none.
    pub limit_bytes: u64,
    /// As a share of one CPU.
    pub thread_load: f64,
    pub forecast: Option<Outlook>,
    /// In the order of [`COUNTERS`].
    pub counters: [u64; COUNTERS.len()],
}

#[derive(Clone, Copy)]
pub enum Outlook {
    WarmingUp,
    /// The hit ratios that are forecast for multiples of the limit.
    Ready {
        half: f64,
        present: f64,
        twice: f64,
    },
}

impl Outlook {
    fn parse(line: &str) -> Option<Self> {
        let line = Fields::of_list(line);
        let [half, present, twice] = ["limit_x0.5", "limit_x1", "limit_x2"].map(|of| line.get(of));
        let ready = Self::Ready { half: half?, present: present?, twice: twice? };
        Some(if line.get("warming_up") == Some(1) { Self::WarmingUp } else { ready })
    }
}

impl Sample {
    pub fn parse(info: &str) -> Option<Self> {
        let info = Fields::of_lines(info);
        let lines = (0..).map_while(|number| info.text(&format!("shard{number}")));
        let shards = lines.map(|line| Figures::parse(Fields::of_list(line)));
        let mut rows = shards.collect::<Option<Vec<_>>>()?;
        for (number, row) in rows.iter_mut().enumerate() {
            row.forecast = info.text(&format!("forecast{number}")).and_then(Outlook::parse);
        }
        let forecast = info.text("forecast_total").and_then(Outlook::parse);
        rows.insert(0, Figures { forecast, ..Figures::total(&rows)? });
        Some(Self {
            version: info.get::<String>("slotcache_version")?.escape_debug().to_string(),
            run_id: info.get("run_id")?,
            time: Duration::from_micros(info.get("server_time_usec")?),
            uptime_seconds: info.get("uptime_in_seconds")?,
            clients: info.get("connected_clients")?,
            resident_bytes: info.get("used_memory_rss")?,
            compressed_keys: info.get("compressed_keys").unwrap_or(0),
            compression_saved_bytes: info.get("compression_saved_bytes").unwrap_or(0),
            compression_time: Duration::from_micros(info.get("compression_cpu_usec").unwrap_or(0)),
            hottest: None,
            rows,
        })
    }
}

impl Figures {
    fn parse(line: Fields) -> Option<Self> {
        Some(Self {
            name: line.text("name").map(|name| name.escape_debug().to_string()),
            policy: line.get("maxmemory_policy"),
            keys: line.get("keys")?,
            used_bytes: line.get("used_memory")?,
            limit_bytes: line.get("maxmemory")?,
            thread_load: line.get("thread_load")?,
            forecast: None,
            counters: COUNTERS.map(|name| line.get(name).unwrap_or(0)),
        })
    }

    fn total(shards: &[Self]) -> Option<Self> {
        let sum =
            |figure: &dyn Fn(&Self) -> u64| shards.iter().map(figure).fold(0, u64::saturating_add);
        let policy = shards.first()?.policy;
        let is_limited = shards.iter().all(|shard| shard.limit_bytes > 0);
        Some(Self {
            name: None,
            policy: policy.filter(|_| shards.iter().all(|shard| shard.policy == policy)),
            keys: sum(&|shard| shard.keys),
            used_bytes: sum(&|shard| shard.used_bytes),
            limit_bytes: if is_limited { sum(&|shard| shard.limit_bytes) } else { 0 },
            thread_load: shards.iter().map(|of| of.thread_load).sum(),
            forecast: None,
            counters: std::array::from_fn(|index| sum(&|shard| shard.counters[index])),
        })
    }
}
