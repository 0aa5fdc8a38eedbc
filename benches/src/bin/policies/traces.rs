//! The traces to compare policies on.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{LogNormal, Pareto, Zipf};
use replay::Source;
use replay::trace::TraceFile;
use replay::workload::{Generator, Pattern, Workload};

const KEYS: u64 = 100_000;
const REQUESTS: u64 = 1_000_000;

/// Reads of keys that are numbered in order of first appearance.
pub struct Trace {
    pub name: String,
    pub reads: Vec<u32>,
    pub keys: usize,
}

impl Trace {
    fn new<K: Eq + std::hash::Hash>(name: &str, reads: impl IntoIterator<Item = K>) -> Self {
        let mut numbers = HashMap::new();
        let number = |key| {
            let next = numbers.len() as u32;
            *numbers.entry(key).or_insert(next)
        };
        let reads = reads.into_iter().map(number).collect();
        Self { name: name.into(), reads, keys: numbers.len() }
    }

    fn read(name: &str, source: &dyn Source) -> Result<Self> {
        let chunks = source.open()?.collect::<Result<Vec<_>>>()?;
        Ok(Self::new(name, chunks.iter().flat_map(|chunk| chunk.iter().map(|(key, _)| key))))
    }
}

/// Every file of the directory but its Markdown notes.
pub fn from_directory(directory: &Path) -> Result<Vec<Trace>> {
    let entries =
        fs::read_dir(directory).with_context(|| format!("cannot list {}", directory.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_none_or(|extension| extension != "md"));
    paths.sort();
    let read = |path: &std::path::PathBuf| {
        let name = path.file_prefix().unwrap_or_default().to_string_lossy();
        Trace::read(&name, &TraceFile::new(path, None)?)
    };
    paths.iter().map(read).collect()
}

pub fn generated() -> Result<Vec<Trace>> {
    let built_in = |name, pattern, skew| {
        Trace::read(
            name,
            &Generator::from(Workload { pattern, keys: KEYS, requests: REQUESTS, skew, seed: 1 }),
        )
    };
    let mut rng = SmallRng::seed_from_u64(1);
    let (zipf, distance) = (Zipf::new(KEYS as f64, 0.9)?, Pareto::new(100.0, 0.4)?);
    let lifetime = LogNormal::new(7.0, 1.5)?;
    let mut draw = |name, key: &dyn Fn(u64, &mut SmallRng) -> u64| {
        Trace::new(name, (0..REQUESTS).map(|position| key(position, &mut rng)))
    };
    Ok(vec![
        built_in("uniform", Pattern::Zipf, 0.0)?,
        built_in("zipf-0.7", Pattern::Zipf, 0.7)?,
        built_in("zipf-1.1", Pattern::Zipf, 1.1)?,
        built_in("scan", Pattern::Scan, 0.99)?,
        built_in("shift", Pattern::Shift, 0.99)?,
        draw("zipf-and-loop", &|position, rng| match position % 2 {
            0 => rng.sample(zipf) as u64,
            _ => 2 * KEYS + position % (KEYS / 2),
        }),
        draw("latest", &|position, rng| {
            (position / 10).wrapping_sub(rng.sample::<f64, _>(distance).min(1e15) as u64)
        }),
        draw("sessions", &|position, rng| {
            (position / 10).wrapping_sub(rng.sample(lifetime) as u64)
        }),
    ])
}
