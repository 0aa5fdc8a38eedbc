//! The latest keys to have left, in order, as eight bytes each:
//!
//! ```text
//! fingerprint (36 bits) | seconds since its chunk began (14) | idle time (11) | reason (3)
//! ```
//!
//! Keys leave all the time and are seldom asked after, so noting one is an append and finding one
//! is a search. At the most that is kept, one absent key in 30,000 is taken for another.

use std::collections::VecDeque;

use super::Fingerprint;

const REASON_BITS: u32 = 3;
/// An idle time is a count of seconds, or of a unit that is 16, 256 or 4,096 times as long.
const IDLE_COUNT_BITS: u32 = 9;
const IDLE_UNIT_BITS: u32 = 2;
const BITS_PER_UNIT: u32 = 4;
const MAX_IDLE_SECONDS: u64 = (1 << (IDLE_COUNT_BITS + 3 * BITS_PER_UNIT)) - 1;
const OFFSET_SHIFT: u32 = REASON_BITS + IDLE_COUNT_BITS + IDLE_UNIT_BITS;
const OFFSET_BITS: u32 = 14;
const FINGERPRINT_MASK: u64 = u64::MAX << (OFFSET_SHIFT + OFFSET_BITS);

const CHUNK_ENTRIES: usize = 128;
const CHUNK_BYTES: usize = size_of::<Chunk>() + size_of::<[u64; CHUNK_ENTRIES]>();
const MIN_CHUNKS: usize = 2;
/// Bounds a search, to about two million entries.
const MAX_CHUNKS: usize = 16 << 10;

/// Why a key is not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Reason {
    Evicted {
        idle_seconds: u64,
    },
    Expired,
    Deleted,
    Flushed,
    /// There was no memory for the write that would have made it.
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Departure {
    pub reason: Reason,
    pub unix_second: u64,
    /// False if all that is known is that the key's database was flushed, with or without the key.
    pub is_certain: bool,
}

#[derive(Default)]
struct Chunk {
    first_second: u64,
    entries: Vec<u64>,
}

pub(super) struct Departures {
    /// The oldest first.
    earlier: VecDeque<Chunk>,
    latest: Chunk,
    most_earlier: usize,
    /// The Unix second after which none is missing.
    since: u64,
}

impl Departures {
    pub fn new(second: u64) -> Self {
        let (earlier, latest) = Default::default();
        Self { earlier, latest, most_earlier: MIN_CHUNKS - 1, since: second }
    }

    pub fn fit(&mut self, bytes: usize) {
        self.most_earlier = (bytes / CHUNK_BYTES).clamp(MIN_CHUNKS, MAX_CHUNKS) - 1;
        while self.earlier.len() > self.most_earlier {
            self.forget_oldest();
        }
        self.earlier.shrink_to(self.most_earlier);
    }

    pub fn bytes(&self) -> usize {
        let entries = self.earlier.len() * CHUNK_ENTRIES + self.latest.entries.capacity();
        entries * size_of::<u64>() + self.earlier.capacity() * size_of::<Chunk>()
    }

    pub fn capacity(&self) -> usize {
        self.most_earlier * CHUNK_ENTRIES
    }

    pub fn since(&self) -> u64 {
        self.since
    }

    /// Notes that some departures up to this Unix second are not here.
    pub fn miss_until(&mut self, second: u64) {
        self.since = self.since.max(second);
    }

    #[inline]
    pub fn push(&mut self, fingerprint: Fingerprint, reason: Reason, second: u64) {
        let Chunk { first_second, entries } = &self.latest;
        let mut offset = second.saturating_sub(*first_second);
        if entries.len() == entries.capacity() || offset >= 1 << OFFSET_BITS {
            self.begin_chunk(second);
            offset = 0;
        }
        let entry = fingerprint.0 & FINGERPRINT_MASK | offset << OFFSET_SHIFT | encode(reason);
        self.latest.entries.push(entry);
    }

