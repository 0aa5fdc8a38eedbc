//! The data commands, on a full shard that has compressed its values.
#![no_main]

use slotcache_fuzz::cache::{Cache, KB, MB, document};
use slotcache_fuzz::{commands, extremes, make_sample, sow};
use slotcache_shard::Policy;

const DOCUMENTS: usize = 200;
/// An input takes far longer than one of `commands`, so few of its seeds are used.
const SEED_STEP: usize = 23;

libfuzzer_sys::fuzz_target!(
    init: sow("compressed", commands::seeds().step_by(SEED_STEP)),
    |input: &[u8]| check(input)
);

fn check(input: &[u8]) {
    let Some((&policy, input)) = input.split_first() else { return };
    let mut cache = Cache::pooled(1, 3 * MB, Policy::ALL[usize::from(policy) % Policy::ALL.len()]);
    cache.configure(|settings| settings.compresses = true);
    // Written first, the samples are the coldest keys.
    extremes::sample_keys().for_each(|key| make_sample(&mut cache, key));
    for id in 0..DOCUMENTS {
        cache.advance(1);
        cache.run(&[b"SET", id.to_string().as_bytes(), &document(0, id % 8, 16 * KB)]);
    }
    cache.settle();
    assert!(cache.stat(|stats| stats.compressions) > 0);
    commands::check(cache, Vec::new(), input);
}
