//! How a node of Redis or Valkey evicts and expires. Both do it by sampling, and by a clock that
//! counts whole seconds.

use ahash::{HashMap, HashSet, RandomState};
use indexmap::{IndexMap, IndexSet};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use shard::rdb::History;
use shard::{Entry, Keyspace, Ranking, Removal, Settings, Victims};

use super::Peer;
use super::memory::{HISTOGRAM_BYTES, Table};
use crate::offline::Losses;
use crate::traffic::{Sample, fingerprint};

/// The best victims of earlier samples that are kept for the next eviction.
const POOL_KEYS: usize = 16;
const NEW_KEY_FREQUENCY: u8 = 5;
/// An expiry cycle looks at so many keys, again and again until a tenth or fewer had expired.
const EXPIRY_SAMPLES: usize = 20;
/// Of the cycles that fall into a pause in the trace, only so many are run.
const MAX_MISSED_CYCLES: u64 = 1000;

struct Key {
    db: u16,
    name: Box<[u8]>,
    /// Which tables it is in.
    group: (u16, u16),
    bytes: u64,
    deadline: Option<u64>,
    /// The Unix second of its last use, or under an LRM policy of its last change.
    used_at: u64,
    frequency: u8,
}

pub struct Node {
    peer: Peer,
    pub settings: Settings,
    is_cluster: bool,
    sample: Sample,
    /// By fingerprint.
    keys: IndexMap<u64, Key, RandomState>,
    volatile: IndexSet<u64, RandomState>,
    /// The table of keys and that of deadlines, for each database and in a cluster for each slot.
    tables: HashMap<(u16, u16), [Table; 2]>,
    /// For all keys, and not only those of the sample.
    bytes: f64,
    /// Fingerprints with the scores that they had when they were sampled, the best victim last.
    pool: Vec<(u64, u64)>,
    /// Those that have a histogram. The name of a type stands for some command that reads it.
    commands: HashSet<&'static str>,
    last_cycle_ms: u64,
    rng: SmallRng,
    pub losses: Losses,
}

impl Node {
    pub fn new(
        peer: Peer,
        settings: Settings,
        is_cluster: bool,
        sample: Sample,
        now_ms: u64,
    ) -> Self {
        Self {
            peer,
            settings,
            is_cluster,
            sample,
            keys: IndexMap::default(),
            volatile: IndexSet::default(),
            tables: HashMap::default(),
            bytes: peer.idle_bytes(is_cluster) as f64,
            pool: Vec::new(),
            commands: HashSet::default(),
            last_cycle_ms: now_ms,
            rng: SmallRng::seed_from_u64(0),
            losses: Losses::default(),
        }
    }

    pub fn used_memory(&self) -> u64 {
        self.bytes as u64
    }

    /// What this process has allocated for it, roughly.
    pub fn real_bytes(&self) -> u64 {
        2 * (self.keys.len() * size_of::<Key>()) as u64
    }

    /// What comes before a command: the expiry cycles that are due, and eviction down to the limit.
    /// A command that `may_grow` the keys is refused unless that is reached.
    pub fn admit(&mut self, keys: &mut Keyspace, may_grow: bool) -> bool {
        let now = keys.now();
        // A cycle looks at as many keys of a sample as of the whole, so it comes more seldom.
        let period_ms = self.sample.whole_of(1000 / u64::from(self.settings.hz.clamp(1, 1000)));
        let cycles = now.saturating_sub(self.last_cycle_ms) / period_ms;
        self.last_cycle_ms += cycles * period_ms;
        for _ in 0..cycles.min(MAX_MISSED_CYCLES) {
            while 10 * self.expire_some(keys) > EXPIRY_SAMPLES {}
        }
        while self.settings.maxmemory.is_some_and(|limit| self.used_memory() > limit) {
            let Some(victim) = self.choose_victim(now) else {
                self.losses.refusals += u64::from(may_grow);
                return !may_grow;
            };
            self.discard(keys, victim);
            self.losses.evictions += 1;
        }
        true
    }

