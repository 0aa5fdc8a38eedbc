//! Which source each of the server's keys came from.
//!
//! Two sources can have the same key for a while, as when its slot moves, and their streams may tell
//! of that in any order. So every source's copy is kept. The *holder's* has the key's own name, and
//! any other is *parked* under a name of its own, to which that source's commands are rewritten. When
//! the holder's copy has gone, a parked one takes its place.
//!
//! Many commands can remove a key, so the ledger does not follow removals. It knows who held a key
//! last, and asks the server whenever that matters.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Instant;

use ahash::{AHashMap, AHashSet, RandomState};

use super::SourceId;

/// The holder of the keys that the server had before.
pub const SERVER: SourceId = SourceId::MAX;

/// Stands for a database and a key. Among a billion, two are alike once in 10^11 imports.
pub type Fingerprint = [u32; 3];

pub struct Ledger {
    hashers: [RandomState; 2],
    holders: AHashMap<Fingerprint, SourceId>,
    contests: AHashMap<Fingerprint, Contest>,
    /// The contests that a command may have ended.
    touched: AHashSet<Fingerprint>,
    /// Copies in the order in which they were parked.
    arrivals: VecDeque<(Instant, Fingerprint, SourceId)>,
    /// What the names of parked copies start with.
    pub prefix: String,
}

struct Contest {
    db: usize,
    key: Vec<u8>,
    /// Each with the time at which it was parked.
    parked: Vec<(SourceId, Instant)>,
}

/// A parked copy.
pub struct Parked {
    pub db: usize,
    pub key: Vec<u8>,
    pub name: Vec<u8>,
    pub source: SourceId,
    pub holder: SourceId,
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            hashers: [RandomState::new(), RandomState::new()],
            holders: AHashMap::new(),
            contests: AHashMap::new(),
            touched: AHashSet::new(),
            arrivals: VecDeque::new(),
            prefix: format!("slotcache-import:{:08x}:", rand::random::<u32>()),
        }
    }

    pub fn len(&self) -> usize {
        self.holders.len()
    }

    pub fn fingerprint(&self, db: usize, key: &[u8]) -> Fingerprint {
        let [first, second] = self.hashers.each_ref().map(|hasher| hasher.hash_one((db, key)));
        [first as u32, (first >> 32) as u32, second as u32]
    }

    pub fn holder(&self, print: Fingerprint) -> Option<SourceId> {
        self.holders.get(&print).copied()
    }

    /// Returns the key's holder, which is `source` if it had none.
    pub fn claim(&mut self, print: Fingerprint, source: SourceId) -> SourceId {
        *self.holders.entry(print).or_insert(source)
    }

    /// For a key that is the source's whoever held that name before.
    pub fn assign(&mut self, print: Fingerprint, source: SourceId) {
        self.holders.insert(print, source);
    }

    /// The name of a source's copy of a key, for a command that is about to be sent.
    pub fn name_for<'a>(&mut self, db: usize, key: &'a [u8], source: SourceId) -> Cow<'a, [u8]> {
        let print = self.fingerprint(db, key);
        if self.claim(print, source) == source {
            self.touch(print);
            return key.into();
        }
        let contest = || Contest { db, key: key.into(), parked: Vec::new() };
        let parked = &mut self.contests.entry(print).or_insert_with(contest).parked;
        if parked.iter().all(|&(other, _)| other != source) {
            let now = Instant::now();
            parked.push((source, now));
            self.arrivals.push_back((now, print, source));
        }
        self.touched.insert(print);
        self.parked_name(key, source).into()
    }

    /// Notes that the holder's copy may have gone.
    pub fn touch(&mut self, print: Fingerprint) {
        if self.contests.contains_key(&print) {
            self.touched.insert(print);
        }
    }

    /// The copies that may have gone, or may be due to take over, since this was last called.
    pub fn take_touched(&mut self) -> Vec<Parked> {
        let touched = std::mem::take(&mut self.touched);
        touched.into_iter().flat_map(|print| self.parked_under(print)).collect()
    }

    pub fn all_parked(&self) -> impl Iterator<Item = Parked> {
        self.contests.keys().flat_map(|&print| self.parked_under(print))
    }

    /// The next copy that has been parked ever since before `time`. Each is given once.
    pub fn next_parked_before(&mut self, time: Instant) -> Option<Parked> {
        loop {
            let (at, print, source) = self.arrivals.pop_front_if(|(at, ..)| *at < time)?;
            if self.contests.get(&print).is_some_and(|of| of.parked.contains(&(source, at))) {
                return self.parked_under(print).find(|copy| copy.source == source);
            }
        }
    }

    /// Notes that a copy has gone, or has taken the key's own name.
    pub fn unpark(&mut self, copy: &Parked, has_taken_over: bool) {
        let print = self.fingerprint(copy.db, &copy.key);
        if has_taken_over {
            self.assign(print, copy.source);
        }
        if let Some(Contest { parked, .. }) = self.contests.get_mut(&print) {
            parked.retain(|&(source, _)| source != copy.source);
            if parked.is_empty() {
                self.contests.remove(&print);
            }
        }
    }

    pub fn forget_parked(&mut self) {
        self.contests.clear();
    }

    /// Forgets the keys that the server no longer has.
    pub fn keep_only(&mut self, present: &AHashSet<Fingerprint>) {
        self.holders
            .retain(|print, _| present.contains(print) || self.contests.contains_key(print));
    }

    fn parked_under(&self, print: Fingerprint) -> impl Iterator<Item = Parked> {
        self.contests.get(&print).into_iter().flat_map(move |Contest { db, key, parked }| {
            parked.iter().map(move |&(source, _)| Parked {
                db: *db,
                key: key.clone(),
                name: self.parked_name(key, source),
                source,
                holder: self.holders[&print],
            })
        })
    }

    fn parked_name(&self, key: &[u8], source: SourceId) -> Vec<u8> {
        [format!("{}{source}:", self.prefix).as_bytes(), key].concat()
    }
}
