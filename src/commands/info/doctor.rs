//! `MEMORY DOCTOR`. Each check looks at one shard, or at all those that lend as one, and gives its
//! evidence and a remedy.

mod culprits;

use proto::{Args, Reply};
use shard::command::Result;
use shard::{CompressionEstimate, Estimates, Report, Shard, Stats, Victims};

use crate::base::{human_bytes, percent};
use crate::call::Call;
use crate::commands::explain::Inquiry;
use crate::config::Config;

const SAMPLED_KEYS: usize = 256;
/// Fewer keys than this prove nothing.
const MIN_KEYS: u64 = 100;
const NEAR_LIMIT: f64 = 0.8;
/// Differences in hit ratio that are worth a change of policy, worth twice the memory, and not
/// worth half of it.
const POLICY_GAIN: f64 = 0.02;
const LIMIT_GAIN: f64 = 0.05;
const NEGLIGIBLE_LOSS: f64 = 0.005;
/// The times as many keys that are worth turning compression on.
const COMPRESSION_GAIN: f64 = 1.2;

const CHECKS: &[fn(&Patient) -> Option<String>] = &[
    few_volatile_keys,
    noeviction_near_limit,
    early_evictions,
    bunched_deadlines,
    fuller_than_the_rest,
    better_policy,
    better_limit,
];

struct Patient<'a> {
    /// The first of its shards. They differ only in their figures, which are summed below.
    report: &'a Report,
    shards: usize,
    /// That of the first shard.
    given_name: Option<&'a str>,
    all_reports: &'a [Report],
    used_bytes: u64,
    limit: Option<u64>,
    keys: u64,
    volatile_keys: u64,
    stats: Stats,
    /// The shards' forecasts, each weighed by its reads.
    estimates: Option<Estimates>,
    /// The milliseconds left to those of about [`SAMPLED_KEYS`] random keys that expire, in order.
    ttls: Vec<u64>,
}

