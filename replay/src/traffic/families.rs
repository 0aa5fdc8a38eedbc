//! Keys that are named alike, such as `user:*:feed`, and what the trace shows of each such family.
//! That is the best guide to a key of which it shows nothing.

use std::hash::{BuildHasher, Hasher};

use ahash::{HashMap, RandomState};

/// Keys of any further pattern share a family.
const MAX_FAMILIES: usize = 4096;
const SAMPLED_KEYS: usize = 1024;
/// Fewer sizes than this say little about the next one.
const FEW_KEYS: usize = 8;
/// The [spread](crate::Request::spread) of a guess that has little or nothing to go by.
pub const BLIND_SPREAD: f32 = 4.0;
const MAX_INFORMED_SPREAD: f32 = 2.0;
/// So many misses without a write show that the application does not write after them.
const TELLING_MISSES: u64 = 20;

/// One number for each of a fair sample of keys, however often each is seen.
#[derive(Default)]
struct Reservoir {
    /// The lowest fingerprints, in order, each with its number.
    keys: Vec<(u64, u64)>,
    spread: Option<f32>,
}

impl Reservoir {
    #[inline]
    fn add(&mut self, fingerprint: u64, number: u64) {
        if self.keys.get(SAMPLED_KEYS - 1).is_some_and(|last| last.0 < fingerprint) {
            return;
        }
        match self.keys.binary_search_by_key(&fingerprint, |key| key.0) {
            Ok(at) => self.keys[at].1 = number,
            Err(at) => {
                self.keys.insert(at, (fingerprint, number));
                self.keys.truncate(SAMPLED_KEYS);
                self.spread = None;
            }
        }
    }

    fn draw(&self, fingerprint: u64) -> Option<u64> {
        let at = (fingerprint >> 32).checked_rem(self.keys.len() as u64)?;
        Some(self.keys[at as usize].1)
    }

    /// How far the means of the larger and of the smaller half lie from the middle.
    fn spread(&mut self) -> f32 {
        if self.keys.len() < FEW_KEYS {
            return BLIND_SPREAD;
        }
        *self.spread.get_or_insert_with(|| {
            let mut numbers: Vec<_> = self.keys.iter().map(|key| key.1 + 1).collect();
            numbers.sort_unstable();
            let half = numbers.len() / 2;
            let [low, high] = [&numbers[..half], &numbers[numbers.len() - half..]]
                .map(|half| half.iter().sum::<u64>() as f32);
            (high / low).sqrt().min(MAX_INFORMED_SPREAD)
        })
    }
}

/// Reads, and how many of them a write of the key followed.
#[derive(Default)]
pub struct Sequels {
    reads: u64,
    writes: u64,
}

impl Sequels {
    pub fn count(&mut self, is_followed: bool) {
        self.reads += 1;
        self.writes += u64::from(is_followed);
    }
}

#[derive(Default)]
pub struct Family {
    sizes: Reservoir,
    ttls: Reservoir,
    /// The most time that any of its keys has left in a snapshot.
    pub longest_ttl_left_ms: u64,
    /// Those of its latest fill. See [`Request::extra_writes`](crate::Request::extra_writes).
    pub extra_writes: u8,
    /// Of keys that the captured server cannot have had.
    pub after_absent: Sequels,
    /// Of keys that it had, unless it had evicted them.
    pub after_present: Sequels,
}

impl Family {
    /// Whether a miss is followed by a write. It is not for sessions or queues, say.
    pub fn is_refilled(&self) -> bool {
        let Sequels { reads, writes } = self.after_absent;
        reads < TELLING_MISSES || 100 * writes >= reads
    }

    /// Whether even a hit is followed by a write, as when each request saves its session.
    pub fn is_rewritten(&self) -> bool {
        10 * self.after_present.writes >= 9 * self.after_present.reads
    }

    pub fn add_ttl(&mut self, fingerprint: u64, ttl_ms: u64) {
        self.ttls.add(fingerprint, ttl_ms);
    }

    /// The whole TTL of a key that had `left_ms` of it in a snapshot.
    pub fn guess_ttl(&self, fingerprint: u64, left_ms: u64) -> u64 {
        self.ttls.draw(fingerprint).unwrap_or(self.longest_ttl_left_ms).max(left_ms)
    }
}

#[derive(Default)]
pub struct Families {
    numbers: HashMap<u64, u16>,
    families: Vec<Family>,
    all_sizes: Reservoir,
}

impl Families {
    pub fn number_of(&mut self, key: &[u8]) -> u16 {
        let pattern = pattern(key);
        if let Some(&number) = self.numbers.get(&pattern) {
            return number;
        }
        if self.families.len() < MAX_FAMILIES {
            self.numbers.insert(pattern, self.families.len() as u16);
            self.families.push(Family::default());
        }
        self.families.len() as u16 - 1
    }

    #[inline]
    pub fn get(&mut self, number: u16) -> &mut Family {
        &mut self.families[usize::from(number)]
    }

    pub fn add_size(&mut self, number: u16, fingerprint: u64, bytes: u32) {
        self.get(number).sizes.add(fingerprint, bytes.into());
        self.all_sizes.add(fingerprint, bytes.into());
    }

    /// The size of some key of the family, or failing that of any key, and the guess's spread.
    #[inline]
    pub fn guess_size(&mut self, number: u16, fingerprint: u64) -> Option<(u32, f32)> {
        let sizes = &mut self.get(number).sizes;
        let (bytes, spread) = match sizes.draw(fingerprint) {
            Some(bytes) => (bytes, sizes.spread()),
            None => (self.all_sizes.draw(fingerprint)?, BLIND_SPREAD),
        };
        Some((bytes as u32, spread))
    }
}

/// A hash of the key without its ids. Those are the parts that have a digit, or else the last part.
fn pattern(key: &[u8]) -> u64 {
    let mut hasher = RandomState::with_seeds(5, 6, 7, 8).build_hasher();
    let mut parts = key.split(|byte| b":/|.".contains(byte));
    if !key.iter().any(u8::is_ascii_digit) {
        parts.next_back();
    }
    for part in parts {
        // Of `page_17`, the name stays.
        let name = part.iter().position(u8::is_ascii_digit).map_or(part.len(), |digit| {
            part[..digit].iter().rposition(|byte| b"_-".contains(byte)).unwrap_or(0)
        });
        hasher.write(&part[..name]);
    }
    hasher.finish()
}
