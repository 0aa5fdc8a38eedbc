//! What a command handler works on: the shards that are held, seen as one keyspace.

mod admission;
mod collections;
mod explaining;
mod recording;
mod running;
mod scan;
mod whole;

use proto::Reply;

use self::recording::Recording;
pub(crate) use self::recording::digits;
pub use self::running::prefetch_across;
use crate::command::{Error, Result};
use crate::explain::Reason;
use crate::layout::Layout;
use crate::observe::{Class, Wait};
use crate::settings::Settings;
use crate::shard::{Deadline, Removal, Role, Shard, Taken, fetch, position_of};
use crate::value::{Entry, Metadata, Stored, Text};

/// Who a command runs for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller {
    pub client: u64,
    pub db: usize,
    /// `CLIENT TRACKING`: the keys that it reads are remembered.
    pub tracks: bool,
    /// `CLIENT NO-TOUCH`: reads do not count as uses.
    pub no_touch: bool,
    /// `CLIENT IMPORT-SOURCE`: during an import it finds the keys that have expired.
    pub is_import_source: bool,
    /// Memory was checked for a larger whole, so the command makes room but is not refused.
    pub admitted: bool,
    pub nesting: Nesting,
}

// Every batched command carries one.
const _: () = assert!(size_of::<Caller>() == 24);

/// What a command runs inside of. Only one that stands alone may block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Nesting {
    #[default]
    None,
    Transaction,
    Script,
    /// An append-only file, or a master's stream.
    Replay,
}

pub struct Keyspace<'a> {
    /// In ascending order, and including the shard of every key that the command names.
    shards: &'a mut [Box<Shard>],
    layout: &'a Layout,
    pub caller: Caller,
    /// A blocked command is being run again, perhaps without some of its shards.
    is_resumed: bool,
    wait: Option<Box<Wait>>,
    recording: Option<Recording>,
}

/// Single keys. An expired key is never shown.
impl<'a> Keyspace<'a> {
    #[inline]
    pub fn new(shards: &'a mut [Box<Shard>], layout: &'a Layout, caller: Caller) -> Self {
        Self { shards, layout, caller, is_resumed: false, wait: None, recording: None }
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.shards[0].now()
    }

    /// The time to hold deadlines against. None comes while effects are replayed.
    #[inline]
    pub fn horizon(&self) -> u64 {
        self.shards[0].horizon()
    }

    #[inline]
    pub fn role(&self) -> Role {
        self.shards[0].role()
    }

    /// Effects that are replayed were held to the limit of the server that made them.
    #[inline]
    pub fn max_string_bytes(&self) -> u64 {
        let Settings { max_string_bytes, possible_bytes, .. } = *self.settings();
        if self.role() == Role::Replaying { possible_bytes } else { max_string_bytes }
    }

    /// For the settings that every shard shares.
    #[inline]
    pub fn settings(&self) -> &Settings {
        self.shards[0].settings()
    }

    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    #[inline(always)]
    pub fn shard(&mut self, key: &[u8]) -> &mut Shard {
        let client = self.caller.client;
        let shard = if self.shards.len() == 1 { &mut *self.shards[0] } else { self.fetch(key) };
        shard.observers.actor = client;
        shard
    }

    /// Runs `work` with another database selected.
    pub fn in_db<R>(&mut self, db: usize, work: impl FnOnce(&mut Self) -> R) -> R {
        let selected = std::mem::replace(&mut self.caller.db, db);
        let result = work(self);
        self.caller.db = selected;
        result
    }

