//! The sections with a line for each command and for each kind of error. They always cover the
//! whole server.

use super::Text;
use crate::overview::Scope;

pub fn stats(Scope { overview, .. }: Scope, text: &mut Text) {
    for (command, totals) in overview.command_stats.commands() {
        let (calls, usec, mean) = (totals.calls, totals.micros(), totals.mean_micros());
        let (rejected, failed) = (totals.rejected, totals.failed);
        text.field(
            format!("cmdstat_{}", command.spec.name),
            format_args!(
                "calls={calls},usec={usec:.0},usec_per_call={mean:.2},\
                 rejected_calls={rejected},failed_calls={failed}"
            ),
        );
    }
}

pub fn errors(Scope { overview, .. }: Scope, text: &mut Text) {
    for (code, count) in overview.command_stats.errors().by_code {
        text.field(format!("errorstat_{code}"), format_args!("count={count}"));
    }
}

pub fn latencies(Scope { overview, .. }: Scope, text: &mut Text) {
    let percentiles = &overview.config.latency_percentiles;
    if !overview.config.latency_tracking || percentiles.is_empty() {
        return;
    }
    for (command, totals) in overview.command_stats.commands() {
        let Some(times) = totals.histogram else { continue };
        let micros = |percentile| times.value_at_percentile(percentile) as f64 / 1e3;
        let parts: Vec<_> = percentiles.iter().map(|&p| format!("p{p}={:.3}", micros(p))).collect();
        text.field(format!("latency_percentiles_usec_{}", command.spec.name), parts.join(","));
    }
}
