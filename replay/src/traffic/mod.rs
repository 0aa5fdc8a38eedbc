//! From traces and snapshots to requests.
//!
//! `merge` makes one trace of several and samples it, `lookahead` finds the write that follows a
//! read, and `origin` fills in what the trace leaves unsaid, from `families` and `contents`.

mod contents;
mod families;
mod lookahead;
mod merge;
mod origin;
mod reading;
mod sample;

use std::cell::{OnceCell, RefCell};

use anyhow::{Result, ensure};

use self::lookahead::Lookahead;
use self::merge::Merge;
use self::origin::Origin;
pub use self::reading::{Alignment, Guesses, Reading};
pub use self::sample::Sample;
pub(crate) use self::sample::fingerprint;
use crate::report::memory_size;
use crate::snapshot::Snapshot;
use crate::{Chunk, Progress, Request, Source};

/// The size of a value when nothing shows any.
pub const DEFAULT_VALUE_BYTES: u32 = 100;
/// For traces without Unix times. A real date gives deadlines the size that they have in a server.
const DEFAULT_START_MS: u64 = 1_800_000_000_000;
/// A snapshot's time is rounded down to the second, and a capture takes a moment to begin.
const MAX_GAP_MS: u64 = 2000;
/// The most of a capture that is dropped in order to start at its snapshot.
const MAX_SKIPPED_MS: u64 = 300_000;

/// What is assumed where a trace is silent.
#[derive(Clone, Copy, Debug)]
pub struct Assumptions {
    /// Without it, sizes are guessed from those that are shown.
    pub value_bytes: Option<u32>,
    pub ttl_ms: u64,
    /// Requests a second.
    pub rate: u64,
    /// Whether a read that misses is followed by a write.
    pub fills: bool,
    /// Whether strings keep their contents, as compression needs, or only their sizes.
    pub keeps_strings: bool,
}

impl Default for Assumptions {
    fn default() -> Self {
        Self { value_bytes: None, ttl_ms: 0, rate: 100_000, fills: true, keeps_strings: false }
    }
}

pub struct Traffic {
    sources: Vec<Box<dyn Source>>,
    snapshots: Vec<Snapshot>,
    pub assumptions: Assumptions,
    pub sample: Sample,
    /// The memory that it may take, for what it remembers of the keys and again for their contents.
    pub allowance: u64,
    alignment: OnceCell<Alignment>,
    reading: RefCell<Reading>,
}

/// One time through the traffic.
pub struct Pass<'a> {
    traffic: &'a Traffic,
    merge: Merge<'a>,
    alignment: Option<Alignment>,
    /// The Unix time that the requests' times count from.
    pub start_ms: u64,
}

impl Traffic {
    pub fn new(sources: Vec<Box<dyn Source>>, assumptions: Assumptions) -> Self {
        Self {
            sources,
            snapshots: Vec::new(),
            assumptions,
            sample: Sample::ALL,
            allowance: u64::MAX,
            alignment: OnceCell::new(),
            reading: RefCell::default(),
        }
    }

    pub fn start_from(&mut self, snapshot: Snapshot) -> Result<()> {
        self.snapshots.push(snapshot);
        self.make_repeatable()
    }

    pub fn is_repeatable(&self) -> bool {
        !self.sources.iter().any(|source| source.is_pipe())
    }

    pub fn make_repeatable(&mut self) -> Result<()> {
        self.sources.iter_mut().try_for_each(|source| source.make_repeatable())
    }

    /// What the last whole pass found.
    pub fn reading(&self) -> Reading {
        self.reading.borrow().clone()
    }

    /// The time from the first request to the last. Finding it takes a pass.
    pub fn span_ms(&self) -> Result<u64> {
        let mut merge = self.begin()?.merge;
        while !merge.next_chunk()?.is_empty() {}
        Ok(merge.totals.span_ms)
    }

    pub fn begin(&self) -> Result<Pass<'_>> {
        let taken_at_ms = self.snapshots.iter().map(|snapshot| snapshot.taken_at_ms).min();
        let alignment = match (self.alignment.get(), taken_at_ms) {
            (None, Some(taken_at_ms)) => Some(self.align(taken_at_ms)?),
            (known, _) => known.copied(),
        };
        let mut merge = self.merge(self.sample)?;
        if let Some(Alignment::InStep { skipped_ms }) = alignment {
            merge.skip(skipped_ms);
        }
        let start_ms = merge.start_ms.unwrap_or(DEFAULT_START_MS);
        Ok(Pass { traffic: self, merge, alignment, start_ms })
    }

    fn merge(&self, sample: Sample) -> Result<Merge<'_>> {
        Merge::open(&self.sources, self.assumptions.rate, sample)
    }

    /// A capture that was running when the snapshot was taken starts there, if that leaves most of it.
    fn align(&self, taken_at_ms: u64) -> Result<Alignment> {
        let mut merge = self.merge(Sample::ALL)?;
        let alignment = match merge.start_ms.filter(|_| merge.is_capture) {
            None => Alignment::Unrelated,
            Some(start_ms) if start_ms > taken_at_ms + MAX_GAP_MS => {
                Alignment::Earlier(start_ms - taken_at_ms)
            }
            Some(start_ms) => {
                let skipped_ms = taken_at_ms.saturating_sub(start_ms);
                let leaves_most = |merge: &Merge| merge.totals.span_ms >= 2 * skipped_ms;
                while skipped_ms <= MAX_SKIPPED_MS
                    && !leaves_most(&merge)
                    && !merge.next_chunk()?.is_empty()
                {}
                match leaves_most(&merge) {
                    true => Alignment::InStep { skipped_ms },
                    false => Alignment::Later(skipped_ms),
                }
            }
        };
        Ok(*self.alignment.get_or_init(|| alignment))
    }

    fn progress(&self) -> Option<f64> {
        let total: Option<f64> = self.sources.iter().map(|source| source.progress()).sum();
        Some(total? / self.sources.len() as f64)
    }
}

