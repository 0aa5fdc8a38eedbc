//! When the ticks of a clock fell, exactly for recent ones and roughly for older ones.

/// A tick, and its time in whatever unit the timeline keeps.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    pub tick: u64,
    pub time: u64,
}

/// At least one checkpoint and at most `MOST`, in ascending order.
#[derive(Clone)]
pub struct Timeline<const MOST: usize>(Vec<Checkpoint>);

impl<const MOST: usize> Timeline<MOST> {
    pub fn new(first: Checkpoint) -> Self {
        Self(vec![first])
    }

    pub fn first(&self) -> Checkpoint {
        self.0[0]
    }

    /// Makes room by dropping the checkpoint whose loss is the smallest error for its age.
    pub fn push(&mut self, latest: Checkpoint) {
        if self.0.len() == MOST {
            let error = |index: &usize| {
                let [before, lost] = [index - 1, *index].map(|at| self.0[at].time);
                (lost.saturating_sub(before) << 20) / latest.time.saturating_sub(lost).max(1)
            };
            let cheapest = (1..MOST).min_by_key(error).expect("the range is not empty");
            self.0.remove(cheapest);
        }
        self.0.push(latest);
    }

    /// The last checkpoint at or before `tick`, or else the first; and the one after it.
    #[inline]
    pub fn around(&self, tick: u64) -> (Checkpoint, Option<Checkpoint>) {
        let after = self.0.partition_point(|checkpoint| checkpoint.tick <= tick).max(1);
        (self.0[after - 1], self.0.get(after).copied())
    }

    /// [`around`](Self::around) for a time.
    pub fn around_time(&self, time: u64) -> (Checkpoint, Option<Checkpoint>) {
        let after = self.0.partition_point(|checkpoint| checkpoint.time <= time).max(1);
        (self.0[after - 1], self.0.get(after).copied())
    }

    /// A tick that fell at about this time.
    pub fn tick_at(&self, time: u64) -> u64 {
        self.around_time(time).0.tick
    }
}
