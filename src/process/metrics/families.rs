//! Which metrics there are, and where in an overview each comes from.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use shard::LIMIT_FACTORS;

use crate::base::VERSION;
use crate::catalog::CommandInfo;
use crate::log::{LogFigures, Replica, Stage};
use crate::overview::{Overview, ShardFigures};
use crate::telemetry::Totals;

/// A counter's name ends in `_total`; anything else is a gauge.
type Row<Subject> = (&'static str, &'static str, fn(&Subject) -> Option<f64>);

#[rustfmt::skip]
const SERVER: &[Row<Overview>] = &[
    ("uptime_seconds", "Time since the start.",
        |of| Some(of.uptime.as_secs_f64())),
    ("cpu_seconds_total", "CPU time of the process.",
        |of| Some((of.user_cpu + of.system_cpu).as_secs_f64())),
    ("resident_memory_bytes", "Memory of the process that is in RAM.",
        |of| Some(of.resident_bytes as f64)),
    ("system_memory_bytes", "The cgroup limit or RAM, whichever is less.",
        |of| Some(of.config.system_memory() as f64)),
    ("clients", "Connected clients.",
        |of| Some(of.clients as f64)),
    ("max_clients", "The limit on connected clients.",
        |of| Some(of.config.maxclients() as f64)),
    ("client_memory_bytes", "Memory in clients' buffers.",
        |of| Some(of.client_bytes as f64)),
    ("client_memory_limit_bytes", "The limit on that, if there is one.",
        |of| of.config.client_memory_budget().map(|bytes| bytes as f64)),
    ("commands_total", "Commands received.",
        |of| Some(of.commands as f64)),
    ("connections_total", "Connections accepted.",
        |of| counter(of, "total_connections_received")),
    ("rejected_connections_total", "Connections refused.",
        |of| counter(of, "rejected_connections")),
    ("evicted_clients_total", "Clients closed to keep within maxmemory-clients.",
        |of| counter(of, "evicted_clients")),
    ("received_bytes_total", "Bytes read from clients.",
        |of| counter(of, "total_net_input_bytes")),
    ("sent_bytes_total", "Bytes written to clients.",
        |of| counter(of, "total_net_output_bytes")),
    ("loading", "1 while keys are being loaded.",
        |of| Some(of.durability.is_loading.into())),
    ("disk_failing", "1 if the last snapshot, or a write to the AOF, has failed.",
        |of| Some((of.durability.has_save_failed || of.durability.has_aof_failed).into())),
    ("last_save_timestamp_seconds", "When the last snapshot was saved, or else the server started.",
        |of| Some(of.durability.status.saved_at.as_secs_f64())),
    ("replicas", "Connected replicas.",
        |of| Some(of.durability.log.replicas.len() as f64)),
    ("replication_offset_bytes", "The length of the replication stream.",
        |of| Some(of.durability.log.offset as f64)),
    ("master_link_up", "On a replica, 1 while it follows its master.",
        |of| of.durability.link.as_ref().map(|link| link.is_up().into())),
    ("master_last_io_seconds", "While it does, the time since it heard from its master.",
        |of| of.durability.link.as_ref().filter(|link| link.is_up()).map(|link| link.status().heard.elapsed().as_secs_f64())),
];

#[rustfmt::skip]
const REPLICA: &[Row<Lag>] = &[
    ("replica_lag_bytes", "How much of the stream a replica has yet to acknowledge.",
        |of| Some(of.bytes as f64)),
    ("replica_lag_seconds", "The time since its last acknowledgement. It sends one each second.",
        |of| Some(of.silence.as_secs_f64())),
];

