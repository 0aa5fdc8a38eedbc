//! One trial under way: the order in which its requests run, and what they come to.

use std::collections::VecDeque;

use anyhow::Result;
use shard::PREFETCH_WINDOW;

use super::changes::Stage;
use super::shards::{Losses, Shards};
use super::{Plan, Trial};
use crate::report::Outcome;
use crate::tally::{Counts, Tally};
use crate::traffic::Sample;
use crate::{Chunk, MAX_VALUE_BYTES, Op, Request};

/// Shards that lend compare their victims' ages, so they take turns after about so many requests.
const LENDING_SPAN_PER_SHARD: usize = 64;

#[derive(Clone, Default)]
struct Record {
    /// The indexes of the requests that wait for the shard.
    queue: Vec<u32>,
    peak_memory: u64,
    /// When it first evicted a key or refused a write.
    filled_ms: Option<u64>,
    before_counting: Losses,
    reads: u64,
    hits: u64,
}

pub struct Simulation<'a> {
    trial: &'a Trial,
    sample: Sample,
    shards: Shards,
    /// One for each shard.
    records: Vec<Record>,
    /// Each with the time at which it begins.
    later_stages: VecDeque<(u64, Stage)>,
    /// When the warm-up ends, until it has.
    warmup_ms: Option<u64>,
    tally: Tally,
}

impl<'a> Simulation<'a> {
    pub fn new(trial: &'a Trial, plan: &Plan, sample: Sample, start_ms: u64) -> Result<Self> {
        let later_stages = trial.stages(&plan.changes)?;
        let most_shards = later_stages.back().map_or(trial.shards.len(), |it| it.1.shards.len());
        Ok(Self {
            trial,
            sample,
            shards: trial.build(most_shards, sample, start_ms),
            records: vec![Record::default(); most_shards],
            later_stages,
            warmup_ms: Some(plan.warmup_ms),
            tally: Tally::default(),
        })
    }

    pub fn real_bytes(&self) -> u64 {
        self.shards.real_bytes()
    }

    /// Requests run in spans, shard by shard, which keeps each key's requests in order. A span ends
    /// before a command on several keys, and at any time when something else is due. It stops
    /// early, and returns false, if the shards outgrow `allowance` bytes.
    pub fn replay(&mut self, chunk: &Chunk<Request>, allowance: u64) -> bool {
        let mut next = 0;
        while next < chunk.len() && self.real_bytes() <= allowance {
            let (key, first) = chunk.get(next);
            let due_ms = if first.op == Op::Load { u64::MAX } else { self.catch_up(first.time_ms) };
            if let Some(command) = first.command_across_keys() {
                self.shards.serve_across(key, first, command);
                next += 1;
            } else {
                next = self.enqueue(chunk, next, due_ms);
                (0..self.shards.len()).for_each(|number| self.run_queue(number, chunk));
            }
            let time_ms = chunk.get(next - 1).1.time_ms;
            self.shards.settle(time_ms);
            (0..self.shards.len()).for_each(|number| self.observe(number, time_ms));
        }
        self.real_bytes() <= allowance
    }

    /// Does what is due by a time, and returns when the next thing is.
    fn catch_up(&mut self, time_ms: u64) -> u64 {
        if self.warmup_ms.take_if(|&mut end_ms| end_ms <= time_ms).is_some() {
            for number in 0..self.shards.len() {
                self.records[number].before_counting = self.shards.losses(number);
            }
        }
        while let Some((_, stage)) = self.later_stages.pop_front_if(|it| it.0 <= time_ms) {
            self.shards.enter(stage, time_ms);
        }
        let next_stage_ms = self.later_stages.front().map(|it| it.0);
        self.warmup_ms.into_iter().chain(next_stage_ms).min().unwrap_or(u64::MAX)
    }

    /// Queues the span that begins at `start`, and returns where it ends.
    fn enqueue(&mut self, chunk: &Chunk<Request>, start: usize, due_ms: u64) -> usize {
        let span = if self.shards.lend() {
            LENDING_SPAN_PER_SHARD * self.shards.len()
        } else {
            chunk.len()
        };
        let end = chunk.len().min(start + span);
        for index in start..end {
            let (key, request) = chunk.get(index);
            if request.time_ms >= due_ms || request.command_across_keys().is_some() {
                return index;
            }
            let number = self.shards.layout().shard_of(request.db.into(), key);
            self.records[number].queue.push(index as u32);
        }
        end
    }

    fn run_queue(&mut self, number: usize, chunk: &Chunk<Request>) {
        let mut queue = std::mem::take(&mut self.records[number].queue);
        let is_counted = self.warmup_ms.is_none();
        for window in queue.chunks(PREFETCH_WINDOW) {
            let requests = window.iter().map(|&index| chunk.get(index as usize));
            self.shards.prefetch(number, requests.clone().map(|(key, it)| (it.db.into(), key)));
            let (record, mut time_ms) = (&mut self.records[number], 0);
            for (key, request) in requests {
                time_ms = request.time_ms;
                let len = made_up_len(request, self.trial.lean);
                if let Some(is_hit) = self.shards.serve(number, key, request, len) {
                    let counts = Counts::of(request, is_hit, record.filled_ms.is_some());
                    self.tally.add(time_ms, counts, is_counted);
                    record.reads += u64::from(is_counted);
                    record.hits += u64::from(is_counted && is_hit);
                }
            }
            self.observe(number, time_ms);
            self.shards.balance(number);
        }
        queue.clear();
        self.records[number].queue = queue;
    }

    #[inline]
    fn observe(&mut self, number: usize, time_ms: u64) {
        let (record, losses) = (&mut self.records[number], self.shards.losses(number));
        record.peak_memory = record.peak_memory.max(self.shards.used_memory(number));
        if losses.evictions + losses.refusals > 0 {
            record.filled_ms.get_or_insert(time_ms);
        }
    }

    pub fn finish(self) -> Outcome {
        let Self { trial, sample, .. } = self;
        let mut outcome = Outcome {
            server: trial.server,
            maxmemory: trial.maxmemory(),
            first_shards: trial.shards.len(),
            policy: trial.policy.clone(),
            reads: self.tally.counted.scaled(sample),
            timeline: self.tally.timeline(sample),
            shards: self.shards.outcomes(),
            ..Outcome::default()
        };
        for (number, (shard, record)) in outcome.shards.iter_mut().zip(self.records).enumerate() {
            let (after, before) = (self.shards.losses(number), record.before_counting);
            shard.evictions = sample.whole_of(after.evictions - before.evictions);
            (shard.peak_memory, shard.filled_ms) = (record.peak_memory, record.filled_ms);
            (shard.reads, shard.hits) =
                (sample.whole_of(record.reads), sample.whole_of(record.hits));
            outcome.evictions += shard.evictions;
            outcome.expiries += sample.whole_of(after.expiries - before.expiries);
            outcome.refused_writes += sample.whole_of(after.refusals - before.refusals);
        }
        outcome
    }
}

#[inline]
fn made_up_len(request: &Request, lean: i32) -> usize {
    if lean == 0 {
        return request.value_bytes as usize;
    }
    let bytes = f64::from(request.value_bytes) * f64::from(request.spread).powi(lean);
    (bytes as u32).min(MAX_VALUE_BYTES) as usize
}
