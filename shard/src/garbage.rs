//! Values that were deleted lazily, and the bound on them.
//!
//! Garbage counts against no budget, and a script, a pipeline or a replayed log can make it faster
//! than another thread frees it, or before that thread gets to see it. So a shard may have only about as
//! much waiting as it has itself shrunk since the waiting began, and frees the rest on the spot.
//! Deleting any amount is then still lazy, while replacing a value over and over takes no more memory
//! than doing so a few times.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::value::Object;

/// What may wait in a shard that has not shrunk.
const SLACK_BYTES: usize = 4 << 20;

/// Something large that is freed by dropping this.
pub struct Garbage {
    value: Option<Box<dyn Send>>,
    bytes: usize,
    waiting_bytes: Arc<AtomicUsize>,
}

impl Garbage {
    fn new(bytes: usize, value: Box<dyn Send>, waiting_bytes: Arc<AtomicUsize>) -> Self {
        waiting_bytes.fetch_add(bytes, Relaxed);
        Self { value: Some(value), bytes, waiting_bytes }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Garbage {
    fn drop(&mut self) {
        self.value = None;
        self.waiting_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

/// One shard's garbage.
#[derive(Default)]
pub(crate) struct Bin {
    /// What has been thrown away since the last [`settle`](Self::settle), with its size.
    new: Vec<(Box<dyn Send>, usize)>,
    kept: Vec<Garbage>,
    /// All that was kept and is not yet freed, here or on another thread.
    waiting_bytes: Arc<AtomicUsize>,
    /// The shard's size when nothing was waiting last.
    used_before: usize,
}

impl Bin {
    #[inline]
    pub fn dispose(&mut self, object: Object, lazily: bool) {
        if lazily && object.is_slow_to_free() {
            self.add(object.bytes(), object);
        }
    }

    pub fn add(&mut self, bytes: usize, value: impl Send + 'static) {
        self.new.push((Box::new(value), bytes));
    }

    /// For what a snapshot has finished with, which comes no faster than snapshots are written.
    pub fn add_unbounded(&mut self, bytes: usize, value: impl Send + 'static) {
        self.kept.push(Garbage::new(bytes, Box::new(value), Arc::default()));
    }

    #[inline]
    pub fn is_settled(&self) -> bool {
        self.new.is_empty()
    }

    /// Keeps or frees what is new, given the shard's size without it.
    #[cold]
    pub fn settle(&mut self, used: usize) {
        let new = std::mem::take(&mut self.new);
        if self.waiting_bytes.load(Relaxed) == 0 {
            self.used_before = used + new.iter().map(|(_, bytes)| bytes).sum::<usize>();
        }
        let allowed = SLACK_BYTES + self.used_before.saturating_sub(used);
        for (value, bytes) in new {
            if self.waiting_bytes.load(Relaxed) <= allowed {
                self.kept.push(Garbage::new(bytes, value, self.waiting_bytes.clone()));
            }
        }
    }

    #[inline]
    pub fn take(&mut self) -> Vec<Garbage> {
        std::mem::take(&mut self.kept)
    }
}
