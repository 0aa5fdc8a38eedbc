//! Replaying a trace against a running server or cluster.
//!
//! Requests are pipelined a window at a time, yet each key must see its own requests in order, and
//! the write that follows a miss must come before the key's next read. So a window goes out in
//! waves: the reads that are their key's first request; then the writes for those that missed,
//! with everything else; then the writes for any later misses.

mod cluster;

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use proto::Value;

use self::cluster::{Cluster, Command};
pub use self::cluster::{Credentials, connect};
use crate::report::{Outcome, ShardOutcome};
use crate::{Op, Request, Stream};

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

pub fn replay(trace: Stream, options: &Options) -> Result<Outcome> {
    let mut cluster = Cluster::connect(&options.address, options.credentials.clone())?;
    let mut outcome = Outcome::default();
    let started = Instant::now();
    for chunk in trace {
        let chunk = chunk?;
        let requests: Vec<_> = chunk.iter().collect();
        for moment in requests.chunk_by(|a, b| !options.pace || a.1.time_ms == b.1.time_ms) {
            if options.pace {
                let due = Duration::from_millis(moment[0].1.time_ms);
                thread::sleep(due.saturating_sub(started.elapsed()));
            }
            for window in moment.chunks(WINDOW) {
                replay_window(&mut cluster, window, options.overwrite, &mut outcome)?;
            }
        }
    }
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
        });
    }
    policies.sort();
    policies.dedup();
    Ok(Outcome { policy: policies.join("+"), ..outcome })
}

fn replay_window(
    cluster: &mut Cluster,
    window: &[Keyed],
    overwrite: bool,
    outcome: &mut Outcome,
) -> Result<()> {
    outcome.requests += window.len() as u64;
    let mut seen = HashSet::new();
    let steps = window.iter().map(|&(key, request)| Step { key, request, missed: false });
    let (mut wave, mut waiting): (Vec<_>, Vec<_>) = steps
        .partition(|step| seen.insert((step.request.db, step.key)) && step.request.op == Op::Fetch);
    while !(wave.is_empty() && waiting.is_empty()) {
        let changes_keys = |step: &Step| !matches!(step.request.op, Op::Fetch | Op::Read);
        ensure!(
            overwrite || !cluster.held_keys() || !wave.iter().any(changes_keys),
            "the server already holds keys, which this trace's writes and deletions could destroy; \
             use an empty server, or give --overwrite"
        );
        let commands: Vec<_> = wave.iter().map(Step::command).collect();
        let replies = cluster.call(&commands)?;
        let mut next = Vec::new();
        for (step, reply) in wave.into_iter().zip(replies) {
            let is_read = !step.missed && !changes_keys(&step);
            match reply {
                Value::Error(error) if error.starts_with("OOM") => outcome.refused_writes += 1,
                Value::Error(error) if !error.starts_with("WRONGTYPE") => {
                    bail!("the server answered: {}", error.escape_debug())
                }
                Value::Null if is_read => {
                    outcome.misses += 1;
                    next.extend(
                        (step.request.op == Op::Fetch).then_some(Step { missed: true, ..step }),
                    );
                }
                _ => outcome.hits += u64::from(is_read),
            }
        }
        next.append(&mut waiting);
        wave = next;
    }
    Ok(())
}

impl<'a> Step<'a> {
    fn command(&self) -> Command<'a> {
        let Request { op, db, value_bytes, ttl_ms, .. } = *self.request;
        let ttl = (ttl_ms > 0).then(|| ttl_ms.to_string());
        let mut options = Vec::new();
        let name = match op {
            Op::Fetch | Op::Read if !self.missed => "GET",
            Op::Fetch | Op::Read | Op::Write => {
                options.extend(ttl.into_iter().flat_map(|ttl| ["PX".into(), ttl]));
                // Whatever another client has stored since the miss is left alone.
                options.extend(self.missed.then(|| "NX".into()));
                "SET"
            }
            Op::Delete => "DEL",
            Op::Expire if ttl.is_none() => "PERSIST",
            Op::Expire => {
                options.extend(ttl);
                "PEXPIRE"
            }
        };
        let value_bytes = (name == "SET").then_some(value_bytes as usize);
        Command { db, name, key: self.key, value_bytes, options }
    }
}
