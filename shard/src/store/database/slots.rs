//! A database's keys by hash slot, for a node of a cluster.
//!
//! The index exists only while it is wanted. It is built a segment at a time while the keys change:
//! those that the pass has covered are kept up to date, and the rest are met later as they then are.

use std::collections::BTreeSet;

use proto::{SLOT_COUNT, key_slot};

use super::{Database, hash_key};
use crate::store::slab::Handle;
use crate::store::table::{Coverage, Hash};

/// How much an index knows of each slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SlotDetail {
    /// Its [`SlotTotals`], which take no memory for a key.
    Totals,
    /// Its keys as well, for about 16 bytes each.
    Keys,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotTotals {
    /// With those that have expired and wait to be reclaimed.
    pub keys: usize,
    pub bytes: usize,
}

pub(super) struct SlotIndex {
    totals: Vec<SlotTotals>,
    /// For each slot, or empty. A hash finds its key in the table wherever the record has moved.
    hashes: Vec<BTreeSet<u64>>,
    coverage: Coverage,
}

impl SlotIndex {
    fn new(detail: SlotDetail) -> Self {
        Self {
            totals: vec![SlotTotals::default(); SLOT_COUNT],
            hashes: vec![BTreeSet::new(); if detail == SlotDetail::Keys { SLOT_COUNT } else { 0 }],
            coverage: Coverage::default(),
        }
    }

    fn has(&self, detail: SlotDetail) -> bool {
        detail == SlotDetail::Totals || !self.hashes.is_empty()
    }

    fn add(&mut self, slot: usize, hash: Hash, bytes: usize) {
        self.totals[slot].keys += 1;
        self.totals[slot].bytes += bytes;
        if let Some(hashes) = self.hashes.get_mut(slot) {
            hashes.insert(hash.0);
        }
    }

    fn remove(&mut self, slot: usize, hash: Hash, bytes: usize) {
        self.totals[slot].keys -= 1;
        self.totals[slot].bytes -= bytes;
        if let Some(hashes) = self.hashes.get_mut(slot) {
            hashes.remove(&hash.0);
        }
    }
}

impl Database {
    pub fn has_slot_index(&self, detail: SlotDetail) -> bool {
        self.slots.as_ref().is_some_and(|index| index.has(detail) && index.coverage.is_whole())
    }

    /// Adds one segment's keys to an index with at least this detail, unless that is complete.
    pub fn extend_slot_index(&mut self, detail: SlotDetail) {
        self.slots.take_if(|index| !index.has(detail));
        let index = self.slots.get_or_insert_with(|| Box::new(SlotIndex::new(detail)));
        let Some((segment, wider)) = self.table.segment_beyond(index.coverage) else { return };
        let handles = || self.table.segment_entries(segment).map(|(_, handle)| handle);
        handles().for_each(|handle| self.records.slab.prefetch_header(handle));
        for entry in handles().map(|handle| self.records.entry(handle)) {
            let hash = hash_key(&self.hasher, entry.key);
            // The segment may have merged with one that was covered.
            if !index.coverage.includes(hash) {
                index.add(key_slot(entry.key).into(), hash, entry.bytes);
            }
        }
        index.coverage = wider;
    }

    /// Forgets this detail and any finer one. Returns what is slow to free.
    pub fn drop_slot_index(&mut self, detail: SlotDetail) -> Vec<BTreeSet<u64>> {
        let hashes = self.slots.as_mut().map(|index| std::mem::take(&mut index.hashes));
        self.slots.take_if(|_| detail == SlotDetail::Totals);
        hashes.unwrap_or_default()
    }

    /// The index must be complete.
    pub fn slot_totals(&self, slot: u16) -> SlotTotals {
        self.slots.as_ref().map(|index| index.totals[usize::from(slot)]).unwrap_or_default()
    }

    /// The index must be complete, with [`SlotDetail::Keys`].
    pub fn slot_keys(&self, slot: u16) -> impl Iterator<Item = &[u8]> {
        let hashes = self.slots.iter().flat_map(move |index| &index.hashes[usize::from(slot)]);
        hashes.flat_map(move |&hash| {
            let probe = self.table.probe(Hash(hash));
            let mut keys = probe.matches().map(|(_, handle)| self.records.entry(handle).key);
            keys.find(|key| hash_key(&self.hasher, key).0 == hash && key_slot(key) == slot)
        })
    }

    /// Follows a record that has just been counted, or is about to be uncounted.
    #[inline(always)]
    pub(super) fn update_slot_index(&mut self, handle: Handle, is_counted: bool) {
        if self.slots.is_some() {
            self.follow_in_slot_index(handle, is_counted);
        }
    }

    #[cold]
    #[inline(never)]
    fn follow_in_slot_index(&mut self, handle: Handle, is_counted: bool) {
        let entry = self.records.entry(handle);
        let hash = hash_key(&self.hasher, entry.key);
        if let Some(index) = self.slots.as_mut().filter(|index| index.coverage.includes(hash)) {
            let change = if is_counted { SlotIndex::add } else { SlotIndex::remove };
            change(index, key_slot(entry.key).into(), hash, entry.bytes);
        }
    }

    pub(super) fn audit_slot_index(&self) {
        let Some(index) = &self.slots else { return };
        let detail =
            if index.has(SlotDetail::Keys) { SlotDetail::Keys } else { SlotDetail::Totals };
        let mut recount = SlotIndex::new(detail);
        let segments = 0..self.table.segment_count();
        for (_, handle) in segments.flat_map(|segment| self.table.segment_entries(segment)) {
            let entry = self.records.entry(handle);
            let hash = hash_key(&self.hasher, entry.key);
            if index.coverage.includes(hash) {
                recount.add(key_slot(entry.key).into(), hash, entry.bytes);
            }
        }
        assert!(recount.totals == index.totals && recount.hashes == index.hashes);
    }
}
