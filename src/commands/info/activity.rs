//! The sections about clients and what they have done.

use super::Text;
use crate::overview::{Overview, Scope};
use crate::telemetry::SlowTotals;

pub fn clients(scope @ Scope { overview, .. }: Scope, text: &mut Text) {
    text.field("connected_clients", overview.clients);
    text.field("maxclients", overview.config.maxclients());
    text.field("client_recent_max_input_buffer", overview.rates.largest_buffers.input);
    text.field("client_recent_max_output_buffer", overview.rates.largest_buffers.output);
    text.never("cluster_connections");
    text.field("blocked_clients", overview.blocked_clients);
    text.field("tracking_clients", overview.tracking_clients);
    text.field("pubsub_clients", overview.subscribed_clients);
    text.field("watching_clients", overview.watching_clients);
    text.field("total_watched_keys", scope.sum(|of| of.observed.watched as u64));
    text.field("total_blocking_keys", scope.sum(|of| of.observed.awaited as u64));
    text.field("total_blocking_keys_on_nokey", scope.sum(|of| of.observed.awaited_if_lost as u64));
}

pub fn stats(scope: Scope, text: &mut Text) {
    let commands = match scope.shard {
        Some(_) => scope.sum(|of| of.stats.commands),
        None => scope.overview.commands,
    };
    text.field("total_commands_processed", commands);
    scope.overview.counters.iter().for_each(|(name, count)| text.field(name, count));
    text.field("expired_subkeys", scope.sum(|of| of.stats.expired_subkeys));
    text.field("expired_keys", scope.sum(|of| of.stats.expired_keys));
    text.field("evicted_keys", scope.sum(|of| of.stats.evicted_keys));
    text.field("evicted_bytes", scope.sum(|of| of.stats.evicted_bytes));
    text.field("keyspace_hits", scope.sum(|of| of.stats.keyspace_hits));
    text.field("keyspace_misses", scope.sum(|of| of.stats.keyspace_misses));
    scope.overview.table_sizes.iter().for_each(|(name, size)| text.field(name, size));
    text.field("oom_rejections", scope.sum(|of| of.stats.oom_rejections));
    text.field("total_compressions", scope.sum(|of| of.stats.compressions));
    text.field("total_failed_compressions", scope.sum(|of| of.stats.failed_compressions));
    text.field("total_decompressions", scope.sum(|of| of.stats.decompressions));
    text.field("total_dictionary_trainings", scope.sum(|of| of.stats.dictionary_trainings));
    scope.insights().iter().for_each(|(name, value)| text.field(name, value));
    let Overview { rates, command_stats, .. } = scope.overview;
    text.field("total_error_replies", command_stats.errors().total);
    text.field("instantaneous_ops_per_sec", format_args!("{:.0}", rates.commands));
    for (name, bytes) in [
        ("instantaneous_input_kbps", rates.input_bytes),
        ("instantaneous_output_kbps", rates.output_bytes),
        ("instantaneous_input_repl_kbps", rates.repl_input_bytes),
        ("instantaneous_output_repl_kbps", rates.repl_output_bytes),
    ] {
        text.field(name, format_args!("{:.2}", bytes / 1024.0));
    }
    let SlowTotals { count, time, longest } = command_stats.slowlog.lock().totals;
    text.field("slowlog_commands_count", count);
    for (name, time) in
        [("slowlog_commands_time_ms_max", longest), ("slowlog_commands_time_ms_sum", time)]
    {
        text.field(name, format_args!("{:.2}", time.as_secs_f64() * 1e3));
    }
    text.never(
        "latest_fork_usec total_forks active_defrag_hits active_defrag_misses active_defrag_key_hits \
         active_defrag_key_misses total_active_defrag_time current_active_defrag_time \
         io_threaded_reads_processed io_threaded_writes_processed",
    );
}
