//! Running a command, and what blocking commands add to that.

use arrayvec::ArrayVec;
use proto::{Args, Reply};

use super::Keyspace;
use crate::command::{DataHandler, Flags, Result, Spec};
use crate::observe::{Wait, serve_waiters};
use crate::shard::position_of;
use crate::{Layout, PREFETCH_WINDOW, Role, Shard};

impl<'a> Keyspace<'a> {
    /// Every data command runs through here, whoever sent it.
    #[inline(always)]
    pub fn execute(
        &mut self,
        spec: &Spec,
        handler: DataHandler,
        args: Args,
        out: &mut Reply,
    ) -> Result {
        if self.shards[0].samples_command() {
            self.note_command(spec, args);
        }
        let first = &self.shards[0];
        let result = if first.journal.is_on | first.hides_expired {
            self.run_replicated(spec, handler, args, out)
        } else {
            handler(self, args, out)
        };
        if self.caller.tracks && spec.flags.contains(Flags::READONLY) {
            self.track(spec, args);
        }
        if let Err(error) = &result {
            self.note_failure(spec, args, error);
        }
        result
    }

    /// With the journal on, or while expired keys are hidden. Then a write removes the expired keys
    /// that it meets.
    #[inline(never)]
    fn run_replicated(
        &mut self,
        spec: &Spec,
        handler: DataHandler,
        args: Args,
        out: &mut Reply,
    ) -> Result {
        let stops_hiding = self.shards[0].hides_expired && spec.flags.contains(Flags::WRITE);
        if stops_hiding {
            self.shards().for_each(|shard| shard.hides_expired = false);
        }
        let shows_expired = self.caller.is_import_source && self.role() == Role::Importing;
        if shows_expired {
            self.shards().for_each(|shard| shard.show_expired(true));
        }
        let result = match self.shards[0].journal.is_on {
            true => self.run_recorded(handler, args, out),
            false => handler(self, args, out),
        };
        if shows_expired {
            self.shards().for_each(|shard| shard.show_expired(false));
        }
        if stops_hiding {
            self.shards().for_each(|shard| shard.hides_expired = true);
        }
        result
    }

    /// Gives the effects that follow their place in a batch on one shard. If that is a new place,
    /// the clients that the last command or transaction has unblocked are served first.
    #[inline(always)]
    pub fn begin_command(&mut self, order: u32) {
        if self.shards[0].observers.has_ready_keys() && self.shards[0].journal.order != order {
            serve_waiters(self.shards, self.layout);
        }
        self.shards[0].set_order(order);
    }

    /// Counts a command that is about to run under a loan for the shard of its first key. If it needs
    /// no other, the keyspace keeps to that shard, and so does not route the key again and again.
    #[inline]
    pub fn enter_command(&mut self, spec: &Spec, args: Args) {
        let mut keys = spec.key_indexes(args).map(|index| args.at(index));
        let Some(key) = keys.next() else { return };
        let shard = self.shard(key);
        shard.stats.commands += 1;
        let number = shard.number();
        if self.shards.len() > 1
            && spec.keeps_to_its_keys()
            && keys.next().is_none()
            && let Some(position) = position_of(self.shards, number)
        {
            self.shards = &mut std::mem::take(&mut self.shards)[position..=position];
        }
    }

    /// For a blocking command that found nothing and has written the reply for that. Its client
    /// is made to wait instead, unless the command is in a transaction or a script.
    pub fn wait(&mut self, wait: Wait) {
        self.wait = Some(Box::new(wait));
    }

    pub fn take_wait(&mut self) -> Option<Wait> {
        self.wait.take().map(|wait| *wait)
    }

    /// Whether a blocking command may look at this one of the keys it would wait for. When it runs
    /// again, only the shard of the key that changed is sure to be held.
    #[inline]
    pub fn is_offered(&self, key: &[u8]) -> bool {
        !self.is_resumed || {
            let number = self.layout.shard_of(self.caller.db, key);
            self.shards.iter().any(|shard| shard.number() == number)
        }
    }

    /// Runs `change`, which can give the clients that wait for `key` nothing new.
    #[inline]
    pub(crate) fn without_waking<R>(
        &mut self,
        key: &[u8],
        change: impl FnOnce(&mut Self) -> R,
    ) -> R {
        self.shard(key).observers.wakes_nobody = true;
        let result = change(self);
        self.shard(key).observers.wakes_nobody = false;
        result
    }

    pub(crate) fn resume(&mut self) {
        self.is_resumed = true;
    }

    #[cold]
    fn track(&mut self, spec: &Spec, args: Args) {
        let client = self.caller.client;
        for key in spec.key_indexes(args).map(|index| args.at(index)) {
            if self.is_offered(key) {
                let shard = self.shard(key);
                let max_keys = shard.settings().max_tracked_keys;
                shard.observers.track(key, client, max_keys);
            }
        }
    }
}

/// [`Shard::prefetch`] for keys of any of the `shards` that are held.
pub fn prefetch_across<'k>(
    shards: &mut [Box<Shard>],
    layout: &Layout,
    keys: impl Iterator<Item = (usize, &'k [u8])>,
) {
    const MOST_KEYS: usize = 2 * PREFETCH_WINDOW;
    let routed = keys.take(MOST_KEYS).map(|(db, key)| (layout.shard_of(db, key), db, key));
    let routed: ArrayVec<_, MOST_KEYS> = routed.collect();
    if routed.len() < 2 {
        return;
    }
    prefetch_routed(shards, &routed);
}

fn prefetch_routed(shards: &mut [Box<Shard>], routed: &[(usize, usize, &[u8])]) {
    if let Some((shard, others)) = shards.split_first_mut() {
        let number = shard.number();
        let own = routed
            .iter()
            .filter(|key| key.0 == number)
            .map(|&(_, db, key)| (db, key))
            .take(PREFETCH_WINDOW);
        shard.prefetch_during(own, || prefetch_routed(others, routed));
    }
}
