//! Outcomes as JSON.

use serde_json::{Value, json};

use super::Outcome;
use crate::traffic::Reading;

/// An array with an object for each outcome.
pub fn outcomes(outcomes: &[Outcome], reading: &Reading, has_timelines: bool) -> String {
    let object = |outcome| object(outcome, reading, has_timelines);
    format!("{:#}\n", outcomes.iter().map(object).collect::<Value>())
}

fn object(outcome: &Outcome, reading: &Reading, has_timeline: bool) -> Value {
    let seconds = |ms: u64| ms as f64 / 1000.0;
    let shard = |number: usize| {
        let shard = outcome.shards[number];
        json!({
            "shard": number,
            "maxmemory": shard.maxmemory,
            "used_memory": shard.used_memory,
            "keys": shard.keys,
            "evictions": shard.evictions,
            "reads": shard.reads,
            "hit_ratio": shard.hit_ratio(),
            "full_after_seconds": shard.filled_ms.map(seconds),
            "gone": shard.is_gone,
        })
    };
    let ([fullest, emptiest], reads) = (outcome.extremes().map(shard), outcome.reads);
    let mut object = json!({
        "maxmemory": outcome.maxmemory,
        "policy": outcome.policy,
        "hit_ratio": reads.hit_ratio(),
        "byte_hit_ratio": reads.byte_hit_ratio,
        "hangs_on": Value::from_iter(outcome.doubts.iter().map(<&str>::from)),
        "hit_ratio_range": outcome.range,
        "requests": outcome.requests,
        "span_seconds": seconds(reading.totals.span_ms),
        "guessed_share": reading.guesses.share(),
        "hits": reads.hits,
        "misses": reads.misses,
        "first_reads": reads.first_reads,
        "evictions": outcome.evictions,
        "expiries": outcome.expiries,
        "refused_writes": outcome.refused_writes,
        "keys": outcome.keys(),
        "used_memory": outcome.shards.iter().map(|shard| shard.used_memory).sum::<u64>(),
        "shards": outcome.first_shards,
        "fullest_shard": fullest,
        "emptiest_shard": emptiest,
        "per_shard": Value::from_iter((0..outcome.shards.len()).map(shard)),
    });
    if has_timeline {
        object["timeline"] =
            outcome.timeline.iter().map(|&(ms, ratio)| json!([seconds(ms), ratio])).collect();
    }
    object
}
