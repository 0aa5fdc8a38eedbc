//! Replaying a trace against a running server or cluster.
//!
//! Requests are pipelined a window at a time, yet each key must see its own requests in order, and
//! the write that follows a miss must come before the key's next read. So a window goes out in
//! waves: the reads that are their key's first request; then the writes for those that missed,
//! with everything else; then the writes for any later misses.

mod cluster;

use std::borrow::Cow;
use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use proto::Value;
use shard::command::Flags;

use self::cluster::{Cluster, Command};
pub use self::cluster::{Credentials, connect};
use crate::offline::Plan;
use crate::report::{Outcome, ShardOutcome};
use crate::tally::{Counts, Tally};
use crate::traffic::Traffic;
use crate::{Op, Payload, Progress, Request};

/// Small next to any real cache, so that the order within a window hardly affects eviction.
const WINDOW: usize = 64;

pub struct Options {
    /// `host:port`.
    pub address: String,
    pub credentials: Option<Credentials>,
    /// Keep to the trace's times instead of going as fast as possible.
    pub pace: bool,
    /// Send the trace's own writes and deletions even to a server that already holds keys.
    pub overwrite: bool,
}

type Keyed<'a> = (&'a [u8], &'a Request);

/// One request of a window, or the write that follows its miss.
#[derive(Clone, Copy)]
struct Step<'a> {
    key: &'a [u8],
    request: &'a Request,
    missed: bool,
}

struct Replay<'a> {
    options: &'a Options,
    cluster: Cluster,
    tally: Tally,
    /// Whether the warm-up is over.
    is_counting: bool,
    refused_writes: u64,
}

/// Of the `plan`, only the warm-up applies.
pub fn replay(
    traffic: &Traffic,
    plan: &Plan,
    options: &Options,
    progress: Progress,
) -> Result<Outcome> {
    let pass = traffic.begin()?;
    let cluster = Cluster::connect(&options.address, options.credentials.clone())?;
    let mut replay =
        Replay { options, cluster, tally: Tally::default(), is_counting: false, refused_writes: 0 };
    let mut started = None;
    pass.run(progress, |chunk| {
        let requests: Vec<_> = chunk.iter().collect();
        let is_counted =
            |request: &Request| request.op != Op::Load && request.time_ms >= plan.warmup_ms;
        let together = |a: &Keyed, b: &Keyed| {
            is_counted(a.1) == is_counted(b.1) && (!options.pace || a.1.time_ms == b.1.time_ms)
        };
        for moment in requests.chunk_by(together) {
            let first = moment[0].1;
            if options.pace && first.op != Op::Load {
                let elapsed = started.get_or_insert_with(Instant::now).elapsed();
                thread::sleep(Duration::from_millis(first.time_ms).saturating_sub(elapsed));
            }
            if is_counted(first) && !std::mem::replace(&mut replay.is_counting, true) {
                replay.cluster.begin_counting()?;
            }
            moment.chunks(WINDOW).try_for_each(|window| replay.run_window(window))?;
        }
        Ok(())
    })?;
    let totals = traffic.reading().totals;
    plan.check(totals.span_ms)?;
    let Replay { cluster, tally, refused_writes, .. } = replay;
    let mut outcome = Outcome {
        requests: totals.requests,
        reads: tally.counted.scaled(traffic.sample),
        timeline: tally.timeline(traffic.sample),
        refused_writes,
        ..Outcome::default()
    };
    let mut policies = Vec::new();
    for (before, after) in cluster.figures()? {
        let growth = |name| after.number(name).saturating_sub(before.number(name));
        outcome.evictions += growth("evicted_keys");
        outcome.expiries += growth("expired_keys");
        outcome.maxmemory = outcome.maxmemory.saturating_add(after.number("maxmemory"));
        policies
            .push(after.text("maxmemory_policy").unwrap_or("unknown").escape_debug().to_string());
        outcome.shards.push(ShardOutcome {
            maxmemory: after.number("maxmemory"),
            used_memory: after.number("used_memory"),
            peak_memory: after.number("used_memory"),
            keys: after.keys(),
            evictions: growth("evicted_keys"),
            reads: growth("keyspace_hits") + growth("keyspace_misses"),
            hits: growth("keyspace_hits"),
            ..ShardOutcome::default()
        });
    }
    policies.sort();
    policies.dedup();
    Ok(Outcome { policy: policies.join("+"), first_shards: outcome.shards.len(), ..outcome })
}

