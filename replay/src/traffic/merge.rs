//! Several traces as one, in order of time.

use anyhow::Result;

use super::sample::{Sample, fingerprint};
use crate::{Chunk, Event, Op, Source, Stream};

/// Smaller times count from the start of something, and not from 1970.
const FIRST_UNIX_TIME_MS: u64 = 100_000_000_000;
/// Requests that are logged out of turn lag by no more than this.
const JITTER_MS: u64 = 1000;

/// An event with its place in the merged trace.
pub struct Timed {
    pub event: Event,
    pub fingerprint: u64,
    /// Since the start. It never decreases.
    pub time_ms: u64,
    /// See [`Request::stands_for`](crate::Request::stands_for).
    pub stands_for: u32,
}

/// One trace, and the event that it has come to.
struct Cursor<'a> {
    stream: Stream<'a>,
    chunk: Chunk<Event>,
    index: usize,
    /// How often that event has been taken.
    taken: u32,
    position: u64,
    /// The time on the trace's clock that is the start.
    zero_ms: Option<u64>,
    time_ms: u64,
}

/// What the events so far have shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub requests: u64,
    pub span_ms: u64,
    pub has_times: bool,
    /// Requests with an earlier time than one before them, and those of them that lag far behind.
    pub late: u64,
    pub very_late: u64,
}

pub struct Merge<'a> {
    cursors: Vec<Cursor<'a>>,
    /// Requests a second, in a trace without times.
    rate: u64,
    sample: Sample,
    /// The Unix time of the start, if the traces have such times.
    pub start_ms: Option<u64>,
    pub is_capture: bool,
    /// Events before this are dropped, and times count from it.
    skipped_ms: u64,
    unsampled_reads: u32,
    pub totals: Totals,
}

impl<'a> Merge<'a> {
    pub fn open(sources: &'a [Box<dyn Source>], rate: u64, sample: Sample) -> Result<Self> {
        let mut cursors = Vec::new();
        for source in sources {
            let mut stream = source.open()?;
            let Some(chunk) = stream.next().transpose()? else { continue };
            let zero_ms = chunk.get(0).1.time_ms;
            cursors.push(Cursor {
                stream,
                chunk,
                index: 0,
                taken: 0,
                position: 0,
                zero_ms,
                time_ms: 0,
            });
        }
        let first_times: Vec<_> = cursors.iter().filter_map(|cursor| cursor.zero_ms).collect();
        let earliest = |is_unix| {
            first_times.iter().copied().filter(|&ms| (ms >= FIRST_UNIX_TIME_MS) == is_unix).min()
        };
        let mut totals = Totals::default();
        for cursor in &mut cursors {
            cursor.zero_ms = cursor.zero_ms.and_then(|ms| earliest(ms >= FIRST_UNIX_TIME_MS));
            cursor.read_time(rate, &mut totals);
        }
        let is_capture = cursors.iter().all(|cursor| cursor.chunk.get(0).1.is_captured);
        let start_ms = earliest(true);
        Ok(Self {
            cursors,
            rate,
            sample,
            start_ms,
            is_capture,
            skipped_ms: 0,
            unsampled_reads: 0,
            totals,
        })
    }

    /// Moves the start this much later. It must come before any event is taken.
    pub fn skip(&mut self, ms: u64) {
        self.skipped_ms = ms;
        self.start_ms = self.start_ms.map(|start| start + ms);
    }

    /// The next events whose keys are in the sample. There are none only at the end.
    pub fn next_chunk(&mut self) -> Result<Chunk<Timed>> {
        let mut out = Chunk::default();
        while !out.is_full()
            && let Some(next) = (0..self.cursors.len()).min_by_key(|&at| self.cursors[at].time_ms)
        {
            let cursor = &mut self.cursors[next];
            let (key, event) = cursor.chunk.get(cursor.index);
            if let Some(time_ms) =
                cursor.time_ms.checked_sub(self.skipped_ms).filter(|_| event.count > 0)
            {
                self.totals.requests += 1;
                self.totals.span_ms = time_ms;
                let fingerprint = fingerprint(event.db, key);
                self.unsampled_reads =
                    self.unsampled_reads.saturating_add(event.op.is_read().into());
                if self.sample.has(fingerprint) || (event.op == Op::Run && key.is_empty()) {
                    let reads = &mut self.unsampled_reads;
                    let stands_for = if event.op.is_read() { std::mem::take(reads) } else { 0 };
                    let timed = Timed { event: event.clone(), fingerprint, time_ms, stands_for };
                    out.push(key, timed, event.payload.bytes());
                }
            }
            if cursor.advance()? {
                cursor.read_time(self.rate, &mut self.totals);
            } else {
                self.cursors.remove(next);
            }
        }
        Ok(out)
    }
}

impl Cursor<'_> {
    /// Returns false at the end.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        self.position += 1;
        self.taken += 1;
        if self.taken >= self.chunk.get(self.index).1.count {
            (self.index, self.taken) = (self.index + 1, 0);
        }
        if self.index == self.chunk.len() {
            let Some(chunk) = self.stream.next().transpose()? else { return Ok(false) };
            (self.chunk, self.index) = (chunk, 0);
        }
        Ok(true)
    }

    #[inline]
    fn read_time(&mut self, rate: u64, totals: &mut Totals) {
        if let Some(time_ms) = self.chunk.get(self.index).1.time_ms {
            let zero_ms = *self.zero_ms.get_or_insert(time_ms.saturating_sub(self.time_ms));
            let lag_ms = (zero_ms + self.time_ms).saturating_sub(time_ms);
            totals.has_times = true;
            totals.late += u64::from(lag_ms > 0);
            totals.very_late += u64::from(lag_ms > JITTER_MS);
            self.time_ms = self.time_ms.max(time_ms.saturating_sub(zero_ms));
        } else if self.zero_ms.is_none() {
            self.time_ms = self.position * 1000 / rate;
        }
    }
}
