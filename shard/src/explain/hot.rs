//! The keys and hash tags that recent commands named most.
//!
//! This is Space-Saving (Metwally, Agrawal and El Abbadi, ICDT 2005) in sets of eight counters. A
//! key without a counter takes over the lowest of its set, count and all. So with `n` counters, a key
//! that has clearly more than one `n`th of the commands keeps its own. What it inherited is left out
//! of its figures. All counts fade, so they follow the traffic.

use std::f32::consts::LN_2;

use proto::hash_tag;

use super::Fingerprint;
use crate::store::KeyName;

const WAYS: usize = 8;
const COUNTERS: std::ops::RangeInclusive<usize> = 32..=512;
/// Tags get one counter for so many of the keys'.
const KEYS_PER_TAG: usize = 2;
const HALF_LIFE_SECONDS: f32 = 15.0;
/// A key that is sampled less often may have been lucky. It is not named, so most samples copy nothing.
const MIN_SAMPLES: u8 = 3;
const MAX_NAME_BYTES: usize = 256;

/// A shard's busiest keys and hash tags, each with the busiest first.
#[derive(Clone, Debug, Default)]
pub struct HotKeys {
    pub commands_per_second: f64,
    pub keys: Vec<Hot>,
    /// Each is given by one of its keys.
    pub tags: Vec<Hot>,
}

#[derive(Clone, Debug)]
pub struct Hot {
    pub db: usize,
    pub key: Box<[u8]>,
    /// Whether `key` is only the start of a longer name.
    pub is_cut: bool,
    /// Of the shard's recent commands.
    pub share: f64,
    pub commands_per_second: f64,
}

impl Hot {
    pub fn tag(&self) -> Option<&[u8]> {
        hash_tag(&self.key)
    }
}

pub(super) struct Traffic {
    keys: Sketch,
    tags: Sketch,
    commands: f32,
    /// When the counts last faded, and the time until then that they cover, faded likewise.
    faded_at_ms: u64,
    seconds: f32,
}

impl Traffic {
    pub fn new(now: u64) -> Self {
        let (keys, tags) = Default::default();
        Self { keys, tags, commands: 0.0, faded_at_ms: now, seconds: 0.0 }
    }

    pub fn fit(&mut self, counters: usize) {
        let counters = counters.clamp(*COUNTERS.start(), *COUNTERS.end());
        self.keys.resize(1 << (counters / WAYS).ilog2());
        self.tags.resize(1 << (counters / KEYS_PER_TAG / WAYS).ilog2());
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.tags.bytes()
    }

    pub fn add(&mut self, name: KeyName, key: Fingerprint, tag: Option<Fingerprint>, count: f32) {
        self.commands += count;
        self.keys.add(name, key, count);
        if let Some(tag) = tag {
            self.tags.add(name, tag, count);
        }
    }

    /// Returns the factor by which the counts have faded, if it was time for that.
    #[inline]
    pub fn fade(&mut self, now: u64) -> Option<f32> {
        (now.abs_diff(self.faded_at_ms) >= 1000).then(|| self.fade_now(now))
    }

    #[cold]
    fn fade_now(&mut self, now: u64) -> f32 {
        let factor = self.fading(now);
        self.faded_at_ms = now;
        self.commands *= factor;
        // After a silence, rates are of the time since it ended.
        self.seconds = match self.commands < 1.0 {
            true => 0.0,
            false => self.seconds * factor + (1.0 - factor) * HALF_LIFE_SECONDS / LN_2,
        };
        self.keys.fade(factor);
        self.tags.fade(factor);
        factor
    }

    fn fading(&self, now: u64) -> f32 {
        (-self.unfaded_seconds(now) / HALF_LIFE_SECONDS).exp2()
    }

    fn unfaded_seconds(&self, now: u64) -> f32 {
        now.saturating_sub(self.faded_at_ms) as f32 / 1000.0
    }

    pub fn commands_on(&self, key: Fingerprint, now: u64) -> Option<f32> {
        let set = self.keys.sets.get(self.keys.set_of(key))?;
        let counter = set.iter().find(|it| it.fingerprint == key && it.name.is_some())?;
        Some(counter.own_count() * self.fading(now))
    }

