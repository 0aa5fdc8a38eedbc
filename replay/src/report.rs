//! What a replay found, as a table or as JSON.

use std::cmp::Reverse;

use serde_json::{Value, json};

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Zero is no limit.
    pub maxmemory: u64,
    pub policy: String,
    pub requests: u64,
    pub hits: u64,
    pub misses: u64,
    pub evictions: u64,
    pub expiries: u64,
    pub refused_writes: u64,
    /// The shards of an offline replay, or the servers of a live one.
    pub shards: Vec<ShardOutcome>,
}

#[derive(Clone, Copy, Debug)]
pub struct ShardOutcome {
    pub maxmemory: u64,
    pub used_memory: u64,
    pub peak_memory: u64,
    pub keys: u64,
    pub evictions: u64,
}

impl Outcome {
    /// Of the reads. It is zero if there were none.
    pub fn hit_ratio(&self) -> f64 {
        self.hits as f64 / (self.hits + self.misses).max(1) as f64
    }

    /// The numbers of the fullest and the emptiest shard. Among full shards, evictions decide.
    fn extremes(&self) -> [usize; 2] {
        let fullness = |&number: &usize| {
            let shard = self.shards[number];
            (shard.percent_full(), shard.evictions, shard.used_memory, Reverse(number))
        };
        let numbers = 0..self.shards.len();
        [numbers.clone().max_by_key(fullness), numbers.min_by_key(fullness)]
            .map(|number| number.expect("a cache has a shard"))
    }

    fn to_json(&self) -> Value {
        let [fullest, emptiest] = self.extremes().map(|number| {
            let shard = self.shards[number];
            json!({
                "shard": number,
                "maxmemory": shard.maxmemory,
                "used_memory": shard.used_memory,
                "keys": shard.keys,
                "evictions": shard.evictions,
            })
        });
        json!({
            "maxmemory": self.maxmemory,
            "policy": self.policy,
            "hit_ratio": self.hit_ratio(),
            "requests": self.requests,
            "hits": self.hits,
            "misses": self.misses,
            "evictions": self.evictions,
            "expiries": self.expiries,
            "refused_writes": self.refused_writes,
            "keys": self.shards.iter().map(|shard| shard.keys).sum::<u64>(),
            "used_memory": self.shards.iter().map(|shard| shard.used_memory).sum::<u64>(),
            "shards": self.shards.len(),
            "fullest_shard": fullest,
            "emptiest_shard": emptiest,
        })
    }

    fn row(&self) -> [String; TITLES.len()] {
        let [fullest, emptiest] = self.extremes().map(|number| {
            let shard = self.shards[number];
            let share = shard.percent_full().map(|percent| format!(" ({percent}%)"));
            format!("#{number} {}{}", memory_size(shard.used_memory), share.unwrap_or_default())
        });
        [
            if self.maxmemory == 0 { "no limit".into() } else { memory_size(self.maxmemory) },
            self.policy.clone(),
            format!("{:.2}%", 100.0 * self.hit_ratio()),
            self.evictions.to_string(),
            self.expiries.to_string(),
            self.refused_writes.to_string(),
            fullest,
            emptiest,
        ]
    }
}

impl ShardOutcome {
    fn percent_full(&self) -> Option<u64> {
        let share = self.used_memory as f64 / self.maxmemory as f64;
        (self.maxmemory > 0).then(|| (100.0 * share).round() as u64)
    }
}

const TITLES: [&str; 8] = [
    "maxmemory",
    "policy",
    "hit ratio",
    "evictions",
    "expiries",
    "refused",
    "fullest shard",
    "emptiest shard",
];
const LEFT_ALIGNED: [usize; 3] = [1, 6, 7];

pub fn json(outcomes: &[Outcome]) -> String {
    format!("{:#}\n", outcomes.iter().map(Outcome::to_json).collect::<Value>())
}

pub fn table(outcomes: &[Outcome]) -> String {
    let titles = [TITLES.map(String::from)];
    let rows: Vec<_> = titles.into_iter().chain(outcomes.iter().map(Outcome::row)).collect();
    let line = |row: &[String; _]| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let width = rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
            match LEFT_ALIGNED.contains(&column) {
                true => format!("{cell:<width$}"),
                false => format!("{cell:>width$}"),
            }
        });
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// In the config's units, rounded up to a decimal where it is not whole.
pub fn memory_size(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024).min(3);
    let tenths = (10 * u128::from(bytes)).div_ceil(1 << (10 * power));
    format!("{}{}", tenths as f64 / 10.0, ["b", "kb", "mb", "gb"][power as usize])
}
