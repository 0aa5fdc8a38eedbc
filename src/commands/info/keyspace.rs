//! The sections with a line for each shard and for each database.

use shard::{DatabaseReport, Stats};

use super::Text;
use crate::overview::{Scope, ShardFigures};
use crate::server::Move;

/// Always the whole server.
pub fn shards(Scope { overview, .. }: Scope, text: &mut Text) {
    for figures @ ShardFigures { report, slots, cpu, .. } in &overview.shards {
        let shard = overview.scope(Some(report.number));
        let cpu = cpu.map_or(-1, |cpu| cpu as i64);
        let (keys, expires) = (figures.keys(), figures.expires());
        let insights = shard.insights().map(|(name, value)| format!(",{name}={value}")).concat();
        let (used, limit, policy) = (report.used_memory, shard.maxmemory(), report.settings.policy);
        let Stats { evicted_keys, expired_keys, keyspace_hits, keyspace_misses, .. } = report.stats;
        let Stats { oom_rejections, commands, .. } = report.stats;
        let compression =
            shard.compression().map(|(name, value)| format!(",{name}={value}")).concat();
        let lends = u8::from(report.settings.lends);
        let port = overview.config.shard_port(report.number);
        let port = port.map(|port| format!(",port={port}")).unwrap_or_default();
        let name = overview.config.shard_name(report.number);
        let name = name.map(|name| format!(",name={name}")).unwrap_or_default();
        text.field(
            format!("shard{}", report.number),
            format_args!(
                "slots={slots},cpu={cpu},keys={keys},expires={expires},used_memory={used},\
                 maxmemory={limit},maxmemory_policy={policy},evicted_keys={evicted_keys},\
                 expired_keys={expired_keys},keyspace_hits={keyspace_hits},\
                 keyspace_misses={keyspace_misses},oom_rejections={oom_rejections},\
                 commands={commands}{insights}{port},lends={lends}{compression}{name}"
            ),
        );
    }
    text.field("layout_changing", u8::from(overview.moving.is_some()));
    if let Some(Move { keys_to_check, keys_checked }) = overview.moving {
        // Keys that are added meanwhile are checked too.
        text.field("layout_progress_perc", (100 * keys_checked / keys_to_check.max(1)).min(99));
    }
    let moved: u64 = overview.shards.iter().map(|of| of.report.stats.moved_keys).sum();
    text.field("layout_moved_keys", moved);
}

pub fn databases(scope: Scope, text: &mut Text) {
    for DatabaseReport { number, keys, expires, subexpiry, total_ttl_ms, .. } in scope.databases() {
        let avg_ttl = total_ttl_ms / expires.max(1) as u128;
        text.field(
            format!("db{number}"),
            format_args!("keys={keys},expires={expires},avg_ttl={avg_ttl},subexpiry={subexpiry}"),
        );
    }
}
