//! The rows that are measured on a shard in this process, with no network in the way.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::ClockId;
use replay::Source;
use replay::trace::TraceFile;
use shard::{
    Caller, Deadline, Keyspace, Layout, PREFETCH_WINDOW, Policy, Settings, Shard, train_dictionary,
};

use super::corpus::{DOCUMENTS, PAGES, ROWS, SESSIONS, Values};
use super::{Bench, Target};

const START_MS: u64 = 1_800_000_000_000;
/// About what a key takes beside its value.
const KEY_BYTES: usize = 32;

struct Cache {
    shard: [Box<Shard>; 1],
    layout: Layout,
}

impl Cache {
    fn new(limit: usize, compresses: bool) -> Self {
        let (maxmemory, policy) = (Some(limit as u64), Policy::AllkeysAdaptive);
        let settings =
            Settings { maxmemory, policy, compresses, forecast: false, ..Settings::default() };
        Self { shard: [Shard::new(0, settings, 1, START_MS).into()], layout: Layout::even(1, 1) }
    }

    /// Reads a key, and writes it if that misses.
    fn fetch(&mut self, key: &[u8], value: &[u8]) {
        let mut keys = Keyspace::new(&mut self.shard, &self.layout, Caller::default());
        if keys.read(key).is_none() && keys.admit(key, value.len()).is_ok() {
            keys.set(key, value.into(), Deadline::Clear);
        }
    }

    /// Returns false if there was nothing to do.
    fn background_step(&mut self) -> bool {
        let [shard] = &mut self.shard;
        shard.balance();
        drop((shard.take_summons(), shard.take_garbage()));
        shard.background_step()
    }

    fn advance(&mut self) {
        let [shard] = &mut self.shard;
        shard.set_time(shard.now() + 1);
    }
}

/// As long as the other keys of this benchmark, and quicker to make.
fn key(id: usize) -> [u8; 12] {
    let mut key = *b"key:00000000";
    key[4..].copy_from_slice(&id.to_le_bytes());
    key
}

fn cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().expect("every thread has a clock").into()
}

/// The longest command or background step, in CPU time. Each counts at its quickest over three
/// identical runs, which leaves out what the machine did meanwhile.
pub fn pause(bench: &Bench) -> Result<()> {
    const LARGEST_BYTES: usize = 512 << 10;
    let pages = bench.corpus.read(PAGES)?;
    let largest = Values(pages.0.concat().chunks(LARGEST_BYTES).map(<[u8]>::to_vec).collect());
    let kinds = [(ROWS, bench.corpus.read(ROWS)?), (DOCUMENTS, bench.corpus.read(DOCUMENTS)?)];
    for (kind, values) in kinds.into_iter().chain([(PAGES, pages), ("values of 512 KB", largest)]) {
        let mut quickest = pauses(bench.limit, &values);
        for _ in 0..2 {
            let again = pauses(bench.limit, &values);
            quickest.iter_mut().zip(again).for_each(|(best, pause)| *best = pause.min(*best));
        }
        let longest = quickest.into_iter().max().unwrap_or_default().as_secs_f64();
        bench.row(&format!("{kind}: longest pause, ms"), longest * 1e3, Target::AtMost(1.0))?;
    }
    Ok(())
}

/// For each of a series of writes and reads, the longest of its own time and that of the background
/// steps after it. Training is left out, as it is of a server's shards.
fn pauses(limit: usize, values: &Values) -> Vec<Duration> {
    let mut cache = Cache::new(limit, true);
    cache.shard[0].set_trainer(Arc::new(|job| std::thread::spawn(job).join().expect("it ends")));
    let request = |id: usize| {
        let id = if id.is_multiple_of(4) { id / 2 + 1 } else { id };
        cache.advance();
        let mut started = cpu_time();
        let mut lap = || {
            let now = cpu_time();
            now - std::mem::replace(&mut started, now)
        };
        cache.fetch(&key(id), values.of(id));
        let mut longest = lap();
        while cache.background_step() {
            longest = longest.max(lap());
        }
        longest
    };
    (0..values.count_in(4 * limit)).map(request).collect()
}

