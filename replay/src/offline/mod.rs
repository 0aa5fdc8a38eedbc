//! Replaying traffic through real shards, for many configurations at once.
//!
//! The calling thread reads the traffic once. Worker threads share its chunks, each running its
//! part of the simulations.

mod changes;
mod shards;
mod simulation;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::{Context, Result, ensure};
use shard::{Layout, Settings};

pub use self::changes::Change;
use self::changes::Stage;
pub(crate) use self::shards::{Losses, Shards};
use self::simulation::Simulation;
use crate::peer::Server;
use crate::report::{Outcome, duration};
use crate::traffic::{Sample, Traffic, outgrown};
use crate::{Chunk, Progress, Request};

const CHUNKS_IN_FLIGHT: usize = 4;

/// One configuration to try.
#[derive(Clone)]
pub struct Trial {
    pub server: Server,
    /// What the outcome is labelled with.
    pub policy: String,
    pub layout: Layout,
    pub shards: Vec<Settings>,
    /// With 1 or -1, sizes that are guessed are taken at their largest or their smallest.
    pub lean: i32,
}

impl Trial {
    /// The sum of the shards' limits, or 0 if any has none.
    pub fn maxmemory(&self) -> u64 {
        self.shards.iter().map(|shard| shard.maxmemory).sum::<Option<u64>>().unwrap_or(0)
    }

    /// Its shards, of which there will be `most_shards` in the end.
    pub(crate) fn build(&self, most_shards: usize, sample: Sample, start_ms: u64) -> Shards {
        let peer = self.server.peer().map(|peer| (peer, most_shards > 1));
        Shards::new(self.first_stage(), peer, sample, start_ms)
    }

    fn first_stage(&self) -> Stage {
        Stage {
            layout: self.layout.clone(),
            shards: self.shards.clone(),
            gone: Vec::new(),
            emptied: None,
        }
    }

    /// The stage that each change leads to.
    fn stages(&self, changes: &[(u64, Change)]) -> Result<VecDeque<(u64, Stage)>> {
        let (first, mut stages) = (self.first_stage(), VecDeque::<(u64, Stage)>::new());
        for &(at_ms, change) in changes {
            let next = stages.back().map_or(&first, |last| &last.1).after(change);
            stages.push_back((
                at_ms,
                next.with_context(|| format!("{change} at {}", duration(at_ms)))?,
            ));
        }
        Ok(stages)
    }
}

/// What happens in every trial, at times since the start.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Nothing before this is counted.
    pub warmup_ms: u64,
    /// In order of time.
    pub changes: Vec<(u64, Change)>,
}

impl Plan {
    /// Fails if the trace, which lasted `span_ms`, ended too soon.
    pub(crate) fn check(&self, span_ms: u64) -> Result<()> {
        let span = duration(span_ms);
        ensure!(
            self.warmup_ms <= span_ms,
            "the trace spans {span}, so the warm-up leaves nothing to count"
        );
        self.changes.iter().try_for_each(|&(at_ms, change)| {
            ensure!(
                at_ms <= span_ms,
                "the trace spans {span}, and ends before {change} at {}",
                duration(at_ms)
            );
            Ok(())
        })
    }
}

pub struct Replayer<'a> {
    pub traffic: &'a Traffic,
    pub plan: &'a Plan,
    pub threads: usize,
    /// The memory that the simulations of one pass may take together.
    pub allowance: u64,
    pub progress: Progress<'a>,
}

impl Replayer<'_> {
    /// The trials' outcomes, in order. It reads the traffic once for each of [`passes`].
    pub fn run(&self, trials: &[Trial]) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for pass in passes(trials, self.traffic.sample, self.allowance) {
            outcomes.extend(self.run_pass(pass)?);
        }
        Ok(outcomes)
    }

    fn run_pass(&self, trials: &[Trial]) -> Result<Vec<Outcome>> {
        let pass = self.traffic.begin()?;
        let begin = |trial| Simulation::new(trial, self.plan, self.traffic.sample, pass.start_ms);
        let mut simulations = trials.iter().map(begin).collect::<Result<Vec<_>>>()?;
        let mut shares: Vec<_> = (0..self.threads.min(trials.len())).map(|_| Vec::new()).collect();
        for (simulation, worker) in simulations.iter_mut().zip((0..shares.len()).cycle()) {
            shares[worker].push(simulation);
        }
        let allowance = self.allowance;
        thread::scope(|scope| {
            let spawn = |mut share: Vec<_>| {
                let (sender, chunks) = sync_channel::<Arc<Chunk<Request>>>(CHUNKS_IN_FLIGHT);
                let mut replay = move |chunk: Arc<_>| {
                    share.iter_mut().all(|it: &mut &mut Simulation| it.replay(&chunk, allowance))
                };
                scope.spawn(move || chunks.iter().all(&mut replay));
                sender
            };
            let workers: Vec<_> = shares.into_iter().map(spawn).collect();
            pass.run(self.progress, |chunk| {
                let chunk = Arc::new(chunk);
                ensure!(
                    workers.iter().all(|it| it.send(chunk.clone()).is_ok()),
                    outgrown(allowance)
                );
                Ok(())
            })
        })?;
        ensure!(simulations.iter().all(|it| it.real_bytes() <= allowance), outgrown(allowance));
        let totals = self.traffic.reading().totals;
        self.plan.check(totals.span_ms)?;
        let finish = |it: Simulation| Outcome { requests: totals.requests, ..it.finish() };
        Ok(simulations.into_iter().map(finish).collect())
    }
}

/// Splits the trials into runs whose limits fit the allowance together.
pub fn passes(
    mut trials: &[Trial],
    sample: Sample,
    allowance: u64,
) -> impl Iterator<Item = &[Trial]> {
    std::iter::from_fn(move || {
        let mut total = 0_u64;
        let fits = |trial: &&Trial| {
            // A model's own records take about as much again as the keys.
            let copies = 1 + u64::from(trial.server != Server::Slotcache);
            let bytes = Some(trial.maxmemory()).filter(|&limit| limit > 0);
            let bytes =
                bytes.map_or(allowance, |limit| sample.part_of(limit).saturating_mul(copies));
            total = total.saturating_add(bytes);
            total <= allowance
        };
        let len = trials.iter().take_while(fits).count().max(1);
        trials.split_off(..len)
    })
}

/// Without the bookkeeping that only an operator's questions need.
pub(crate) fn quiet(settings: Settings) -> Settings {
    Settings { forecast: false, explains: false, ..settings }
}