impl Pass<'_> {
    /// Gives `sink` the keys of the snapshots and then the requests, in chunks that are not empty
    /// and never have both.
    pub fn run(
        mut self,
        progress: Progress,
        mut sink: impl FnMut(Chunk<Request>) -> Result<()>,
    ) -> Result<()> {
        let traffic = self.traffic;
        let mut origin = Origin::new(traffic.assumptions, self.start_ms, traffic.allowance);
        origin.knows_all_keys = matches!(self.alignment, Some(Alignment::InStep { .. }));
        let mut sink = |origin: &mut Origin, chunk: Chunk<Request>| {
            let Some(last) = chunk.len().checked_sub(1) else { return Ok(()) };
            origin.tidy(chunk.get(last).1.time_ms);
            ensure!(origin.contents_bytes() <= traffic.allowance, outgrown(traffic.allowance));
            sink(chunk)
        };
        let mut notes = Vec::new();
        let loaded_keys = self.load(&mut origin, progress, &mut sink, &mut notes)?;
        let mut ahead = Lookahead::default();
        loop {
            while !ahead.is_full() {
                let chunk = self.merge.next_chunk()?;
                if chunk.is_empty() {
                    break;
                }
                chunk.iter().for_each(|(key, timed)| origin.foresee(key, timed));
                ahead.push(chunk);
                progress(traffic.progress());
            }
            let Some(requests) = next_requests(&mut ahead, &mut origin) else { break };
            sink(&mut origin, requests)?;
        }
        traffic.reading.replace(Reading {
            totals: self.merge.totals,
            guesses: origin.guesses,
            alignment: self.alignment,
            loaded_keys: traffic.sample.whole_of(loaded_keys),
            notes: traffic.sources.iter().flat_map(|source| source.notes()).chain(notes).collect(),
        });
        Ok(())
    }

    /// Returns how many keys there were.
    fn load(
        &self,
        origin: &mut Origin,
        progress: Progress,
        sink: &mut impl FnMut(&mut Origin, Chunk<Request>) -> Result<()>,
        notes: &mut Vec<String>,
    ) -> Result<u64> {
        let (mut chunk, mut keys) = (Chunk::default(), 0);
        for snapshot in &self.traffic.snapshots {
            // A snapshot from another time is taken to be from the start, so its keys keep their TTLs.
            let now_ms = if origin.knows_all_keys { self.start_ms } else { snapshot.taken_at_ms };
            let foreign = snapshot.read(progress, |key| {
                if self.traffic.sample.has(fingerprint(key.db as u16, key.name))
                    && let Some(mut request) = key.to_request(now_ms)?
                {
                    origin.load(key.name, &mut request);
                    let bytes = request.payload.bytes();
                    chunk.push(key.name, request, bytes);
                    keys += 1;
                }
                if chunk.is_full() { sink(origin, std::mem::take(&mut chunk)) } else { Ok(()) }
            })?;
            let note = |(kind, keys)| {
                format!("keys of the snapshot left out, as their type is {kind}: {keys}")
            };
            notes.extend(foreign.into_iter().map(note));
        }
        sink(origin, chunk)?;
        Ok(keys)
    }
}

/// The requests for the earliest chunk of events, if there is one.
fn next_requests(ahead: &mut Lookahead, origin: &mut Origin) -> Option<Chunk<Request>> {
    let mut requests = Chunk::default();
    for place in ahead.front()? {
        let (key, timed) = ahead.get(place);
        if timed.event.op.is_read() {
            let places = ahead.fill_after(timed);
            let fill: Vec<_> = places.iter().map(|&place| ahead.get(place).1).collect();
            if origin.read(key, timed, &fill, &mut requests) {
                places.into_iter().for_each(|place| _ = ahead.take(place));
            }
        } else if ahead.take(place) {
            let (key, timed) = ahead.get(place);
            origin.change(key, timed, &mut requests);
        }
    }
    ahead.pop();
    Some(requests)
}

pub(crate) fn outgrown(allowance: u64) -> String {
    format!(
        "the keys have outgrown the {} that this machine can spare; replay a part of them, as with \
         --sample 0.1",
        memory_size(allowance)
    )
}
