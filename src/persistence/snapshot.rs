//! Every shard's keys at one point in the order of rounds, as one RDB stream.

use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use shard::rdb::Writer;
use shard::rdb::payload::digest;
use shard::{Role, Shard};

use super::outlet::Delivery;
use crate::replication::Position;
use crate::server::{Answer, Hold, Server};
use crate::{REDIS_VERSION, VERSION, clock, systemd};

/// The buffer to a disk may take this share of the data, and at least this much.
const BUFFER_SHARE: usize = 16;
const MIN_BUFFER_BYTES: usize = 4 << 20;
/// How long writes wait for a disk that takes nothing. They never wait for a replica.
const DISK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A file that stands alone. The others are followed by a log, which may need expired keys.
    Dump,
    AofBase,
    Replica,
    /// The libraries of functions, and no keys.
    Functions,
}

/// It must be written or dropped before the [`JobGuard`](super::JobGuard) is, and not on a shard's thread.
pub struct Snapshot {
    server: &'static Server,
    header: Writer<'static>,
    /// Known once the cut is in the log. Writes that wait for the outlet can hold that up, so it
    /// goes at the end of the file.
    position: Answer<Option<Position>>,
    /// The count of changes that it includes.
    pub changes: u64,
    is_walked: bool,
}

impl Snapshot {
    pub fn begin(hold: &mut Hold, purpose: Purpose) -> Self {
        let server = hold.server;
        let shards = if purpose == Purpose::Functions { &mut [] } else { &mut *hold.shards };
        let used: usize = shards.iter().map(|shard| shard.used_memory()).sum();
        let (max_bytes, patience) = match server.config().output_limits.replica.hard {
            limit @ 1.. if purpose == Purpose::Replica => (limit as usize, Duration::ZERO),
            _ if purpose == Purpose::Replica => (used, Duration::ZERO),
            _ => (used / BUFFER_SHARE, DISK_PATIENCE),
        };
        server.persistence.outlet.open(shards.len(), max_bytes.max(MIN_BUFFER_BYTES), patience);
        for shard in shards.iter_mut() {
            shard.begin_snapshot(purpose != Purpose::Dump || shard.role() != Role::Master);
        }
        let header = describe(server, shards, purpose, used);
        Self {
            server,
            header,
            changes: server.persistence.changes(shards.iter().map(|shard| shard.changes())),
            position: hold.entry.then(|sinks| sinks.history.position_in_master()),
            is_walked: false,
        }
    }

    pub fn write(mut self, out: impl Write + Send) -> io::Result<()> {
        let (mut out, mut checksum) = (BufWriter::with_capacity(32 << 10, out), digest());
        let mut write = |bytes: &[u8]| {
            checksum.update(bytes);
            out.write_all(bytes)
        };
        write(&std::mem::take(&mut self.header).into_bytes())?;
        self.walk(&mut write)?;
        let mut end = Writer::default();
        self.position.wait().inspect(|position| position.write(&mut end));
        end.end();
        write(&end.into_bytes())?;
        out.write_all(&checksum.finalize().to_le_bytes())?;
        out.flush()
    }

    /// The shards go on to their end even after an error, since the next snapshot relies on that.
    fn walk(&mut self, mut write: impl FnMut(&[u8]) -> io::Result<()> + Send) -> io::Result<()> {
        let (server, persistence) = (self.server, &self.server.persistence);
        let (mut outcome, mut reported) = (Ok(()), Instant::now());
        while !self.is_walked {
            let delivery = persistence.outlet.next();
            self.is_walked = delivery.is_last;
            for &shard in &delivery.idle_shards {
                server.send_errand(shard, |shard| persistence.outlet.walk(shard));
            }
            if outcome.is_ok() {
                outcome = self.deliver(&delivery, &mut write);
            }
            if outcome.is_err() {
                persistence.outlet.abandon();
            }
            if reported.elapsed() >= Duration::from_secs(1) && server.shutdown.is_under_way() {
                systemd::report_progress("saving the keys");
                reported = Instant::now();
            }
        }
        outcome
    }

    fn deliver(
        &self,
        delivery: &Delivery,
        mut write: impl FnMut(&[u8]) -> io::Result<()> + Send,
    ) -> io::Result<()> {
        let persistence = &self.server.persistence;
        if delivery.is_abandoned {
            return Err(io::Error::other("it fell too far behind the writes"));
        }
        if persistence.is_job_cancelled() {
            return Err(io::Error::other("it was called off"));
        }
        let mut outcome = Ok(());
        for piece in &delivery.pieces {
            piece.write(|bytes| {
                if outcome.is_ok() {
                    outcome = write(bytes);
                    persistence.outlet.note_progress();
                }
            });
        }
        outcome
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if !self.is_walked {
            self.server.persistence.outlet.abandon();
            let _ = self.walk(|_| Ok(()));
        }
    }
}

/// What comes before the keys.
fn describe(
    server: &Server,
    shards: &[Box<Shard>],
    purpose: Purpose,
    used_bytes: usize,
) -> Writer<'static> {
    let mut databases: Vec<_> = shards.iter().flat_map(|shard| shard.report().databases).collect();
    databases.sort_unstable_by_key(|part| part.number);
    let mut header = Writer::default();
    header.header(databases.iter().any(|part| part.subexpiry > 0));
    header.aux("redis-ver", REDIS_VERSION);
    header.aux("slotcache-ver", VERSION);
    header.aux("redis-bits", usize::BITS);
    header.aux("ctime", clock::since_epoch().as_secs());
    header.aux("used-mem", used_bytes);
    header.aux("aof-base", u8::from(purpose == Purpose::AofBase));
    server.scripting.with_functions(|functions| {
        functions.libraries().for_each(|(_, library)| header.library(&library.code));
    });
    for parts in databases.chunk_by(|a, b| a.number == b.number) {
        let (keys, expires) = (parts.iter().map(|of| of.keys), parts.iter().map(|of| of.expires));
        header.select(parts[0].number);
        header.sizes(keys.sum(), expires.sum());
    }
    header
}