/// Trains on one sample of the sessions after another, and looks for their tokens.
pub fn tokens(bench: &Bench) -> Result<()> {
    const SAMPLE_VALUES: usize = 1000;
    const TELLING_BYTES: usize = 12;
    let sessions = bench.corpus.read(SESSIONS)?;
    let (mut tokens, mut found) = (0, 0);
    for sample in sessions.0.chunks(SAMPLE_VALUES) {
        let sample: Vec<_> = sample.iter().map(Vec::as_slice).collect();
        let dictionary = train_dictionary(&sample);
        let parts: HashSet<_> = dictionary.windows(TELLING_BYTES).collect();
        let words = sample.iter().flat_map(|value| value.split(|byte| !byte.is_ascii_hexdigit()));
        for token in words.filter(|word| word.len() >= 32) {
            tokens += 1;
            found += usize::from(token.windows(TELLING_BYTES).any(|part| parts.contains(part)));
        }
    }
    let label = format!("of {tokens} tokens, those with {TELLING_BYTES} bytes in a dictionary");
    bench.row(&label, found as f64, Target::AtMost(0.0))?;

    let mut cache = Cache::new(bench.limit, true);
    for id in 0..sessions.count_in(bench.limit) {
        cache.fetch(&key(id), sessions.of(id));
        while cache.background_step() {}
    }
    let [shard] = &mut cache.shard;
    bench.row(
        "dictionaries in a full shard",
        shard.report().compression.dictionaries as f64,
        Target::AtLeast(1.0),
    )?;
    shard.flush(None, None);
    bench.row(
        "  after FLUSHALL",
        shard.report().compression.dictionaries as f64,
        Target::AtMost(0.0),
    )
}

/// Each trace runs as so many interleaved copies, on keys of their own, that the shard holds a tenth
/// of them all without compression.
pub fn traces(bench: &Bench) -> Result<()> {
    let Some(directory) = &bench.traces else { return Ok(()) };
    let listing =
        fs::read_dir(directory).with_context(|| format!("cannot list {}", directory.display()))?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_none_or(|extension| extension != "md"));
    paths.sort();
    let rows = bench.corpus.read(ROWS)?;
    let key_bytes = bench.limit / rows.count_in(bench.limit) + KEY_BYTES;
    let (mut fewer_misses, mut added_micros) = (0.0, 0.0);
    for path in &paths {
        let (reads, keys) = read_trace(path)?;
        let copies = (10 * bench.limit).div_ceil(keys * key_bytes);
        let limit = copies * keys * key_bytes / 10;
        let [off, on] = [false, true]
            .map(|compresses| replay(Cache::new(limit, compresses), &reads, copies, &rows));
        let (fewer, added) = (100.0 * (1.0 - on.0 / off.0), on.1 - off.1);
        let name = path.file_prefix().unwrap_or_default().to_string_lossy();
        bench.row(&format!("{name}: fewer misses, %"), fewer, Target::None)?;
        bench.row("  CPU added to a request, µs", added, Target::None)?;
        fewer_misses += fewer / paths.len() as f64;
        added_micros += added / paths.len() as f64;
    }
    bench.row("mean of the traces: fewer misses, %", fewer_misses, Target::AtLeast(14.0))?;
    bench.row("  CPU added to a request, µs", added_micros, Target::AtMost(1.2))
}

/// Its reads, with the keys numbered from 0, and how many keys there are.
fn read_trace(path: &Path) -> Result<(Vec<usize>, usize)> {
    let (mut numbers, mut reads) = (HashMap::new(), Vec::new());
    for chunk in TraceFile::new(path, None)?.open()? {
        for (key, _) in chunk?.iter() {
            let next = numbers.len();
            reads.push(*numbers.entry(key.to_vec()).or_insert(next));
        }
    }
    Ok((reads, numbers.len()))
}

/// Returns the miss ratio and the microseconds a request, training included.
fn replay(mut cache: Cache, reads: &[usize], copies: usize, values: &Values) -> (f64, f64) {
    let mut ids = reads.iter().flat_map(|read| read * copies..(read + 1) * copies).peekable();
    let (started, mut window) = (cpu_time(), Vec::new());
    while ids.peek().is_some() {
        window.clear();
        window.extend(ids.by_ref().take(PREFETCH_WINDOW).map(|id| (key(id), values.of(id))));
        cache.advance();
        cache.shard[0].prefetch(window.iter().map(|(key, _)| (0, &key[..])));
        window.iter().for_each(|(key, value)| cache.fetch(key, value));
        while cache.background_step() {}
    }
    let requests = (reads.len() * copies) as f64;
    let misses = cache.shard[0].report().stats.keyspace_misses as f64;
    (misses / requests, (cpu_time() - started).as_secs_f64() * 1e6 / requests)
}
