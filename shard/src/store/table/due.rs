//! Which segment has the earliest deadline, as a tournament tree over segment numbers.

pub const NEVER: u64 = u64::MAX;

/// Node 1 is the root and node `n` holds the minimum of nodes `2n` and `2n + 1`. The second half
/// of the vector is the leaves.
pub struct DueTree(Vec<u64>);

impl Default for DueTree {
    fn default() -> Self {
        Self(vec![NEVER; 2])
    }
}

impl DueTree {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    #[inline]
    pub fn earliest(&self) -> u64 {
        self.0[1]
    }

    #[inline]
    pub fn get(&self, segment: usize) -> u64 {
        self.0[self.leaves() + segment]
    }

    #[inline]
    pub fn lower(&mut self, segment: usize, bound: u64) {
        let mut node = self.leaves() + segment;
        while node > 0 && bound < self.0[node] {
            self.0[node] = bound;
            node /= 2;
        }
    }

    pub fn set(&mut self, segment: usize, bound: u64) {
        let mut node = self.leaves() + segment;
        self.0[node] = bound;
        while node > 1 {
            node /= 2;
            self.replay(node);
        }
    }

    /// The first segment from `start` on whose bound is before `time`.
    pub fn first_before(&self, time: u64, start: usize) -> Option<usize> {
        let mut node = self.leaves() + start;
        while *self.0.get(node)? >= time {
            // Step to the largest subtree that starts right after this one.
            node += 1;
            node >>= node.trailing_zeros();
            if node == 1 {
                return None;
            }
        }
        while node < self.leaves() {
            node = 2 * node + usize::from(self.0[2 * node] >= time);
        }
        Some(node - self.leaves())
    }

    /// Makes room for `segments` leaves, and gives room back once it is mostly unused.
    pub fn fit(&mut self, segments: usize) {
        if segments <= self.leaves() && segments > self.leaves() / 4 {
            return;
        }
        let leaves = segments.next_power_of_two();
        let kept = leaves.min(self.leaves());
        let mut nodes = vec![NEVER; 2 * leaves];
        nodes[leaves..][..kept].copy_from_slice(&self.0[self.leaves()..][..kept]);
        self.0 = nodes;
        for node in (1..leaves).rev() {
            self.replay(node);
        }
    }

    fn replay(&mut self, node: usize) {
        self.0[node] = self.0[2 * node].min(self.0[2 * node + 1]);
    }

    #[inline]
    fn leaves(&self) -> usize {
        self.0.len() / 2
    }
}
