//! What a shard's hit ratio would be with another limit or another policy.
//!
//! These are miniature simulations (Waldspurger et al., USENIX ATC 2017). The keys whose hash is
//! under a threshold are a sample, and a [`Miniature`] with the same share of a limit sees about
//! the same miss ratio on them as a shard would on all keys.
//!
//! The sample starts large, and halves whenever it takes too much memory or time. Whether it holds
//! the hottest keys sways its hits a great deal and its misses hardly at all, so only misses are
//! counted. They are scaled so that the miniature of the present settings agrees with the shard.

mod miniature;

use self::miniature::Miniature;
use crate::evict::{Access, Footprint};
use crate::settings::{Policy, Settings, Victims};
use crate::stats::Stats;
use crate::store::Hash;

/// The multiples of its limit that a shard makes forecasts for.
pub const LIMIT_FACTORS: [f64; 5] = [0.25, 0.5, 1.0, 2.0, 4.0];
const PRESENT: usize = 2;
const DOUBLED: usize = 3;
const POLICIES: usize = 3;

/// Sampling rates, as one key in so many.
const FIRST_ONE_IN: u32 = 16;
const BUSY_ONE_IN: u32 = 128;
/// A shard is busy if more events than this are sampled in a tenth of a second.
const BUSY_EVENTS: u32 = 1500;
/// In all miniatures together. Each takes about 50 bytes.
const MAX_SAMPLED_KEYS: usize = 8192;
const MIN_SAMPLED_KEYS: usize = 64;
const MIN_SAMPLED_READS: u64 = 1000;
/// The past counts half after this many sampled reads.
const HALF_LIFE_READS: u64 = 32 << 10;
/// With fewer sampled misses than this, the shard's own misses correct the sample's only in part.
const CALIBRATION_MISSES: f64 = 20.0;
/// When the limit changes by this factor at once, the past is dropped; in small steps, it fades.
const MAX_LIMIT_DRIFT: f64 = 1.2;
/// A miniature is warming up while it is not this full, and grows by this factor in
/// [`MIN_SAMPLED_READS`].
const WARM_FULLNESS: f64 = 0.9;
const WARMING_GROWTH: f64 = 1.01;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Forecast {
    Off,
    NoLimit,
    TooLittleSeen,
    Ready(Estimates),
}

/// Hit ratios, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimates {
    /// Under the present policy, for each of [`LIMIT_FACTORS`].
    pub by_limit: [f64; LIMIT_FACTORS.len()],
    /// At the present limit, under LRU, LFU and adaptive.
    pub by_policy: [(Policy, f64); POLICIES],
    pub sampled_reads: u64,
    /// One key in this many is sampled.
    pub one_in: u32,
    /// Whether a cache of twice the limit would still be filling, so that larger limits read low.
    pub is_warming: bool,
}

impl Forecast {
    pub fn estimates(&self) -> Option<&Estimates> {
        match self {
            Self::Ready(estimates) => Some(estimates),
            _ => None,
        }
    }
}

impl Estimates {
    /// For shards with one policy, each given with its reads.
    pub fn mean<'a>(mut shards: impl Iterator<Item = (&'a Self, u64)>) -> Option<Self> {
        let (&(mut mean), mut all_reads) = shards.next()?;
        for (next, reads) in shards {
            all_reads += reads;
            let share = reads as f64 / all_reads.max(1) as f64;
            let ratios =
                mean.by_limit.iter_mut().chain(mean.by_policy.iter_mut().map(|of| &mut of.1));
            let next_ratios = next.by_limit.into_iter().chain(next.by_policy.map(|of| of.1));
            ratios.zip(next_ratios).for_each(|(mean, next)| *mean += share * (next - *mean));
            mean.sampled_reads += next.sampled_reads;
            mean.is_warming |= next.is_warming;
        }
        Some(mean)
    }

    /// The hit ratio at a multiple of the limit that is among [`LIMIT_FACTORS`].
    pub fn at(&self, factor: f64) -> f64 {
        self.by_limit[LIMIT_FACTORS.partition_point(|&smaller| smaller < factor)]
    }
}

/// What a client did to a key.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// With what the shard found.
    Read(Option<Footprint>),
    Write(Footprint, Access),
    Delete,
}

/// Reads and misses, with those of the past fading.
#[derive(Default)]
struct Counts {
    /// The shard's hits and misses, as they stood when `reads` and `misses` last caught up.
    seen: Option<(u64, u64)>,
    reads: f64,
    misses: f64,
    sampled_reads: u64,
    /// For each miniature, scaled up to all keys.
    simulated_misses: [f64; LIMIT_FACTORS.len() + POLICIES],
    /// The limit under which most of this was counted.
    limit: u64,
    /// How full the miniature of twice the limit was when it was last looked at.
    fullness: f64,
    is_warming: bool,
}

pub(crate) struct Forecaster {
    /// Zero while there is nothing to forecast.
    threshold: u32,
    one_in: u32,
    settings: Settings,
    /// For each limit, then for each policy.
    miniatures: Vec<Miniature>,
    counts: Counts,
    /// The present tenth of a second, and the events in it.
    burst: (u64, u32),
}

impl Forecaster {
    pub fn new(settings: Settings, now: u64) -> Self {
        let mut forecaster = Self {
            threshold: 0,
            one_in: FIRST_ONE_IN,
            settings,
            miniatures: Vec::new(),
            counts: Counts::default(),
            burst: (0, 0),
        };
        forecaster.configure(settings, now);
        forecaster
    }

