//! The order in which a round's replies are put together for its connections.

use std::ops::Range;

use proto::clear_within;

/// Where a reply comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Shard(u8),
    Tail,
    /// It was answered as it was parsed.
    Immediate,
}

/// What to do with a source's next replies to build a connection's output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MergeStep {
    Send,
    Drop,
    /// Send the element of a one-element array.
    Unwrap,
    /// Add an integer to a running sum.
    Add,
    /// Add the last integer to the running sum, and send that.
    AddAndSend,
}

#[derive(Clone, Copy)]
pub struct StepRun {
    pub source: Source,
    pub action: MergeStep,
    pub count: u32,
}

#[derive(Default)]
pub struct MergePlan {
    pub steps: Vec<StepRun>,
    /// Steps before this belong to earlier participants.
    first_open: usize,
}

impl MergePlan {
    /// Notes what to do with the `count` replies that were just asked of `source`.
    #[inline(always)]
    pub fn expect(&mut self, source: Source, action: MergeStep, count: u32) {
        let has_open_step = self.steps.len() > self.first_open;
        match self.steps.last_mut() {
            Some(last) if has_open_step && (last.source, last.action) == (source, action) => {
                last.count += count
            }
            _ => self.steps.push(StepRun { source, action, count }),
        }
    }

    /// The steps since the last call.
    #[inline]
    pub fn close(&mut self) -> Range<usize> {
        std::mem::replace(&mut self.first_open, self.steps.len())..self.steps.len()
    }

    pub fn clear(&mut self, keep_bytes: usize) {
        clear_within(&mut self.steps, keep_bytes);
        self.first_open = 0;
    }
}
