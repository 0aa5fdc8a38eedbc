//! The thread that starts jobs as they fall due, and keeps time for replication.

use std::time::{Duration, Instant};

use super::status::RETRY_PAUSE;
use super::{Job, aof, save};
use crate::clock;
use crate::config::Config;
use crate::server::{Answer, Server};
use crate::threads::spawn;

const PERIOD: Duration = Duration::from_secs(1);

pub fn start(server: &'static Server) {
    spawn("keeper", move || {
        let mut changes = Changes::default();
        loop {
            *server.persistence.is_keeper_wanted.lock_when(PERIOD, |&is_wanted| is_wanted) = false;
            let config = server.config();
            server.log.with(|sinks| sinks.history.tick(&config));
            if !config.appendonly {
                aof::stop(server);
            }
            if !server.shutdown.is_under_way() {
                start_due_job(server, &config, &mut changes);
            }
        }
    });
}

fn start_due_job(server: &'static Server, config: &Config, changes: &mut Changes) {
    let persistence = &server.persistence;
    let status = persistence.status.lock().clone();
    if status.job.is_some() {
        return;
    }
    let mut is_save_due = || {
        let age = clock::since_epoch().saturating_sub(status.saved_at).as_secs();
        let ripe = config.save_rules.iter().filter(|rule| age >= rule.seconds);
        let needed =
            ripe.map(|rule| rule.changes).min().filter(|_| status.saves.may_retry(RETRY_PAUSE));
        needed.is_some_and(|needed| changes.count(server) >= status.saved_changes + needed)
    };
    let job = if status.is_rewrite_scheduled || aof::is_rewrite_due(server, config, &status) {
        Job::Rewrite
    } else if status.is_save_scheduled || is_save_due() {
        Job::Save
    } else {
        return;
    };
    // Each logs its own outcome.
    match persistence.take_turn(server, job, Duration::ZERO) {
        Ok(turn) if job == Job::Save => spawn("save", || drop(save(turn, None))),
        Ok(turn) => spawn("rewrite", || drop(aof::rewrite(turn))),
        Err(_) => {}
    }
}

/// Counts the changes without waiting for a shard that a script keeps busy.
#[derive(Default)]
struct Changes {
    asked: Vec<Answer<u64>>,
    answered: Vec<u64>,
}

impl Changes {
    /// Zero if the answers are not in.
    fn count(&mut self, server: &Server) -> u64 {
        if self.answered.len() == self.asked.len() {
            (self.asked, self.answered) = (server.ask_shards(|shard| shard.changes()), Vec::new());
        }
        let deadline = Instant::now() + PERIOD / 10;
        for answer in &self.asked[self.answered.len()..] {
            let Some(count) = answer.wait_until(deadline) else { return 0 };
            self.answered.push(count);
        }
        server.persistence.changes(self.answered.iter().copied())
    }
}
