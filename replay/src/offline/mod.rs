//! Replaying a trace through real shards, for many configurations at once.
//!
//! The calling thread reads the trace once and sorts each chunk by shard. Worker threads share the
//! chunks, each running its part of the caches.

mod cache;

use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::{Result, ensure};
use shard::{Layout, Settings};

use self::cache::{Cache, Routed};
use crate::report::{Outcome, memory_size};
use crate::{Source, Stream};

const CHUNKS_IN_FLIGHT: usize = 4;

/// One configuration to try.
#[derive(Clone)]
pub struct Trial {
    /// What the outcome is labelled with.
    pub policy: String,
    pub shards: Vec<Settings>,
}

impl Trial {
    /// The sum of the shards' limits, or 0 if any has none.
    pub fn maxmemory(&self) -> u64 {
        self.shards.iter().map(|shard| shard.maxmemory).sum::<Option<u64>>().unwrap_or(0)
    }
}

pub struct Replayer<'a> {
    pub source: &'a dyn Source,
    pub layout: &'a Layout,
    pub threads: usize,
    /// The memory that the caches of one pass may take together.
    pub allowance: u64,
    pub progress: &'a dyn Fn(Option<f64>),
}

impl Replayer<'_> {
    /// The trials' outcomes, in order. It takes one pass over the trace for each of [`passes`].
    pub fn run(&self, trials: &[Trial]) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for pass in passes(trials, self.allowance) {
            outcomes.extend(self.run_pass(pass)?);
        }
        Ok(outcomes)
    }

    pub(crate) fn open(&self) -> Result<Stream<'_>> {
        self.source.open(self.progress)
    }

    fn run_pass(&self, trials: &[Trial]) -> Result<Vec<Outcome>> {
        let mut caches: Vec<_> =
            trials.iter().map(|trial| Cache::new(trial, self.layout)).collect();
        let mut shares: Vec<_> = (0..self.threads.min(trials.len())).map(|_| Vec::new()).collect();
        for (cache, worker) in caches.iter_mut().zip((0..shares.len()).cycle()) {
            shares[worker].push(cache);
        }
        let allowance = self.allowance;
        thread::scope(|scope| {
            let spawn = |mut share: Vec<_>| {
                let (sender, chunks) = sync_channel::<Arc<Routed>>(CHUNKS_IN_FLIGHT);
                scope.spawn(move || {
                    let replay = |chunk: Arc<Routed>| {
                        share
                            .iter_mut()
                            .all(|cache: &mut &mut Cache| cache.replay(&chunk, allowance))
                    };
                    chunks.iter().all(replay)
                });
                sender
            };
            let workers: Vec<_> = shares.into_iter().map(spawn).collect();
            for chunk in self.open()? {
                let routed = Arc::new(Routed::new(chunk?, self.layout));
                if workers.iter().any(|worker| worker.send(routed.clone()).is_err()) {
                    break;
                }
            }
            anyhow::Ok(())
        })?;
        ensure!(
            caches.iter().all(|cache| cache.used_memory() <= allowance),
            "a cache has outgrown the {} that this machine can spare; replay a sample of the keys \
             against a limit smaller by the same factor",
            memory_size(allowance)
        );
        Ok(caches.into_iter().map(Cache::finish).collect())
    }
}

/// Splits the trials into runs whose limits fit the allowance together.
pub fn passes(mut trials: &[Trial], allowance: u64) -> impl Iterator<Item = &[Trial]> {
    std::iter::from_fn(move || {
        let mut total = 0_u64;
        let fits = |trial: &&Trial| {
            total = total
                .saturating_add(Some(trial.maxmemory()).filter(|&n| n > 0).unwrap_or(allowance));
            total <= allowance
        };
        let len = trials.iter().take_while(fits).count().max(1);
        trials.split_off(..len)
    })
}
