//! What the last sample promised, and whether the values have changed since.

use crate::store::Census;

/// Below this, tries fail too often to be worth their time.
const LEAST_SAVED_SHARE: f32 = 1.0 / 16.0;
/// The values must save this many times the memory that compressing them takes.
const LEAST_RETURN: f32 = 1.5;
/// Results are compared over windows of this share of the values, and of at least this many bytes.
const WINDOWS_PER_TURNOVER: usize = 64;
const MIN_WINDOW_BYTES: usize = 256 << 10;
const MAX_FALSE_ALARMS: u32 = 4;
/// Values have changed when a window's come out this many times as large or as small as the first's.
const NOTICED_DRIFT: f32 = 1.15;
/// Without drift, a sample is taken after half a turnover, and after no less than this.
const MIN_ROUTINE_BYTES: usize = 64 << 20;
/// Values that did not compress are sampled again no sooner than this, and this many bytes later.
const MIN_PAUSE_MS: u64 = 1000;
const MIN_PAUSE_BYTES: usize = 1 << 20;

pub struct Outlook {
    pub saved_share: f32,
    /// The memory that compressing takes.
    cost_bytes: usize,
    /// When the verdict came, and how many bytes of values there were.
    at: u64,
    raw_bytes: usize,
    /// What has been tried, and what has been written, since the verdict.
    tried_bytes: usize,
    written_bytes: usize,
    /// What the tries of the present window were given, and what they left.
    window: (usize, usize),
    /// The share that the first window left. The sample is no baseline, since it has only pieces.
    baseline: Option<f32>,
    has_drifted: bool,
    /// How often in a row drift has led to no better dictionary. Each time doubles the window.
    false_alarms: u32,
}

impl Outlook {
    /// `fruitless` is the previous one, if the sample that it asked for has changed nothing.
    pub fn new(
        saved_share: f32,
        cost_bytes: usize,
        fruitless: Option<&Self>,
        census: &Census,
        now: u64,
    ) -> Self {
        let false_alarms =
            fruitless.filter(|old| old.has_drifted).map_or(0, |old| old.false_alarms + 1);
        Self {
            saved_share,
            cost_bytes,
            at: now,
            raw_bytes: census.raw_bytes(),
            tried_bytes: 0,
            written_bytes: 0,
            window: (0, 0),
            baseline: None,
            has_drifted: false,
            false_alarms: false_alarms.min(MAX_FALSE_ALARMS),
        }
    }

    /// Whether a shard with these values gains by compressing them.
    #[inline]
    pub fn pays(&self, census: &Census) -> bool {
        self.saved_share >= LEAST_SAVED_SHARE
            && census.raw_bytes() as f32 * self.saved_share >= LEAST_RETURN * self.cost_bytes as f32
    }

    pub fn count_try(&mut self, len: usize, stored_len: usize, census: &Census) {
        self.tried_bytes += len;
        self.window = (self.window.0 + len, self.window.1 + stored_len);
        let window_bytes = (census.raw_bytes() / WINDOWS_PER_TURNOVER).max(MIN_WINDOW_BYTES);
        if self.window.0 >= window_bytes << self.false_alarms {
            let (given, left) = std::mem::take(&mut self.window);
            let share = left as f32 / given as f32;
            let baseline = *self.baseline.get_or_insert(share);
            self.has_drifted |= (share / baseline).max(baseline / share) > NOTICED_DRIFT
                || 1.0 - share < LEAST_SAVED_SHARE;
        }
    }

    #[inline]
    pub fn count_write(&mut self, bytes: usize) {
        self.written_bytes = self.written_bytes.saturating_add(bytes);
    }

    /// For a shard that compresses: whether another dictionary might do better.
    pub fn is_outdated(&self, census: &Census) -> bool {
        self.has_drifted || self.tried_bytes >= (census.raw_bytes() / 2).max(MIN_ROUTINE_BYTES)
    }

    /// For a shard that does not: whether it has grown, or a good part of it has been replaced.
    pub fn deserves_another_look(&self, census: &Census, now: u64) -> bool {
        let part = (self.raw_bytes / 4).max(MIN_PAUSE_BYTES);
        self.pays(census)
            || census.raw_bytes() >= self.raw_bytes + 2 * part
            || (self.written_bytes >= part && now >= self.at + MIN_PAUSE_MS)
    }
}
