//! The server's figures at one moment, as plain data.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};
use shard::{DatabaseReport, Report, Shard};

use crate::clock;
use crate::config::Config;
use crate::server::Server;
use crate::server::pubsub::Space;

pub struct Snapshot {
    pub config: Arc<Config>,
    pub run_id: String,
    pub since_epoch: Duration,
    pub uptime: Duration,
    pub system_cpu: Duration,
    pub user_cpu: Duration,
    pub resident_bytes: u64,
    pub clients: usize,
    pub blocked_clients: usize,
    pub tracking_clients: usize,
    pub client_bytes: u64,
    /// The sizes of the pub/sub and tracking tables, by their names in `INFO`.
    pub table_sizes: [(&'static str, usize); 5],
    pub commands: u64,
    /// The other counters that belong to no shard, by their names in `INFO`.
    pub counters: Vec<(&'static str, u64)>,
    pub shards: Vec<ShardFigures>,
}

pub struct ShardFigures {
    pub report: Report,
    pub slots: usize,
    pub cpu: Option<usize>,
}

impl Snapshot {
    pub fn take(server: &Server, all_shards: &[Box<Shard>]) -> Self {
        let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process may ask about itself");
        let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds() as u64);
        let mut slots = vec![0; all_shards.len()];
        server.layout.slot_ranges().for_each(|(range, shard)| slots[shard] += range.count());
        let shards = all_shards.iter().map(|shard| ShardFigures {
            report: shard.report(),
            slots: slots[shard.number()],
            cpu: server.cpus[shard.number()],
        });
        Self {
            config: server.config(),
            run_id: server.run_id.clone(),
            since_epoch: clock::since_epoch(),
            uptime: server.started.elapsed(),
            system_cpu: duration(usage.system_time()),
            user_cpu: duration(usage.user_time()),
            resident_bytes: memory_stats::memory_stats().map_or(0, |of| of.physical_mem as u64),
            clients: server.clients.len(),
            blocked_clients: server.clients.blocked(),
            tracking_clients: server.tracking.client_count(),
            table_sizes: [
                ("pubsub_channels", server.pubsub.len(Space::Channels)),
                ("pubsub_patterns", server.pubsub.len(Space::Patterns)),
                ("pubsubshard_channels", server.pubsub.len(Space::ShardChannels)),
                (
                    "tracking_total_keys",
                    all_shards.iter().map(|it| it.observers.tracked_keys()).sum(),
                ),
                ("tracking_total_prefixes", server.tracking.prefix_count()),
            ],
            client_bytes: server.clients.memory() as u64,
            commands: server.total(|of| &of.commands),
            counters: vec![
                ("total_connections_received", server.stats.connections_received.get()),
                ("rejected_connections", server.stats.rejected_connections.get()),
                ("total_net_input_bytes", server.total(|of| &of.net_input_bytes)),
                ("total_net_output_bytes", server.total(|of| &of.net_output_bytes)),
                ("total_reads_processed", server.total(|of| &of.reads)),
                ("total_writes_processed", server.total(|of| &of.writes)),
                ("evicted_clients", server.total(|of| &of.evicted_clients)),
                (
                    "client_query_buffer_limit_disconnections",
                    server.total(|of| &of.query_limit_disconnections),
                ),
                (
                    "client_output_buffer_limit_disconnections",
                    server.total(|of| &of.output_limit_disconnections),
                ),
            ],
            shards: shards.collect(),
        }
    }

    pub fn scope(&self, shard: Option<usize>) -> Scope<'_> {
        Scope { snapshot: self, shard }
    }
}

/// A snapshot, with the shards' figures summed over all of them or taken from one.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub snapshot: &'a Snapshot,
    pub shard: Option<usize>,
}

impl<'a> Scope<'a> {
    pub fn reports(self) -> impl Iterator<Item = &'a Report> {
        let shards = &self.snapshot.shards;
        self.shard.map_or(&shards[..], |shard| &shards[shard..=shard]).iter().map(|of| &of.report)
    }

    pub fn sum(self, figure: impl Fn(&Report) -> u64) -> u64 {
        self.reports().map(figure).sum()
    }

    pub fn sum_databases(self, figure: impl Fn(&DatabaseReport) -> usize) -> u64 {
        self.reports().flat_map(|report| &report.databases).map(figure).sum::<usize>() as u64
    }

    pub fn used_memory(self) -> u64 {
        self.sum(|report| report.used_memory as u64)
    }

    /// 0 if any shard has no limit.
    pub fn maxmemory(self) -> u64 {
        self.reports().map(|report| report.settings.maxmemory).sum::<Option<u64>>().unwrap_or(0)
    }

    /// The databases that hold keys, in order.
    pub fn databases(self) -> Vec<DatabaseReport> {
        let mut totals = BTreeMap::new();
        for part in self.reports().flat_map(|report| &report.databases) {
            let empty = DatabaseReport { number: part.number, ..DatabaseReport::default() };
            let total = totals.entry(part.number).or_insert(empty);
            total.keys += part.keys;
            total.expires += part.expires;
            total.subexpiry += part.subexpiry;
            total.total_ttl_ms += part.total_ttl_ms;
            total.table_bytes += part.table_bytes;
            total.hole_bytes += part.hole_bytes;
        }
        totals.into_values().collect()
    }
}
