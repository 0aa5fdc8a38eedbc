//! Random commands, background steps and changes of settings, against a map.
//!
//! The map does not predict evictions. A key may go missing from the shards only if a policy in
//! force could have taken it, and only as often as they say they evicted.

use std::collections::BTreeMap;

use proto::Value;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use slotcache_shard::{Caller, Entry, Keyspace, Policy, Victims};

use crate::cache::{Cache, KB, MB, OOM, document};

const DATABASES: usize = 3;
const PHASES: usize = 12;
const STEPS_PER_PHASE: usize = 2500;
/// Where a record's lengths widen, its size classes change step, and it spills to the heap.
const KEY_EDGES: [usize; 2] = [255, 2 * KB];
const VALUE_EDGES: [usize; 7] = [8, 128, 255, 512, 4 * KB, 16 * KB, 40 * KB];

type Name = (usize, Vec<u8>);

#[derive(Clone, PartialEq)]
struct Item {
    value: Vec<u8>,
    deadline: Option<u64>,
}

impl Item {
    fn of(entry: Entry) -> Self {
        Self { value: entry.value.string().unwrap().to_vec(), deadline: entry.deadline }
    }
}

enum Action {
    Get,
    Set(Item),
    SetKeepingDeadline(Vec<u8>),
    Append(Vec<u8>),
    SetRange(usize, Vec<u8>),
    Expire(u64),
    Persist,
    Delete,
    Rename(Vec<u8>),
    Copy(Name),
    Move(usize),
}

/// A reply, then what is under the key and under the destination, if there is one.
type Outcome = (Value, [Option<Item>; 2]);

impl Action {
    fn words(&self, key: &[u8]) -> Vec<Vec<u8>> {
        let number = |number: u64| number.to_string().into_bytes();
        let (command, rest) = match self {
            Self::Get => ("GET", vec![]),
            Self::Set(Item { value, deadline: None }) => ("SET", vec![value.clone()]),
            Self::Set(Item { value, deadline: Some(at) }) => {
                ("SET", vec![value.clone(), "PXAT".into(), number(*at)])
            }
            Self::SetKeepingDeadline(value) => ("SET", vec![value.clone(), "KEEPTTL".into()]),
            Self::Append(suffix) => ("APPEND", vec![suffix.clone()]),
            Self::SetRange(at, patch) => ("SETRANGE", vec![number(*at as u64), patch.clone()]),
            Self::Expire(at) => ("PEXPIREAT", vec![number(*at)]),
            Self::Persist => ("PERSIST", vec![]),
            Self::Delete => ("DEL", vec![]),
            Self::Rename(to) => ("RENAME", vec![to.clone()]),
            Self::Copy((db, to)) => {
                ("COPY", vec![to.clone(), "DB".into(), number(*db as u64), "REPLACE".into()])
            }
            Self::Move(db) => ("MOVE", vec![number(*db as u64)]),
        };
        [command.into(), key.to_vec()].into_iter().chain(rest).collect()
    }

    fn destination(&self, (db, key): &Name) -> Option<Name> {
        match self {
            Self::Rename(to) => Some((*db, to.clone())),
            Self::Copy(to) => Some(to.clone()),
            Self::Move(to) => Some((*to, key.clone())),
            _ => None,
        }
    }

    fn predict(&self, [old, other]: [Option<Item>; 2]) -> Outcome {
        let (ok, flag) = (Value::Status("OK".into()), |flag: bool| Value::Integer(flag.into()));
        let deadline = old.as_ref().and_then(|old| old.deadline);
        let with_deadline = |deadline| old.clone().map(|old| Item { deadline, ..old });
        let patched = |at: Option<usize>, patch: &[u8]| {
            let mut value = old.clone().map(|old| old.value).unwrap_or_default();
            let at = at.unwrap_or(value.len());
            value.resize(value.len().max(at + patch.len()), 0);
            value[at..][..patch.len()].copy_from_slice(patch);
            (Value::Integer(value.len() as i64), [Some(Item { value, deadline }), None])
        };
        match self {
            Self::Get => {
                (old.as_ref().map_or(Value::Null, |old| Value::bulk(&old.value)), [old, None])
            }
            Self::Set(item) => (ok, [Some(item.clone()), None]),
            Self::SetKeepingDeadline(value) => {
                (ok, [Some(Item { value: value.clone(), deadline }), None])
            }
            Self::Append(suffix) => patched(None, suffix),
            Self::SetRange(at, patch) => patched(Some(*at), patch),
            Self::Expire(at) => (flag(old.is_some()), [with_deadline(Some(*at)), None]),
            Self::Persist => (flag(deadline.is_some()), [with_deadline(None), None]),
            Self::Delete => (flag(old.is_some()), [None, None]),
            Self::Rename(_) if old.is_none() => {
                (Value::Error("ERR no such key".into()), [old, other])
            }
            Self::Rename(_) => (ok, [None, old]),
            Self::Copy(_) => (flag(old.is_some()), [old.clone(), old.or(other)]),
            Self::Move(_) if old.is_some() && other.is_none() => (flag(true), [None, old]),
            Self::Move(_) => (flag(false), [old, other]),
        }
    }
}

