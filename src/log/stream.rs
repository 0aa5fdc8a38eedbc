//! The replication stream: its name, its length, its latest bytes, and who reads it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use log::warn;
use proto::write_request;

use super::LogGuard;
use super::backlog::Backlog;
use super::position::Position;
use super::record::Record;
use crate::base::random_id;
use crate::config::{Config, OutputLimit, SoftLimitTimer};

pub struct ReplicationStream {
    id: String,
    /// An earlier name of the same stream, and the offset up to which that name is valid.
    previous: Option<(String, u64)>,
    /// The bytes so far. It stands still while there is no backlog.
    offset: u64,
    /// The database that the stream has selected.
    db: Option<usize>,
    /// The stream is a master's, and this server's own effects are not part of it.
    is_following: bool,
    backlog: Option<Backlog>,
    replicas: Vec<Replica>,
    /// The offset after the last effect, and that at which acknowledgements were last asked for.
    last_effect: u64,
    asked_at: u64,
    woken_at: u64,
    pinged: Instant,
    last_read: Instant,
    settings: StreamSettings,
}

#[derive(Clone, Copy)]
pub struct StreamSettings {
    backlog_bytes: u64,
    backlog_ttl_seconds: u64,
    ping_period_seconds: u64,
    max_lag_seconds: u64,
    limit: OutputLimit,
}

impl From<&Config> for StreamSettings {
    fn from(config: &Config) -> Self {
        Self {
            backlog_bytes: config.backlog_bytes,
            backlog_ttl_seconds: config.backlog_ttl,
            ping_period_seconds: config.ping_period,
            max_lag_seconds: config.min_replicas_max_lag,
            limit: config.output_limits.replica,
        }
    }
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
    soft_limit: SoftLimitTimer,
    /// Tells its feed that the stream has grown.
    wake_feed: Arc<dyn Fn() + Send + Sync>,
}

impl Replica {
    pub fn new(
        client: u64,
        host: String,
        port: u16,
        wake_feed: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self {
            client,
            host,
            port,
            stage: Stage::WaitBgsave,
            sent: None,
            applied: 0,
            synced: None,
            heard: Instant::now(),
            is_mute: false,
            soft_limit: SoftLimitTimer::default(),
            wake_feed: Arc::new(wake_feed),
        }
    }
}

impl ReplicationStream {
    pub fn new(settings: StreamSettings, is_following: bool) -> Self {
        Self {
            id: random_id(),
            previous: None,
            offset: 0,
            db: None,
            is_following,
            backlog: None,
            replicas: Vec::new(),
            last_effect: 0,
            asked_at: 0,
            woken_at: 0,
            pinged: Instant::now(),
            last_read: Instant::now(),
            settings,
        }
    }

