//! How old a key is, counted in the shard's turnover instead of in time.
//!
//! An epoch lasts while a 64th of the shard is replaced. Keys carry a tick of the recency clock,
//! which also counts seconds, so this remembers the tick at which each recent epoch began.

pub const EPOCHS_PER_TURNOVER: usize = 64;
pub const BINS: usize = 22;
/// The age in epochs at which each bin starts, and at which the last is taken to end.
pub const BIN_EDGES: [usize; BINS + 1] = [
    0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048,
];
const REMEMBERED_EPOCHS: usize = BIN_EDGES[BINS - 1];

#[derive(Clone)]
pub struct Ages {
    /// The first tick of each epoch, as a ring. Ticks are cut to 32 bits, and compared with wrapping.
    starts: [u32; REMEMBERED_EPOCHS],
    current: usize,
    /// The earliest tick in each bin. The last bin has none.
    earliest: [u32; BINS - 1],
}

impl Ages {
    /// Whatever was used before `tick` is in the last bin.
    pub fn new(tick: u64) -> Self {
        Self { starts: [tick as u32; _], current: 0, earliest: [tick as u32; _] }
    }

    /// The inverse of [`edges`](Self::edges). The epochs within a bin are taken to be equally long.
    pub fn with_edges(edges: [u64; BINS - 1]) -> Self {
        let (mut ages, mut older) = (Self::new(edges[BINS - 2]), edges[BINS - 2]);
        for bin in (0..BINS - 2).rev() {
            let (newer, epochs) = (edges[bin].max(older), BIN_EDGES[bin + 2] - BIN_EDGES[bin + 1]);
            for epoch in 1..=epochs as u64 {
                ages.begin_epoch(older + (newer - older) * epoch / epochs as u64);
            }
            older = newer;
        }
        ages
    }

    /// The earliest tick in each bin but the last.
    pub fn edges(&self, present: u64) -> [u64; BINS - 1] {
        self.earliest.map(|tick| present.saturating_sub((present as u32).wrapping_sub(tick).into()))
    }

    pub fn begin_epoch(&mut self, tick: u64) {
        self.current = (self.current + 1) % REMEMBERED_EPOCHS;
        self.starts[self.current] = tick as u32;
        for (earliest, end) in self.earliest.iter_mut().zip(&BIN_EDGES[1..]) {
            *earliest =
                self.starts[(self.current + REMEMBERED_EPOCHS + 1 - end) % REMEMBERED_EPOCHS];
        }
    }

    #[inline]
    pub fn bin(&self, tick: u64) -> usize {
        self.earliest.iter().map(|&earliest| u32::from(precedes(tick, earliest))).sum::<u32>()
            as usize
    }

    /// Whether `tick` fell in the present epoch or one of the `epochs` before it.
    #[inline]
    pub fn is_within(&self, tick: u64, epochs: usize) -> bool {
        !precedes(
            tick,
            self.starts[(self.current + REMEMBERED_EPOCHS - epochs) % REMEMBERED_EPOCHS],
        )
    }

    /// Whether [`bin`](Self::bin) is less than `bin`, at less cost.
    #[inline]
    pub fn is_younger(&self, tick: u64, bin: usize) -> bool {
        !precedes(tick, self.earliest[bin - 1])
    }
}

#[inline]
fn precedes(tick: u64, other: u32) -> bool {
    ((tick as u32).wrapping_sub(other) as i32) < 0
}