struct Run {
    cache: Cache,
    rng: SmallRng,
    model: BTreeMap<Name, Item>,
    /// Evictions that have been matched with a missing key.
    explained: u64,
    /// Whether values are mostly of a kind that compresses, and large enough to.
    has_documents: bool,
}

/// Making up commands.
impl Run {
    fn key(&mut self, key_count: usize) -> Vec<u8> {
        let index = self.rng.random_range(0..key_count);
        let len = if index % 50 == 0 { KEY_EDGES[index / 50 % 2] + index / 100 % 3 - 1 } else { 0 };
        format!("{index:0len$}").into_bytes()
    }

    fn value(&mut self, large_share: f64) -> Vec<u8> {
        let large_share = if self.has_documents { 0.6 } else { large_share };
        let len = match self.rng.random_bool(large_share) {
            true => VALUE_EDGES.choose(&mut self.rng).unwrap() + self.rng.random_range(0..=16) - 8,
            false => self.rng.random_range(0..60),
        };
        if self.has_documents && self.rng.random_ratio(7, 8) {
            return document(
                self.cache.stat(|stats| stats.compressions) / 700,
                self.rng.random_range(0..1 << 30),
                len,
            );
        }
        let mut value = vec![0; len];
        self.rng.fill(&mut value[..]);
        value
    }

    fn deadline(&mut self) -> u64 {
        let horizon = *[50, 20_000, 1 << 32, 1 << 60].choose(&mut self.rng).unwrap();
        self.cache.now() + self.rng.random_range(1..horizon)
    }

    fn action(&mut self, key_count: usize, large_share: f64) -> Action {
        let db = self.rng.random_range(0..DATABASES);
        match self.rng.random_range(0..20) {
            0..4 => Action::Set(Item { value: self.value(large_share), deadline: None }),
            4..9 => Action::Set(Item {
                value: self.value(large_share),
                deadline: Some(self.deadline()),
            }),
            9 => Action::SetKeepingDeadline(self.value(large_share)),
            10 => Action::Append(self.value(large_share)),
            11 => Action::SetRange(self.value(large_share).len(), b"patch".into()),
            12 => Action::Expire(self.deadline()),
            13 => Action::Persist,
            14 => Action::Delete,
            15 => Action::Rename(self.key(key_count)),
            16 => Action::Copy((db, self.key(key_count))),
            17 => Action::Move(db),
            _ => Action::Get,
        }
    }
}

