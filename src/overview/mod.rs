//! The server's figures at one moment, as plain data.

mod durability;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};
use shard::{DatabaseReport, Report, Victims};

pub use self::durability::Durability;
use crate::base::{Answers, allocator, clock};
use crate::clients::MemoryUse;
use crate::clients::pubsub::Space;
use crate::config::Config;
use crate::handoff::AllShards;
use crate::server::{Move, Placement, Server};
use crate::telemetry::rates::Rates;
use crate::telemetry::{CommandStats, Peak};

pub struct Overview {
    pub config: Arc<Config>,
    pub run_id: String,
    pub since_epoch: Duration,
    pub uptime: Duration,
    pub system_cpu: Duration,
    pub user_cpu: Duration,
    pub resident_bytes: u64,
    pub memory_peak: Peak,
    pub clients: usize,
    pub blocked_clients: usize,
    pub tracking_clients: usize,
    pub subscribed_clients: usize,
    pub watching_clients: usize,
    /// Values that wait to be freed on another thread.
    pub unfreed_objects: usize,
    pub unfreed_bytes: usize,
    pub freed_objects: u64,
    pub client_bytes: u64,
    /// Parts of `client_bytes`, by their names in `INFO`.
    pub client_bytes_by_use: [(&'static str, usize); 3],
    /// The sizes of the pub/sub and tracking tables, by their names in `INFO`.
    pub table_sizes: [(&'static str, usize); 6],
    /// What scripts and functions use, by the names in `INFO`.
    pub scripting: Vec<(&'static str, usize)>,
    pub commands: u64,
    /// The other counters that belong to no shard, by their names in `INFO`.
    pub counters: Vec<(&'static str, u64)>,
    pub rates: Rates,
    pub durability: Durability,
    pub shards: Vec<ShardFigures>,
    /// Present while the layout changes.
    pub moving: Option<Move>,
    /// For the commands' figures, which are summed only if they are wanted.
    pub command_stats: &'static CommandStats,
}

pub struct ShardFigures {
    pub report: Report,
    pub memory_peak: Peak,
    pub slots: usize,
    pub cpu: Option<usize>,
    pub thread_load: f64,
    placement: &'static Placement,
}

impl ShardFigures {
    /// Read only on request, since it takes a system call.
    pub fn thread_cpu(&self) -> Option<Duration> {
        self.placement.cpu_times(self.report.number).map(|(ran, _waited)| ran)
    }

    pub fn keys(&self) -> usize {
        self.report.databases.iter().map(|of| of.keys).sum()
    }

    pub fn expires(&self) -> usize {
        self.report.databases.iter().map(|of| of.expires).sum()
    }

    pub fn no_ttl_ratio(&self) -> f64 {
        ratio((self.keys() - self.expires()) as u64, self.keys() as u64)
    }

    pub fn evictable_keys(&self) -> usize {
        match self.report.settings.policy.victims() {
            Victims::None => 0,
            Victims::Volatile => self.expires(),
            Victims::All => self.keys(),
        }
    }
}

impl Overview {
    /// Asks every shard through its own thread, so the reports come only if all of them work.
    pub fn request(server: &Server) -> Answers<Report> {
        server.shards.ask_shards(|shard| shard.report())
    }

    /// For a thread that holds no shard, and may wait for as long as it takes.
    pub fn gather(server: &'static Server) -> Self {
        Self::new(server, Self::request(server).wait())
    }

    pub fn take(server: &'static Server, all: &AllShards) -> Self {
        Self::new(
            server,
            all.shards[..all.layout.shards()].iter().map(|shard| shard.report()).collect(),
        )
    }

    pub fn new(server: &'static Server, mut reports: Vec<Report>) -> Self {
        Report::share_out_limits(&mut reports);
        let tracked_keys = reports.iter().map(|report| report.observed.tracked).sum();
        let rates = server.command_stats.rates.lock().clone();
        let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process may ask about itself");
        let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds() as u64);
        let config = server.config();
        let durability = Durability::of(server, reports.iter().map(|of| of.changes));
        let mut slots = vec![0; reports.len()];
        let layout = server.shards.layout.get();
        // A shard may have been added since the reports were made.
        for (range, shard) in layout.slot_ranges().filter(|&(_, shard)| shard < reports.len()) {
            slots[shard] += range.count();
        }
        let used = Vec::from_iter(reports.iter().map(|report| report.used_memory as u64));
        let (memory_peak, shard_peaks) = server.command_stats.memory_peaks.read(&used);
        let shards = reports.into_iter().enumerate().map(|(number, report)| ShardFigures {
            report,
            memory_peak: shard_peaks[number],
            slots: slots[number],
            cpu: server.cpus[number],
            thread_load: rates.thread_loads.get(number).copied().unwrap_or(0.0),
            placement: &server.placement,
        });
        Self {
            config,
            memory_peak,
            moving: layout.is_moving().then(|| *server.moving.lock()),
            run_id: server.run_id.clone(),
            since_epoch: clock::since_epoch(),
            uptime: server.started.elapsed(),
            system_cpu: duration(usage.system_time()),
            user_cpu: duration(usage.user_time()),
            resident_bytes: allocator::resident_bytes().unwrap_or(0),
            clients: server.clients.len().saturating_sub(durability.log.replicas.len()),
            blocked_clients: server.clients.blocked(),
            subscribed_clients: server.clients.subscribers(),
            watching_clients: server.clients.watchers(),
            unfreed_objects: server.reaper.pending_objects(),
            unfreed_bytes: server.reaper.pending_bytes(),
            freed_objects: server.reaper.freed_objects.get(),
            tracking_clients: server.clients.tracking.client_count(),
            table_sizes: [
                ("pubsub_channels", server.clients.pubsub.len(Space::Channels)),
                ("pubsub_patterns", server.clients.pubsub.len(Space::Patterns)),
                ("pubsubshard_channels", server.clients.pubsub.len(Space::ShardChannels)),
                ("tracking_total_keys", tracked_keys),
                ("tracking_total_prefixes", server.clients.tracking.prefix_count()),
                ("migrate_cached_sockets", server.peers.len()),
            ],
            client_bytes: server.clients.memory.total() as u64,
            client_bytes_by_use: [
                ("mem_clients_in_flight", MemoryUse::InFlight),
                ("mem_clients_pinned", MemoryUse::Pinned),
                ("mem_clients_registered", MemoryUse::Registered),
            ]
            .map(|(name, purpose)| (name, server.clients.memory.of(purpose))),
            scripting: server.scripting.memory_figures(),
            commands: server.total(|of| &of.commands) + server.stats.replayed_commands.get(),
            counters: [
                ("total_connections_received", server.stats.connections_received.get()),
                ("rejected_connections", server.stats.rejected_connections.get()),
                ("total_net_input_bytes", server.total(|of| &of.net_input_bytes)),
                ("total_net_output_bytes", server.total(|of| &of.net_output_bytes)),
                ("total_net_repl_input_bytes", server.stats.repl_input_bytes.get()),
                ("total_net_repl_output_bytes", server.stats.repl_output_bytes.get()),
                ("total_reads_processed", server.total(|of| &of.reads)),
                ("total_writes_processed", server.total(|of| &of.writes)),
                ("sync_full", server.stats.full_syncs.get()),
                ("sync_partial_ok", server.stats.partial_syncs.get()),
                ("sync_partial_err", server.stats.refused_partial_syncs.get()),
                ("evicted_scripts", server.scripting.cache.evictions.get()),
                ("evicted_clients", server.clients.evictions.get()),
                (
                    "client_query_buffer_limit_disconnections",
                    server.total(|of| &of.query_limit_disconnections),
                ),
                (
                    "client_output_buffer_limit_disconnections",
                    server.total(|of| &of.output_limit_disconnections),
                ),
            ]
            .into_iter()
            .chain(server.acl_log.totals())
            .collect(),
            shards: shards.collect(),
            rates,
            durability,
            command_stats: &server.command_stats,
        }
    }

    pub fn scope(&self, shard: Option<usize>) -> Scope<'_> {
        Scope { overview: self, shard }
    }
}

/// An overview, with the shards' figures summed over all of them or taken from one.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub overview: &'a Overview,
    pub shard: Option<usize>,
}

impl<'a> Scope<'a> {
    pub fn shards(self) -> &'a [ShardFigures] {
        let shards = &self.overview.shards;
        self.shard.map_or(shards, |shard| &shards[shard..=shard])
    }

    pub fn reports(self) -> impl Iterator<Item = &'a Report> {
        self.shards().iter().map(|of| &of.report)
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

    pub fn memory_peak(self) -> Peak {
        self.shard
            .map_or(self.overview.memory_peak, |shard| self.overview.shards[shard].memory_peak)
    }

    /// 0 if any shard has no limit.
    pub fn maxmemory(self) -> u64 {
        self.reports().map(|report| report.settings.maxmemory).sum::<Option<u64>>().unwrap_or(0)
    }

    /// The figures that Redis lacks, by their names in `INFO`.
    pub fn insights(self) -> [(&'static str, String); 5] {
        let evicting = || self.reports().filter(|of| of.stats.evicted_keys > 0);
        let evicted_idle_ms = evicting().map(|of| of.stats.evicted_idle_ms).min().unwrap_or(0);
        let expiry_lag_ms = self.reports().map(|of| of.expiry_lag_ms).max().unwrap_or(0);
        let load = self.shards().iter().map(|of| of.thread_load).fold(0.0, f64::max);
        let keys = self.sum_databases(|of| of.keys);
        let no_ttl = ratio(keys - self.sum_databases(|of| of.expires), keys);
        let forwarded =
            ratio(self.sum(|of| of.stats.forwarded_commands), self.sum(|of| of.stats.commands));
        [
            ("evicted_idle_ms", evicted_idle_ms.to_string()),
            ("expiry_lag_ms", expiry_lag_ms.to_string()),
            ("no_ttl_ratio", format!("{no_ttl:.2}")),
            ("thread_load", format!("{load:.2}")),
            ("forwarded_ratio", format!("{forwarded:.2}")),
        ]
    }

    /// What compression has gained and cost, by the names in `INFO`.
    pub fn compression(self) -> [(&'static str, u64); 3] {
        let time = |of: &Report| of.stats.compression_time + of.stats.decompression_time;
        [
            ("compressed_keys", self.sum(|of| of.compression.keys as u64)),
            ("compression_saved_bytes", self.sum(|of| of.compression.saved_bytes as u64)),
            ("compression_cpu_usec", self.sum(|of| time(of).as_micros() as u64)),
        ]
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

fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}
