//! What keys of each class and age have been worth lately.
//!
//! The hazard of a class and age is its hits over its exposure, which is how many keys were there
//! for how many epochs. The sweep samples the keys evenly, so exposure is shared out by its visits.

use super::CLASSES;
use super::ages::{BIN_EDGES, BINS};

/// The share of the history that outlasts an epoch. Half of it is from the last three turnovers.
const KEPT_PER_EPOCH: f32 = 0.9962;
/// Until traffic shows otherwise, the hazard is this times the class, over the age.
const PRIOR_SCALE: f32 = 0.3;
/// How many hits that guess is worth.
const PRIOR_HITS: f32 = 2.0;
const LOOKAHEAD_BINS: usize = 6;

#[derive(Clone, Copy, Default)]
struct Cell {
    hits: f32,
    exposure: f32,
}

pub struct Model {
    history: [[Cell; BINS]; CLASSES],
    /// Since the last fit.
    hits: [[u32; BINS]; CLASSES],
    visits: [[u32; BINS]; CLASSES],
    /// Expected hits for each epoch that a key stays.
    densities: [[f32; BINS]; CLASSES],
}

impl Model {
    pub fn new() -> Self {
        let mut model = Self {
            history: Default::default(),
            hits: Default::default(),
            visits: Default::default(),
            densities: Default::default(),
        };
        model.estimate();
        model
    }

    #[inline]
    pub fn count_hit(&mut self, class: u8, bin: usize) {
        let hits = &mut self.hits[usize::from(class)][bin];
        *hits = hits.saturating_add(1);
    }

    /// Counts a visit, and gives the key's hit density.
    #[inline]
    pub fn visit(&mut self, class: u8, bin: usize) -> f32 {
        let visits = &mut self.visits[usize::from(class)][bin];
        *visits = visits.saturating_add(1);
        self.densities[usize::from(class)][bin]
    }

    /// Learns from the last `epochs`, in which the shard held about `keys`. Without visits nothing
    /// is known of the exposure, so the hits are dropped.
    pub fn fit(&mut self, epochs: usize, keys: usize) {
        let (hits, visits) = (std::mem::take(&mut self.hits), std::mem::take(&mut self.visits));
        let all_visits: f32 = visits.as_flattened().iter().map(|&count| count as f32).sum();
        if all_visits == 0.0 {
            return;
        }
        let exposure_per_visit = (epochs * keys) as f32 / all_visits;
        let kept = KEPT_PER_EPOCH.powi(epochs as i32);
        let recent = hits.as_flattened().iter().zip(visits.as_flattened());
        for (cell, (&hits, &visits)) in self.history.as_flattened_mut().iter_mut().zip(recent) {
            cell.hits = cell.hits * kept + hits as f32;
            cell.exposure = cell.exposure * kept + visits as f32 * exposure_per_visit;
        }
        self.estimate();
    }

    /// A key's density is that of the best stay open to it: to the end of its bin, or of a later one.
    fn estimate(&mut self) {
        for (class, (cells, densities)) in self.history.iter().zip(&mut self.densities).enumerate()
        {
            let stays: [_; BINS] = std::array::from_fn(|bin| {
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