/// Checking them.
impl Run {
    fn keyspace(&mut self, db: usize) -> Keyspace<'_> {
        Keyspace::new(
            &mut self.cache.shards,
            &self.cache.layout,
            Caller { db, ..Caller::default() },
        )
    }

    fn stored(&mut self, (db, key): &Name) -> Option<Item> {
        self.keyspace(*db).peek(key).map(Item::of)
    }

    /// Takes a key out of the model, and checks it against what the shards have.
    fn reconcile(&mut self, name: &Name, stored: Option<&Item>) {
        let now = self.cache.now();
        let expected =
            self.model.remove(name).filter(|item| item.deadline.is_none_or(|at| at >= now));
        if let (Some(lost), None) = (&expected, stored) {
            self.explained += 1;
            assert!(self.explained <= self.cache.evicted(), "a key vanished");
            assert!(self.is_evictable(lost), "the policy may not evict this key");
        } else {
            assert!(expected.as_ref() == stored, "a key has the wrong contents");
        }
    }

    fn is_evictable(&self, item: &Item) -> bool {
        match self.cache.shards[0].settings().policy.victims() {
            Victims::All => true,
            Victims::Volatile => item.deadline.is_some(),
            Victims::None => false,
        }
    }

    fn perform(&mut self, name: Name, action: &Action) {
        let destination = action.destination(&name);
        if destination.as_ref() == Some(&name) {
            return;
        }
        self.cache.caller.db = name.0;
        let words = action.words(&name.1);
        let names = [Some(name), destination];
        let look = |run: &mut Self| names.each_ref().map(|name| run.stored(name.as_ref()?));
        let before = look(self);
        for (name, stored) in names.iter().flatten().zip(&before) {
            self.reconcile(name, stored.as_ref());
        }

        let used_before: Vec<_> =
            self.cache.shards.iter().map(|shard| shard.used_memory()).collect();
        let evicted_before = self.cache.evicted();
        let outcome = (self.cache.run(&words), look(self));
        let evicted = self.cache.evicted() > evicted_before;
        if matches!(&outcome.0, Value::Error(error) if error.starts_with(OOM)) {
            assert!(outcome.1 == before && !evicted, "a refused command changed something");
        } else {
            // The command's own keys may have been evicted just before it, or just after.
            let variants = |items: &[Option<Item>; 2]| {
                let [key, destination] = items.each_ref().map(|item| {
                    [
                        item.clone(),
                        item.clone().filter(|item| !(evicted && self.is_evictable(item))),
                    ]
                });
                [0, 1, 2, 3].map(|pick| [key[pick % 2].clone(), destination[pick / 2].clone()])
            };
            let mut predictions = variants(&before).into_iter().map(|old| action.predict(old));
            let is_explained = predictions
                .any(|(reply, after)| reply == outcome.0 && variants(&after).contains(&outcome.1));
            assert!(is_explained, "{} went wrong", words[0].escape_ascii());
        }
        for (name, item) in names.into_iter().flatten().zip(outcome.1) {
            self.model.extend(item.map(|item| (name, item)));
        }
        self.check_limits(&used_before, action);
    }

    fn check_limits(&self, used_before: &[usize], action: &Action) {
        for (shard, &before) in self.cache.shards.iter().zip(used_before) {
            let settings = shard.settings();
            // These are never refused, so only a policy that can always evict pays for them.
            let unchecked = matches!(action, Action::Expire(_) | Action::Rename(_));
            // Savings that were counted on may not come about, and a dictionary takes room first.
            let overshoot = if self.has_documents { MB + 100 * KB } else { 0 };
            if let Some(limit) = settings.maxmemory.filter(|_| !settings.lends)
                && (!unchecked || settings.policy.victims() == Victims::All)
            {
                let (used, policy) = (shard.used_memory(), settings.policy);
                assert!(
                    used <= before.max(limit as usize + overshoot),
                    "{used} of {limit} under {policy}"
                );
            }
        }
    }

    fn check_everything(&mut self) {
        let mut stored = BTreeMap::new();
        for db in 0..DATABASES {
            let mut names = Vec::new();
            self.keyspace(db).scan(0, usize::MAX, |entry| names.push((db, entry.key.to_vec())));
            for name in names {
                let item = self.stored(&name).unwrap();
                assert!(stored.insert(name, item).is_none());
            }
        }
        let names: Vec<_> =
            self.model.keys().filter(|name| !stored.contains_key(*name)).cloned().collect();
        for name in stored.keys().chain(&names) {
            self.reconcile(name, stored.get(name));
        }
        self.model = stored;
        self.explained = self.cache.evicted();
        self.cache.shards.iter().for_each(|shard| shard.audit());
    }

    fn phase(&mut self) {
        let key_count = *[30, 1000, 20_000, 20_000].choose(&mut self.rng).unwrap();
        let large_share = *[0.0, 0.0, 0.02, 0.3].choose(&mut self.rng).unwrap();
        let background_share = *[0.0, 0.1].choose(&mut self.rng).unwrap();
        for step in 0..STEPS_PER_PHASE {
            let db = self.rng.random_range(0..4 * DATABASES).saturating_sub(3 * DATABASES);
            let (name, action) = ((db, self.key(key_count)), self.action(key_count, large_share));
            // A client that has borrowed for a compression would wait for it.
            for shard in self.cache.shards.iter_mut().filter(|_| self.has_documents) {
                while shard.pool().is_some_and(|pool| pool.is_in_arrears())
                    && shard.background_step()
                {}
            }
            self.perform(name, &action);
            self.cache.advance(self.rng.random_range(0..3));
            if self.rng.random_bool(background_share) {
                self.cache.shards.iter_mut().for_each(|shard| _ = shard.background_step());
                self.cache.move_some();
            }
            if step % 500 == 0 {
                self.cache.shards.iter().for_each(|shard| shard.audit());
            }
        }
        self.upheaval();
        self.cache.finish_move();
        self.check_everything();
    }

    fn upheaval(&mut self) {
        match self.rng.random_range(0..8) {
            0 => self.cache.advance(self.rng.random_range(1..100) * 24 * 3600 * 1000),
            1 => {
                // Otherwise keys that had expired unnoticed would come back.
                self.cache.settle();
                self.check_everything();
                self.cache.advance(-self.rng.random_range(1..30_000));
            }
            2 => {
                let doomed: Vec<_> =
                    self.model.keys().skip(self.model.len() / 20).cloned().collect();
                doomed.into_iter().for_each(|name| self.perform(name, &Action::Delete));
            }
            3 => {
                self.cache.check("SWAPDB 0 1 -> OK");
                let swapped = |((db, key), item): (Name, Item)| (([1, 0, 2][db], key), item);
                self.model = std::mem::take(&mut self.model).into_iter().map(swapped).collect();
            }
            4 => {
                self.cache.check("FLUSHDB -> OK");
                self.model.retain(|(db, _), _| *db != self.cache.caller.db);
            }
            _ => self.cache.settle(),
        }
    }
}

