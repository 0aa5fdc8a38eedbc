//! The checks that name a key or a prefix. They see only what the caller may.

use super::Patient;
use crate::base::{human_bytes, percent};
use crate::catalog::quoted;
use crate::commands::explain::{Busy, Inquiry};

/// A key is outsized with this share of the limit, or of the memory in use if there is none.
const OUTSIZED_SHARE: f64 = 0.1;
const MIN_OUTSIZED_BYTES: usize = 1 << 20;
/// A key or a tag is too hot with this share of its shard's commands, and this many a second.
const HOT_SHARE: f64 = 0.5;
const MIN_HOT_RATE: f64 = 1000.0;
/// A prefix is idle with this share of the memory, and so many times less of the hits.
const IDLE_PREFIX_SHARE: f64 = 0.25;
const IDLE_PREFIX_FACTOR: f64 = 5.0;
const MIN_HITS: f64 = 1000.0;

pub const CHECKS: &[fn(&Patient, &mut Inquiry) -> Option<String>] =
    &[outsized_key, hot_spot, idle_prefix];

fn outsized_key(patient: &Patient, inquiry: &mut Inquiry) -> Option<String> {
    let big = inquiry.largest(1).pop().filter(|big| big.bytes >= MIN_OUTSIZED_BYTES)?;
    let share = big.bytes as f64 / patient.limit.unwrap_or(patient.used_bytes).max(1) as f64;
    (share >= OUTSIZED_SHARE).then(|| {
        format!(
            "the {} {} in database {} takes {}, which is {} of its {}. Split or trim that key; \
             SHARD BIGKEYS lists the next largest.",
            big.type_name,
            quoted(&big.key),
            big.db,
            human_bytes(big.bytes as u64),
            percent(share),
            if patient.limit.is_some() { "limit" } else { "memory" },
        )
    })
}

/// With one shard, spreading the commands would gain nothing.
fn hot_spot(patient: &Patient, inquiry: &mut Inquiry) -> Option<String> {
    let is_hot = |Busy { hot, .. }: &Busy| {
        patient.all_reports.len() > 1
            && hot.share >= HOT_SHARE
            && hot.commands_per_second >= MIN_HOT_RATE
    };
    let (keys, tags) = inquiry.busiest();
    let (Busy { shard, hot }, subject, remedy) = match keys.iter().find(|busy| is_hot(busy)) {
        Some(busy) => (busy, format!("key {}", quoted(&busy.hot.key)), "Cache it in the clients"),
        None => {
            let busy = tags.iter().find(|busy| is_hot(busy))?;
            (busy, format!("hash tag {}", quoted(busy.hot.tag()?)), "Use finer tags")
        }
    };
    Some(format!(
        "the {subject} gets {:.0} commands a second, which is {} of those of shard {shard}, and \
         more shards would not share them. {remedy}; SHARD HOTKEYS lists the next busiest.",
        hot.commands_per_second,
        percent(hot.share),
    ))
}

fn idle_prefix(patient: &Patient, inquiry: &mut Inquiry) -> Option<String> {
    let (prefixes, all) = (patient.stats.evicted_keys > 0).then(|| inquiry.prefixes())?;
    prefixes.iter().filter(|(prefix, _)| !prefix.is_empty()).find_map(|(prefix, figures)| {
        let (memory, hits) = (figures.bytes / all.bytes, figures.hits / all.hits);
        let is_idle = memory >= IDLE_PREFIX_SHARE && hits * IDLE_PREFIX_FACTOR < memory;
        (is_idle && all.hits >= MIN_HITS).then(|| {
            format!(
                "keys that start with {} have {} of the memory and only {} of the hits, while keys \
                 are evicted. Give them a shorter TTL, or a shard with a limit of its own; SHARD \
                 PREFIXES has the figures.",
                quoted(prefix),
                percent(memory),
                percent(hits),
            )
        })
    })
}
