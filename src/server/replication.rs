//! The state of a replica's link to its master, and of a master's failover.

use std::sync::Arc;
use std::time::Instant;

use crate::base::Locked;
use crate::config::Master;
use crate::handoff::AllShards;

#[derive(Default)]
pub struct Replication {
    pub link: Locked<Option<Arc<Link>>>,
    /// It changes only while every shard is held.
    pub failover: Locked<Failover>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Failover {
    stage: FailoverStage,
    /// Tells one wait from the next.
    attempts: u64,
}

/// By the names that `INFO` uses.
#[derive(Clone, Copy, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
enum FailoverStage {
    #[default]
    NoFailover,
    WaitingForSync,
    FailoverInProgress,
}

impl Failover {
    pub fn is_on(self) -> bool {
        self.stage != FailoverStage::NoFailover
    }

    /// Whether this server is a replica, and its master has yet to take over.
    pub fn is_handing_over(self) -> bool {
        self.stage == FailoverStage::FailoverInProgress
    }

    /// Whether the attempt that [`begin`](Self::begin) gave this number still waits for a replica.
    pub fn is_waiting(self, attempt: u64) -> bool {
        self.stage == FailoverStage::WaitingForSync && self.attempts == attempt
    }

    pub fn stage_name(self) -> &'static str {
        self.stage.into()
    }

    pub fn begin(&mut self) -> u64 {
        self.stage = FailoverStage::WaitingForSync;
        self.attempts += 1;
        self.attempts
    }

    pub fn hand_over(&mut self) {
        self.stage = FailoverStage::FailoverInProgress;
    }

    pub fn end(&mut self) {
        self.stage = FailoverStage::NoFailover;
    }
}

impl Replication {
    /// The link to the master, if this is a replica.
    pub fn link(&self) -> Option<Arc<Link>> {
        self.link.lock().clone()
    }

    pub fn failover(&self) -> Failover {
        *self.failover.lock()
    }

    pub fn is_link_up(&self) -> bool {
        self.link().is_some_and(|link| link.is_up())
    }
}

/// How far a link has got, by the names that `ROLE` uses.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum LinkState {
    Connect,
    Connecting,
    Sync,
    Connected,
}

#[derive(Clone, Copy)]
pub struct LinkStatus {
    pub state: LinkState,
    pub heard: Instant,
    /// When the link last broke. Absent if it has never been up.
    pub down_since: Option<Instant>,
    pub is_cancelled: bool,
    pub has_thread: bool,
}

/// Following one master, until `REPLICAOF` says otherwise.
pub struct Link {
    pub master: Master,
    pub status: Locked<LinkStatus>,
}

impl Link {
    pub fn new(master: Master) -> Self {
        let status = LinkStatus {
            state: LinkState::Connect,
            heard: Instant::now(),
            down_since: None,
            is_cancelled: false,
            has_thread: false,
        };
        Self { master, status: Locked::new(status) }
    }

    pub fn status(&self) -> LinkStatus {
        *self.status.lock()
    }

    pub fn is_up(&self) -> bool {
        self.status().state == LinkState::Connected
    }

    /// This takes every shard, so work that has them and finds the link uncancelled may go ahead.
    pub fn cancel(&self, _: &AllShards) {
        self.status.change(|status| status.is_cancelled = true);
    }

    pub fn is_cancelled(&self) -> bool {
        self.status().is_cancelled
    }
}
