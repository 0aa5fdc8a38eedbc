//! `LATENCY`.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use proto::{Args, Reply};
use shard::command::{Result, has_word};

use crate::base::clock;
use crate::call::Call;
use crate::catalog::error_about;
use crate::telemetry::{Cause, Series};

const GRAPH_ROWS: u64 = 4;
const GRAPH_COLUMNS: usize = 80;

pub fn latest(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let all = call.server.command_stats.spikes.lock();
    out.array(all.len());
    for (cause, Series { spikes, worst_millis }) in all.iter() {
        let last = spikes[spikes.len() - 1];
        out.array(4);
        out.bulk(cause.to_string());
        [last.unix_seconds, last.millis, *worst_millis].into_iter().for_each(|n| out.integer(n));
    }
    Ok(())
}

pub fn history(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let spikes = series(call, &args[2]).unwrap_or_default().spikes;
    out.array(spikes.len());
    for spike in spikes {
        out.array(2);
        out.integer(spike.unix_seconds);
        out.integer(spike.millis);
    }
    Ok(())
}

pub fn reset(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let mut all = call.server.command_stats.spikes.lock();
    let before = all.len();
    all.retain(|kept, _| args.len() > 2 && args.iter_from(2).all(|arg| cause(arg) != Some(*kept)));
    out.integer(before - all.len());
    Ok(())
}

pub fn graph(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let missing = || error_about("ERR No samples available for event '{}'", &args[2]);
    let Series { mut spikes, worst_millis } = series(call, &args[2]).ok_or_else(missing)?;
    spikes.drain(..spikes.len().saturating_sub(GRAPH_COLUMNS));
    let times = || spikes.iter().map(|spike| spike.millis);
    let (high, low) = (times().max().unwrap_or(0), times().min().unwrap_or(0));
    let mut lines = vec![
        format!(
            "{} - high {high} ms, low {low} ms (all time high {worst_millis} ms)",
            args[2].escape_ascii()
        ),
        "-".repeat(GRAPH_COLUMNS),
    ];
    for row in (0..GRAPH_ROWS).rev() {
        let mark = |millis| if millis * GRAPH_ROWS > row * high { '#' } else { ' ' };
        lines.push(times().map(mark).collect());
    }
    let age =
        |index: usize| clock::since_epoch().as_secs().saturating_sub(spikes[index].unix_seconds);
    lines.push(format!(
        "A column for each spike, from {} s ago to {} s ago.\n",
        age(0),
        age(spikes.len() - 1)
    ));
    out.verbatim(&lines.join("\n"));
    Ok(())
}

pub fn doctor(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let all = call.server.command_stats.spikes.lock();
    let findings = all.iter().map(|(cause, Series { spikes, worst_millis })| {
        let mean = spikes.iter().map(|spike| spike.millis).sum::<u64>() / spikes.len() as u64;
        let advice = match cause {
            Cause::Command => "SLOWLOG GET names the commands. Prefer SCAN and its kin to reading everything at once.",
            Cause::FastCommand => "These do little work, so look for huge values, swapping, or another process on the same CPU.",
            Cause::ExpireCycle => "Keep lazyfree-lazy-expire and lazyfree-lazy-eviction on, and active-expire-effort low.",
        };
        let count = spikes.len();
        format!("{cause}: {count} latency spikes, {mean} ms on average, {worst_millis} ms at worst.\n{advice}\n")
    });
    out.verbatim(&match call.config.latency_threshold_ms {
        _ if !all.is_empty() => findings.collect::<Vec<_>>().join("\n"),
        0 => "Latency monitoring is disabled. Turn it on with CONFIG SET latency-monitor-threshold MILLISECONDS.\n".into(),
        threshold => format!("Nothing has taken {threshold} ms or more.\n"),
    });
    Ok(())
}

pub fn histogram(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let is_wanted = |name: &str| {
        let container = name.split('|').next().unwrap_or(name);
        let is_named = |name: &str| has_word(args, 2, name);
        args.len() == 2 || is_named(name) || is_named(container)
    };
    let commands = call.server.command_stats.commands().into_iter();
    let commands =
        commands.filter_map(|(command, totals)| Some((command.spec.name, totals.histogram?)));
    let commands: Vec<_> = commands.filter(|(name, _)| is_wanted(name)).collect();
    out.map(commands.len());
    for (name, times) in commands {
        let buckets = cumulative_buckets(&times);
        out.field(name).map(2);
        out.field("calls").integer(times.len());
        out.field("histogram_usec").map(buckets.len());
        for (micros, calls) in buckets {
            out.integer(micros);
            out.integer(calls);
        }
    }
    Ok(())
}

/// How many calls took at most each power of two of microseconds.
fn cumulative_buckets(times: &Histogram<u64>) -> BTreeMap<u64, u64> {
    let running = times.iter_recorded().scan(0, |calls, step| {
        *calls += step.count_at_value();
        Some((step.value_iterated_to().div_ceil(1000).next_power_of_two(), *calls))
    });
    running.collect()
}

fn cause(name: &[u8]) -> Option<Cause> {
    str::from_utf8(name).ok()?.parse().ok()
}

fn series(call: &Call, name: &[u8]) -> Option<Series> {
    call.server.command_stats.spikes.lock().get(&cause(name)?).cloned()
}
