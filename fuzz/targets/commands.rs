//! The data commands, on one or two shards that start empty.
#![no_main]

use slotcache_fuzz::cache::Cache;
use slotcache_fuzz::{commands, extremes, sow};

libfuzzer_sys::fuzz_target!(init: sow("commands", commands::seeds()), |input: &[u8]| check(input));

fn check(input: &[u8]) {
    let Some((shards, input)) = input.split_first() else { return };
    let cache = Cache::new(1 + usize::from(shards % 2));
    commands::check(cache, extremes::sample_keys().collect(), input);
}
