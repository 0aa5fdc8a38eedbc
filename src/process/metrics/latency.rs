//! The histogram of the commands' times.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use crate::catalog::CommandInfo;
use crate::telemetry::Totals;

const BOUNDS_SECONDS: [f64; 12] =
    [1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 0.1, 1.0, f64::INFINITY];

#[derive(Debug)]
struct Series {
    command: &'static str,
    seconds: f64,
    /// Each upper bound, with the calls between it and the one before.
    buckets: [(f64, u64); BOUNDS_SECONDS.len()],
}

#[derive(Debug)]
pub struct Latencies(Vec<Series>);

impl Latencies {
    pub fn of(commands: &[(&'static CommandInfo, Totals)]) -> Self {
        let series = commands.iter().filter_map(|(command, totals)| {
            let mut buckets = BOUNDS_SECONDS.map(|bound| (bound, 0));
            for time in totals.histogram.as_ref()?.iter_recorded() {
                let seconds = time.value_iterated_to() as f64 / 1e9;
                let bucket = BOUNDS_SECONDS.partition_point(|&bound| bound < seconds);
                buckets[bucket].1 += time.count_at_value();
            }
            Some(Series { command: command.spec.name, seconds: totals.timed_seconds(), buckets })
        });
        Self(series.collect())
    }
}

impl Collector for Latencies {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (name, help) = ("command_latency_seconds", "How long a command ran, from samples.");
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
        for Series { command, seconds, buckets } in &self.0 {
            let calls = buckets.iter().map(|(_, calls)| calls).sum();
            let labels = [("command", *command)];
            let mut series = family.encode_family(&labels)?;
            series.encode_histogram::<NoLabelSet>(*seconds, calls, buckets, None)?;
        }
        Ok(())
    }
}