    pub fn note_command(&mut self, name: &'static str) {
        if self.commands.insert(name) {
            self.bytes += HISTOGRAM_BYTES;
        }
    }

    /// Takes note of a read, and of whether it hit.
    pub fn note_read(&mut self, db: u16, name: &[u8], is_hit: bool, now_ms: u64) {
        match is_hit {
            true => self.touch(fingerprint(db, name), false, now_ms),
            false => {
                self.losses.expiries += u64::from(self.forget(fingerprint(db, name)).is_some())
            }
        }
    }

    /// Takes note of what a change has left of a key.
    pub fn note_change(&mut self, db: u16, name: &[u8], entry: Option<Entry>, now_ms: u64) {
        let fingerprint = fingerprint(db, name);
        if self.keys.get(&fingerprint).is_some_and(|key| key.has_expired(now_ms)) {
            self.losses.expiries += 1;
            self.forget(fingerprint);
        }
        let Some(entry) = entry else { return drop(self.forget(fingerprint)) };
        self.note_command(entry.value.type_name());
        self.touch(fingerprint, true, now_ms);
        if !self.keys.contains_key(&fingerprint) {
            // With a sample, one table stands for those of several slots.
            let slot =
                if self.is_cluster { self.sample.part_of(proto::key_slot(name).into()) } else { 0 };
            let (name, group, used_at) = (name.into(), (db, slot as u16), now_ms / 1000);
            let key = Key {
                db,
                name,
                group,
                bytes: 0,
                deadline: None,
                used_at,
                frequency: NEW_KEY_FREQUENCY,
            };
            self.keys.insert(fingerprint, key);
            self.resize(group, 0, 1.0);
        }
        let key = &mut self.keys[&fingerprint];
        let (bytes, group) = (self.peer.key_bytes(entry), key.group);
        self.bytes += (bytes as f64 - key.bytes as f64) / self.sample.share();
        (key.bytes, key.deadline) = (bytes, entry.deadline);
        match entry.deadline {
            Some(_) if self.volatile.insert(fingerprint) => self.resize(group, 1, 1.0),
            None if self.volatile.swap_remove(&fingerprint) => self.resize(group, 1, -1.0),
            _ => {}
        }
    }

    pub fn set_history(&mut self, db: u16, name: &[u8], history: &History) {
        if let Some(key) = self.keys.get_mut(&fingerprint(db, name)) {
            match self.settings.policy.ranking() {
                Ranking::LeastFrequentlyUsed => {
                    key.frequency = history.frequency.unwrap_or(key.frequency)
                }
                _ => key.used_at = key.used_at.saturating_sub(history.idle_ms.unwrap_or(0) / 1000),
            }
        }
    }

    pub fn has(&self, db: u16, name: &[u8]) -> bool {
        self.keys.contains_key(&fingerprint(db, name))
    }

    /// Forgets the keys that its shard no longer has.
    pub fn forget_missing(&mut self, keys: &mut Keyspace) {
        let mut is_missing =
            |key: &Key| keys.in_db(key.db.into(), |keys| keys.metadata(&key.name).is_none());
        let missing: Vec<_> =
            self.keys.iter().filter(|it| is_missing(it.1)).map(|it| *it.0).collect();
        missing.into_iter().for_each(|fingerprint| drop(self.forget(fingerprint)));
    }

    fn touch(&mut self, fingerprint: u64, is_change: bool, now_ms: u64) {
        let Some(key) = self.keys.get_mut(&fingerprint) else { return };
        match self.settings.policy.ranking() {
            Ranking::LeastRecentlyModified if !is_change => return,
            Ranking::LeastFrequentlyUsed => {
                let frequency = key.decayed_frequency(&self.settings, now_ms);
                let above_new = u64::from(frequency.saturating_sub(NEW_KEY_FREQUENCY));
                let odds = above_new * u64::from(self.settings.lfu_log_factor) + 1;
                key.frequency =
                    frequency.saturating_add((self.rng.random_range(0..odds) == 0).into());
            }
            _ => {}
        }
        key.used_at = now_ms / 1000;
    }