    /// For commands that return a key's value: counts a hit or a miss, and a use of the key.
    #[inline]
    pub fn read(&mut self, key: &[u8]) -> Option<Entry<'_>> {
        let Caller { db, no_touch, .. } = self.caller;
        self.shard(key).read(db, key, !no_touch)
    }

    /// [`read`](Self::read) for a string.
    #[inline]
    pub fn read_string(&mut self, key: &[u8]) -> Result<Option<Text<'_>>> {
        self.read(key).map(|entry| entry.value.string()).transpose()
    }

    /// Replies with what [`read_string`](Self::read_string) returns.
    #[inline(always)]
    pub(crate) fn reply_with_string(&mut self, key: &[u8], out: &mut Reply) -> Result {
        let Caller { db, no_touch, .. } = self.caller;
        self.shard(key).read_with(
            (db, key),
            !no_touch,
            #[inline(always)]
            |entry| {
                match entry {
                    Some(entry) => entry.value.string()?.reply(out),
                    None => out.null(),
                }
                Ok(())
            },
        )
    }

    /// For commands that ask about a key: counts a hit or a miss, but no use.
    #[inline]
    pub fn inspect(&mut self, key: &[u8]) -> Option<Metadata> {
        let db = self.caller.db;
        self.shard(key).inspect(db, key, false)
    }

    /// Counts a hit or a miss, and a use even for a `NO-TOUCH` caller. Says whether the key exists.
    pub fn touch(&mut self, key: &[u8]) -> bool {
        let db = self.caller.db;
        self.shard(key).inspect(db, key, true).is_some()
    }

    /// For commands about to write: counts nothing.
    #[inline]
    pub fn peek(&mut self, key: &[u8]) -> Option<Entry<'_>> {
        let db = self.caller.db;
        self.shard(key).peek(db, key)
    }

    /// [`peek`](Self::peek) for commands that need not see the value's contents.
    #[inline]
    pub fn metadata(&mut self, key: &[u8]) -> Option<Metadata> {
        let db = self.caller.db;
        self.shard(key).metadata(db, key)
    }

    /// [`peek`](Self::peek) for a string, which is empty if the key is absent.
    #[inline]
    pub fn peek_string(&mut self, key: &[u8]) -> Result<&[u8]> {
        self.peek(key).map_or(Ok(&[]), |entry| Ok(entry.value.string()?.bytes()))
    }

    /// Creates or replaces a key. A deadline in the past deletes it instead.
    #[inline(always)]
    pub fn set(&mut self, key: &[u8], value: Stored, deadline: Deadline) {
        let db = self.caller.db;
        self.shard(key).set(db, key, value, deadline);
    }

    /// Stores what `make` makes of the key's string, in one lookup. The deadline stays.
    #[inline]
    pub fn replace_string<'v>(
        &mut self,
        key: &[u8],
        make: impl FnOnce(Option<Text>) -> Result<Stored<'v>>,
    ) -> Result {
        let db = self.caller.db;
        self.shard(key).replace_string(db, key, make)
    }

    /// Gives a key a deadline, or deletes it if that time has come. It is never refused.
    pub fn expire_at(&mut self, key: &[u8], deadline: u64) {
        let (db, deadline) = (self.caller.db, deadline.max(1));
        if deadline <= self.horizon() {
            self.remove(key, Removal::Implicit);
            return self.record(&[b"DEL", key]);
        }
        self.grow_unadmitted(key, |keys| {
            keys.shard(key).set_deadline(db, key, Some(deadline));
            keys.notify(Class::GENERIC, "expire", key);
            if keys.is_recording() {
                keys.record(&[b"PEXPIREAT", key, &digits(deadline)]);
            }
        });
    }

    pub fn persist(&mut self, key: &[u8]) {
        let db = self.caller.db;
        self.shard(key).set_deadline(db, key, None);
        self.notify(Class::GENERIC, "persist", key);
        self.record(&[b"PERSIST", key]);
    }

    /// Pads the string with zeros to `min_len` if it is shorter or absent, then lets `edit` change
    /// it in place. The deadline stays.
    pub fn edit_string<R>(
        &mut self,
        key: &[u8],
        min_len: usize,
        edit: impl FnOnce(&mut [u8]) -> R,
    ) -> Result<R> {
        let db = self.caller.db;
        self.shard(key).edit_string(db, key, min_len, edit)
    }

    /// Says whether the key existed.
    #[inline]
    pub fn remove(&mut self, key: &[u8], removal: Removal) -> bool {
        let db = self.caller.db;
        let shard = self.shard(key);
        let existed = shard.remove(db, key, removal);
        if existed {
            shard.notify(Class::GENERIC, "del", db, key);
        }
        existed
    }

    /// Removes a key so that [`put`](Self::put) can store it elsewhere, deadline and all.
    pub fn take(&mut self, key: &[u8]) -> Option<Taken> {
        let db = self.caller.db;
        let taken = self.shard(key).take(db, key)?;
        self.shard(key).note_departure(db, key, Reason::Deleted);
        // Its bytes go back to the pool, for the shard that it is put in.
        self.shard(key).balance();
        Some(taken)
    }

    /// This evicts nothing: see [`grow_unadmitted`](Self::grow_unadmitted).
    pub fn put(&mut self, key: &[u8], taken: Taken) {
        let db = self.caller.db;
        self.shard(key).put(db, key, taken);
    }

    /// Sends a keyspace notification, if its class is turned on. Deletions, deadlines and
    /// [`edit`](Self::edit) send their own.
    #[inline(always)]
    pub fn notify(&mut self, class: Class, event: &'static str, key: &[u8]) {
        if self.shards[0].settings().notified.intersects(class) {
            let db = self.caller.db;
            self.shard(key).notify(class, event, db, key);
        }
    }

    /// A database number given by a client.
    pub fn database_number(&self, number: i64) -> Result<usize> {
        let number = usize::try_from(number).ok().filter(|&db| db < self.layout.databases());
        number.ok_or(Error::DB_OUT_OF_RANGE)
    }

    #[inline(always)]
    fn position_of(&self, db: usize, key: &[u8]) -> usize {
        if self.shards.len() == 1 {
            return 0;
        }
        let position = position_of(self.shards, self.layout.shard_of(db, key));
        position.expect("a command holds the shards of the keys it declares")
    }

    /// A key's shard, which then has the key if it exists.
    #[inline(never)]
    fn fetch(&mut self, key: &[u8]) -> &mut Shard {
        let position = self.position_of(self.caller.db, key);
        if self.layout.is_moving() {
            fetch(self.shards, self.layout, position, self.caller.db, key);
        }
        &mut self.shards[position]
    }
}
