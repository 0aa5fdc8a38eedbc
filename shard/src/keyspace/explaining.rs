//! Telling shards which keys a command named, and keeping tools' questions out of that.

use proto::Args;

use super::Keyspace;
use crate::Metadata;
use crate::command::{Error, Spec, Traits};
use crate::observe::Class;

/// Of a sampled command with more keys than this, only about as many are looked at.
const MAX_SAMPLED_KEYS: usize = 32;

impl Keyspace<'_> {
    /// [`inspect`](Self::inspect) for a question that tools ask of every key. It counts for no
    /// prefix, or one scan would make them all look well read.
    pub fn describe(&mut self, key: &[u8]) -> Option<Metadata> {
        let db = self.caller.db;
        let shard = self.shard(key);
        let found = shard.metadata(db, key);
        if found.is_some() {
            shard.stats.keyspace_hits += 1;
        } else {
            shard.stats.keyspace_misses += 1;
            shard.notify(Class::KEY_MISS, "keymiss", db, key);
        }
        found
    }

    /// Counts a sampled command for each of its keys.
    #[cold]
    pub(super) fn note_command(&mut self, spec: &Spec, args: Args) {
        let Some(commands) = self.shards[0].take_command() else { return };
        if spec.is(Traits::DIAGNOSTIC) || self.is_resumed {
            return;
        }
        let keys = if args.len() > MAX_SAMPLED_KEYS { spec.key_indexes(args).count() } else { 1 };
        let (db, stride) = (self.caller.db, keys.div_ceil(MAX_SAMPLED_KEYS).max(1));
        let skipped = if stride > 1 { self.shards[0].random_below(stride) } else { 0 };
        for index in spec.key_indexes(args).skip(skipped).step_by(stride) {
            let position = self.position_of(db, &args[index]);
            self.shards[position].note_commands(db, &args[index], commands * stride as f32);
        }
    }

    #[cold]
    pub(super) fn note_failure(&mut self, spec: &Spec, args: Args, error: &Error) {
        if error.is_oom() {
            spec.written_keys(args).for_each(|key| self.note_refusal(key));
        }
    }

    pub(super) fn note_refusal(&mut self, key: &[u8]) {
        if self.is_offered(key) {
            let db = self.caller.db;
            self.shard(key).note_refusal(db, key);
        }
    }
}
