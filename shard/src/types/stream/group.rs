//! Consumer groups: how far a group has read, and which entries await an acknowledgement.

use std::sync::Arc;

use super::{Id, Log, SortedMap, Weigh};

/// The name of a group or a consumer. It is counted where it is a key; deliveries only share it.
pub type Name = Arc<[u8]>;

#[derive(Clone)]
pub struct Group {
    /// The last entry that was delivered.
    pub last_id: Id,
    /// How many entries were ever added up to that one, if that is known.
    pub entries_read: Option<u64>,
    /// Each of these is also in its consumer's own list, and nothing else is there.
    pending: SortedMap<Id, Delivery>,
    consumers: SortedMap<Name, Consumer>,
}

#[derive(Clone)]
pub struct Delivery {
    pub consumer: Name,
    /// When it was last delivered, in Unix milliseconds.
    pub time: u64,
    pub count: u64,
}

#[derive(Clone)]
pub struct Consumer {
    /// When it last asked for entries.
    pub seen_time: u64,
    /// When it last got some.
    pub active_time: Option<u64>,
    pending: SortedMap<Id, ()>,
}

impl Weigh for Name {
    fn heap_bytes(&self) -> usize {
        2 * size_of::<usize>() + self.len()
    }
}

impl Weigh for Delivery {}

impl Weigh for Consumer {
    fn heap_bytes(&self) -> usize {
        self.pending.heap_bytes()
    }

    fn unshared_bytes(&self) -> usize {
        self.pending.unshared_bytes()
    }
}

impl Weigh for Group {
    fn heap_bytes(&self) -> usize {
        self.pending.heap_bytes() + self.consumers.heap_bytes()
    }

    fn unshared_bytes(&self) -> usize {
        self.pending.unshared_bytes() + self.consumers.unshared_bytes()
    }
}

impl Delivery {
    pub fn idle_ms(&self, now: u64) -> u64 {
        now.saturating_sub(self.time)
    }
}

impl Consumer {
    pub fn pending(&self) -> &SortedMap<Id, ()> {
        &self.pending
    }
}

impl Group {
    pub fn new(last_id: Id, entries_read: Option<u64>) -> Self {
        Self {
            last_id,
            entries_read,
            pending: SortedMap::default(),
            consumers: SortedMap::default(),
        }
    }

    pub fn pending(&self) -> &SortedMap<Id, Delivery> {
        &self.pending
    }

    pub fn consumers(&self) -> &SortedMap<Name, Consumer> {
        &self.consumers
    }

    /// The deliveries to one of its consumers, from `start` on.
    pub fn deliveries_to<'a>(
        &'a self,
        consumer: &'a Consumer,
        start: Id,
    ) -> impl Iterator<Item = &'a (Id, Delivery)> {
        consumer.pending.up_from(&start).filter_map(|(id, ())| self.pending.pair(id))
    }

    /// Notes that a consumer was seen, and creates it if it is new. Returns its shared name.
    pub fn see(&mut self, name: &[u8], now: u64) -> Name {
        if let Some((shared, _)) = self.consumers.pair(name) {
            let shared = shared.clone();
            self.consumers.update(name, |consumer| consumer.seen_time = now);
            return shared;
        }
        let consumer =
            Consumer { seen_time: now, active_time: None, pending: SortedMap::default() };
        let shared = Name::from(name);
        self.consumers.insert(shared.clone(), consumer);
        shared
    }

    pub fn mark_active(&mut self, name: &[u8], now: u64) {
        self.consumers.update(name, |consumer| consumer.active_time = Some(now));
    }

    /// Returns how many deliveries were forgotten with it.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        consumer.pending.iter().for_each(|(id, ())| drop(self.pending.remove(id)));
        Some(consumer.pending.len())
    }

    /// Makes an entry pending, and takes it from whoever had it. The consumer's name is one that
    /// [`see`](Self::see) gave.
    pub fn assign(&mut self, id: Id, delivery: Delivery) {
        let is_new = self.consumers.update(&delivery.consumer, |new| new.pending.insert(id, ()));
        if let Some(old) = self.pending.insert(id, delivery)
            && is_new == Some(None)
        {
            self.unlist(id, &old);
        }
    }

    /// Says whether the entry was pending.
    pub fn acknowledge(&mut self, id: Id) -> bool {
        self.pending.remove(&id).map(|delivery| self.unlist(id, &delivery)).is_some()
    }

    fn unlist(&mut self, id: Id, delivery: &Delivery) {
        self.consumers.update(&delivery.consumer, |consumer| consumer.pending.remove(&id));
    }

    /// Moves on to `id`, the next entry of `log`.
    pub fn advance(&mut self, log: &Log, id: Id) {
        self.entries_read = match self.entries_read {
            Some(read) if self.last_id >= log.first_id() && !log.has_gap_from(self.last_id) => {
                Some(read.saturating_add(1))
            }
            _ => log.added_through(id),
        };
        self.last_id = id;
    }

    /// How many entries it has yet to read, unless deletions have made that unknown.
    pub fn lag(&self, log: &Log) -> Option<i64> {
        if log.is_empty() || self.last_id.max(log.max_deleted_id) < log.first_id() {
            return Some(log.len() as i64);
        }
        let counted = self.entries_read.filter(|_| !log.has_gap_from(self.last_id));
        let read = counted.or_else(|| log.added_through(self.last_id))?;
        Some(log.entries_added.wrapping_sub(read).cast_signed())
    }
}
