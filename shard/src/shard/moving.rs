//! Moving keys between shards when the layout changes.
//!
//! A move is no change to a key: it has no effect, notification or invalidation. Watches and blocked
//! clients move with their keys when the change begins, so they are always on a key's own shard.

use std::mem::take;

use super::{Shard, Walk};
use crate::layout::Layout;
use crate::store::{Located, PREFETCH_WINDOW};
use crate::value::{Stored, Value};

const TRACKED_NAMES_PER_STEP: usize = 128;

/// What a shard has yet to look through for keys that it must give away.
pub(super) struct Departure {
    pub walk: Walk,
    /// The names in its tracking table below this place.
    tracked: usize,
}

/// Where shard `number` is among the `held`, which are in ascending order.
#[inline]
pub(crate) fn position_of(held: &[Box<Shard>], number: usize) -> Option<usize> {
    match held.get(number) {
        Some(shard) if shard.number == number => Some(number),
        _ => held.binary_search_by_key(&number, |shard| shard.number).ok(),
    }
}

/// The shards at two different positions.
fn pair(held: &mut [Box<Shard>], giver: usize, taker: usize) -> (&mut Shard, &mut Shard) {
    let [giver, taker] = held.get_disjoint_mut([giver, taker]).expect("two held shards");
    (giver, taker)
}

/// Makes sure that a moving key is on its own shard, which is at `taker`.
#[cold]
pub(crate) fn fetch(held: &mut [Box<Shard>], layout: &Layout, taker: usize, db: usize, key: &[u8]) {
    // A blocked command may run without the giver, but its keys have moved already.
    let giver = layout.giver_of(db, key).and_then(|number| position_of(held, number));
    if let Some(giver) = giver.filter(|&giver| giver != taker) {
        let (giver, taker) = pair(held, giver, taker);
        giver.hand_over(taker, db, key);
        if layout.moves_names_whole() {
            giver.hand_over_readers(taker, key);
        }
    }
}

/// Begins the change to `layout` in `all` shards, of which the first `in_use` have been serving.
/// They must be given their settings afterwards.
pub fn begin_move(all: &mut [Box<Shard>], layout: &Layout, in_use: usize) {
    for new in in_use..layout.shards() {
        let model = layout.routes().find(|&(_, taker)| taker == new).map_or(0, |(giver, _)| giver);
        let (model, new) = pair(all, model, new);
        new.take_after(model);
    }
    if !layout.moves_names_whole() {
        all.iter_mut().for_each(|shard| shard.observers.forget_tracked());
        all[0].observers.announce_flush();
    }
    for (giver, _) in layout.routes() {
        if all[giver].departure.is_some() {
            continue;
        }
        all[giver].departure =
            Some(Departure { walk: all[giver].begin_walk(), tracked: usize::MAX });
        for (db, key) in all[giver].observers.watched_and_awaited() {
            let taker = layout.shard_of(db, &key);
            if taker != giver {
                fetch(all, layout, taker, db, &key);
                let (giver, taker) = pair(all, giver, taker);
                giver.observers.hand_over(&mut taker.observers, db, &key);
            }
        }
    }
}

/// Moves some tens of microseconds' worth of keys from shard `giver`, which is among the `held` with
/// all that take keys from it. Returns false if it has given everything. The keys that it looks at
/// are added to `checked`.
pub fn move_step(
    held: &mut [Box<Shard>],
    layout: &Layout,
    giver: usize,
    checked: &mut u64,
) -> bool {
    let giver = position_of(held, giver).expect("the giver is held");
    let Some(mut departure) = held[giver].departure.take() else { return false };
    let has_more = give_step(held, layout, giver, &mut departure.walk, checked)
        || give_tracked_step(held, layout, giver, &mut departure.tracked);
    held[giver].departure = has_more.then_some(departure);
    // What the giver has freed goes back to the pool before the takers ask for it.
    held[giver].balance();
    held.iter_mut().for_each(|shard| shard.balance());
    has_more
}

/// Ends a change in `all` shards. The first shard keeps the counts of those beyond `in_use`.
pub fn end_move(all: &mut [Box<Shard>], layout: &Layout, in_use: usize) {
    for number in layout.routes().flat_map(<[usize; 2]>::from) {
        let shard = &mut all[number];
        shard.forecaster.restart(shard.now);
    }
    for (giver, taker) in layout.routes() {
        let (giver, taker) = pair(all, giver, taker);
        giver.explainer.note_gift(giver.now);
        if giver.number >= in_use {
            taker.explainer.succeed(&mut giver.explainer, taker.now);
        }
    }
    for leaving in in_use..layout.shards() {
        let (leaving, first) = pair(all, leaving, 0);
        first.stats.absorb(take(&mut leaving.stats));
        first.observers.changes += take(&mut leaving.observers.changes);
        leaving.stop_compressing();
        leaving.forget_past();
    }
}

