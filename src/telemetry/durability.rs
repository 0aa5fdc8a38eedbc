//! The figures of persistence and replication.

use std::sync::Arc;

use crate::config::Config;
use crate::effects::Sinks;
use crate::persistence::Status;
use crate::replication::{Link, Replica};
use crate::server::Server;

pub struct Durability {
    pub status: Status,
    pub is_loading: bool,
    pub has_save_failed: bool,
    pub has_aof_failed: bool,
    pub unsaved_changes: u64,
    pub snapshot_buffer_bytes: usize,
    pub link: Option<Arc<Link>>,
    pub log: LogFigures,
}

pub struct LogFigures {
    /// Its size, if it is complete.
    pub aof_bytes: Option<u64>,
    pub aof_buffer_bytes: usize,
    pub backlog_bytes: usize,
    pub backlog_start: Option<u64>,
    pub id: String,
    pub previous: Option<(String, u64)>,
    pub offset: u64,
    pub replicas: Vec<Replica>,
    pub good_replicas: usize,
}

impl Durability {
    pub fn of(server: &Server, config: &Config, changes: impl Iterator<Item = u64>) -> Self {
        let (persistence, status) = (&server.persistence, server.persistence.status.lock().clone());
        let figures = |Sinks { aof, history, .. }: &mut Sinks| LogFigures {
            aof_bytes: aof.as_ref().filter(|aof| aof.is_listed).map(|aof| aof.total_bytes),
            aof_buffer_bytes: aof.as_ref().map_or(0, |aof| aof.unwritten.capacity()),
            backlog_bytes: history.backlog.as_ref().map_or(0, |backlog| backlog.bytes()),
            backlog_start: history.backlog.as_ref().map(|backlog| backlog.start()),
            id: history.id.clone(),
            previous: history.previous.clone(),
            offset: history.offset,
            replicas: history.replicas.clone(),
            good_replicas: history.good_replicas(config),
        };
        Self {
            is_loading: persistence.is_loading(),
            has_save_failed: persistence.has_save_failed(),
            has_aof_failed: persistence.has_aof_failed(),
            unsaved_changes: persistence.changes(changes).saturating_sub(status.saved_changes),
            snapshot_buffer_bytes: persistence.outlet.bytes(),
            link: server.replication.link(),
            log: server.log.with(figures),
            status,
        }
    }

    pub fn buffer_bytes(&self) -> usize {
        self.snapshot_buffer_bytes + self.log.aof_buffer_bytes + self.log.backlog_bytes
    }
}
