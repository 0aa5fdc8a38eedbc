//! The sections about persistence and replication.

use std::time::{Duration, Instant};

use super::Text;
use crate::log::Replica;
use crate::overview::{Durability, Scope};
use crate::server::{Job, LinkState};

pub fn persistence(Scope { overview, .. }: Scope, text: &mut Text) {
    let (config, all @ Durability { status, log, .. }) = (&overview.config, &overview.durability);
    let seconds = |time: Option<Duration>| time.map_or(-1, |time| time.as_secs().cast_signed());
    let verdict = |has_failed| if has_failed { "err" } else { "ok" };
    let saving = status.running(Job::Save).or(status.running(Job::Sync));
    text.field("loading", u8::from(all.is_loading));
    // What a snapshot keeps of the keys that change is to it what copied pages are to a fork.
    text.field("current_cow_size", all.snapshot_buffer_bytes);
    text.never("async_loading module_fork_in_progress module_fork_last_cow_size");
    text.field("rdb_changes_since_last_save", all.unsaved_changes);
    text.field("rdb_bgsave_in_progress", u8::from(saving.is_some()));
    text.field("rdb_last_save_time", status.saved_at.as_secs());
    text.field("rdb_last_bgsave_status", verdict(all.has_save_failed));
    text.field("rdb_last_bgsave_time_sec", seconds(status.saves.last_duration));
    text.field("rdb_current_bgsave_time_sec", seconds(saving));
    text.field("rdb_saves", status.saves.count);
    text.field("rdb_saves_consecutive_failures", status.saves.failures);
    text.field("rdb_last_load_keys_expired", status.loaded.expired);
    text.field("rdb_last_load_keys_loaded", status.loaded.keys);

    // A rewrite shows as soon as `appendonly` is turned on, so that whoever polls does not miss it.
    let is_owed = config.appendonly && log.aof_bytes.is_none() && !all.is_loading;
    let has_failed = status.rewrites.failed_at.is_some();
    let is_rewriting =
        status.running(Job::Rewrite).is_some() || (is_owed && status.job.is_none() && !has_failed);
    text.field("aof_enabled", u8::from(config.appendonly));
    text.field("aof_rewrite_in_progress", u8::from(is_rewriting));
    text.field(
        "aof_rewrite_scheduled",
        u8::from(status.is_rewrite_scheduled || (is_owed && !is_rewriting)),
    );
    text.field("aof_last_rewrite_time_sec", seconds(status.rewrites.last_duration));
    text.field("aof_current_rewrite_time_sec", seconds(status.running(Job::Rewrite)));
    text.field("aof_last_bgrewrite_status", verdict(has_failed));
    text.field("aof_rewrites", status.rewrites.count);
    text.field("aof_rewrites_consecutive_failures", status.rewrites.failures);
    text.field("aof_last_write_status", verdict(all.has_aof_failed && config.appendonly));
    if config.appendonly {
        text.field("aof_current_size", log.aof_bytes.unwrap_or(0));
        text.field("aof_base_size", status.aof_base_bytes);
        text.field("aof_pending_rewrite", u8::from(status.is_rewrite_scheduled));
        text.field("aof_buffer_length", log.aof_buffer_bytes);
    }
    if let Some(progress) = &status.loading {
        let (elapsed, share) = (progress.started.elapsed(), progress.share());
        text.field("loading_start_time", overview.since_epoch.saturating_sub(elapsed).as_secs());
        text.field("loading_total_bytes", progress.total_bytes);
        text.field("loading_loaded_bytes", progress.loaded_bytes);
        text.field("loading_loaded_perc", format_args!("{:.2}", 100.0 * share));
        let left = if share > 0.0 { elapsed.as_secs_f64() * (1.0 / share - 1.0) } else { 1.0 };
        text.field("loading_eta_seconds", left.ceil());
    }
}

pub fn replication(Scope { overview, .. }: Scope, text: &mut Text) {
    let (config, Durability { link, log, .. }) = (&overview.config, &overview.durability);
    text.field("role", if config.master.is_some() { "slave" } else { "master" });
    if let Some(master) = &config.master {
        let status = link.as_ref().map(|link| link.status());
        let up = status.filter(|status| status.state == LinkState::Connected);
        let seconds =
            |since: Option<Instant>| since.map_or(-1, |at| at.elapsed().as_secs().cast_signed());
        text.field("master_host", &master.host);
        text.field("master_port", master.port);
        text.field("master_link_status", if up.is_some() { "up" } else { "down" });
        text.field("master_last_io_seconds_ago", seconds(up.map(|status| status.heard)));
        let is_syncing = status.is_some_and(|status| status.state == LinkState::Sync);
        text.field("master_sync_in_progress", u8::from(is_syncing));
        text.field("slave_read_repl_offset", log.offset);
        text.field("slave_repl_offset", log.offset);
        if up.is_none() {
            text.field(
                "master_link_down_since_seconds",
                seconds(status.and_then(|of| of.down_since)),
            );
        }
        text.field("slave_priority", config.replica_priority);
        text.field("slave_read_only", u8::from(config.replica_read_only));
        text.field("replica_announced", u8::from(config.replica_announced));
    }
    text.field("connected_slaves", log.replicas.len());
    if config.min_replicas > 0 && config.min_replicas_max_lag > 0 {
        text.field("min_slaves_good_slaves", log.good_replicas);
    }
    for (number, Replica { host, port, stage, applied, heard, .. }) in
        log.replicas.iter().enumerate()
    {
        let lag = heard.elapsed().as_secs();
        let line = format!("ip={host},port={port},state={stage},offset={applied},lag={lag}");
        text.field(format!("slave{number}"), line);
    }
    let previous = log.previous.as_ref();
    text.field("master_failover_state", overview.durability.failover_stage);
    text.field("master_replid", &log.id);
    text.field("master_replid2", previous.map_or("0".repeat(40), |(id, _)| id.clone()));
    text.field("master_repl_offset", log.offset);
    text.field("second_repl_offset", previous.map_or(-1, |(_, until)| until.cast_signed() + 1));
    text.field("repl_backlog_active", u8::from(log.backlog_start.is_some()));
    text.field("repl_backlog_size", config.backlog_bytes);
    text.field("repl_backlog_first_byte_offset", log.backlog_start.map_or(0, |start| start + 1));
    text.field("repl_backlog_histlen", log.backlog_start.map_or(0, |start| log.offset - start));
}