    /// The last departure of a key, or of its whole database, up to the Unix second `until`.
    pub fn latest(&self, key: Fingerprint, database: Fingerprint, until: u64) -> Option<Departure> {
        let is_of = |entry: u64, of: Fingerprint| (entry ^ of.0) & FINGERPRINT_MASK == 0;
        self.chunks().rev().filter(|chunk| chunk.first_second <= until).find_map(|chunk| {
            let entry = chunk.entries.iter().copied().rfind(|&entry| {
                (is_of(entry, key) || is_of(entry, database)) && chunk.second_of(entry) <= until
            })?;
            let (unix_second, is_certain) = (chunk.second_of(entry), is_of(entry, key));
            Some(Departure { reason: decode(entry), unix_second, is_certain })
        })
    }

    fn chunks(&self) -> impl DoubleEndedIterator<Item = &Chunk> {
        self.earlier.iter().chain([&self.latest])
    }

    #[cold]
    fn begin_chunk(&mut self, first_second: u64) {
        let is_full = self.earlier.len() >= self.most_earlier;
        let reused = is_full.then(|| self.forget_oldest());
        let entries = reused.unwrap_or_else(|| Vec::with_capacity(CHUNK_ENTRIES));
        let ended = std::mem::replace(&mut self.latest, Chunk { first_second, entries });
        if !ended.entries.is_empty() {
            self.earlier.push_back(ended);
        }
    }

    /// Returns its room.
    fn forget_oldest(&mut self) -> Vec<u64> {
        let mut oldest = self.earlier.pop_front().expect("there are too many");
        self.miss_until(oldest.entries.last().map_or(0, |&last| oldest.second_of(last)));
        oldest.entries.clear();
        oldest.entries
    }
}

impl Chunk {
    fn second_of(&self, entry: u64) -> u64 {
        self.first_second + (entry >> OFFSET_SHIFT) % (1 << OFFSET_BITS)
    }
}

#[inline(always)]
fn encode(reason: Reason) -> u64 {
    match reason {
        Reason::Evicted { idle_seconds } if idle_seconds < 1 << IDLE_COUNT_BITS => {
            idle_seconds << REASON_BITS
        }
        Reason::Evicted { idle_seconds } => {
            let seconds = idle_seconds.min(MAX_IDLE_SECONDS);
            let unit = (seconds.ilog2() + 1 - IDLE_COUNT_BITS).div_ceil(BITS_PER_UNIT);
            (u64::from(unit) << IDLE_COUNT_BITS | seconds >> (unit * BITS_PER_UNIT)) << REASON_BITS
        }
        Reason::Expired => 1,
        Reason::Deleted => 2,
        Reason::Flushed => 3,
        Reason::Refused => 4,
    }
}

fn decode(entry: u64) -> Reason {
    match entry % (1 << REASON_BITS) {
        0 => {
            let idle = entry >> REASON_BITS;
            let unit = (idle >> IDLE_COUNT_BITS) as u32 % (1 << IDLE_UNIT_BITS);
            let idle_seconds = (idle % (1 << IDLE_COUNT_BITS)) << (unit * BITS_PER_UNIT);
            Reason::Evicted { idle_seconds }
        }
        1 => Reason::Expired,
        2 => Reason::Deleted,
        3 => Reason::Flushed,
        _ => Reason::Refused,
    }
}

#[test]
fn an_idle_time_is_kept_to_within_a_thirty_second() {
    for seconds in (0..600).chain((600..=MAX_IDLE_SECONDS).step_by(997)).chain([u64::MAX]) {
        let entry = encode(Reason::Evicted { idle_seconds: seconds });
        let Reason::Evicted { idle_seconds } = decode(entry) else { panic!("{seconds}") };
        let expected = seconds.min(MAX_IDLE_SECONDS);
        assert!(entry < 1 << OFFSET_SHIFT && expected - idle_seconds <= expected / 32, "{seconds}");
    }
}
