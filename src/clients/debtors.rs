//! Clients whose write has taken a pool past its limit. The write is done and answered, but the
//! client's next command waits until the shards have evicted as much in the background. So nobody
//! else waits for a large write, and no writer outruns eviction.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use shard::Debtor;

use super::client::Client;
use crate::base::Locked;

#[derive(Default)]
pub struct Debtors {
    is_any: AtomicBool,
    are_excused: AtomicBool,
    waiting: Locked<Vec<(Arc<Client>, Debtor)>>,
}

impl Debtors {
    /// [`release_repaid`](Self::release_repaid) must follow, since the debt may be repaid already.
    pub fn add(&self, client: Arc<Client>, debtor: Debtor) {
        let mut waiting = self.waiting.lock();
        client.debts.fetch_add(1, SeqCst);
        waiting.push((client, debtor));
        self.is_any.store(true, SeqCst);
    }

    /// Nothing is evicted during a pause, so a debtor would wait for its end, and could not end it.
    pub(super) fn excuse(&self, is_paused: bool) {
        self.are_excused.store(is_paused, SeqCst);
        self.release_repaid();
    }

    #[inline]
    pub fn release_repaid(&self) {
        if !self.is_any.load(SeqCst) {
            return;
        }
        let mut waiting = self.waiting.lock();
        let are_excused = self.are_excused.load(SeqCst);
        for (client, _) in waiting.extract_if(.., |(_, debtor)| are_excused || !debtor.must_wait())
        {
            if client.debts.fetch_sub(1, SeqCst) == 1 {
                client.alert();
            }
        }
        self.is_any.store(!waiting.is_empty(), SeqCst);
    }
}
