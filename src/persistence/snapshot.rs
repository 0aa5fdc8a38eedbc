//! Every shard's keys at one point in the order of rounds, as one RDB stream.

use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use shard::rdb::payload::digest;
use shard::rdb::{Compressor, Piece, Writer};
use shard::{Role, Shard};

use crate::base::{Answer, REDIS_VERSION, VERSION, clock, systemd};
use crate::handoff::AllShards;
use crate::log::Position;
use crate::scripting::Functions;
use crate::server::Server;

const REPORT_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A file that stands alone. The others are followed by a log, which may need expired keys.
    Dump,
    AofBase,
    Replica,
    /// A backup of one node of a cluster.
    Node(usize),
    /// The libraries of functions, and no keys.
    Functions,
}

/// A snapshot under way. It must be written or dropped before its job ends, off the shard threads.
pub struct Snapshot {
    server: &'static Server,
    header: Writer<'static>,
    /// Known once the cut is in the log. Earlier rounds can delay that, so it goes at the end of
    /// the file.
    position: Answer<Option<Position>>,
    /// The count of changes that it includes.
    pub changes: u64,
    is_compressed: bool,
    is_walked: bool,
}

impl Snapshot {
    pub fn begin(server: &'static Server, all: &mut AllShards, purpose: Purpose) -> Self {
        let functions = server.scripting.functions(all);
        let shards = match purpose {
            Purpose::Functions => &mut [],
            Purpose::Node(node) => all.shards.get_mut(node..=node).unwrap_or_default(),
            _ => &mut *all.shards,
        };
        let used: usize = shards.iter().map(|shard| shard.used_memory()).sum();
        server.persistence.snapshot_buffer.open(shards.iter().map(|shard| shard.number()));
        for shard in shards.iter_mut() {
            shard.begin_snapshot(purpose != Purpose::Dump || shard.role() != Role::Master);
        }
        let header = describe(&functions, shards, purpose, used);
        Self {
            server,
            header,
            changes: server.persistence.changes(shards.iter().map(|shard| shard.changes())),
            position: all.log.then(|stream| stream.position_in_master()),
            is_compressed: server.config().compresses_snapshots,
            is_walked: false,
        }
    }

    pub fn write(mut self, out: impl Write + Send) -> io::Result<()> {
        let (mut out, mut checksum) = (BufWriter::with_capacity(32 << 10, out), digest());
        let (server, mut reported) = (self.server, None);
        let mut write = |bytes: &[u8]| {
            report_progress(server, &mut reported);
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
        let buffer = &persistence.snapshot_buffer;
        let (mut compressor, mut outcome) = (Compressor::new(self.is_compressed), Ok(()));
        while let Some(chunk) = buffer.next() {
            if let Some(shard) = chunk.next_slice_of {
                server.shards.send_errand(shard, |shard| buffer.walk(shard));
            }
            if outcome.is_ok() && persistence.is_job_cancelled() {
                outcome = Err(io::Error::other("it was called off"));
            }
            for piece in &chunk.pieces {
                if outcome.is_ok() {
                    outcome = write_piece(piece, &mut compressor, &mut write);
                }
            }
            if outcome.is_err() {
                buffer.abandon();
            }
        }
        self.is_walked = true;
        outcome
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if !self.is_walked {
            self.server.persistence.snapshot_buffer.abandon();
            let _ = self.walk(|_| Ok(()));
        }
    }
}

fn write_piece(
    piece: &Piece,
    compressor: &mut Compressor,
    mut write: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> io::Result<()> {
    let mut outcome = Ok(());
    piece.write(compressor, |bytes| {
        if outcome.is_ok() {
            outcome = write(bytes);
        }
    });
    outcome
}

/// Has systemd wait longer for a start or a stop that waits for this snapshot.
fn report_progress(server: &Server, reported: &mut Option<Instant>) {
    let is_awaited = server.persistence.is_loading() || server.shutdown.is_under_way();
    if is_awaited && reported.is_none_or(|at| at.elapsed() >= REPORT_PERIOD) {
        *reported = Some(Instant::now());
        systemd::report_progress("saving the keys");
    }
}

/// What comes before the keys.
fn describe(
    functions: &Functions,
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
    functions.libraries().for_each(|(_, library)| header.library(&library.code));
    for parts in databases.chunk_by(|a, b| a.number == b.number) {
        let (keys, expires) = (parts.iter().map(|of| of.keys), parts.iter().map(|of| of.expires));
        header.select(parts[0].number);
        header.sizes(keys.sum(), expires.sum());
    }
    header
}
