//! The deadlines of a large hash's fields, as a min-max heap: the earliest says what to expire
//! next, and the latest whether anything is left. A timer on an even level, such as the root's, is
//! the earliest of its subtree, and one on an odd level the latest.
//!
//! Every change reports each timer that it `moved`, as its field's position and its own new index.

use std::ops::Index;

use crate::types::dict::Chunked;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Timer {
    pub deadline: u64,
    /// The position of its field.
    pub field: u32,
}

#[derive(Clone, Default)]
pub struct Timers(Chunked<Timer>);

impl Timers {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    #[inline]
    pub fn earliest(&self) -> Option<Timer> {
        (self.len() > 0).then(|| self.0[0])
    }

    pub fn latest_deadline(&self) -> Option<u64> {
        (0..self.len().min(3)).map(|index| self.0[index].deadline).max()
    }

    /// Visits the timers before `now` in the subtree at `index`, and few others.
    pub fn visit_due(&self, index: usize, now: u64, visit: &mut impl FnMut(Timer)) {
        if index >= self.len() {
            return;
        }
        if self.0[index].deadline < now {
            visit(self.0[index]);
        } else if holds_earliest(index) {
            return;
        }
        self.visit_due(2 * index + 1, now, visit);
        self.visit_due(2 * index + 2, now, visit);
    }

    pub fn push(&mut self, timer: Timer, moved: impl FnMut(u32, usize)) {
        self.0.push(timer);
        self.settle(self.len() - 1, moved);
    }

    pub fn set_deadline(&mut self, index: usize, deadline: u64, moved: impl FnMut(u32, usize)) {
        self.0[index].deadline = deadline;
        self.settle(index, moved);
    }

    pub fn set_field(&mut self, index: usize, field: u32) {
        self.0[index].field = field;
    }

    pub fn remove(&mut self, index: usize, moved: impl FnMut(u32, usize)) {
        self.0.swap_remove(index);
        if index < self.len() {
            self.settle(index, moved);
        }
    }

    /// Restores the order around the one timer that may be out of it.
    fn settle(&mut self, index: usize, mut moved: impl FnMut(u32, usize)) {
        moved(self.0[index].field, index);
        let mut rising = index;
        if index > 0 && self.outranks(index, parent(index)) {
            rising = parent(index);
            self.swap(index, rising, &mut moved);
        }
        while rising > 2 && self.outranks(rising, parent(parent(rising))) {
            let grandparent = parent(parent(rising));
            self.swap(rising, grandparent, &mut moved);
            rising = grandparent;
        }
        self.sink(index, &mut moved);
    }

    fn sink(&mut self, mut index: usize, moved: &mut impl FnMut(u32, usize)) {
        loop {
            let first_grandchild = 4 * index + 3;
            let below =
                (2 * index + 1..2 * index + 3).chain(first_grandchild..first_grandchild + 4);
            let best = below.filter(|&below| below < self.len());
            let best = best.min_by_key(|&below| self.rank(below, index));
            let Some(best) = best.filter(|&best| self.outranks(best, index)) else { return };
            self.swap(best, index, moved);
            if best < first_grandchild {
                return;
            }
            if self.outranks(best, parent(best)) {
                self.swap(best, parent(best), moved);
            }
            index = best;
        }
    }

    /// Whether the timer at `index` has a better claim to the place `above` than the one there.
    fn outranks(&self, index: usize, above: usize) -> bool {
        self.rank(index, above) < self.rank(above, above)
    }

    /// The lower, the better a timer suits the level of `place`.
    fn rank(&self, index: usize, place: usize) -> u64 {
        let deadline = self.0[index].deadline;
        if holds_earliest(place) { deadline } else { !deadline }
    }

    fn swap(&mut self, first: usize, second: usize, moved: &mut impl FnMut(u32, usize)) {
        (self.0[first], self.0[second]) = (self.0[second], self.0[first]);
        moved(self.0[first].field, first);
        moved(self.0[second].field, second);
    }
}

impl Index<usize> for Timers {
    type Output = Timer;

    fn index(&self, index: usize) -> &Timer {
        &self.0[index]
    }
}

fn holds_earliest(index: usize) -> bool {
    (index + 1).ilog2().is_multiple_of(2)
}

fn parent(index: usize) -> usize {
    (index - 1) / 2
}
