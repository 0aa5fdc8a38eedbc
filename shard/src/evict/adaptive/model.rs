//! What keys of each class and age have been worth lately.
//!
//! The hazard of a class and age is its hits over its exposure, which is how many keys were there
//! for how many epochs. The sweep samples the keys evenly, so exposure is shared out by its visits.

use std::array::from_fn;
use std::iter::Sum;

use super::ages::{BIN_EDGES, BINS};
use super::{CLASSES, FRESH_BINS};

/// The share of the history that outlasts an epoch. Half of it is from the last three turnovers.
const KEPT_PER_EPOCH: f32 = 0.9962;
/// Until traffic shows otherwise, the hazard is this times the class, over the age.
const PRIOR_SCALE: f32 = 0.3;
/// How many hits that guess is worth.
const PRIOR_HITS: f32 = 2.0;
const LOOKAHEAD_BINS: usize = 6;
/// Keys may get this many times fewer hits than was promised, as in a lull, and lose no worth.
const TOLERATED_SHORTFALL: f32 = 32.0;

#[derive(Clone, Copy, Default)]
struct Cell {
    hits: f32,
    exposure: f32,
}

/// What happened to a class and age since the last fit.
#[derive(Clone, Copy, Default)]
struct Tally {
    hits: u32,
    visits: u32,
    visited_bytes: u64,
}

impl Tally {
    fn mean_bytes(self) -> f32 {
        self.visited_bytes as f32 / self.visits.max(1) as f32
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |sum, tally| Self {
            hits: sum.hits.saturating_add(tally.hits),
            visits: sum.visits.saturating_add(tally.visits),
            visited_bytes: sum.visited_bytes + tally.visited_bytes,
        })
    }
}

/// What the sweep saw of sizes between two fits.
pub struct Sizes {
    pub mean_bytes: f32,
    /// By the age at which they were hit.
    pub hit_bytes: [f32; BINS],
}

#[derive(Clone)]
pub struct Model {
    history: [[Cell; BINS]; CLASSES],
    recent: [[Tally; BINS]; CLASSES],
    /// Expected hits for each epoch that a key stays.
    densities: [[f32; BINS]; CLASSES],
}

impl Model {
    pub fn new() -> Self {
        let mut model = Self {
            history: Default::default(),
            recent: Default::default(),
            densities: Default::default(),
        };
        model.estimate();
        model
    }

    #[inline]
    pub fn count_hit(&mut self, class: u8, bin: usize) {
        let tally = &mut self.recent[usize::from(class)][bin];
        tally.hits = tally.hits.saturating_add(1);
    }

    /// Counts a visit to a key of `bytes`, and gives its hit density.
    #[inline]
    pub fn visit(&mut self, class: u8, bin: usize, bytes: usize) -> f32 {
        let tally = &mut self.recent[usize::from(class)][bin];
        tally.visits = tally.visits.saturating_add(1);
        tally.visited_bytes += bytes as u64;
        self.densities[usize::from(class)][bin]
    }

    /// Learns from the last `epochs`, in which the shard held about `keys`. Without visits nothing
    /// is known of the exposure, so the hits are dropped.
    pub fn fit(&mut self, epochs: usize, keys: usize) -> Option<Sizes> {
        let recent = std::mem::take(&mut self.recent);
        let tallies = recent.as_flattened();
        let total: Tally = tallies.iter().copied().sum();
        // A shard that has only borrowed so far has made visits, but has not counted its keys.
        if total.visits == 0 || keys == 0 {
            return None;
        }
        let exposure_per_visit = (epochs * keys) as f32 / total.visits as f32;
        let kept = KEPT_PER_EPOCH.powi(epochs as i32);
        for (cell, tally) in self.history.as_flattened_mut().iter_mut().zip(tallies) {
            cell.hits = cell.hits * kept + tally.hits as f32;
            cell.exposure = cell.exposure * kept + tally.visits as f32 * exposure_per_visit;
        }
        self.estimate();
        let by_age = from_fn(|bin| recent.iter().map(|tallies| tallies[bin]).sum());
        let promised = from_fn(|bin| {
            let cells = recent.iter().zip(&self.densities);
            let promise =
                cells.map(|(tallies, densities)| tallies[bin].visits as f32 * densities[bin]);
            promise.sum::<f32>() * exposure_per_visit
        });
        self.discount_silent_ages(&by_age, promised);
        Some(Sizes::of(&recent, total.mean_bytes()))
    }

