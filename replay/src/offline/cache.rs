//! One server's shards, without the server.

use std::sync::Arc;

use shard::{
    Caller, Deadline, Keyspace, Layout, Object, PREFETCH_WINDOW, Rebalancer, Removal, Settings,
    Shard, Stored,
};

use super::Trial;
use crate::report::{Outcome, ShardOutcome};
use crate::{Chunk, Op, Request};

/// Any date would do. A real one gives deadlines the size that they have in a server.
const START_MS: u64 = 1_800_000_000_000;
/// As long as a value in a record can be.
static FILLER: [u8; shard::MAX_INLINE_VALUE_BYTES] = [b'x'; _];

/// A chunk, and which of its requests go to each shard.
pub struct Routed {
    chunk: Chunk,
    by_shard: Vec<Vec<u32>>,
}

impl Routed {
    pub fn new(chunk: Chunk, layout: &Layout) -> Self {
        let mut by_shard = vec![Vec::new(); layout.shards()];
        for ((key, _), index) in chunk.iter().zip(0..) {
            by_shard[layout.shard_of(key)].push(index);
        }
        Self { chunk, by_shard }
    }
}

pub struct Cache<'a> {
    trial: &'a Trial,
    layout: &'a Layout,
    shards: Vec<Box<Shard>>,
    peak_memory: Vec<u64>,
    rebalancer: Rebalancer,
    requests: u64,
}

impl<'a> Cache<'a> {
    pub fn new(trial: &'a Trial, layout: &'a Layout) -> Self {
        let shard = |(number, settings): (usize, &Settings)| {
            // Only rebalancing has a use for forecasts here.
            let forecast = settings.forecast && !trial.rebalanced.is_empty();
            Box::new(Shard::new(
                number,
                Settings { forecast, ..*settings },
                number as u64,
                START_MS,
            ))
        };
        let shards: Vec<_> = trial.shards.iter().enumerate().map(shard).collect();
        Self {
            trial,
            layout,
            peak_memory: vec![0; shards.len()],
            shards,
            rebalancer: Rebalancer::default(),
            requests: 0,
        }
    }

    pub fn used_memory(&self) -> u64 {
        self.shards.iter().map(|shard| shard.used_memory() as u64).sum()
    }

    /// Says whether the cache is still within `allowance` bytes.
    pub fn replay(&mut self, routed: &Routed, allowance: u64) -> bool {
        self.rebalancer.turn(&mut self.shards, &self.trial.rebalanced);
        let Routed { chunk, by_shard } = routed;
        let end_ms = START_MS + chunk.get(chunk.len() - 1).1.time_ms;
        for ((shard, indexes), peak) in
            self.shards.iter_mut().zip(by_shard).zip(&mut self.peak_memory)
        {
            for window in indexes.chunks(PREFETCH_WINDOW) {
                let requests = window.iter().map(|&index| chunk.get(index as usize));
                shard.prefetch(requests.clone().map(|(key, request)| (request.db.into(), key)));
                for (key, request) in requests {
                    shard.set_time(START_MS + request.time_ms);
                    let caller = Caller { db: request.db.into(), ..Caller::default() };
                    let held = std::slice::from_mut(shard);
                    apply(&mut Keyspace::new(held, self.layout, caller), key, request);
                }
                *peak = (*peak).max(shard.used_memory() as u64);
                drop(shard.take_garbage());
            }
            shard.set_time(end_ms);
            while shard.background_step() {}
        }
        self.requests += chunk.len() as u64;
        self.used_memory() <= allowance
    }

    pub fn finish(self) -> Outcome {
        let mut outcome = Outcome {
            maxmemory: self.trial.maxmemory(),
            policy: self.trial.policy.clone(),
            requests: self.requests,
            ..Outcome::default()
        };
        for (shard, peak_memory) in self.shards.iter().zip(self.peak_memory) {
            let report = shard.report();
            outcome.hits += report.stats.keyspace_hits;
            outcome.misses += report.stats.keyspace_misses;
            outcome.evictions += report.stats.evicted_keys;
            outcome.expiries += report.stats.expired_keys;
            outcome.refused_writes += report.stats.oom_rejections;
            outcome.shards.push(ShardOutcome {
                maxmemory: report.settings.maxmemory.unwrap_or(0),
                used_memory: report.used_memory as u64,
                peak_memory,
                keys: report.databases.iter().map(|database| database.keys as u64).sum(),
                evictions: report.stats.evicted_keys,
            });
        }
        outcome
    }
}

#[inline]
fn apply(keys: &mut Keyspace, key: &[u8], request: &Request) {
    let deadline = (request.ttl_ms > 0).then(|| keys.now() + request.ttl_ms);
    match request.op {
        Op::Fetch if keys.read(key).is_some() => {}
        Op::Fetch | Op::Write => {
            let len = request.value_bytes as usize;
            if keys.admit(key, len).is_ok() {
                keys.set(key, value(len), deadline.map_or(Deadline::Clear, Deadline::At));
            }
        }
        Op::Read => _ = keys.read(key),
        Op::Delete => _ = keys.remove(key, Removal::Del),
        Op::Expire => match deadline {
            Some(deadline) => keys.expire_at(key, deadline),
            None => keys.persist(key),
        },
    }
}

/// The budget counts a large value's capacity, so its pages need never be touched.
#[inline]
fn value(len: usize) -> Stored<'static> {
    match FILLER.get(..len) {
        Some(bytes) => bytes.into(),
        None => Stored::Heap(Object::String(Arc::new(Vec::with_capacity(len)))),
    }
}
