//! What it costs to spread keys over many databases.

use std::time::Instant;

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{Figure, Figures, MB};
use crate::server::{Contender, Launch};
use crate::speed::median;

/// Writes three times the limit in strings of every size, over sixteen databases.
pub fn mixed_sizes(contender: &Contender, shards: u32) -> Figures {
    const LIMIT: u64 = 256 * MB;
    const SIZES: std::ops::Range<usize> = 8..15 << 10;
    let flags = &format!("--maxmemory {LIMIT} --maxmemory-policy allkeys-lru");
    let server = contender.start(Launch { flags, shards: Some(shards), ..Launch::DEFAULT })?;
    let (mut client, mut rng) = (server.connect()?, SmallRng::seed_from_u64(1));
    let filler = "v".repeat(SIZES.end);
    for id in 0..3 * LIMIT as usize / (SIZES.end / 2) {
        if id % 16 == 0 {
            client.call(&["SELECT", &rng.random_range(0..16).to_string()])?;
        }
        client.call(&["SET", &id.to_string(), &filler[..rng.random_range(SIZES)]])?;
    }
    let bound = 1.1 * (LIMIT / MB) as f64 + 2.0 * f64::from(shards);
    Ok(vec![Figure::new("peak RSS, MB", server.peak_rss_bytes()? / MB as f64).at_most(bound)])
}

pub fn ten_thousand(contender: &Contender) -> Figures {
    const DATABASES: usize = 10_000;
    let flags = &format!("--databases {DATABASES}");
    let server = contender.start(Launch { flags, ..Launch::DEFAULT })?;
    let mut client = server.connect()?;
    for db in 0..DATABASES {
        client.call(&["SELECT", &db.to_string()])?;
        for key in ["a", "b", "c", "d"] {
            client.call(&["SET", key, "value"])?;
        }
    }
    let mut seconds = |words: &[&str], times: usize| -> Result<f64> {
        let time = |_| {
            let started = Instant::now();
            client.call(words).map(|_| started.elapsed().as_secs_f64())
        };
        Ok(median((0..times).map(time).collect::<Result<_, _>>()?))
    };
    Ok(vec![
        Figure::new("SAVE, ms", seconds(&["SAVE"], 5)? * 1e3).at_most_the_peers(),
        Figure::new("GET, µs", seconds(&["GET", "a"], 5000)? * 1e6).at_most_the_peers(),
    ])
}
