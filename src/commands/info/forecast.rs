//! `SHARD FORECAST`, and the same figures as a section of `INFO`.

use proto::{Args, Reply};
use shard::command::{Error, Result};
use shard::{Estimates, Forecast, LIMIT_FACTORS, Policy, Report};

use super::Text;
use crate::base::rounded;
use crate::call::Call;
use crate::overview::Scope;

const TOTAL: &str = "total";

/// The forecast of some shards together, if each had its limit changed by the same factor.
struct Outlook<'a>(&'a [&'a Report]);

impl Outlook<'_> {
    /// Each shard that has a forecast counts by its reads. If none has one, the likeliest says why.
    fn forecast(&self) -> Forecast {
        let ready = self.0.iter().filter_map(|of| Some((of.forecast.estimates()?, reads(of))));
        Estimates::mean(ready).map(Forecast::Ready).unwrap_or_else(|| {
            let reasons = [Forecast::TooLittleSeen, Forecast::NoLimit];
            let is_given = |reason: &Forecast| self.0.iter().any(|of| of.forecast == *reason);
            reasons.into_iter().find(is_given).unwrap_or(Forecast::Off)
        })
    }

    /// Nothing, unless the shards compare the same policies.
    fn by_policy<'e>(&self, estimates: &'e Estimates) -> &'e [(Policy, f64)] {
        let rivals = |of: &Estimates| of.by_policy.map(|(policy, _)| policy);
        let mut all = self.0.iter().filter_map(|report| report.forecast.estimates());
        if all.all(|other| rivals(other) == rivals(estimates)) { &estimates.by_policy } else { &[] }
    }

    /// The share of the reads that went to shards with a forecast.
    fn coverage(&self) -> f64 {
        let ready = self.0.iter().filter(|report| report.forecast.estimates().is_some());
        let [covered, all] =
            [ready.map(|of| reads(of)).sum(), self.0.iter().map(|of| reads(of)).sum::<u64>()];
        if all == 0 { 1.0 } else { covered as f64 / all as f64 }
    }

    fn line(&self) -> Option<String> {
        let estimates = *self.forecast().estimates()?;
        let limits = LIMIT_FACTORS.iter().zip(estimates.by_limit);
        let limits = limits.map(|(factor, ratio)| format!("limit_x{factor}={ratio:.4},"));
        let policies = self.by_policy(&estimates).iter();
        let policies = policies.map(|(policy, ratio)| format!("{policy}={ratio:.4},"));
        let warming = format!("warming_up={}", u8::from(estimates.is_warming));
        Some(limits.chain(policies).chain([warming]).collect())
    }

    /// `shard` is absent for the total.
    fn describe(&self, shard: Option<usize>, out: &mut Reply) {
        let forecast = self.forecast();
        let limit: Option<u64> = self.0.iter().map(|report| report.settings.maxmemory).sum();
        let policy = self.0[0].settings.policy;
        let is_mixed = self.0.iter().any(|report| report.settings.policy != policy);
        out.map(if forecast.estimates().is_some() { 9 } else { 4 });
        match shard {
            Some(number) => out.field("shard").integer(number),
            None => out.field("shard").bulk(TOTAL),
        }
        out.field("status").bulk(match forecast {
            Forecast::Off => "off: set maxmemory-forecast yes",
            Forecast::NoLimit => "no limit: set maxmemory",
            Forecast::TooLittleSeen => "too little traffic seen so far",
            Forecast::Ready(_) => "ready",
        });
        out.field("maxmemory").integer(i64::try_from(limit.unwrap_or(0)).unwrap_or(i64::MAX));
        out.field("policy").bulk(if is_mixed { "mixed".into() } else { policy.to_string() });
        let Some(estimates) = forecast.estimates() else { return };
        out.field("sampled_reads").integer(estimates.sampled_reads);
        match shard {
            Some(_) => out.field("sampled_one_key_in").integer(estimates.one_in),
            None => out.field("share_of_reads").double(rounded(self.coverage())),
        }
        out.field("hit_ratio_by_limit").map(LIMIT_FACTORS.len());
        for (factor, ratio) in LIMIT_FACTORS.iter().zip(estimates.by_limit) {
            out.field(&format!("{factor}x")).double(rounded(ratio));
        }
        let by_policy = self.by_policy(estimates);
        out.field("hit_ratio_by_policy").map(by_policy.len());
        for (policy, ratio) in by_policy {
            out.field(&policy.to_string()).double(rounded(*ratio));
        }
        out.field("warming_up").flag(estimates.is_warming);
    }
}

fn reads(report: &Report) -> u64 {
    report.stats.keyspace_hits + report.stats.keyspace_misses
}

/// A line for each shard that has a forecast, and one for them all.
pub fn section(scope: Scope, text: &mut Text) {
    let reports: Vec<_> = scope.reports().collect();
    for report in &reports {
        if let Some(line) = Outlook(&[report]).line() {
            text.field(format!("forecast{}", report.number), line);
        }
    }
    if let Some(line) = Outlook(&reports).line().filter(|_| scope.shard.is_none()) {
        text.field(format!("forecast_{TOTAL}"), line);
    }
}

pub fn command(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let reports = Report::of_all(&call.loan.shards[..call.loan.layout.shards()]);
    let reports: Vec<_> = reports.iter().collect();
    let describe = |report: &Report, out: &mut Reply| {
        Outlook(&[report]).describe(Some(report.number), out);
    };
    match args.len() {
        2 => {
            out.array(reports.len() + 1);
            reports.iter().for_each(|report| describe(report, out));
            Outlook(&reports).describe(None, out);
        }
        3 if args[2].eq_ignore_ascii_case(TOTAL.as_bytes()) => {
            Outlook(&reports).describe(None, out)
        }
        3 => describe(reports[call.shard_named(&args[2])?], out),
        _ => return Err(Error::arity("shard|forecast")),
    }
    Ok(())
}
