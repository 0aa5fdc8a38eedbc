//! Whole requests, and what each does to a keyspace.

use std::fmt;
use std::sync::Arc;

use proto::{Args, Reply, RequestId, Requests};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use shard::command::{DataHandler, DatabaseUse, Flags, Reach};
use shard::rdb::History;
use shard::{Deadline, Keyspace, Nesting, Object, Removal, Stored, Value};

/// The largest value that a server takes by default.
pub const MAX_VALUE_BYTES: u32 = 512 << 20;
/// As long as a value in a record can be.
static FILLER: [u8; shard::MAX_INLINE_VALUE_BYTES] = [b'x'; _];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// A read. If it misses, the key is written.
    Fetch,
    /// A read that nothing follows.
    Read,
    Write,
    /// A write, unless the key exists.
    Add,
    Delete,
    /// Gives the key the request's TTL, or takes its TTL away.
    Expire,
    /// Runs the [`Command`] in the payload, whose first key is the request's.
    Run,
    /// Stores a key of a snapshot.
    Load,
}

impl Op {
    #[inline]
    pub fn is_read(self) -> bool {
        matches!(self, Self::Fetch | Self::Read)
    }
}

#[derive(Clone, Default)]
pub enum Payload {
    /// Any value is a string of made-up bytes.
    #[default]
    None,
    Value(Arc<Stored<'static>>),
    Command(Arc<Command>),
}

impl Payload {
    #[inline]
    pub fn bytes(&self) -> usize {
        match self {
            Self::None => 0,
            Self::Value(value) => value.as_value().bytes(),
            Self::Command(command) => command.args().iter_from(0).map(<[u8]>::len).sum(),
        }
    }

    #[inline]
    pub fn command(&self) -> Option<&Command> {
        if let Self::Command(command) = self { Some(command) } else { None }
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::None => "none",
            Self::Value(value) => value.as_value().type_name(),
            Self::Command(command) => command.row.spec.name,
        })
    }
}

pub type CommandRow = shard::command::Command<DataHandler>;

/// A write that is replayed by running the server's own code for it.
pub struct Command {
    pub row: &'static CommandRow,
    pub has_one_key: bool,
    words: Requests,
    id: RequestId,
}

impl Command {
    pub fn new(row: &'static CommandRow, args: Args) -> Self {
        let mut words = Requests::default();
        let id = words.push(args);
        let has_one_key = row.spec.reach_for(args) != Reach::AllShards
            && row.spec.key_indexes(args).count() == 1
            && matches!(row.spec.databases, DatabaseUse::Selected);
        Self { row, has_one_key, words, id }
    }

    pub fn args(&self) -> Args<'_> {
        self.words.get(self.id)
    }

    /// Only a command that flushes or swaps databases has none.
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        let args = self.args();
        self.row.spec.key_indexes(args).map(move |index| args.at(index))
    }

    pub fn may_grow(&self) -> bool {
        self.row.spec.flags.contains(Flags::DENYOOM)
    }
}

/// Whether a read is the first that is heard of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    Known,
    New,
    /// It is new to the trace, but the captured server had it already, or may have evicted it.
    Older,
}

#[derive(Clone)]
pub struct Request {
    pub op: Op,
    pub db: u16,
    /// Milliseconds since the start of the replay. It never decreases.
    pub time_ms: u64,
    pub value_bytes: u32,
    /// How many times larger or smaller than `value_bytes` the value may be. It is 1 unless the
    /// size is a guess.
    pub spread: f32,
    /// Zero is no TTL.
    pub ttl_ms: u64,
    pub payload: Payload,
    /// For a fetch: how many more commands the application takes to write the key, such as an
    /// `EXPIRE` after an `HSET`. Each is a use, which the policies that count uses notice.
    pub extra_writes: u8,
    pub novelty: Novelty,
    /// For a read: itself, and the reads before it that were left out of the sample.
    pub stands_for: u32,
    /// For a key of a snapshot: how it had been used.
    pub history: Option<Box<History>>,
}

impl Request {
    #[inline]
    pub(crate) fn new(op: Op, db: u16, time_ms: u64) -> Self {
        Self {
            op,
            db,
            time_ms,
            value_bytes: 0,
            spread: 1.0,
            ttl_ms: 0,
            payload: Payload::None,
            extra_writes: 0,
            novelty: Novelty::Known,
            stands_for: 1,
            history: None,
        }
    }