/// Puts every key of these databases on its own shard, at once.
pub(crate) fn sort_out(all: &mut [Box<Shard>], layout: &Layout, databases: [usize; 2]) {
    for giver in 0..all.len() {
        let mut walk = Walk::of(databases.into_iter());
        while give_step(all, layout, giver, &mut walk, &mut 0) {}
    }
}

/// Gives away those of the next keys of `walk` that belong elsewhere. Returns false at its end.
fn give_step(
    held: &mut [Box<Shard>],
    layout: &Layout,
    giver: usize,
    walk: &mut Walk,
    checked: &mut u64,
) -> bool {
    let (mut names, mut leaving, number) = (Vec::new(), Vec::new(), held[giver].number);
    let has_more = held[giver].walk_step(walk, |db, entry| {
        *checked += 1;
        let taker = layout.shard_of(db, entry.key);
        if taker != number {
            leaving.push((taker, db, names.len(), names.len() + entry.key.len()));
            names.extend_from_slice(entry.key);
        }
    });
    leaving.sort_unstable_by_key(|&(taker, ..)| taker);
    let by_taker = leaving.chunk_by(|first, second| first.0 == second.0);
    for window in by_taker.flat_map(|keys| keys.chunks(PREFETCH_WINDOW)) {
        let taker = position_of(held, window[0].0).expect("the takers are held");
        let (giver, taker) = pair(held, giver, taker);
        let keys = || window.iter().map(|&(_, db, start, end)| (db, &names[start..end]));
        taker.prefetch(keys());
        for (db, key) in keys() {
            giver.hand_over(taker, db, key);
            if layout.is_moving() && layout.moves_names_whole() {
                giver.hand_over_readers(taker, key);
            }
        }
    }
    has_more
}

/// Gives away the next tracked names that no key has. Returns false once none is left. Going down
/// the table misses none, since a removal only moves the last name.
fn give_tracked_step(
    held: &mut [Box<Shard>],
    layout: &Layout,
    giver: usize,
    end: &mut usize,
) -> bool {
    if !layout.moves_names_whole() {
        return false;
    }
    let number = held[giver].number;
    *end = held[giver].observers.counts().tracked.min(*end);
    for _ in 0..TRACKED_NAMES_PER_STEP.min(*end) {
        *end -= 1;
        let Some(name) = held[giver].observers.tracked_name(*end) else { continue };
        let mut databases = layout.distinct_databases().iter().copied();
        if let Some(db) = databases.find(|&db| layout.giver_of(db, &name) == Some(number)) {
            let taker = position_of(held, layout.shard_of(db, &name));
            fetch(held, layout, taker.expect("the takers are held"), db, &name);
        }
    }
    *end > 0
}

impl Shard {
    /// Moves a key to `taker` as it is, even if it has expired. Returns whether it was here.
    ///
    /// Nothing is evicted for it: `taker` repays its pool in the background.
    pub fn hand_over(&mut self, taker: &mut Self, db: usize, key: &[u8]) -> bool {
        let Some(located @ Located { found, .. }) = self.databases.locate(db, key).1 else {
            return false;
        };
        let deadline = located.deadline();
        let usage = taker.tracker.translated(located.usage(), &self.tracker);
        taker.databases.create_if_absent(db, taker.now);
        let (hash, existing) = taker.databases.locate(db, key);
        let mut put = |value: Stored| {
            taker.put_record(db, (key, hash), existing.map(|it| it.found), value, deadline, usage);
        };
        // An object on the heap changes hands, and any other value is copied.
        let is_object = match self.open(db, &located).value {
            Value::Heap(_) => true,
            value => {
                put(value.as_stored());
                false
            }
        };
        let object = self.databases.change(db, |database| database.remove(found));
        if let Some(object) = object.filter(|_| is_object) {
            put(Stored::Heap(object));
        }
        self.stats.moved_keys += 1;
        self.explainer.note_gift(self.now);
        true
    }

    /// Moves the clients that track a name. They track it in every database, so all its keys go too.
    fn hand_over_readers(&mut self, taker: &mut Self, name: &[u8]) {
        if self.observers.hand_over_readers(&mut taker.observers, name) {
            for db in self.existing_databases(None) {
                self.hand_over(taker, db, name);
            }
        }
    }

    /// Readies an empty shard to serve beside `model`, and to rank keys as that has learnt to.
    fn take_after(&mut self, model: &Self) {
        self.set_role(model.role);
        self.forget_past();
        self.observers.set_broadcast(model.observers.is_broadcasting());
        self.tracker.take_after(&model.tracker);
    }
}