#[rustfmt::skip]
const SHARD: &[Row<ShardFigures>] = &[
    ("slots", "Hash slots owned.",
        |of| Some(of.slots as f64)),
    ("keys", "Keys held.",
        |of| Some(of.keys() as f64)),
    ("evictable_keys", "Keys that the policy may evict.",
        |of| Some(of.evictable_keys() as f64)),
    ("no_ttl_ratio", "The share of keys that have no TTL.",
        |of| Some(of.no_ttl_ratio())),
    ("memory_used_bytes", "Memory that counts against the limit.",
        |of| Some(of.report.used_memory as f64)),
    ("memory_limit_bytes", "The limit, if there is one.",
        |of| of.report.settings.maxmemory.map(|bytes| bytes as f64)),
    ("lends", "1 if the shard shares its limit with the others that lend.",
        |of| Some(of.report.settings.lends.into())),
    ("compressed_keys", "Keys whose values are compressed.",
        |of| Some(of.report.compression.keys as f64)),
    ("compression_saved_bytes", "How much longer those values really are.",
        |of| Some(of.report.compression.saved_bytes as f64)),
    ("compression_cpu_seconds_total", "Time spent compressing, expanding and training.",
        |of| Some((of.report.stats.compression_time + of.report.stats.decompression_time).as_secs_f64())),
    ("keyspace_hits_total", "Reads that found their key.",
        |of| Some(of.report.stats.keyspace_hits as f64)),
    ("keyspace_misses_total", "Reads that did not.",
        |of| Some(of.report.stats.keyspace_misses as f64)),
    ("evicted_keys_total", "Keys dropped to make room.",
        |of| Some(of.report.stats.evicted_keys as f64)),
    ("evicted_bytes_total", "The memory that they had.",
        |of| Some(of.report.stats.evicted_bytes as f64)),
    ("evicted_idle_seconds", "How long the latest evicted keys had been unused, if there are any.",
        |of| (of.report.stats.evicted_keys > 0).then(|| of.report.stats.evicted_idle_ms as f64 / 1e3)),
    ("expired_keys_total", "Keys removed because their TTL ran out.",
        |of| Some(of.report.stats.expired_keys as f64)),
    ("expiry_lag_seconds", "How far behind the removal of expired keys is.",
        |of| Some(of.report.expiry_lag_ms as f64 / 1e3)),
    ("oom_rejections_total", "Writes refused for lack of memory.",
        |of| Some(of.report.stats.oom_rejections as f64)),
    ("shard_commands_total", "Commands run, counting each key of one that was split.",
        |of| Some(of.report.stats.commands as f64)),
    ("forwarded_commands_total", "Those that came from another thread's connections.",
        |of| Some(of.report.stats.forwarded_commands as f64)),
    ("thread_cpu_seconds_total", "CPU time of the shard's thread.",
        |of| of.thread_cpu().map(|time| time.as_secs_f64())),
];

#[rustfmt::skip]
const COMMAND: &[Row<(&CommandInfo, Totals)>] = &[
    ("command_calls_total", "Calls of a command.",
        |(_, of)| Some(of.calls as f64)),
    ("command_duration_seconds_total", "Time spent running it, estimated from samples.",
        |(_, of)| Some(of.timed_seconds())),
    ("command_errors_total", "Its calls that failed or were refused.",
        |(_, of)| Some((of.failed + of.rejected) as f64)),
];

fn counter(overview: &Overview, name: &str) -> Option<f64> {
    overview.counters.iter().find(|(known, _)| *known == name).map(|(_, count)| *count as f64)
}

/// How far behind a replica is.
struct Lag {
    name: String,
    bytes: u64,
    silence: Duration,
}

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
struct Family {
    name: &'static str,
    help: &'static str,
    samples: Vec<(Labels, f64)>,
}

#[derive(Debug, Default)]
pub struct Families(Vec<Family>);

