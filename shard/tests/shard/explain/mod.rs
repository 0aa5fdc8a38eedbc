//! What shards say of their keys, against workloads whose truth is known.

mod fates;
mod hot;
mod prefixes;
mod sizes;

use rand::RngExt;
use rand::rngs::SmallRng;
use slotcache_shard::Policy::*;
use slotcache_shard::Shard;

use crate::cache::{Cache, MB};

impl Cache {
    fn all(&self) -> Vec<&Shard> {
        self.shards.iter().map(Box::as_ref).collect()
    }

    fn explainer_bytes(&self) -> usize {
        self.shards.iter().map(|shard| shard.report().explainer_bytes).sum()
    }
}

/// A rank from 1 to `keys`, with a chance that falls as the rank rises.
fn zipf(rng: &mut SmallRng, keys: u32) -> u32 {
    f64::from(keys + 1).powf(rng.random()) as u32
}

#[test]
fn the_notes_take_under_a_fiftieth_of_any_limit() {
    let mut cache = Cache::new(1);
    assert_eq!(cache.explainer_bytes(), 0);
    for limit in [8 * MB, MB] {
        cache.limit(limit, AllkeysLru);
        cache.settle();
        for id in 0..30_000 {
            cache.fetch(&format!("{{tag{}}}:kind{}:{id}", id % 90, id % 7), 400, "");
        }
        let bytes = cache.explainer_bytes();
        assert!((limit / 100..limit / 50).contains(&bytes), "{bytes} of {limit}");
    }
    cache.configure(|settings| settings.explains = false);
    (0..5000).for_each(|id| _ = cache.fetch(&format!("more:{id}"), 400, ""));
    assert_eq!(cache.explainer_bytes(), 0);
}
