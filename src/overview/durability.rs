//! The figures of persistence and replication.

use std::sync::Arc;

use crate::log::LogFigures;
use crate::server::{Link, Server, Status};

pub struct Durability {
    pub status: Status,
    pub is_loading: bool,
    pub has_save_failed: bool,
    pub has_aof_failed: bool,
    pub unsaved_changes: u64,
    pub snapshot_buffer_bytes: usize,
    pub link: Option<Arc<Link>>,
    pub failover_stage: &'static str,
    pub log: LogFigures,
}

impl Durability {
    pub fn of(server: &Server, changes: impl Iterator<Item = u64>) -> Self {
        let (persistence, status) = (&server.persistence, server.persistence.status.lock().clone());
        Self {
            is_loading: persistence.is_loading(),
            has_save_failed: persistence.has_save_failed(),
            has_aof_failed: server.log.has_aof_failed(),
            unsaved_changes: persistence.changes(changes).saturating_sub(status.saved_changes),
            snapshot_buffer_bytes: persistence.snapshot_buffer.bytes(),
            link: server.replication.link(),
            failover_stage: server.replication.failover().stage_name(),
            log: server.log.figures(),
            status,
        }
    }

    pub fn buffer_bytes(&self) -> usize {
        self.snapshot_buffer_bytes + self.log.aof_buffer_bytes + self.log.backlog_bytes
    }
}