    pub fn configure(&mut self, settings: StreamSettings) {
        self.settings = settings;
        self.trim();
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn previous(&self) -> Option<&(String, u64)> {
        self.previous.as_ref()
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn last_effect(&self) -> u64 {
        self.last_effect
    }

    pub fn backlog(&self) -> Option<&Backlog> {
        self.backlog.as_ref()
    }

    /// Appends this server's effects, if they are part of the stream.
    pub fn append_own(&mut self, record: &Record) {
        if self.takes_effects() && !record.is_empty() {
            let mut db = self.db;
            record.write(&mut db, |bytes| self.append(bytes));
            (self.db, self.last_effect) = (db, self.offset);
        }
    }

    /// Appends what the master has sent, after which `db` is selected.
    pub fn append_masters(&mut self, bytes: &[u8], db: usize) {
        self.append(bytes);
        (self.db, self.last_effect) = (Some(db), self.offset);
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
            self.replicas.iter().for_each(|replica| (replica.wake_feed)());
        }
    }

    /// Called about once a second.
    pub fn tick(&mut self) {
        let has_passed = |since: Instant, seconds| since.elapsed() >= Duration::from_secs(seconds);
        let StreamSettings { backlog_ttl_seconds, ping_period_seconds, .. } = self.settings;
        if !self.replicas.is_empty() || self.is_following {
            self.last_read = Instant::now();
        } else if backlog_ttl_seconds > 0
            && self.backlog.is_some()
            && has_passed(self.last_read, backlog_ttl_seconds)
        {
            self.forget();
        }
        if self.replicas.is_empty() {
            self.pinged = Instant::now();
        } else if self.takes_effects() && has_passed(self.pinged, ping_period_seconds) {
            self.pinged = Instant::now();
            self.append_command(&["PING"]);
        }
        self.trim();
    }

    fn takes_effects(&self) -> bool {
        self.backlog.is_some() && !self.is_following
    }

    fn append_command(&mut self, words: &[&str]) {
        let mut request = Vec::new();
        write_request(&mut request, words);
        self.append(&request);
    }

    fn append(&mut self, bytes: &[u8]) {
        if let Some(backlog) = &mut self.backlog {
            backlog.append(bytes);
            self.offset += bytes.len() as u64;
            self.trim();
        }
    }

    /// Drops the replicas that are too far behind, and the bytes that nobody needs.
    fn trim(&mut self) {
        let (offset, StreamSettings { backlog_bytes, limit, .. }) = (self.offset, self.settings);
        self.replicas.retain_mut(|replica| {
            let behind = offset - replica.sent.unwrap_or(offset);
            // What the backlog keeps anyway costs nothing.
            let is_over = |limit: u64| limit > 0 && behind > limit.max(backlog_bytes);
            let time_over = replica.soft_limit.time_over(is_over(limit.soft));
            let is_stalled = is_over(limit.hard)
                || time_over.is_some_and(|time| time.as_secs() >= limit.soft_seconds);
            if is_stalled {
                let Replica { host, port, .. } = replica;
                warn!("the replica {host}:{port} is {behind} bytes behind, past client-output-buffer-limit");
            }
            !is_stalled
        });
        let needed = self.replicas.iter().filter_map(|replica| replica.sent);
        let oldest = needed.fold(offset.saturating_sub(backlog_bytes), u64::min);
        self.backlog.iter_mut().for_each(|backlog| backlog.forget_before(oldest));
    }
}

/// Changes of master. The replicas are dropped each time, so that they learn the new name.
impl ReplicationStream {
    /// Goes on from a snapshot of another server's stream.
    pub fn follow(&mut self, Position { id, offset, db }: Position, log_guard: LogGuard) {
        self.forget();
        (self.id, self.offset, self.db, self.is_following) = (id, offset, Some(db), true);
        (self.last_effect, self.asked_at) = (offset, 0);
        self.backlog = Some(Backlog::new(offset, log_guard));
    }

    pub fn rename(&mut self, id: String) {
        if id != self.id {
            self.previous = Some((std::mem::replace(&mut self.id, id), self.offset));
            self.replicas.clear();
        }
    }