/// `reconfigure` is called before each phase.
fn run(seed: u64, reconfigure: impl FnMut(&mut Cache, &mut SmallRng)) {
    run_with(seed, false, reconfigure);
}

fn run_with(
    seed: u64,
    has_documents: bool,
    mut reconfigure: impl FnMut(&mut Cache, &mut SmallRng),
) -> Cache {
    println!("seed {seed}");
    let cache = Cache::seeded(1 + usize::from(seed % 3 == 2), seed);
    let rng = SmallRng::seed_from_u64(seed);
    let mut run = Run { cache, rng, model: BTreeMap::new(), explained: 0, has_documents };
    for _ in 0..PHASES {
        reconfigure(&mut run.cache, &mut run.rng);
        run.phase();
    }
    run.cache.settle();
    run.cache
}

#[test]
fn without_a_limit() {
    (0..4).for_each(|seed| run(seed, |_, _| {}));
}

#[test]
fn under_every_policy() {
    for (seed, &policy) in (100..).zip(Policy::ALL) {
        run(seed, |cache, _| cache.limit(256 * KB, policy));
    }
}

#[test]
fn while_policies_and_limits_change() {
    for seed in 200..208 {
        run(seed, |cache, rng| {
            let limit = *[256 * KB, 500 * KB, 2 * MB].choose(rng).unwrap();
            cache.limit(limit, *Policy::ALL.choose(rng).unwrap());
            let samples = *[1, 5, 64].choose(rng).unwrap();
            cache.configure(|settings| settings.samples = samples);
        });
    }
}

#[test]
fn while_values_are_compressed_and_their_kind_changes() {
    for (seed, policy) in
        (300..).zip([Policy::AllkeysAdaptive, Policy::VolatileLru, Policy::Noeviction])
    {
        let cache = run_with(seed, true, |cache, rng| {
            cache.limit(*[3 * MB, 5 * MB].choose(rng).unwrap(), policy);
            let compresses = rng.random_ratio(4, 5);
            cache.configure(|settings| settings.compresses = compresses);
        });
        assert!(cache.stat(|stats| stats.decompressions.min(stats.compressions)) > 500);
    }
}

#[test]
fn while_compressing_shards_lend_and_the_layout_changes() {
    for (seed, policy) in (400..).zip([Policy::AllkeysAdaptive, Policy::Noeviction]) {
        let cache = run_with(seed, true, |cache, rng| {
            cache.pool(6 * MB, policy);
            cache.configure(|settings| settings.compresses = true);
            cache.begin_move(rng.random_range(1..4));
        });
        assert!(cache.stat(|stats| stats.moved_keys.min(stats.compressions)) > 500);
    }
}
