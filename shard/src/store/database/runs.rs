//! A database's keys by size, as they lie in the slab and on the heap.

use super::Database;
use crate::store::slab::{Handle, VACANT};
use crate::value::Entry;

/// Places for keys of one size. Some may hold none. It is stale after any change to the database.
#[derive(Clone, Copy)]
pub struct Run {
    /// What each key takes. For a value on the heap, that leaves out its record.
    pub bytes: usize,
    pub len: usize,
    start: Start,
}

#[derive(Clone, Copy)]
enum Start {
    Slab(Handle),
    Heap(usize),
}

impl Database {
    /// Every key is in exactly one run.
    pub fn visit_runs(&self, mut visit: impl FnMut(Run)) {
        for (place, bytes) in self.records.heap.sizes() {
            visit(Run { bytes, len: 1, start: Start::Heap(place) });
        }
        let slab = &self.records.slab;
        slab.visit_runs(|first, bytes, len| visit(Run { bytes, len, start: Start::Slab(first) }));
    }

    /// The key at one place of a run, expired or not.
    pub fn entry_in_run(&self, run: Run, index: usize) -> Option<Entry<'_>> {
        let records = &self.records;
        let handle = match run.start {
            Start::Slab(first) => Some(first.after(index)).filter(|&it| {
                records.slab.get(it)[0] != VACANT && records.heap_index(it).is_none()
            }),
            Start::Heap(place) => {
                let (index, hash) = records.heap.owner(place);
                let probe = self.table.probe(hash);
                let mut handles = probe.matches().map(|(_, handle)| handle);
                handles.find(|&handle| records.heap_index(handle) == Some(index))
            }
        };
        handle.map(|handle| records.entry(handle))
    }
}
