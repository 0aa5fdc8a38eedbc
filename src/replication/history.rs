//! The replication stream: its name, its length, its latest bytes, and who reads it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use log::warn;
use proto::write_request;

use super::Position;
use super::backlog::Backlog;
use crate::config::{Config, OutputLimit};
use crate::effects::Demand;
use crate::engine::Mailbox;
use crate::server::random_id;

pub struct History {
    pub id: String,
    /// An earlier name of the same stream, and the offset up to which that holds.
    pub previous: Option<(String, u64)>,
    /// The bytes so far. It stands still while there is no backlog.
    pub offset: u64,
    /// The database that the stream has selected.
    pub db: Option<usize>,
    /// The stream is a master's, and this server's own effects are not part of it.
    pub is_following: bool,
    pub backlog: Option<Backlog>,
    pub replicas: Vec<Replica>,
    /// The offset after the last effect, and that at which acknowledgements were last asked for.
    pub last_effect: u64,
    asked_at: u64,
    woken_at: u64,
    pinged: Instant,
    last_read: Instant,
    kept_bytes: u64,
    limit: OutputLimit,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    WaitBgsave,
    SendBulk,
    Online,
}

/// To remove one from the list is to drop it: its feed then ends.
#[derive(Clone)]
pub struct Replica {
    pub client: u64,
    pub host: String,
    pub port: u16,
    pub stage: Stage,
    /// How much of the stream it has been given, once that is known.
    pub sent: Option<u64>,
    /// How much it has applied, and how much of that is synced to its AOF.
    pub applied: u64,
    pub synced: Option<u64>,
    pub heard: Instant,
    /// It came with `SYNC`, and never reports.
    pub is_mute: bool,
    pub(super) over_soft_limit_since: Option<Instant>,
    pub(super) feed: Arc<Mailbox<()>>,
}

impl History {
    pub fn new(config: &Config) -> Self {
        Self {
            id: random_id(),
            previous: None,
            offset: 0,
            db: None,
            is_following: config.master.is_some(),
            backlog: None,
            replicas: Vec::new(),
            last_effect: 0,
            asked_at: 0,
            woken_at: 0,
            pinged: Instant::now(),
            last_read: Instant::now(),
            kept_bytes: config.backlog_bytes,
            limit: config.output_limits.replica,
        }
    }

    pub fn configure(&mut self, config: &Config) {
        (self.kept_bytes, self.limit) = (config.backlog_bytes, config.output_limits.replica);
        self.trim();
    }

    pub fn takes_effects(&self) -> bool {
        self.backlog.is_some() && !self.is_following
    }

    /// For effects, or for whatever the master has sent.
    pub fn append(&mut self, bytes: &[u8]) {
        self.append_quietly(bytes);
        self.last_effect = self.offset;
    }

    /// Has the replicas report, unless they have been asked since the last effect.
    pub fn ask_for_acks(&mut self) {
        if self.takes_effects() && !self.replicas.is_empty() && self.asked_at < self.last_effect {
            self.append_command(&["REPLCONF", "GETACK", "*"]);
            self.asked_at = self.offset;
        }
    }

    pub fn wake_replicas(&mut self) {
        if std::mem::replace(&mut self.woken_at, self.offset) != self.offset {
            self.replicas.iter().for_each(|replica| replica.feed.wake());
        }
    }

    /// Called about once a second.
    pub fn tick(&mut self, config: &Config) {
        let has_passed = |since: Instant, seconds| since.elapsed() >= Duration::from_secs(seconds);
        if !self.replicas.is_empty() || self.is_following {
            self.last_read = Instant::now();
        } else if config.backlog_ttl > 0
            && self.backlog.is_some()
            && has_passed(self.last_read, config.backlog_ttl)
        {
            self.forget();
        }
        if self.replicas.is_empty() {
            self.pinged = Instant::now();
        } else if self.takes_effects() && has_passed(self.pinged, config.ping_period) {
            self.pinged = Instant::now();
            self.append_command(&["PING"]);
        }
        self.trim();
    }

    fn append_command(&mut self, words: &[&str]) {
        let mut request = Vec::new();
        write_request(&mut request, words);
        self.append_quietly(&request);
    }

    fn append_quietly(&mut self, bytes: &[u8]) {
        if let Some(backlog) = &mut self.backlog {
            backlog.append(bytes);
            self.offset += bytes.len() as u64;
            self.trim();
        }
    }

