//! Workloads whose values differ in size, where misses count by requests and by bytes.

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{LogNormal, Zipf};

use crate::traces::Trace;

pub const MAX_VALUE_BYTES: usize = 100_000;
const LIMIT: u64 = 16 << 20;
/// Keys from here on have the second of a workload's two sizes.
const SECOND: u32 = 1 << 30;

pub struct SizedTrace {
    pub name: String,
    /// Each key with the length of its value.
    pub reads: Vec<(u32, usize)>,
    pub limit: u64,
}

/// The trace with a log-normal size for each key, and room for a tenth of them.
pub fn mixed(trace: &Trace, sigma: f64) -> Result<SizedTrace> {
    let (mut rng, size) = (SmallRng::seed_from_u64(1), LogNormal::new(5.5, sigma)?);
    let draw = |_| (rng.sample(size) as usize).clamp(10, MAX_VALUE_BYTES);
    let lens: Vec<_> = (0..trace.keys).map(draw).collect();
    Ok(SizedTrace {
        name: format!("{}, σ {sigma}", trace.name),
        reads: trace.reads.iter().map(|&key| (key, lens[key as usize])).collect(),
        limit: lens.iter().sum::<usize>() as u64 / 10,
    })
}

pub fn generated() -> Result<Vec<SizedTrace>> {
    let (zipf, mut rng) = (Zipf::new(2e6, 0.8)?, SmallRng::seed_from_u64(1));
    let mut draw = |name: &str, lens: [usize; 2], requests, key: &dyn Fn(u32, &mut _) -> u32| {
        let keys = (0..requests).map(|position| key(position, &mut rng));
        let reads = keys.map(|key| (key, lens[usize::from(key >= SECOND)])).collect();
        SizedTrace { name: name.into(), reads, limit: LIMIT }
    };
    let shift = |at: u32, before: u32, after: u32| {
        move |position, rng: &mut SmallRng| match position < at {
            true => rng.random_range(0..before),
            false => SECOND + rng.random_range(0..after),
        }
    };
    Ok(vec![
        draw("regular-pages", [100, 50_000], 1_260_000, &|position, rng| match position % 3000 {
            0 => SECOND + position / 3000 % 30,
            _ => rng.sample(zipf) as u32,
        }),
        draw("unread-pages", [100, 50_000], 1_260_000, &|position, rng| match position % 300 {
            0 => SECOND + position,
            _ => rng.sample(zipf) as u32,
        }),
        draw("small-to-large", [100, 4096], 500_000, &shift(400_000, 150_000, 3000)),
        draw("large-to-small", [4096, 100], 500_000, &shift(100_000, 5000, 100_000)),
    ])
}
