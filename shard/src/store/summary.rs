//! Figures over many databases, so that no command has to visit them all.

use super::{Census, Database};

/// What one database holds, or several together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    pub keys: usize,
    pub volatile_keys: usize,
    pub volatile_bytes: usize,
    pub census: Census,
    /// The holes that compaction would close: all of them, and those of the worst database.
    pub hole_bytes: usize,
    pub most_hole_bytes: usize,
    /// Of keys, and of fields. `u64::MAX` stands for none.
    pub earliest_deadline: u64,
    pub earliest_field_deadline: u64,
    /// What a snapshot has saved and not yet taken away.
    pub saved_bytes: usize,
    pub has_unsaved_keys: bool,
    pub has_fragmented_values: bool,
    pub has_empty_database: bool,
    pub has_exhausted_database: bool,
}

impl Summary {
    pub const NONE: Self = Self {
        keys: 0,
        volatile_keys: 0,
        volatile_bytes: 0,
        census: Census::NONE,
        hole_bytes: 0,
        most_hole_bytes: 0,
        earliest_deadline: u64::MAX,
        earliest_field_deadline: u64::MAX,
        saved_bytes: 0,
        has_unsaved_keys: false,
        has_fragmented_values: false,
        has_empty_database: false,
        has_exhausted_database: false,
    };

    #[inline(always)]
    pub fn of(database: &Database) -> Self {
        Self {
            keys: database.len(),
            volatile_keys: database.volatile_len(),
            volatile_bytes: database.volatile_bytes(),
            census: *database.census(),
            hole_bytes: database.excess_hole_bytes(),
            most_hole_bytes: database.excess_hole_bytes(),
            earliest_deadline: database.earliest_deadline().unwrap_or(u64::MAX),
            earliest_field_deadline: database.fields().earliest_deadline(),
            saved_bytes: database.saved_bytes(),
            has_unsaved_keys: database.has_unsaved_keys(),
            has_fragmented_values: database.has_fragmented_values(),
            has_empty_database: database.len() == 0,
            has_exhausted_database: database.is_exhausted(),
        }
    }

    #[inline(always)]
    pub fn and(&self, other: &Self) -> Self {
        Self {
            keys: self.keys + other.keys,
            volatile_keys: self.volatile_keys + other.volatile_keys,
            volatile_bytes: self.volatile_bytes + other.volatile_bytes,
            census: self.census.and(&other.census),
            hole_bytes: self.hole_bytes + other.hole_bytes,
            most_hole_bytes: self.most_hole_bytes.max(other.most_hole_bytes),
            earliest_deadline: self.earliest_deadline.min(other.earliest_deadline),
            earliest_field_deadline: self
                .earliest_field_deadline
                .min(other.earliest_field_deadline),
            saved_bytes: self.saved_bytes + other.saved_bytes,
            has_unsaved_keys: self.has_unsaved_keys | other.has_unsaved_keys,
            has_fragmented_values: self.has_fragmented_values | other.has_fragmented_values,
            has_empty_database: self.has_empty_database | other.has_empty_database,
            has_exhausted_database: self.has_exhausted_database | other.has_exhausted_database,
        }
    }
}

/// Node 1 is the root, and node `n` sums up nodes `2n` and `2n + 1`. The second half of the vector
/// is the leaves.
pub struct SummaryTree(Vec<Summary>);

impl SummaryTree {
    pub fn new(leaves: impl ExactSizeIterator<Item = Summary>) -> Self {
        let first_leaf = leaves.len().next_power_of_two();
        let mut nodes = vec![Summary::NONE; first_leaf];
        nodes.extend(leaves);
        nodes.resize(2 * first_leaf, Summary::NONE);
        for node in (1..first_leaf).rev() {
            nodes[node] = nodes[2 * node].and(&nodes[2 * node + 1]);
        }
        Self(nodes)
    }

    #[inline(always)]
    pub fn total(&self) -> &Summary {
        &self.0[1]
    }

    pub fn leaves(&self) -> usize {
        self.0.len() / 2
    }

    pub fn set(&mut self, leaf: usize, summary: Summary) {
        let mut node = self.leaves() + leaf;
        self.0[node] = summary;
        while node > 1 {
            node /= 2;
            self.0[node] = self.0[2 * node].and(&self.0[2 * node + 1]);
        }
    }

    /// Walks down to a leaf, into the left of two halves wherever `lies_in` says so of it.
    pub fn descend(&self, mut lies_in: impl FnMut(&Summary) -> bool) -> usize {
        let mut node = 1;
        while node < self.leaves() {
            node = 2 * node + usize::from(!lies_in(&self.0[2 * node]));
        }
        node - self.leaves()
    }
}
