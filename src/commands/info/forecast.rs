//! `SHARD FORECAST`, and the same figures as a section of `INFO`.

use proto::{Args, Reply, parse_i64};
use shard::command::{Error, Result};
use shard::{Forecast, LIMIT_FACTORS, Report};

use super::Text;
use crate::call::Call;
use crate::overview::Scope;

/// A line for each shard that has a forecast.
pub fn section(scope: Scope, text: &mut Text) {
    for report in scope.reports() {
        let Some(estimates) = report.forecast.estimates() else { continue };
        let limits = LIMIT_FACTORS.iter().zip(estimates.by_limit);
        let limits = limits.map(|(factor, ratio)| format!("limit_x{factor}={ratio:.4}"));
        let policies = estimates.by_policy.map(|(policy, ratio)| format!("{policy}={ratio:.4}"));
        let figures: Vec<_> = limits.chain(policies).collect();
        text.field(format_args!("forecast{}", report.number), figures.join(","));
    }
}

pub fn command(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let reports = Report::of_all(call.loan.shards);
    match args.len() {
        2 => {
            out.array(reports.len());
            reports.iter().for_each(|report| describe(report, out));
        }
        3 => {
            let number = parse_i64(&args[2]).and_then(|number| usize::try_from(number).ok());
            let report = number.and_then(|number| reports.get(number)).ok_or_else(|| {
                Error::new(format!("ERR shards are numbered 0 to {}", call.loan.shards.len() - 1))
            })?;
            describe(report, out);
        }
        _ => return Err(Error::arity("shard|forecast")),
    }
    Ok(())
}

fn describe(report: &Report, out: &mut Reply) {
    let (forecast, limit) = (report.forecast, report.settings.maxmemory.unwrap_or(0));
    let rounded = |ratio: f64| (ratio * 1e4).round() / 1e4;
    out.map(if forecast.estimates().is_some() { 8 } else { 4 });
    out.field("shard").integer(report.number);
    out.field("status").bulk(match forecast {
        Forecast::Off => "off: set maxmemory-forecast yes",
        Forecast::NoLimit => "no limit: set maxmemory",
        Forecast::TooLittleSeen => "too little traffic seen so far",
        Forecast::Ready(_) => "ready",
    });
    out.field("maxmemory").integer(i64::try_from(limit).unwrap_or(i64::MAX));
    out.field("policy").bulk(report.settings.policy.to_string());
    let Some(estimates) = forecast.estimates() else { return };
    out.field("sampled_reads").integer(estimates.sampled_reads);
    out.field("sampled_one_key_in").integer(estimates.one_in);
    out.field("hit_ratio_by_limit").map(LIMIT_FACTORS.len());
    for (factor, ratio) in LIMIT_FACTORS.iter().zip(estimates.by_limit) {
        out.field(&format!("{factor}x")).double(rounded(ratio));
    }
    out.field("hit_ratio_by_policy").map(estimates.by_policy.len());
    for (policy, ratio) in estimates.by_policy {
        out.field(&policy.to_string()).double(rounded(ratio));
    }
}