    /// All that it has learnt. After a change, [`estimate`](Self::estimate) must follow.
    pub fn figures(&mut self) -> impl Iterator<Item = &mut f32> {
        self.history
            .as_flattened_mut()
            .iter_mut()
            .flat_map(|cell| [&mut cell.hits, &mut cell.exposure])
    }

    /// The history is long, so that it is precise, and would take turnovers to show that the keys
    /// of a past workload are dead. Meanwhile small ones would outrank all larger newcomers. So where
    /// keys of some age, and the older ones too, have just got far fewer hits than their densities
    /// promise, those densities are cut. The cut goes only as deep as newcomers are larger, because
    /// a scan silences keys too. It is squared, so that it outweighs the advantage of size.
    fn discount_silent_ages(&mut self, by_age: &[Tally; BINS], promised: [f32; BINS]) {
        let credit =
            |hits: u32, promised: f32| TOLERATED_SHORTFALL * (hits as f32 + 1.0) / promised;
        let newcomers: Tally = by_age[..FRESH_BINS].iter().copied().sum();
        let (mut older, mut promised_to_older) = (Tally::default(), 0.0);
        for bin in (FRESH_BINS..BINS).rev() {
            older = [older, by_age[bin]].into_iter().sum();
            promised_to_older += promised[bin];
            let share = credit(by_age[bin].hits, promised[bin])
                .max(credit(older.hits, promised_to_older))
                .max(older.mean_bytes() / newcomers.mean_bytes())
                .min(1.0);
            for densities in &mut self.densities {
                densities[bin] *= share * share;
            }
        }
    }

    /// A key's density is that of the best stay open to it: to the end of its bin, or of a later one.
    pub fn estimate(&mut self) {
        for (class, (cells, densities)) in self.history.iter().zip(&mut self.densities).enumerate()
        {
            let stays: [_; BINS] = from_fn(|bin| {
                let (start, end) = (BIN_EDGES[bin] as f32, BIN_EDGES[bin + 1] as f32);
                let prior = PRIOR_SCALE * class.max(1) as f32 / ((start + end) / 2.0 + 1.0);
                let hazard =
                    (cells[bin].hits + PRIOR_HITS) / (cells[bin].exposure + PRIOR_HITS / prior);
                let hit_chance = -(-hazard * (end - start)).exp_m1();
                (hit_chance, hit_chance / hazard)
            });
            for (bin, density) in densities.iter_mut().enumerate() {
                let (mut waiting, mut hits, mut epochs) = (1.0, 0.0, 0.0);
                *density = 0.0;
                for (hit_chance, mean_stay) in stays[bin..].iter().take(LOOKAHEAD_BINS) {
                    hits += waiting * hit_chance;
                    epochs += waiting * mean_stay;
                    waiting *= 1.0 - hit_chance;
                    *density = density.max(hits / epochs);
                }
            }
        }
    }
}

impl Sizes {
    /// A key that is hit is taken to be as large as those of its class and age that were visited.
    fn of(recent: &[[Tally; BINS]; CLASSES], mean_bytes: f32) -> Self {
        let hit_bytes = |tally: Tally| {
            tally.hits as f32 * (tally.visited_bytes as f32 + mean_bytes)
                / (tally.visits as f32 + 1.0)
        };
        let at_age = |bin: usize| recent.iter().map(|tallies| hit_bytes(tallies[bin])).sum();
        Self { mean_bytes, hit_bytes: from_fn(at_age) }
    }
}
