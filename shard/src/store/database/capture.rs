//! Writing out a database as it was at one moment, while it goes on changing.
//!
//! Every record has an epoch bit, which at rest equals the database's. A capture flips the
//! database's, and so marks all records as unsaved at once. A walk through the table saves them and
//! flips their bits, and whatever changes a record first does the same for that one. So a capture
//! must run to its end even if nobody wants it any more.

use super::Database;
use crate::Value;
use crate::prefetch::prefetch_bytes;
use crate::rdb::{Image, Piece};
use crate::store::record;
use crate::store::slab::Handle;
use crate::store::table::ScanCursor;

/// A step of the walk ends early once it has written this much.
const BYTES_PER_STEP: usize = 64 << 10;

pub(super) struct Capture {
    /// Absent once it has been abandoned.
    image: Option<Image>,
    /// Absent once the walk is done.
    cursor: Option<ScanCursor>,
    /// Where a compressed value is on its way into the image.
    expanded: Vec<u8>,
}

impl Database {
    pub fn begin_capture(&mut self, image: Image) {
        assert!(self.capture.is_none(), "one bit serves one capture at a time");
        self.epoch = !self.epoch;
        let cursor = Some(ScanCursor::default());
        self.capture = Some(Box::new(Capture { image: Some(image), cursor, expanded: Vec::new() }));
    }

    /// Whether the walk of a capture has further to go.
    #[inline]
    pub fn has_unsaved_keys(&self) -> bool {
        self.capture.as_ref().is_some_and(|capture| capture.cursor.is_some())
    }

    /// What has been saved and not yet taken away.
    #[inline]
    pub fn saved_bytes(&self) -> usize {
        self.capture.as_ref().and_then(|capture| capture.image.as_ref()).map_or(0, Image::bytes)
    }

    pub fn take_saved(&mut self, out: &mut Vec<Piece>) {
        if let Some(Capture { image: Some(image), .. }) = self.capture.as_deref_mut() {
            image.drain_into(out);
        }
    }

    pub fn abandon_image(&mut self) {
        self.capture.iter_mut().for_each(|capture| capture.image = None);
    }

    /// The walk must be done.
    pub fn end_capture(&mut self) {
        self.capture = None;
    }

    /// Saves about one segment's records.
    pub fn capture_step(&mut self) {
        let Some(cursor) = self.capture.as_ref().and_then(|capture| capture.cursor) else {
            return;
        };
        let mut handles = Vec::with_capacity(1024);
        let next = self.table.scan(cursor, usize::MAX, |handle| handles.push(handle));
        let enough = self.saved_bytes() + BYTES_PER_STEP;
        const LOOKAHEAD: usize = 16;
        handles
            .iter()
            .take(LOOKAHEAD)
            .for_each(|&handle| self.records.slab.prefetch_header(handle));
        for (index, &handle) in handles.iter().enumerate() {
            if self.saved_bytes() >= enough {
                return;
            }
            if let Some(&ahead) = handles.get(index + LOOKAHEAD) {
                prefetch_bytes(self.records.slab.get(ahead));
            }
            self.save_if_unsaved(handle);
        }
        self.capture.iter_mut().for_each(|capture| capture.cursor = next);
    }

    /// Comes before every change to a record, other than to its usage or its place.
    #[inline(always)]
    pub(super) fn preserve(&mut self, handle: Handle) {
        if self.capture.is_some() {
            self.save_if_unsaved(handle);
        }
    }

    #[inline(never)]
    fn save_if_unsaved(&mut self, handle: Handle) {
        if record::swap_epoch(self.records.slab.get_mut(handle), self.epoch) == self.epoch {
            return;
        }
        let mut entry = self.records.entry(handle);
        let long = matches!(entry.value, Value::Compressed(_)).then(|| self.long_string_at(handle));
        let Some(Capture { image: Some(image), expanded, .. }) = self.capture.as_deref_mut() else {
            return;
        };
        if let Some(long) = long.flatten() {
            return image.add_compressed(entry, long);
        }
        if let Value::Compressed(value) = entry.value {
            entry.value = self.dictionaries.expand(value, expanded);
        }
        image.add(entry);
    }
}