    pub fn report(&self, now: u64) -> HotKeys {
        let seconds = (self.seconds + self.unfaded_seconds(now)).max(1.0);
        let ranked = |sketch: &Sketch| {
            let named = sketch.counters().filter_map(|counter| {
                let Name { db, key, is_cut } = counter.name.as_deref()?.clone();
                let share = (counter.own_count() / self.commands).min(1.0).into();
                let commands_per_second = (counter.own_count() / seconds).into();
                Some(Hot { db, key, is_cut, share, commands_per_second })
            });
            let mut named: Vec<_> = named.collect();
            named.sort_by(|first, second| second.share.total_cmp(&first.share));
            named
        };
        let commands_per_second = (self.commands / seconds).into();
        HotKeys { commands_per_second, keys: ranked(&self.keys), tags: ranked(&self.tags) }
    }
}

#[derive(Default)]
struct Sketch {
    /// Empty until the first sample.
    sets: Vec<[Counter; WAYS]>,
    /// The number of sets is a power of two, and this is one less.
    mask: usize,
}

#[derive(Default)]
struct Counter {
    fingerprint: Fingerprint,
    count: f32,
    /// The part of `count` that is of earlier keys.
    inherited: f32,
    samples: u8,
    name: Option<Box<Name>>,
}

#[derive(Clone)]
struct Name {
    db: usize,
    key: Box<[u8]>,
    is_cut: bool,
}

impl Sketch {
    fn add(&mut self, (db, key): KeyName, fingerprint: Fingerprint, count: f32) {
        let set = self.set_mut(fingerprint);
        let Some(counter) = set.iter_mut().find(|it| it.fingerprint == fingerprint) else {
            let lowest = lowest(set);
            let (inherited, count) = (lowest.count, lowest.count + count);
            *lowest = Counter { fingerprint, count, inherited, samples: 1, name: None };
            return;
        };
        counter.count += count;
        counter.samples = counter.samples.saturating_add(1);
        if counter.samples == MIN_SAMPLES {
            let (start, rest) = key.split_at(key.len().min(MAX_NAME_BYTES));
            counter.name = Some(Name { db, key: start.into(), is_cut: !rest.is_empty() }.into());
        }
    }

    fn resize(&mut self, sets: usize) {
        if std::mem::replace(&mut self.mask, sets - 1) == sets - 1 {
            return;
        }
        for counter in std::mem::take(&mut self.sets).into_iter().flatten() {
            let lowest = lowest(self.set_mut(counter.fingerprint));
            if counter.count > lowest.count {
                *lowest = counter;
            }
        }
    }

    fn fade(&mut self, factor: f32) {
        for counter in self.sets.iter_mut().flatten() {
            counter.count *= factor;
            counter.inherited *= factor;
            if counter.own_count() < 0.5 {
                *counter = Counter::default();
            }
        }
    }

    fn bytes(&self) -> usize {
        let names = self.counters().filter_map(|counter| counter.name.as_ref());
        size_of_val(&self.sets[..])
            + names.map(|name| size_of::<Name>() + name.key.len()).sum::<usize>()
    }

    fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.sets.iter().flatten()
    }

    fn set_of(&self, fingerprint: Fingerprint) -> usize {
        fingerprint.0 as usize & self.mask
    }

    #[inline]
    fn set_mut(&mut self, fingerprint: Fingerprint) -> &mut [Counter; WAYS] {
        if self.sets.is_empty() {
            self.sets.resize_with(self.mask + 1, Default::default);
        }
        let set = self.set_of(fingerprint);
        &mut self.sets[set]
    }
}

impl Counter {
    fn own_count(&self) -> f32 {
        self.count - self.inherited
    }
}

/// Counts are never negative, so their bits are in the same order as they are.
#[inline]
fn lowest(set: &mut [Counter; WAYS]) -> &mut Counter {
    set.iter_mut().min_by_key(|counter| counter.count.to_bits()).expect("a set has counters")
}
