//! One server's shards, without the server.

use std::sync::Arc;

use shard::{
    Caller, Deadline, Keyspace, Layout, Object, PREFETCH_WINDOW, Removal, Report, Settings, Shard,
    Stored, configure_all,
};

use super::Trial;
use crate::report::{Outcome, ShardOutcome};
use crate::{Chunk, Op, Request};

/// Any date would do. A real one gives deadlines the size that they have in a server.
const START_MS: u64 = 1_800_000_000_000;
/// Shards that lend compare their victims' ages, so they take turns after about so many requests.
const LENDING_SPAN_PER_SHARD: usize = 64;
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
            by_shard[layout.shard_of(0, key)].push(index);
        }
        Self { chunk, by_shard }
    }
}

pub struct Cache<'a> {
    trial: &'a Trial,
    layout: &'a Layout,
    shards: Vec<Box<Shard>>,
    peak_memory: Vec<u64>,
    requests: u64,
}

impl<'a> Cache<'a> {
    pub fn new(trial: &'a Trial, layout: &'a Layout) -> Self {
        let settings = trial.shards.iter().map(|&of| Settings { forecast: false, ..of });
        let settings: Vec<_> = settings.collect();
        let shard =
            |number| Box::new(Shard::new(number, settings[number], number as u64, START_MS));
        let mut shards: Vec<_> = (0..settings.len()).map(shard).collect();
        configure_all(&mut shards, &settings);
        Self { trial, layout, peak_memory: vec![0; shards.len()], shards, requests: 0 }
    }

    pub fn used_memory(&self) -> u64 {
        self.shards.iter().map(|shard| shard.used_memory() as u64).sum()
    }

    /// Says whether the cache is still within `allowance` bytes.
    pub fn replay(&mut self, routed: &Routed, allowance: u64) -> bool {
        let Routed { chunk, by_shard } = routed;
        let lends = self.trial.shards.iter().any(|shard| shard.lends);
        let span = if lends { LENDING_SPAN_PER_SHARD * by_shard.len() } else { chunk.len() };
        let mut pending: Vec<_> = by_shard.iter().map(Vec::as_slice).collect();
        for start in (0..chunk.len()).step_by(span) {
            let end = chunk.len().min(start + span);
            for (number, pending) in pending.iter_mut().enumerate() {
                let indexes;
                (indexes, *pending) =
                    pending.split_at(pending.partition_point(|&at| (at as usize) < end));
                self.run(number, chunk, indexes);
            }
            let end_ms = START_MS + chunk.get(end - 1).1.time_ms;
            self.shards.iter_mut().for_each(|shard| shard.set_time(end_ms));
            // One shard's work may summon another.
            while self.shards.iter_mut().fold(false, |any, shard| shard.background_step() | any) {}
            self.shards.iter_mut().for_each(|shard| drop(shard.take_summons()));
        }
        self.requests += chunk.len() as u64;
        self.used_memory() <= allowance
    }

    fn run(&mut self, number: usize, chunk: &Chunk, indexes: &[u32]) {
        let (shard, peak) = (&mut self.shards[number], &mut self.peak_memory[number]);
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
            shard.balance();
            drop(shard.take_garbage());
        }
    }

    pub fn finish(self) -> Outcome {
        let mut outcome = Outcome {
            maxmemory: self.trial.maxmemory(),
            policy: self.trial.policy.clone(),
            requests: self.requests,
            ..Outcome::default()
        };
        for (report, peak_memory) in Report::of_all(&self.shards).iter().zip(self.peak_memory) {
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