    /// Returns how many it removed.
    fn expire_some(&mut self, keys: &mut Keyspace) -> usize {
        let before = self.volatile.len();
        for _ in 0..EXPIRY_SAMPLES.min(before) {
            if let Some(drawn) = self.draw(Victims::Volatile)
                && self.keys[&drawn].has_expired(keys.now())
            {
                self.discard(keys, drawn);
                self.losses.expiries += 1;
            }
        }
        before - self.volatile.len()
    }

    fn draw(&mut self, among: Victims) -> Option<u64> {
        let random = self.rng.random::<u64>() as usize;
        match among {
            Victims::None => None,
            Victims::Volatile => Some(self.volatile[random.checked_rem(self.volatile.len())?]),
            Victims::All => Some(*self.keys.get_index(random.checked_rem(self.keys.len())?)?.0),
        }
    }

    fn choose_victim(&mut self, now_ms: u64) -> Option<u64> {
        let (victims, ranking) = (self.settings.policy.victims(), self.settings.policy.ranking());
        if ranking == Ranking::Random {
            return self.draw(victims);
        }
        loop {
            for _ in 0..self.settings.samples.max(1) {
                let drawn = self.draw(victims)?;
                let key = &self.keys[&drawn];
                let score = match ranking {
                    Ranking::LeastFrequentlyUsed => {
                        (!key.decayed_frequency(&self.settings, now_ms)).into()
                    }
                    Ranking::SoonestToExpire => !key.deadline.unwrap_or(u64::MAX),
                    _ => (now_ms / 1000).saturating_sub(key.used_at),
                };
                self.pool.insert(self.pool.partition_point(|it| it.1 < score), (drawn, score));
                if self.pool.len() > POOL_KEYS {
                    self.pool.remove(0);
                }
            }
            while let Some((best, _)) = self.pool.pop() {
                if self.keys.get(&best).is_some_and(|key| victims.includes(key.deadline)) {
                    return Some(best);
                }
            }
        }
    }

    fn discard(&mut self, keys: &mut Keyspace, fingerprint: u64) {
        if let Some(Key { db, name, .. }) = self.forget(fingerprint) {
            keys.in_db(db.into(), |keys| keys.remove(&name, Removal::Implicit));
        }
    }

    fn forget(&mut self, fingerprint: u64) -> Option<Key> {
        let key = self.keys.swap_remove(&fingerprint)?;
        self.bytes -= key.bytes as f64 / self.sample.share();
        self.resize(key.group, 0, -1.0);
        if self.volatile.swap_remove(&fingerprint) {
            self.resize(key.group, 1, -1.0);
        }
        Some(key)
    }

    /// Adds `keys` of the sample to one of a group's two tables.
    fn resize(&mut self, group: (u16, u16), which: usize, keys: f64) {
        let weight = 1.0 / self.sample.share();
        let (entries, copies) = if self.is_cluster { (keys, weight) } else { (keys * weight, 1.0) };
        let spare_bytes =
            self.settings.maxmemory.unwrap_or(u64::MAX).saturating_sub(self.used_memory());
        let table = &mut self.tables.entry(group).or_default()[which];
        let slot_bytes = if self.is_cluster { self.peer.slot_bytes() } else { 0.0 };
        let bytes = |table: &Table| {
            table.bytes(self.peer) + if table.is_empty() { 0.0 } else { slot_bytes }
        };
        let before = bytes(table);
        table.change(self.peer, entries, spare_bytes);
        self.bytes += (bytes(table) - before) * copies;
    }
}

impl Key {
    fn has_expired(&self, now_ms: u64) -> bool {
        self.deadline.is_some_and(|deadline| deadline < now_ms)
    }

    /// It falls by one each time that the clock's minute has moved on by `lfu-decay-time`.
    fn decayed_frequency(&self, settings: &Settings, now_ms: u64) -> u8 {
        let minutes = (now_ms / 60_000).saturating_sub(self.used_at / 60);
        let periods = minutes.checked_div(settings.lfu_decay_minutes.into()).unwrap_or(0);
        self.frequency.saturating_sub(periods.try_into().unwrap_or(u8::MAX))
    }
}