    /// Drops the replicas that are too far behind, and the bytes that nobody needs.
    fn trim(&mut self) {
        let Self { offset, kept_bytes, limit, .. } = *self;
        self.replicas.retain_mut(|replica| {
            let behind = offset - replica.sent.unwrap_or(offset);
            // What the backlog holds anyway costs nothing.
            let is_over = |limit: u64| limit > 0 && behind > limit.max(kept_bytes);
            let since = &mut replica.over_soft_limit_since;
            *since = is_over(limit.soft).then(|| since.unwrap_or_else(Instant::now));
            let is_stalled = is_over(limit.hard)
                || since.is_some_and(|since| since.elapsed().as_secs() >= limit.soft_seconds);
            if is_stalled {
                let Replica { host, port, .. } = replica;
                warn!("the replica {host}:{port} is {behind} bytes behind, past client-output-buffer-limit");
            }
            !is_stalled
        });
        let needed = self.replicas.iter().filter_map(|replica| replica.sent);
        let oldest = needed.fold(offset.saturating_sub(kept_bytes), u64::min);
        self.backlog.iter_mut().for_each(|backlog| backlog.forget_before(oldest));
    }
}

/// Changes of master. The replicas are dropped each time, so that they learn the new name.
impl History {
    /// Goes on from a snapshot of another server's stream.
    pub fn follow(&mut self, Position { id, offset, db }: Position, demand: Demand) {
        self.forget();
        (self.id, self.offset, self.db, self.is_following) = (id, offset, Some(db), true);
        (self.last_effect, self.asked_at) = (offset, 0);
        self.backlog = Some(Backlog::new(offset, demand));
    }

    pub fn rename(&mut self, id: String) {
        if id != self.id {
            self.previous = Some((std::mem::replace(&mut self.id, id), self.offset));
            self.replicas.clear();
        }
    }

    pub fn promote(&mut self) {
        if std::mem::take(&mut self.is_following) {
            self.rename(random_id());
            self.db = None;
        }
    }

    /// The data is about to differ from what the stream says.
    pub fn forget(&mut self) {
        (self.id, self.previous, self.backlog) = (random_id(), None, None);
        self.replicas.clear();
    }

    /// Where the data stands in the stream that it follows, if that is known.
    pub fn position_in_master(&self) -> Option<Position> {
        let (offset, db) = (self.offset, self.db.unwrap_or(0));
        (self.is_following && self.backlog.is_some()).then(|| Position {
            id: self.id.clone(),
            offset,
            db,
        })
    }
}

/// The replicas.
impl History {
    pub fn replica(&mut self, client: u64) -> Option<&mut Replica> {
        self.replicas.iter_mut().find(|replica| replica.client == client)
    }

    /// Whether a replica that has `offset` bytes of the stream `id` can be sent the rest.
    pub(super) fn can_continue(&self, id: &[u8], offset: u64) -> bool {
        let was = |(previous, until): &(String, u64)| previous.as_bytes() == id && offset <= *until;
        (self.id.as_bytes() == id || self.previous.as_ref().is_some_and(was))
            && self
                .backlog
                .as_ref()
                .is_some_and(|backlog| (backlog.start()..=self.offset).contains(&offset))
    }

    /// Has a replica read on from here, where a snapshot has just begun.
    pub(super) fn start_reading(&mut self, client: u64, demand: Demand) -> Option<(String, u64)> {
        if self.backlog.is_none() {
            // Changes have gone uncounted, so nobody who knows the old name may go on.
            (self.id, self.previous) = (random_id(), None);
            self.backlog = Some(Backlog::new(self.offset, demand));
        }
        self.db = self.db.filter(|_| self.is_following);
        let offset = self.offset;
        let replica = self.replica(client)?;
        (replica.sent, replica.stage) = (Some(offset), Stage::SendBulk);
        Some((self.id.clone(), offset))
    }

    /// Appends a replica's next bytes to `out`.
    pub(super) fn read(&mut self, client: u64, max_bytes: usize, out: &mut Vec<u8>) -> Option<()> {
        let sent =
            self.replicas.iter_mut().find(|replica| replica.client == client)?.sent.as_mut()?;
        self.backlog.as_ref()?.read(*sent, max_bytes, out);
        *sent += out.len() as u64;
        self.trim();
        Some(())
    }

    pub fn online(&self) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(|replica| replica.stage == Stage::Online)
    }

    pub fn good_replicas(&self, config: &Config) -> usize {
        self.online()
            .filter(|of| of.heard.elapsed().as_secs() <= config.min_replicas_max_lag)
            .count()
    }

    pub fn is_anyone_behind(&self) -> bool {
        let has = |of: &Replica| if of.is_mute { of.sent.unwrap_or(0) } else { of.applied };
        self.online().any(|replica| has(replica) < self.last_effect)
    }
}
