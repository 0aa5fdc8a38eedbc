//! The memory that clients use outside the shards, and keeping it within `maxmemory-clients`.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use log::warn;
use proto::{Account, Meter, memory};

use super::Clients;
use super::client::Client;

/// Replies are large if fewer than this many would fit the budget.
const LARGE_REPLIES_PER_BUDGET: usize = 16;

/// What a client uses memory for.
#[derive(Clone, Copy)]
pub enum MemoryUse {
    /// Input that has not run, and replies that its socket has not taken.
    Buffers,
    /// Values that only unsent replies keep alive.
    Pinned,
    /// Subscriptions, watched keys and tracked prefixes.
    Registered,
    /// Replies and messages that have yet to reach its connection. Any thread adds to this.
    InFlight,
}

impl MemoryUse {
    const ALL: [Self; 4] = [Self::Buffers, Self::Pinned, Self::Registered, Self::InFlight];
}

/// Bytes for each [`MemoryUse`], of one client or of all.
#[derive(Default)]
pub struct MemoryCounts([AtomicUsize; 4]);

impl MemoryCounts {
    pub fn of(&self, purpose: MemoryUse) -> usize {
        self.0[purpose as usize].load(Relaxed)
    }

    pub fn total(&self) -> usize {
        MemoryUse::ALL.into_iter().map(|purpose| self.of(purpose)).sum()
    }

    /// Sets one client's figure, and moves the sum in `all` with it. Returns whether it grew.
    #[inline]
    pub(super) fn set(&self, purpose: MemoryUse, bytes: usize, all: &Self) -> bool {
        if self.of(purpose) == bytes {
            return false;
        }
        let before = self.0[purpose as usize].swap(bytes, Acquire);
        all.0[purpose as usize].fetch_add(bytes.wrapping_sub(before), Relaxed);
        bytes > before
    }

    pub(super) fn add(&self, purpose: MemoryUse, bytes: usize, all: &Self) {
        all.0[purpose as usize].fetch_add(bytes, Relaxed);
        // The client's figure comes last, so nobody takes from the sum what it does not yet have.
        self.0[purpose as usize].fetch_add(bytes, Release);
    }

    pub(super) fn clear(&self, all: &Self) {
        for purpose in MemoryUse::ALL {
            self.set(purpose, 0, all);
        }
    }
}

impl Clients {
    /// Where a client's replies are charged as they are written.
    pub fn account_of(&'static self, client: u64) -> Account {
        Account { meter: self, client }
    }

    /// Kills the greediest clients, as many as must go for the rest to fit `budget`.
    pub fn enforce_budget(&self, budget: usize) {
        self.make_room_for(None, budget);
    }

    fn make_room_for(&self, growing: Option<&Arc<Client>>, budget: usize) {
        let step = self.memory.total() / memory::UNASKED_BYTES;
        if step != self.memory_step.load(Relaxed) && step > self.memory_step.swap(step, Relaxed) {
            self.keep_within_system();
        }
        if self.memory.total() <= budget {
            return;
        }
        let _only_evictor = self.evicting.lock();
        let (total, clients) = (self.memory.total(), self.list().into_iter());
        let mut sizes: Vec<_> = clients.map(|client| (client.memory.total(), client)).collect();
        // A killed client's memory comes back only when its thread is free to close it. Until then,
        // evicting one client after another for the next large reply would make no room.
        let dying = total.saturating_sub(sizes.iter().map(|(bytes, _)| bytes).sum());
        if let Some(client) = growing
            && dying > budget
            && client.memory.of(MemoryUse::InFlight) > budget / LARGE_REPLIES_PER_BUDGET
            && !client.no_evict.load(Relaxed)
        {
            return self.evict(client);
        }
        sizes.retain(|(bytes, client)| *bytes > 0 && !client.no_evict.load(Relaxed));
        sizes.sort_unstable_by_key(|(bytes, _)| *bytes);
        let mut kept = 0;
        for (bytes, client) in sizes {
            kept += bytes;
            if kept > budget {
                self.evict(&client);
            }
        }
    }

    /// Kills the greediest client if the system has no memory for its buffers to double.
    #[cold]
    fn keep_within_system(&self) {
        if memory::can_spare(2 * self.memory.total()) {
            return;
        }
        let greediest = self.list().into_iter().max_by_key(|client| client.memory.total());
        let Some(client) = greediest else { return };
        let (id, peer, bytes) = (client.id, &client.endpoints.peer, client.memory.total());
        if !memory::can_spare((2 * bytes).max(memory::UNASKED_BYTES)) && client.kill() {
            self.evictions.add(1);
            warn!(
                "closing client {id} at {peer}: it holds {bytes} bytes, and the system has no more"
            );
        }
    }

    fn evict(&self, client: &Arc<Client>) {
        let (id, peer, bytes) = (client.id, &client.endpoints.peer, client.memory.total());
        if client.kill() {
            self.evictions.add(1);
            warn!(
                "closing client {id} at {peer}: its {bytes} bytes put clients over maxmemory-clients"
            );
        }
    }
}

impl Meter for Clients {
    fn charge(&self, client: u64, bytes: usize) -> bool {
        let Some(client) = self.add_in_flight(client, bytes) else { return false };
        let config = self.config.get();
        let budget = config.client_memory_budget().map_or(usize::MAX, |bytes| bytes as usize);
        self.make_room_for(Some(&client), budget);
        let limits = &config.output_limits;
        let hard_limit = if client.is_subscriber() { limits.pubsub } else { limits.normal }.hard;
        let in_flight = client.memory.of(MemoryUse::InFlight);
        // A client that is exempt from eviction still cannot have more than the budget built at once.
        !client.is_killed()
            && in_flight <= budget
            && (hard_limit == 0 || in_flight as u64 <= hard_limit)
    }
}
