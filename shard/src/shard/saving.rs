//! A shard's part of a snapshot: its keys as they were when the snapshot began, in RDB.

use std::sync::Arc;

use super::Shard;
use crate::rdb::{Image, Lesson, Piece};
use crate::store::Database;

/// Present while a snapshot is under way.
#[derive(Default)]
pub(super) struct Saving {
    /// Databases that were flushed before they were saved. They no longer count against the budget.
    flushed: Vec<Database>,
    flushed_bytes: usize,
    /// What has been saved of those, and of the policy.
    pieces: Vec<Piece>,
    piece_bytes: usize,
}

impl Saving {
    fn drain(&mut self, database: &mut Database) {
        self.piece_bytes += database.saved_bytes();
        database.take_saved(&mut self.pieces);
    }
}

impl Shard {
    /// The previous snapshot must have run to its end.
    pub fn begin_snapshot(&mut self, keeps_expired: bool) {
        let horizon = if keeps_expired { 0 } else { self.now };
        let historian = self.tracker.historian().map(Arc::new);
        self.databases.change_all(|db, database| {
            database.begin_capture(Image::new(db, horizon, historian.clone()));
        });
        let numbers = self.tracker.lesson().filter(|_| self.databases.key_count() > 0);
        let lesson =
            numbers.map(|numbers| Piece::of_lesson(&Lesson { shard: self.number(), numbers }));
        let piece_bytes = lesson.as_ref().map_or(0, Piece::own_bytes);
        self.saving =
            Some(Saving { pieces: Vec::from_iter(lesson), piece_bytes, ..Saving::default() });
    }

    #[inline]
    pub fn is_saving(&self) -> bool {
        self.saving.is_some()
    }

    /// The size of the flushed databases that are kept for the snapshot.
    pub fn flushed_bytes(&self) -> usize {
        self.saving.as_ref().map_or(0, |saving| saving.flushed_bytes)
    }

    /// Saves some tens of microseconds' worth of keys. Returns false if all are saved.
    pub fn snapshot_step(&mut self) -> bool {
        let Some(saving) = &mut self.saving else { return false };
        let Some(mut flushed) = saving.flushed.pop() else {
            let unsaved = self.databases.find(|summary| summary.has_unsaved_keys);
            return unsaved.map(|db| self.databases.change(db, Database::capture_step)).is_some();
        };
        flushed.capture_step();
        saving.drain(&mut flushed);
        if flushed.has_unsaved_keys() {
            saving.flushed.push(flushed);
        } else {
            saving.flushed_bytes -= flushed.used_bytes();
            self.garbage.add_unbounded(flushed.used_bytes(), flushed);
        }
        true
    }

    /// How much has been saved and waits to be taken. Writes add to it too.
    pub fn saved_bytes(&self) -> usize {
        self.saving.as_ref().map_or(0, |of| of.piece_bytes + self.databases.summary().saved_bytes)
    }

    /// Bytes that go into the file one after another.
    pub fn take_saved(&mut self) -> Vec<Piece> {
        let Some(saving) = &mut self.saving else { return Vec::new() };
        while let Some(db) = self.databases.find(|summary| summary.saved_bytes > 0) {
            self.databases.change(db, |database| saving.drain(database));
        }
        saving.piece_bytes = 0;
        std::mem::take(&mut saving.pieces)
    }

    /// Nothing more is saved. The remaining steps are still needed, but are quicker.
    pub fn abandon_snapshot(&mut self) {
        if let Some(saving) = &mut self.saving {
            self.garbage
                .add_unbounded(saving.flushed_bytes + saving.piece_bytes, std::mem::take(saving));
            self.databases.change_all(|_, database| database.abandon_image());
        }
    }

    /// Follows the last [`snapshot_step`](Self::snapshot_step) and the taking of its bytes.
    pub fn end_snapshot(&mut self) {
        self.databases.change_all(|_, database| database.end_capture());
        self.saving = None;
    }

    /// Takes a database out of the shard, and returns it unless a snapshot still needs it.
    pub(super) fn remove_database(&mut self, number: usize) -> Option<Database> {
        let mut database = self.databases.remove(number)?;
        let Some(saving) = &mut self.saving else { return Some(database) };
        saving.drain(&mut database);
        if !database.has_unsaved_keys() {
            return Some(database);
        }
        saving.flushed_bytes += database.used_bytes();
        saving.flushed.push(database);
        None
    }
}