    pub fn configure(&mut self, settings: Settings, now: u64) {
        let old = std::mem::replace(&mut self.settings, settings);
        let Some(limit) = settings.maxmemory.filter(|_| settings.forecast) else {
            (self.threshold, self.one_in, self.miniatures) = (0, FIRST_ONE_IN, Vec::new());
            return;
        };
        let is_far_from =
            |other: u64| limit.max(other) as f64 > MAX_LIMIT_DRIFT * limit.min(other) as f64;
        if self.miniatures.is_empty()
            || (settings.policy, settings.compresses) != (old.policy, old.compresses)
            || old.maxmemory.is_none_or(is_far_from)
        {
            self.counts = Counts { limit, ..Counts::default() };
        } else if is_far_from(self.counts.limit) {
            self.counts.limit = limit;
            self.counts.fade();
        }
        self.threshold = u32::MAX / self.one_in;
        let limits = LIMIT_FACTORS.map(|factor| (factor, settings.policy));
        let policies = rivals(settings.policy).map(|policy| (1.0, policy));
        for (index, (factor, policy)) in limits.into_iter().chain(policies).enumerate() {
            let maxmemory = Some((limit as f64 * factor / f64::from(self.one_in)) as u64);
            let scaled = Settings { maxmemory, policy, ..settings };
            match self.miniatures.get_mut(index) {
                Some(miniature) => miniature.configure(scaled),
                None => self.miniatures.push(Miniature::new(scaled, now)),
            }
        }
    }

    #[inline(always)]
    pub fn samples(&self, hash: Hash) -> bool {
        (hash.0 as u32) < self.threshold
    }

    /// Notes an event of a key that it [`samples`](Self::samples). `stats` include it.
    #[cold]
    pub fn record(&mut self, db: usize, hash: Hash, event: Event, stats: &Stats, now: u64) {
        let key = hash.0 ^ (db as u64) << u32::BITS;
        for (miniature, misses) in self.miniatures.iter_mut().zip(&mut self.counts.simulated_misses)
        {
            if miniature.apply(key, event, now) {
                *misses += f64::from(self.one_in);
            }
        }
        if let Event::Read(_) = event {
            self.counts.count_read(stats);
            if self.counts.sampled_reads.is_multiple_of(MIN_SAMPLED_READS) {
                self.counts.note_fullness(self.miniatures[DOUBLED].fullness());
            }
        }
        self.burst = (now / 100, if self.burst.0 == now / 100 { self.burst.1 + 1 } else { 0 });
        let is_busy = self.burst.1 > BUSY_EVENTS && self.one_in < BUSY_ONE_IN;
        if is_busy || self.miniatures.iter().map(Miniature::len).sum::<usize>() > MAX_SAMPLED_KEYS {
            (self.one_in, self.burst.1) = (self.one_in.saturating_mul(2), 0);
            self.configure(self.settings, now);
            let threshold = self.threshold;
            self.miniatures.iter_mut().for_each(|of| of.retain(|key| (key as u32) < threshold));
        }
    }

    /// Starts afresh, as after a flush.
    pub fn restart(&mut self, now: u64) {
        *self = Self::new(self.settings, now);
    }

    pub fn forecast(&self) -> Forecast {
        let Counts { reads, misses, sampled_reads, simulated_misses, .. } = self.counts;
        match self.miniatures.iter().map(Miniature::len).max() {
            None if self.settings.forecast => return Forecast::NoLimit,
            None => return Forecast::Off,
            Some(keys) if keys < MIN_SAMPLED_KEYS || sampled_reads < MIN_SAMPLED_READS => {
                return Forecast::TooLittleSeen;
            }
            Some(_) => {}
        }
        let doubt = CALIBRATION_MISSES * f64::from(self.one_in);
        let scale = (misses + doubt) / (simulated_misses[PRESENT] + doubt) / reads.max(1.0);
        let hit_ratio = |index: usize| (1.0 - simulated_misses[index] * scale).max(0.0);
        let policies = rivals(self.settings.policy);
        Forecast::Ready(Estimates {
            by_limit: std::array::from_fn(hit_ratio),
            by_policy: std::array::from_fn(|n| (policies[n], hit_ratio(LIMIT_FACTORS.len() + n))),
            sampled_reads,
            one_in: self.one_in,
            is_warming: self.counts.is_warming,
        })
    }
}

impl Counts {
    fn count_read(&mut self, stats: &Stats) {
        let now = (stats.keyspace_hits, stats.keyspace_misses);
        let before = self.seen.replace(now).unwrap_or(now);
        // The shard's counters may have been reset.
        let (hits, misses) = (now.0.saturating_sub(before.0), now.1.saturating_sub(before.1));
        self.reads += (hits + misses) as f64;
        self.misses += misses as f64;
        self.sampled_reads += 1;
        if self.sampled_reads.is_multiple_of(HALF_LIFE_READS) {
            self.fade();
        }
    }

    fn note_fullness(&mut self, fullness: f64) {
        let before = std::mem::replace(&mut self.fullness, fullness);
        self.is_warming = fullness < WARM_FULLNESS && fullness > WARMING_GROWTH * before;
    }

    fn fade(&mut self) {
        let real = [&mut self.reads, &mut self.misses];
        self.simulated_misses.iter_mut().chain(real).for_each(|count| *count /= 2.0);
    }
}

/// The policies to compare. They spare keys without a TTL if `present` is a volatile policy.
fn rivals(present: Policy) -> [Policy; POLICIES] {
    use Policy::*;
    match present.victims() {
        Victims::Volatile => [VolatileLru, VolatileLfu, VolatileAdaptive],
        Victims::All | Victims::None => [AllkeysLru, AllkeysLfu, AllkeysAdaptive],
    }
}