impl<'a> Patient<'a> {
    fn new(
        reports: &[&'a Report],
        all_reports: &'a [Report],
        config: &'a Config,
        shards: &mut [Box<Shard>],
    ) -> Self {
        let sum = |figure: fn(&Report) -> u64| reports.iter().map(|&report| figure(report)).sum();
        let keys_of = |report: &Report| report.databases.iter().map(|of| of.keys as u64).sum();
        let keys: u64 = sum(keys_of);
        let sample = |report: &&Report| {
            let count = (SAMPLED_KEYS as u64 * keys_of(report)).div_ceil(keys.max(1));
            shards[report.number].sample_ttls(count as usize)
        };
        let mut ttls: Vec<_> = reports.iter().flat_map(sample).collect();
        ttls.sort_unstable();
        Self {
            report: reports[0],
            shards: reports.len(),
            given_name: config.shard_name(reports[0].number),
            all_reports,
            used_bytes: sum(|of| of.used_memory as u64),
            limit: reports.iter().map(|report| report.settings.maxmemory).sum(),
            keys,
            volatile_keys: sum(|of| of.databases.iter().map(|of| of.expires as u64).sum()),
            stats: Stats {
                expired_keys: sum(|of| of.stats.expired_keys),
                evicted_keys: sum(|of| of.stats.evicted_keys),
                evicted_volatile_keys: sum(|of| of.stats.evicted_volatile_keys),
                evicted_ttl_seconds: sum(|of| of.stats.evicted_ttl_seconds),
                oom_rejections: sum(|of| of.stats.oom_rejections),
                ..Stats::default()
            },
            estimates: Estimates::mean(reports.iter().filter_map(|of| {
                Some((of.forecast.estimates()?, of.stats.keyspace_hits + of.stats.keyspace_misses))
            })),
            ttls,
        }
    }

    fn name(&self) -> String {
        match (self.shards, self.given_name) {
            (1, None) => format!("Shard {}", self.report.number),
            (1, Some(name)) => format!("Shard {} ({name})", self.report.number),
            (several, _) => format!("The pool of {several} shards"),
        }
    }

    /// The name of one of its settings.
    fn setting(&self, name: &str) -> String {
        match self.all_reports.len() == 1 || self.report.settings.lends {
            true => name.into(),
            false => format!("{name} (or shard.{}.{name})", self.report.number),
        }
    }
}

pub fn command(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let all_reports = Report::of_all(call.loan.shards);
    let (lenders, others): (Vec<_>, Vec<_>) = all_reports.iter().partition(|of| of.settings.lends);
    let is_one_pool = lenders.chunk_by(|a, b| a.settings.policy == b.settings.policy).count() == 1;
    let mut diagnoses = Vec::new();
    for reports in lenders.chunk_by(|_, _| is_one_pool).chain(others.chunks(1)) {
        let patient = Patient::new(reports, &all_reports, call.config, call.loan.shards);
        let mut found: Vec<_> = CHECKS.iter().filter_map(|check| check(&patient)).collect();
        let mut inquiry = Inquiry::new(call, args, reports.iter().map(|of| of.number).collect());
        found.extend(culprits::CHECKS.iter().filter_map(|check| check(&patient, &mut inquiry)));
        let trial = compressible_values(&patient, reports, call.loan.shards);
        diagnoses.push((patient.name(), found, trial));
    }
    let has_trial = diagnoses.iter().any(|(.., trial)| trial.is_some());
    let conclude = move || {
        let mut findings = String::new();
        for (name, found, trial) in diagnoses {
            let found = found.into_iter().chain(trial.and_then(|trial| trial()));
            findings.extend(found.map(|finding| format!("{name}: {finding}\n")));
        }
        if findings.is_empty() { "No memory problems found.\n".into() } else { findings }
    };
    match call.loan.shards[0].trainer().cloned() {
        Some(trainer) if has_trial && !call.is_nested() => {
            let reply = call.defer(None);
            trainer(Box::new(move || {
                let text = conclude();
                reply.set(true, |out| out.verbatim(&text));
            }));
        }
        _ => out.verbatim(&conclude()),
    }
    Ok(())
}

fn few_volatile_keys(patient: &Patient) -> Option<String> {
    let Patient { keys, volatile_keys, report, .. } = *patient;
    let (policy, lasting) = (report.settings.policy, keys - volatile_keys);
    patient.limit?;
    (policy.victims() == Victims::Volatile && keys >= MIN_KEYS && lasting > volatile_keys).then(|| {
        format!(
            "{policy} evicts only keys with a TTL, but {lasting} of {keys} keys have no TTL, and \
             {} writes were refused. Give them a TTL, or set {} to allkeys-adaptive.",
            patient.stats.oom_rejections,
            patient.setting("maxmemory-policy"),
        )
    })
}

fn noeviction_near_limit(patient @ Patient { report, .. }: &Patient) -> Option<String> {
    let fullness = patient.used_bytes as f64 / patient.limit?.max(1) as f64;
    (report.settings.policy.victims() == Victims::None && fullness >= NEAR_LIMIT).then(|| {
        format!(
            "it is at {} of its limit of {} under noeviction, and {} writes were refused. Raise \
             {}, or set {} to allkeys-adaptive.",
            percent(fullness),
            human_bytes(patient.limit.unwrap_or(0)),
            patient.stats.oom_rejections,
            patient.setting("maxmemory"),
            patient.setting("maxmemory-policy"),
        )
    })
}

fn early_evictions(patient: &Patient) -> Option<String> {
    const LONG_SECONDS: u64 = 10;
    let Stats { evicted_volatile_keys: evicted, evicted_ttl_seconds, expired_keys, .. } =
        patient.stats;
    let seconds_left = evicted_ttl_seconds.checked_div(evicted)?;
    (evicted >= MIN_KEYS.max(expired_keys) && seconds_left >= LONG_SECONDS).then(|| {
        format!(
            "{evicted} keys were evicted before their TTL, with {seconds_left} s left on average, \
             and only {expired_keys} expired. If keys should last their TTL, raise {}.",
            patient.setting("maxmemory"),
        )
    })
}

/// Looks for a quarter of the keys due within a second, or within 2% of the time that they have
/// left. The next few seconds are left out: short TTLs always fall close together.
fn bunched_deadlines(Patient { ttls, keys, .. }: &Patient) -> Option<String> {
    let width_ms = |ttl: u64| (ttl / 50).max(1000);
    let bunches = ttls.iter().enumerate().filter(|&(_, &ttl)| ttl >= 5000).map(|(index, &ttl)| {
        (ttls[index..].partition_point(|&later| later - ttl <= width_ms(ttl)), ttl)
    });
    let (sampled, ttl) = bunches.max()?;
    let bunched = keys * sampled as u64 / SAMPLED_KEYS as u64;
    (sampled >= SAMPLED_KEYS / 4 && bunched >= MIN_KEYS).then(|| {
        format!(
            "deadlines are bunched: about {bunched} of {keys} keys expire together, within {} s, \
             {} s from now, and their misses will come together too. Add random jitter to the \
             TTLs; active-expire-effort only frees their memory sooner.",
            width_ms(ttl) / 1000,
            ttl / 1000,
        )
    })
}

/// Compares shares of the limit where every shard has one, and otherwise bytes. A shard that lends
/// is no worse off for being fuller.
fn fuller_than_the_rest(Patient { report, all_reports, .. }: &Patient) -> Option<String> {
    const MIN_UNLIMITED_BYTES: usize = 1 << 20;
    let are_limited = all_reports.iter().all(|report| report.settings.maxmemory.is_some());
    let load = |of: &Report| fullness(of).filter(|_| are_limited).unwrap_or(of.used_memory as f64);
    let show = |load: f64| if are_limited { percent(load) } else { human_bytes(load as u64) };
    let others = all_reports.iter().filter(|other| other.number != report.number);
    let (own, rest) =
        (load(report), others.map(load).sum::<f64>() / (all_reports.len() - 1) as f64);
    let matters = if are_limited { own >= 0.25 } else { report.used_memory >= MIN_UNLIMITED_BYTES };
    let remedy = match are_limited {
        true => format!(", set shard-rebalance yes, or raise shard.{}.maxmemory", report.number),
        false => String::new(),
    };
    (all_reports.len() > 1 && !report.settings.lends && matters && own > 2.0 * rest).then(|| {
        format!(
            "it is much fuller than the other shards, at {} against their {}, as a hot hash tag \
             or a few large keys would make it. Spread those keys{remedy}.",
            show(own),
            show(rest),
        )
    })
}

fn better_policy(patient @ Patient { report, .. }: &Patient) -> Option<String> {
    let estimates = patient.estimates?;
    let (policy, ratio) = estimates.by_policy.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (policy != report.settings.policy && ratio - estimates.at(1.0) >= POLICY_GAIN).then(|| {
        format!(
            "the forecast is a hit ratio of {} under {policy}, against {} under {}. Set {} to \
             {policy}.",
            percent(ratio),
            percent(estimates.at(1.0)),
            report.settings.policy,
            patient.setting("maxmemory-policy"),
        )
    })
}

fn better_limit(patient @ Patient { report, .. }: &Patient) -> Option<String> {
    let (estimates, limit) = (patient.estimates?, patient.limit?);
    let is_full_cache =
        report.settings.policy.victims() == Victims::All && patient.stats.evicted_keys > 0;
    let (factor, advice) = match estimates.at(1.0) {
        present if estimates.at(2.0) - present >= LIMIT_GAIN => (2.0, "Raise"),
        present if is_full_cache && present - estimates.at(0.5) < NEGLIGIBLE_LOSS => {
            (0.5, "You could lower")
        }
        _ => return None,
    };
    Some(format!(
        "the forecast is a hit ratio of {} with a limit of {}, against {} with {}. {advice} {}.",
        percent(estimates.at(factor)),
        human_bytes((limit as f64 * factor) as u64),
        percent(estimates.at(1.0)),
        human_bytes(limit),
        patient.setting("maxmemory"),
    ))
}

/// Samples the shards that have compression off. The trial that it returns takes milliseconds.
fn compressible_values(
    patient: &Patient,
    reports: &[&Report],
    shards: &mut [Box<Shard>],
) -> Option<impl FnOnce() -> Option<String> + Send + use<>> {
    let is_off = |number| reports.iter().any(|of| of.number == number && !of.settings.compresses);
    let mut raw: Vec<_> =
        shards.iter_mut().map(Box::as_mut).filter(|shard| is_off(shard.number())).collect();
    let estimate = Shard::prepare_estimate(&mut raw)?;
    let (used_bytes, setting) = (patient.used_bytes, patient.setting("compression"));
    let limit_advice = if patient.limit.is_some() { "" } else { ", and set maxmemory" };
    Some(move || {
        let CompressionEstimate { ratio, saved_bytes } = estimate()?;
        let gain = used_bytes as f64 / (used_bytes - saved_bytes as u64) as f64;
        (gain >= COMPRESSION_GAIN).then(|| {
            format!(
                "a sample of its values compresses {ratio:.1} times, which would save about {} of \
                 {}, or hold {gain:.1} times the keys at its limit. Unless a value mixes a secret \
                 with text that others choose, set {setting} to yes{limit_advice}.",
                human_bytes(saved_bytes as u64),
                human_bytes(used_bytes),
            )
        })
    })
}

fn fullness(report: &Report) -> Option<f64> {
    report.settings.maxmemory.map(|limit| report.used_memory as f64 / limit.max(1) as f64)
}