    /// This server's own effects are no longer part of the stream.
    pub fn demote(&mut self) {
        self.is_following = true;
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
impl ReplicationStream {
    pub fn replicas(&self) -> &[Replica] {
        &self.replicas
    }

    /// Returns whether the replica goes on from what it `has`: a stream's id and an offset in it.
    /// Otherwise it needs a snapshot.
    pub fn add_replica(&mut self, mut replica: Replica, has: Option<(&[u8], u64)>) -> bool {
        let continued = has.filter(|&(id, offset)| self.can_continue(id, offset));
        if let Some((_, offset)) = continued {
            (replica.stage, replica.sent) = (Stage::Online, Some(offset));
        }
        self.replicas.push(replica);
        continued.is_some()
    }

    pub fn remove_replica(&mut self, client: u64) {
        self.replicas.retain(|replica| replica.client != client);
    }

    /// Whether the replica is listed, and has been given the whole stream.
    pub fn has_sent_all(&self, client: u64) -> bool {
        self.replicas.iter().any(|of| of.client == client && of.sent == Some(self.offset))
    }

    pub fn replica(&mut self, client: u64) -> Option<&mut Replica> {
        self.replicas.iter_mut().find(|replica| replica.client == client)
    }

    /// Whether a replica that has `offset` bytes of the stream `id` can be sent the rest.
    fn can_continue(&self, id: &[u8], offset: u64) -> bool {
        let was = |(previous, until): &(String, u64)| previous.as_bytes() == id && offset <= *until;
        (self.id.as_bytes() == id || self.previous.as_ref().is_some_and(was))
            && self
                .backlog
                .as_ref()
                .is_some_and(|backlog| (backlog.start()..=self.offset).contains(&offset))
    }

    /// Has a replica read on from here, where a snapshot has just begun.
    pub fn start_reading(&mut self, client: u64, log_guard: LogGuard) -> Option<(String, u64)> {
        if self.backlog.is_none() {
            // Changes have gone uncounted, so nobody who knows the old name may go on.
            (self.id, self.previous) = (random_id(), None);
            self.backlog = Some(Backlog::new(self.offset, log_guard));
        }
        self.db = self.db.filter(|_| self.is_following);
        let offset = self.offset;
        let replica = self.replica(client)?;
        (replica.sent, replica.stage) = (Some(offset), Stage::SendBulk);
        Some((self.id.clone(), offset))
    }

    /// Appends a replica's next bytes to `out`.
    pub fn read(&mut self, client: u64, max_bytes: usize, out: &mut Vec<u8>) -> Option<()> {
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

    pub fn good_replicas(&self) -> usize {
        self.online()
            .filter(|of| of.heard.elapsed().as_secs() <= self.settings.max_lag_seconds)
            .count()
    }

    pub fn is_anyone_behind(&self) -> bool {
        let has = |of: &Replica| if of.is_mute { of.sent.unwrap_or(0) } else { of.applied };
        self.online().any(|replica| has(replica) < self.last_effect)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use shard::{Atomicity, Effect};

    use super::*;

    const KB: u64 = 1 << 10;

    impl Default for StreamSettings {
        fn default() -> Self {
            Self {
                backlog_bytes: 32 * KB,
                backlog_ttl_seconds: 0,
                ping_period_seconds: 3600,
                max_lag_seconds: 10,
                limit: OutputLimit { hard: 128 * KB, soft: 0, soft_seconds: 0 },
            }
        }
    }

    fn add(stream: &mut ReplicationStream, client: u64, has: Option<(&str, u64)>) -> bool {
        let replica = Replica::new(client, "host".into(), 1, || {});
        stream.add_replica(replica, has.map(|(id, offset)| (id.as_bytes(), offset)))
    }

    fn log_guard() -> LogGuard {
        static GUARDS: AtomicUsize = AtomicUsize::new(0);
        LogGuard::new(&GUARDS)
    }

    /// With a replica, client 1, whose snapshot has begun.
    fn master() -> ReplicationStream {
        let mut stream = ReplicationStream::new(StreamSettings::default(), false);
        assert!(!add(&mut stream, 1, None));
        stream.start_reading(1, log_guard()).unwrap();
        stream
    }

    fn write(stream: &mut ReplicationStream, request: &[u8]) {
        stream.append_own(&Record::of(&[Effect {
            order: 0,
            atomicity: Atomicity::Atomic,
            db: 0,
            request,
        }]));
    }

    fn read(stream: &mut ReplicationStream, client: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        stream.read(client, usize::MAX, &mut bytes).map(|()| bytes)
    }

    #[test]
    fn a_replica_goes_on_only_from_what_the_backlog_holds() {
        let mut stream = master();
        write(&mut stream, &[b'a'; 100 << 10]);
        read(&mut stream, 1).unwrap();
        let (id, offset) = (stream.id().to_owned(), stream.offset());
        write(&mut stream, b"later");
        for refused in [(&*id, 0), (&*id, offset + 6), ("another", offset)] {
            assert!(!add(&mut stream, 2, Some(refused)));
        }
        assert!(add(&mut stream, 3, Some((&id, offset))));
        assert_eq!(read(&mut stream, 3).unwrap(), b"later");
        assert!(stream.has_sent_all(3) && !stream.has_sent_all(1));
    }

    #[test]
    fn a_replica_past_its_limit_is_dropped_with_the_bytes_that_it_kept() {
        let mut stream = master();
        write(&mut stream, &[b'a'; 100 << 10]);
        assert!(stream.backlog().unwrap().bytes() >= 100 << 10);
        write(&mut stream, &[b'a'; 100 << 10]);
        assert_eq!(read(&mut stream, 1), None);
        assert!(stream.backlog().unwrap().bytes() <= 64 << 10);
    }

    #[test]
    fn a_promoted_stream_keeps_its_old_name_up_to_the_promotion() {
        let mut stream = ReplicationStream::new(StreamSettings::default(), true);
        stream.follow(Position { id: "old".into(), offset: 50, db: 0 }, log_guard());
        stream.append_masters(b"theirs", 0);
        write(&mut stream, b"local");
        assert_eq!(stream.offset(), 56);
        stream.promote();
        write(&mut stream, b"ours");
        assert!(!add(&mut stream, 1, Some(("old", 57))));
        assert!(add(&mut stream, 2, Some(("old", 50))));
        assert_eq!(read(&mut stream, 2).unwrap(), b"theirs*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\nours");
    }
}
