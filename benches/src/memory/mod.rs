//! Memory, expiry and idle cost.
//!
//! A scenario runs once for each contender, on a fresh server that shares two CPUs with the
//! client unless it says otherwise. What it sends is bounded, so that a server with no defence
//! against it still stays under 2 GB.

mod clients;
mod collections;
mod databases;
mod expiry;
mod footprint;
mod limit;
mod sizes;

use anyhow::Result;

use crate::probe;
use crate::scenario::{Figure, Figures, Scenario};
use crate::server::{Contender, Launch, Server};
use crate::speed::{SET, SET_EX};

const MB: u64 = 1 << 20;

pub fn scenarios() -> Vec<Scenario> {
    let per_key = |kind, template, keys: u32, value_bytes, target| {
        let name = format!("per-key/{kind}/{}m/{value_bytes}b", f64::from(keys) / 1e6);
        Scenario::new(&name, move |contender| {
            footprint::per_key(contender, template, keys, value_bytes, target)
        })
    };
    let mut scenarios = Vec::new();
    for (kind, template, target) in [("no-ttl", SET, 18.0), ("ttl", SET_EX, 24.0)] {
        for value_bytes in [10, 33, 64, 100] {
            scenarios.push(per_key(kind, template, 1_000_000, value_bytes, target));
        }
        for keys in [1_300_000, 2_200_000, 5_000_000] {
            scenarios.push(per_key(kind, template, keys, 64, target));
        }
    }
    for (kind, template, target) in [
        ("set", "SADD {key} {member}{value}", 12.0),
        ("hash", "HSET {key} {member} {value}", 14.0),
        ("sorted-set", "ZADD {key} 0.{other}7 {member}{value}", 30.0),
    ] {
        for (keys, members, bytes) in [12, 20, 36, 65, 100]
            .map(|bytes| (1, 1_000_000, bytes))
            .into_iter()
            .chain([(1, 1_400_000, 100), (1, 5_000_000, 20), (1000, 1000, 20)])
        {
            let name = format!("per-member/{kind}/{keys}x{members}/{bytes}b");
            scenarios.push(Scenario::new(&name, move |contender| {
                footprint::per_member(contender, template, (keys, members), bytes, target)
            }));
        }
    }
    for fields in [8, 100, 5000] {
        scenarios.push(Scenario::new(
            &format!("collections/shifting-fields/{fields}"),
            move |contender| collections::shifting_fields(contender, fields),
        ));
    }
    scenarios.extend(sizes::scenarios());
    scenarios.extend([
        per_key("ttl", SET_EX, 1_000_000, 1030, 24.0 + 0.04 * 1030.0),
        Scenario::new("collections/thinned-hashes", collections::thinned_hashes),
        Scenario::new("growth", footprint::growth),
        Scenario::new("limit/shifting-sizes", limit::shifting_sizes),
        Scenario::new("limit/lowered", limit::lowered),
        Scenario::new("limit/large-write/1-shard", |contender| limit::large_write(contender, 1)),
        Scenario::new("limit/large-write/16-shards", |contender| limit::large_write(contender, 16)),
        Scenario::new("databases/16-shards", |contender| databases::mixed_sizes(contender, 16)),
        Scenario::new("databases/64-shards", |contender| databases::mixed_sizes(contender, 64)),
        Scenario::new("databases/10000", databases::ten_thousand),
        Scenario::new("limit/table-growth", limit::table_growth),
        Scenario::new("limit/few-volatile", limit::few_volatile),
        Scenario::new("expiry/few-among-many", expiry::few_among_many),
        Scenario::new("expiry/one-deadline", expiry::one_deadline),
        Scenario::new("expiry/room/lru", |contender| expiry::room(contender, "allkeys-lru")),
        Scenario::new("expiry/room/noeviction", |contender| expiry::room(contender, "noeviction")),
        Scenario::new("expiry/sampler-cost", expiry::sampler_cost),
        Scenario::new("idle", expiry::idle),
        Scenario::new("clients/oversized-set", clients::oversized_set),
        Scenario::new("clients/never-reads", clients::never_reads),
        Scenario::new("clients/unsent-lengths", clients::unsent_lengths),
        Scenario::new("clients/5000-idle", clients::many_idle),
        Scenario::new("clients/long-pipeline", clients::long_pipeline),
    ]);
    scenarios.iter_mut().for_each(|scenario| scenario.name.insert_str(0, "memory/"));
    scenarios
}

fn start_lru(contender: &Contender, maxmemory: u64) -> Result<Server> {
    let flags = &format!("--maxmemory {maxmemory} --maxmemory-policy allkeys-lru");
    contender.start(Launch { flags, ..Launch::DEFAULT })
}