    /// Its command, if that needs more than the shard of one key.
    #[inline]
    pub(crate) fn command_across_keys(&self) -> Option<&Command> {
        self.payload.command().filter(|command| !command.has_one_key)
    }

    /// The name of the command that makes its change.
    pub(crate) fn command_name(&self) -> &'static str {
        match (self.payload.command(), self.op) {
            (Some(command), _) => command.row.spec.name,
            (_, Op::Delete) => "del",
            (_, Op::Expire) => "expire",
            _ => "set",
        }
    }

    /// Whether a server that is out of memory refuses its change.
    pub(crate) fn may_grow(&self) -> bool {
        matches!(self.op, Op::Fetch | Op::Write | Op::Add)
            || self.payload.command().is_some_and(Command::may_grow)
    }

    /// Makes the request's change, which for a [`Op::Fetch`] is the write that follows a miss. A
    /// made-up value has `len` bytes. A change that is refused is dropped, as it is in a server.
    #[inline]
    pub(crate) fn change(&self, keys: &mut Keyspace, key: &[u8], len: usize) {
        let deadline = (self.ttl_ms > 0).then(|| keys.now() + self.ttl_ms);
        match self.op {
            Op::Read => {}
            Op::Add if keys.metadata(key).is_some() => {}
            Op::Fetch | Op::Write | Op::Add | Op::Load => self.store(keys, key, len, deadline),
            Op::Delete => _ = keys.remove(key, Removal::Del),
            Op::Expire => set_deadline(keys, key, deadline),
            Op::Run => {
                let command = self.payload.command().expect("a request to run has a command");
                let CommandRow { spec, handler } = command.row;
                keys.caller.nesting = Nesting::Transaction;
                _ = keys.execute(spec, *handler, command.args(), &mut Reply::default());
            }
        }
    }

    #[inline]
    fn store(&self, keys: &mut Keyspace, key: &[u8], len: usize, deadline: Option<u64>) {
        let settings = keys.shard(key).settings();
        // A load keeps what the policy may not evict, whatever the limit.
        let is_forced = self.op == Op::Load && !settings.policy.victims().includes(deadline);
        let value = match &self.payload {
            Payload::Value(value) => value.as_value().as_stored(),
            _ if settings.compresses => incompressible(len, self.time_ms, key),
            _ => filler(len),
        };
        let len =
            if let Payload::Value(value) = &self.payload { value.as_value().bytes() } else { len };
        if keys.admit(key, len).is_ok() || is_forced {
            keys.set(key, value, Deadline::from(deadline));
            (0..self.extra_writes).for_each(|_| set_deadline(keys, key, deadline));
            if let Some(history) = &self.history {
                keys.shard(key).set_history(self.db.into(), key, **history);
            }
        }
    }
}

fn set_deadline(keys: &mut Keyspace, key: &[u8], deadline: Option<u64>) {
    match deadline {
        Some(deadline) => keys.expire_at(key, deadline),
        None => keys.persist(key),
    }
}

/// The budget counts a large value's capacity, so its pages need never be touched.
#[inline]
fn filler(len: usize) -> Stored<'static> {
    match FILLER.get(..len) {
        Some(bytes) => bytes.into(),
        None => Stored::Heap(Object::String(Arc::new(Vec::with_capacity(len)))),
    }
}

/// Compression must promise nothing for a value whose contents nobody has seen.
fn incompressible(len: usize, time_ms: u64, key: &[u8]) -> Stored<'static> {
    let seed = ahash::RandomState::with_seeds(9, 10, 11, 12).hash_one((time_ms, key));
    let mut bytes = vec![0; len];
    SmallRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes.into()
}

/// The length of a string, even if it is [`filler`]. For a collection it is the memory.
pub(crate) fn value_bytes(value: Value) -> u32 {
    let bytes = match value {
        Value::Heap(Object::String(blob)) if blob.is_empty() => blob.capacity(),
        _ => value.string().map_or(value.bytes(), |text| text.len()),
    };
    bytes.try_into().unwrap_or(u32::MAX)
}