impl Families {
    pub fn of(overview: &Overview, commands: &[(&'static CommandInfo, Totals)]) -> Self {
        let shard = |of: &ShardFigures| -> Labels {
            let name = overview.config.shard_name(of.report.number).map(|it| ("name", it.into()));
            [("shard", of.report.number.to_string())].into_iter().chain(name).collect()
        };
        let policy = |of: &ShardFigures| ("policy", of.report.settings.policy.to_string());
        let mut all = Self::default();
        all.add("build_info", "The version.", [(vec![("version", VERSION.into())], 1.0)]);
        all.add_rows(SERVER, std::slice::from_ref(overview), |_| Vec::new());
        let policies =
            overview.shards.iter().map(|of| ([shard(of), vec![policy(of)]].concat(), 1.0));
        all.add("policy_info", "The eviction policy.", policies);
        all.add_rows(SHARD, &overview.shards, shard);
        all.add_forecasts(&overview.shards, shard);
        all.add_replicas(&overview.durability.log);
        all.add_rows(COMMAND, commands, |(of, _)| vec![("command", of.spec.name.into())]);
        let errors = overview.command_stats.errors().by_code.into_iter();
        let errors = errors.map(|(code, count)| (vec![("code", code)], count as f64));
        all.add("errors_total", "Error replies, by their first word.", errors);
        all
    }

    /// A replica that has reconnected may be listed twice for a while, and a series must not be.
    fn add_replicas(&mut self, log: &LogFigures) {
        let name = |of: &Replica| format!("{}:{}", of.host, of.port);
        let online = log.replicas.iter().filter(|of| of.stage == Stage::Online && !of.is_mute);
        let latest: BTreeMap<_, _> = online.map(|replica| (name(replica), replica)).collect();
        let lags = latest.into_iter().map(|(name, replica)| Lag {
            name,
            bytes: log.offset.saturating_sub(replica.applied),
            silence: replica.heard.elapsed(),
        });
        self.add_rows(REPLICA, &Vec::from_iter(lags), |of| vec![("replica", of.name.clone())]);
    }

    fn add_forecasts(&mut self, shards: &[ShardFigures], labels: impl Fn(&ShardFigures) -> Labels) {
        let samples = shards.iter().flat_map(|shard @ ShardFigures { report, .. }| {
            let present = report.settings.policy;
            let forecasts = report.forecast.estimates().into_iter().flat_map(move |estimates| {
                let limits = LIMIT_FACTORS.into_iter().zip(estimates.by_limit);
                let others = estimates.by_policy.into_iter().filter(move |of| of.0 != present);
                (limits.map(move |(factor, ratio)| (factor, present, ratio)))
                    .chain(others.map(|(policy, ratio)| (1.0, policy, ratio)))
            });
            let labels = labels(shard);
            forecasts.map(move |(factor, policy, ratio)| {
                let own = [("limit_factor", factor.to_string()), ("policy", policy.to_string())];
                ([&labels[..], &own].concat(), ratio)
            })
        });
        self.add("forecast_hit_ratio", "The hit ratio under another limit or policy.", samples);
    }

    fn add_rows<T>(&mut self, rows: &[Row<T>], subjects: &[T], labels: impl Fn(&T) -> Labels) {
        for (name, help, value) in rows {
            self.add(name, help, subjects.iter().filter_map(|of| Some((labels(of), value(of)?))));
        }
    }

    fn add(
        &mut self,
        name: &'static str,
        help: &'static str,
        samples: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.0.push(Family { name, help, samples: samples.into_iter().collect() });
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { name, help, samples } in &self.0 {
            // The encoder puts the suffix back.
            let counter = name.strip_suffix("_total");
            let kind = if counter.is_some() { MetricType::Counter } else { MetricType::Gauge };
            let mut family =
                encoder.encode_descriptor(counter.unwrap_or(name), help, None, kind)?;
            for (labels, value) in samples {
                let mut sample = family.encode_family(labels)?;
                match counter {
                    Some(_) => sample.encode_counter::<NoLabelSet, _, f64>(value, None)?,
                    None => sample.encode_gauge(value)?,
                }
            }
        }
        Ok(())
    }
}

#[test]
fn the_manual_lists_the_metrics() {
    fn lines<T>(rows: &[Row<T>], label: &str) -> String {
        rows.iter()
            .map(|(name, help, _)| format!("| `slotcache_{name}` | {label} | {help} |\n"))
            .collect()
    }
    let heading = "| metric | label | meaning |\n|---|---|---|\n".to_owned();
    let table = [
        heading,
        lines(SERVER, ""),
        lines(REPLICA, "`replica`"),
        lines(SHARD, "`shard`"),
        lines(COMMAND, "`command`"),
    ];
    crate::base::manual::assert_ends_with("operations.md", &table.concat());
}
