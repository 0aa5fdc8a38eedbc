//! The memory section, and the `MEMORY` commands about the whole server.

use proto::{Args, Reply};
use shard::command::{Error, Result};

use super::Text;
use crate::base::human_bytes;
use crate::call::Call;
use crate::overview::{Overview, Scope};

/// `used_memory` counts only what the shards hold, and they start with nothing.
const STARTUP_BYTES: u64 = 0;

pub fn section(scope: Scope, text: &mut Text) {
    let (overview, durability) = (scope.overview, &scope.overview.durability);
    let table_bytes = scope.sum_databases(|of| of.table_bytes);
    let (used, peak) = (scope.used_memory(), scope.memory_peak());
    for (name, bytes) in [
        ("used_memory", used),
        ("used_memory_rss", overview.resident_bytes),
        ("used_memory_peak", peak.bytes),
        ("total_system_memory", overview.config.system_memory()),
        ("maxmemory", scope.maxmemory()),
    ] {
        text.field(name, bytes);
        text.field(format!("{name}_human"), human_bytes(bytes));
    }
    text.field("maxmemory_policy", policy(scope));
    text.field("used_memory_overhead", table_bytes);
    let dataset = used.saturating_sub(table_bytes);
    text.field("used_memory_startup", STARTUP_BYTES);
    text.field("used_memory_dataset", dataset);
    text.field("used_memory_dataset_perc", format_args!("{:.2}%", percentage(dataset, used)));
    text.field("used_memory_peak_perc", format_args!("{:.2}%", percentage(used, peak.bytes)));
    text.field("used_memory_peak_time", peak.unix_seconds);
    for &(name, value) in &overview.scripting {
        text.field(name, value);
        if matches!(name, "used_memory_lua" | "used_memory_vm_total" | "used_memory_scripts") {
            text.field(format!("{name}_human"), human_bytes(value as u64));
        }
    }
    let (ratio, bytes) = fragmentation(overview);
    text.field("mem_fragmentation_ratio", format_args!("{ratio:.2}"));
    text.field("mem_fragmentation_bytes", bytes);
    scope.compression().iter().for_each(|(name, value)| text.field(name, value));
    text.field("compression_dictionaries", scope.sum(|of| of.compression.dictionaries as u64));
    text.field("mem_compression", scope.sum(|of| of.compression.overhead_bytes as u64));
    text.field("mem_slab_holes", scope.sum_databases(|of| of.hole_bytes));
    text.field(
        "mem_not_counted_for_evict",
        overview.client_bytes + durability.buffer_bytes() as u64,
    );
    text.field("mem_replication_backlog", durability.log.backlog_bytes);
    text.field("mem_total_replication_buffers", durability.log.backlog_bytes);
    text.field("mem_aof_buffer", durability.log.aof_buffer_bytes);
    text.field("mem_snapshot_buffer", durability.snapshot_buffer_bytes);
    text.field("mem_clients_slaves", replica_bytes(overview));
    text.field("mem_clients_normal", overview.client_bytes);
    overview.client_bytes_by_use.iter().for_each(|(name, bytes)| text.field(name, bytes));
    text.field("mem_tracking_table", scope.sum(|of| of.observed.tracking_bytes as u64));
    text.field("mem_explain_keys", scope.sum(|of| of.explainer_bytes as u64));
    text.field("mem_lazyfree_pending", overview.unfreed_bytes);
    text.field("mem_allocator", "mimalloc");
    text.field("lazyfree_pending_objects", overview.unfreed_objects);
    text.field("lazyfreed_objects", overview.freed_objects);
    text.never("active_defrag_running mem_cluster_links mem_overhead_db_hashtable_rehashing");
}

fn percentage(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// Replicas read from the backlog, so only what they keep of it beyond its size is theirs.
fn replica_bytes(overview: &Overview) -> u64 {
    let log = &overview.durability.log;
    let beyond = (log.backlog_bytes as u64).saturating_sub(overview.config.backlog_bytes);
    if log.replicas.is_empty() { 0 } else { beyond }
}

fn policy(scope: Scope) -> String {
    let mut policies: Vec<_> = scope.reports().map(|report| report.settings.policy).collect();
    policies.dedup();
    match policies[..] {
        [policy] => policy.to_string(),
        _ => "mixed".into(),
    }
}

/// How the process's resident memory compares to what the shards use: a ratio and a difference.
fn fragmentation(overview: &Overview) -> (f64, i64) {
    let (resident, used) = (overview.resident_bytes, overview.scope(None).used_memory());
    (resident as f64 / used.max(1) as f64, resident as i64 - used as i64)
}

pub fn stats(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let overview = Overview::take(call.server, &call.loan.all());
    let scope = overview.scope(call.session.own_shard);
    let (used, databases) = (scope.used_memory(), scope.databases());
    let (keys, overhead) =
        (scope.sum_databases(|of| of.keys), scope.sum_databases(|of| of.table_bytes));
    let dataset = used.saturating_sub(overhead);
    let (ratio, bytes) = fragmentation(&overview);
    let (peak, log) = (scope.memory_peak().bytes, &overview.durability.log);
    out.map(15 + databases.len());
    out.field("total.allocated").integer(used);
    out.field("peak.allocated").integer(peak);
    out.field("startup.allocated").integer(STARTUP_BYTES);
    out.field("replication.backlog").integer(log.backlog_bytes);
    out.field("aof.buffer").integer(log.aof_buffer_bytes);
    out.field("clients.slaves").integer(replica_bytes(&overview));
    out.field("clients.normal").integer(overview.client_bytes);
    for database in databases {
        out.field(&format!("db.{}", database.number)).map(1);
        out.field("overhead.hashtable.main").integer(database.table_bytes);
    }
    out.field("overhead.total").integer(overhead);
    out.field("keys.count").integer(keys);
    out.field("keys.bytes-per-key").integer(used.checked_div(keys).unwrap_or(0));
    out.field("dataset.bytes").integer(dataset);
    out.field("dataset.percentage").double(percentage(dataset, used));
    out.field("peak.percentage").double(percentage(used, peak));
    out.field("fragmentation").double(ratio);
    out.field("fragmentation.bytes").integer(bytes);
    Ok(())
}

pub fn allocator_stats(_: &mut Call, _: Args, out: &mut Reply) -> Result {
    let stats = mimalloc::stats_json().ok_or(Error::fixed("ERR the allocator gave no figures"))?;
    out.verbatim(&stats);
    Ok(())
}

/// Each thread has pages of its own, which only it can release.
pub fn purge(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    for shard in 0..call.config.shards {
        call.server.shards.send_errand(shard, |_| mimalloc::collect(true));
    }
    out.ok();
    Ok(())
}
