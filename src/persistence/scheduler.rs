//! The thread that starts jobs as they fall due, and keeps time for whatever else asks.

use std::time::Duration;

use super::save::save_as_requested;
use super::{aof, start_job};
use crate::base::{Answers, clock, spawn};
use crate::config::Config;
use crate::server::{Job, RETRY_PAUSE, Server};

const PERIOD: Duration = Duration::from_secs(1);

/// `on_tick` is called at least once a second.
pub fn start(server: &'static Server, on_tick: fn(&'static Server)) {
    spawn("scheduler", move || {
        let mut changes = None;
        loop {
            server.persistence.scheduler.wait(PERIOD);
            let config = server.config();
            on_tick(server);
            if !server.shutdown.is_under_way() {
                start_due_job(server, &config, &mut changes);
            }
        }
    });
}

fn start_due_job(server: &'static Server, config: &Config, changes: &mut Option<Answers<u64>>) {
    let persistence = &server.persistence;
    let status = persistence.status.lock().clone();
    if status.job.is_some() {
        return;
    }
    let mut is_save_due = || {
        let age = clock::since_epoch().saturating_sub(status.saved_at).as_secs();
        let ripe = config.save_rules.iter().filter(|rule| age >= rule.seconds);
        let needed = ripe.map(|rule| rule.changes).min();
        // A failed save may be refusing writes, so the next try does not wait for a rule.
        let is_retry = persistence.has_save_failed() && !config.save_rules.is_empty();
        status.saves.may_retry(RETRY_PAUSE)
            && (is_retry
                || needed.is_some_and(|needed| {
                    count_changes(server, changes) >= status.saved_changes + needed
                }))
    };
    let is_save_requested = persistence.next_save.lock().is_some();
    let job = if is_save_requested {
        Job::Save
    } else if status.is_rewrite_scheduled || aof::is_rewrite_due(server, config, &status) {
        Job::Rewrite
    } else if status.is_save_scheduled || is_save_due() {
        Job::Save
    } else {
        return;
    };
    // A job logs its own outcome.
    match start_job(server, job, Duration::ZERO) {
        Ok(guard) if job == Job::Save => guard.run_in_background(save_as_requested),
        Ok(guard) => guard.run_in_background(|guard| drop(aof::rewrite(guard))),
        Err(_) => {}
    }
}

/// Counts the changes without waiting for a shard that a script keeps busy. It gives zero while
/// answers are missing, and those stay `pending` for the next call.
fn count_changes(server: &Server, pending: &mut Option<Answers<u64>>) -> u64 {
    let answers = pending.get_or_insert_with(|| server.shards.ask_shards(|shard| shard.changes()));
    let Some(counts) = answers.wait_for(PERIOD / 10) else { return 0 };
    let changes = server.persistence.changes(counts.iter().copied());
    *pending = None;
    changes
}
