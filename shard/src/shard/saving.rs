//! A shard's part of a snapshot: its keys as they were when the snapshot began, in RDB.

use super::Shard;
use crate::rdb::{Image, Piece};
use crate::store::Database;

/// Present while a snapshot is under way.
#[derive(Default)]
pub(super) struct Saving {
    /// Databases that were flushed before they were saved. They no longer count against the budget.
    pub flushed: Vec<Database>,
}

impl Shard {
    /// The previous snapshot must have run to its end.
    pub fn begin_snapshot(&mut self, keeps_expired: bool) {
        let horizon = if keeps_expired { 0 } else { self.now };
        for (number, database) in self.databases.iter_mut() {
            database.begin_capture(Image::new(number, horizon));
        }
        self.saving = Some(Saving::default());
    }

    #[inline]
    pub fn is_saving(&self) -> bool {
        self.saving.is_some()
    }

    /// The size of the flushed databases that are kept for the snapshot.
    pub fn flushed_bytes(&self) -> usize {
        self.saving.iter().flat_map(|saving| &saving.flushed).map(Database::used_bytes).sum()
    }

    /// Saves some tens of microseconds' worth of keys. Returns false if all are saved.
    pub fn snapshot_step(&mut self) -> bool {
        self.captured_databases().any(Database::capture_step)
    }

    /// How much has been saved and waits to be taken. Writes add to it too.
    pub fn saved_bytes(&mut self) -> usize {
        self.captured_databases().filter_map(Database::image).map(|image| image.bytes()).sum()
    }

    /// Bytes that go into the file one after another.
    pub fn take_saved(&mut self) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let images = self.captured_databases().filter_map(Database::image);
        images.for_each(|image| image.drain_into(&mut pieces));
        pieces
    }

    /// Nothing more is saved. The remaining steps are still needed, but are quicker.
    pub fn abandon_snapshot(&mut self) {
        self.captured_databases().for_each(Database::abandon_image);
    }

    /// Follows the last [`snapshot_step`](Self::snapshot_step) and the taking of its bytes.
    pub fn end_snapshot(&mut self) {
        self.captured_databases().for_each(Database::end_capture);
        if let Some(Saving { flushed }) = self.saving.take()
            && !flushed.is_empty()
        {
            self.garbage.push(Box::new(flushed));
        }
    }

    /// Takes a database out of the shard, and returns it unless a snapshot still needs it.
    pub(super) fn remove_database(&mut self, number: usize) -> Option<Database> {
        let database = self.databases.remove(number)?;
        match &mut self.saving {
            Some(saving) if database.is_captured() => saving.flushed.push(database),
            _ => return Some(database),
        }
        None
    }

    fn captured_databases(&mut self) -> impl Iterator<Item = &mut Database> {
        let flushed = self.saving.iter_mut().flat_map(|saving| &mut saving.flushed);
        flushed.chain(self.databases.iter_mut().map(|(_, database)| database))
    }
}
