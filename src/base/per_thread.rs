//! One value for each shard thread, of which more can start while others read.

use std::ops::Index;
use std::sync::OnceLock;

use shard::MAX_SHARDS;

/// It only grows: a thread whose shard is no longer in use keeps its place.
pub struct PerThread<T>(Box<[OnceLock<T>; MAX_SHARDS]>);

impl<T> PerThread<T> {
    /// Only the thread that starts the others calls this.
    pub fn push(&self, value: T) {
        assert!(self.0[self.len()].set(value).is_ok(), "one thread adds the values");
    }

    pub fn len(&self) -> usize {
        self.0.partition_point(|slot| slot.get().is_some())
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.iter().map_while(OnceLock::get)
    }
}

impl<T> Default for PerThread<T> {
    fn default() -> Self {
        Self(Box::new([const { OnceLock::new() }; MAX_SHARDS]))
    }
}

impl<T> Index<usize> for PerThread<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, thread: usize) -> &T {
        self.0[thread].get().expect("a thread's values are added before it starts")
    }
}
