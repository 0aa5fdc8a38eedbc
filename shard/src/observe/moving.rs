//! Observers that follow their keys to another shard.

use std::sync::atomic::Ordering::SeqCst;

use super::{Observers, tracking_bytes};

impl Observers {
    /// Every key that is watched or waited for, with its database.
    pub(crate) fn watched_and_awaited(&self) -> Vec<(usize, Box<[u8]>)> {
        self.watches.names().chain(self.waiters.names()).map(|(db, key)| (db, key.into())).collect()
    }

    /// Moves a key's watches and its queue.
    pub(crate) fn hand_over(&mut self, taker: &mut Self, db: usize, key: &[u8]) {
        // A watch that has ended is set, and word of that may be on its way to this shard.
        let watches = self.watches.take(db, key).into_iter().flatten();
        watches.filter(|watch| !watch.load(SeqCst)).for_each(|watch| taker.watch(db, key, &watch));
        if let Some(queue) = self.waiters.take(db, key) {
            self.awaited_if_lost -= usize::from(queue.minds_loss());
            taker.awaited_if_lost += usize::from(queue.minds_loss());
            *taker.waiters.get_or_default(db, key) = queue;
        }
        self.review();
        taker.review();
    }

    /// Moves the clients that track `name`. Returns whether there were any.
    pub(crate) fn hand_over_readers(&mut self, taker: &mut Self, name: &[u8]) -> bool {
        let Some(readers) = self.tracked.swap_remove(name) else { return false };
        self.tracking_bytes -= tracking_bytes(name, &readers);
        readers.into_iter().for_each(|client| taker.track(name, client, usize::MAX));
        self.review();
        true
    }

    pub(crate) fn tracked_name(&self, place: usize) -> Option<Box<[u8]>> {
        self.tracked.get_index(place).map(|(name, _)| name.clone())
    }
}
