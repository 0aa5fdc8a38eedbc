//! Traces, traffic and offline replays. Snapshots are tested with the server, which writes them.

mod captures;
mod offline;
mod peers;
mod traces;

use std::io::Write;

use shard::{Layout, Policy, Settings};
use slotcache_replay::offline::{Plan, Replayer, Trial};
use slotcache_replay::peer::Server;
use slotcache_replay::report::Outcome;
use slotcache_replay::trace::TraceFile;
use slotcache_replay::traffic::{Assumptions, Traffic};
use slotcache_replay::workload::{Generator, Pattern, Workload};
use slotcache_replay::{Request, Source, doubt};
use tempfile::NamedTempFile;

const KB: u64 = 1 << 10;
const MB: u64 = 1 << 20;

fn file(contents: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(contents.as_ref()).unwrap();
    file
}

fn traffic_of(traces: &[&str], assumptions: Assumptions) -> Traffic {
    let open =
        |trace| Box::new(TraceFile::new(file(trace).path(), None).unwrap()) as Box<dyn Source>;
    Traffic::new(traces.iter().map(open).collect(), assumptions)
}

/// Its values have 100 bytes.
fn workload(pattern: Pattern, keys: u64, requests: u64, skew: f64) -> Traffic {
    let generator = Generator::from(Workload { pattern, keys, requests, skew, seed: 1 });
    let assumptions = Assumptions { value_bytes: Some(100), ..Assumptions::default() };
    Traffic::new(vec![Box::new(generator)], assumptions)
}

/// The output of `MONITOR` for commands at so many milliseconds, all from one client.
fn capture(commands: impl IntoIterator<Item = (u64, impl AsRef<str>)>) -> Traffic {
    let mut text = String::new();
    for (ms, command) in commands {
        let (seconds, words) = (1_700_000_000 + ms / 1000, command.as_ref().replace(' ', "\" \""));
        text += &format!("{seconds}.{:03} [0 127.0.0.1:5000] \"{words}\"\n", ms % 1000);
    }
    traffic_of(&[&text], Assumptions::default())
}

fn requests(traffic: &Traffic) -> anyhow::Result<Vec<(String, Request)>> {
    let mut all = Vec::new();
    traffic.begin()?.run(&|_| (), |chunk| {
        all.extend(chunk.iter().map(|(key, it)| (String::from_utf8_lossy(key).into(), it.clone())));
        Ok(())
    })?;
    Ok(all)
}

/// Shards with even, fixed shares of `total`.
fn trial(shards: usize, total: u64, policy: Policy) -> Trial {
    let settings =
        Settings { maxmemory: Some(total / shards as u64), policy, ..Settings::default() };
    let (layout, shards) = (Layout::even(shards, 16), vec![settings; shards]);
    Trial { server: Server::Slotcache, policy: policy.to_string(), layout, shards, lean: 0 }
}

fn lru(shards: usize, total: u64) -> Trial {
    trial(shards, total, Policy::AllkeysLru)
}

fn replayer<'a>(traffic: &'a Traffic, plan: &'a Plan) -> Replayer<'a> {
    Replayer { traffic, plan, threads: 2, allowance: u64::MAX, progress: &|_| () }
}

fn run_planned(traffic: &Traffic, plan: &Plan, trial: Trial) -> Outcome {
    doubt::run(&replayer(traffic, plan), &[trial], false).unwrap().remove(0)
}

fn run(traffic: &Traffic, trial: Trial) -> Outcome {
    run_planned(traffic, &Plan::default(), trial)
}

fn used_memory(outcome: &Outcome) -> u64 {
    outcome.shards.iter().map(|shard| shard.used_memory).sum()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, margin: f64) {
    assert!((found - expected).abs() <= margin, "{found} is not within {margin} of {expected}");
}