impl Replay<'_> {
    fn run_window(&mut self, window: &[Keyed]) -> Result<()> {
        let mut seen = HashSet::new();
        let steps = window.iter().map(|&(key, request)| Step { key, request, missed: false });
        let (mut wave, mut waiting): (Vec<_>, Vec<_>) =
            steps.filter(|step| !step.changes_databases()).partition(|step| {
                seen.insert((step.request.db, step.key)) && step.request.op == Op::Fetch
            });
        while !(wave.is_empty() && waiting.is_empty()) {
            ensure!(
                self.options.overwrite
                    || !self.cluster.held_keys()
                    || wave.iter().all(|step| step.request.op.is_read()),
                "the server already holds keys, which this trace's writes and deletions could \
                 destroy; use an empty server, or give --overwrite"
            );
            let commands: Vec<_> = wave.iter().map(Step::command).collect();
            let replies = self.cluster.call(&commands)?;
            let mut next = Vec::new();
            for (step, reply) in wave.into_iter().zip(replies) {
                if self.count(step, reply)? {
                    next.push(Step { missed: true, ..step });
                }
            }
            next.append(&mut waiting);
            wave = next;
        }
        Ok(())
    }

    /// Returns whether a write must follow.
    fn count(&mut self, Step { request, missed, .. }: Step, reply: Value) -> Result<bool> {
        match &reply {
            Value::Error(error) if error.starts_with("OOM") => {
                self.refused_writes += u64::from(self.is_counting)
            }
            // The application's own commands may have failed for it too.
            Value::Error(error) if request.op == Op::Run && !error.starts_with("NO") => {}
            Value::Error(error)
                if !["WRONGTYPE", "BUSYKEY"].iter().any(|it| error.starts_with(it)) =>
            {
                bail!("the server answered: {}", error.escape_debug())
            }
            _ => {}
        }
        if missed || !request.op.is_read() {
            return Ok(false);
        }
        let is_hit = reply != Value::Null;
        self.tally.add(request.time_ms, Counts::of(request, is_hit, true), self.is_counting);
        Ok(!is_hit && request.op == Op::Fetch)
    }
}

impl<'a> Step<'a> {
    /// Such a command is never sent.
    fn changes_databases(&self) -> bool {
        self.request.payload.command().is_some_and(|command| command.keys().next().is_none())
    }

    fn command(&self) -> Command<'a> {
        let Request { op, db, value_bytes, ttl_ms, ref payload, .. } = *self.request;
        let word = |word: &'static str| Cow::from(word.as_bytes());
        let (key, ttl) = (Cow::from(self.key), Cow::from(ttl_ms.to_string().into_bytes()));
        // Whatever another client has stored since a miss is left alone.
        let replaces = !self.missed && op != Op::Add;
        let value = if let Payload::Value(value) = payload { Some(value.as_value()) } else { None };
        let words = match (op, payload.command(), value.filter(|value| value.kind().is_some())) {
            (_, Some(command), _) => command.args().iter_from(0).map(Cow::from).collect(),
            _ if op.is_read() && !self.missed => vec![word("GET"), key],
            (Op::Delete, ..) => vec![word("DEL"), key],
            (Op::Expire, ..) if ttl_ms == 0 => vec![word("PERSIST"), key],
            (Op::Expire, ..) => vec![word("PEXPIRE"), key, ttl],
            (_, _, Some(collection)) => {
                let words =
                    [word("RESTORE"), key, ttl, shard::rdb::payload::dump(collection).into()];
                words.into_iter().chain(replaces.then(|| word("REPLACE"))).collect()
            }
            _ => {
                let number = value.and_then(|value| Some(value.string().ok()?.bytes()));
                let number = number.filter(|text| proto::parse_i64(text).is_some());
                let value =
                    number.map_or_else(|| vec![b'x'; value_bytes as usize].into(), Cow::from);
                let mut words = vec![word("SET"), key, value];
                words.extend([word("PX"), ttl].into_iter().filter(|_| ttl_ms > 0));
                words.extend((!replaces).then(|| word("NX")));
                words
            }
        };
        let may_block =
            payload.command().is_some_and(|it| it.row.spec.flags.contains(Flags::BLOCKING));
        Command { db, key: self.key, words, may_block }
    }
}
