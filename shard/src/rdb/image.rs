//! Keys on their way into an RDB file.

use std::sync::Arc;

use proto::Blob;

use super::file::opcode;
use super::{Form, Writer, encode};
use crate::{Entry, Text};

/// Some keys of one database. Images can go into a file in any order.
pub struct Image {
    db: usize,
    /// Keys with an earlier deadline are left out.
    horizon: u64,
    /// What comes before `open`. A large string is a piece of its own, shared and not copied.
    pieces: Vec<Blob>,
    piece_bytes: usize,
    open: Writer,
}

impl Image {
    pub fn new(db: usize, horizon: u64) -> Self {
        Self { db, horizon, pieces: Vec::new(), piece_bytes: 0, open: Writer::default() }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.piece_bytes + self.open.len()
    }

    #[inline]
    pub fn add(&mut self, Entry { key, value, deadline, .. }: Entry) {
        if deadline.is_some_and(|deadline| deadline < self.horizon) {
            return;
        }
        if self.bytes() == 0 {
            self.open.select(self.db);
        }
        if let Some(deadline) = deadline {
            self.open.byte(opcode::DEADLINE_MS);
            self.open.bytes(&deadline.to_le_bytes());
        }
        self.open.byte(Form::of(value) as u8);
        self.open.string(key);
        if let Ok(Text::Shared(blob)) = value.string() {
            self.open.length(blob.len() as u64);
            self.close_piece();
            self.piece_bytes += blob.len();
            self.pieces.push(blob.clone());
        } else {
            encode(value, &mut self.open);
        }
    }

    /// Moves what has been added so far to the end of `out`.
    pub fn drain_into(&mut self, out: &mut Vec<Blob>) {
        self.close_piece();
        self.piece_bytes = 0;
        out.append(&mut self.pieces);
    }

    fn close_piece(&mut self) {
        if !self.open.is_empty() {
            self.piece_bytes += self.open.len();
            self.pieces.push(Arc::new(std::mem::take(&mut self.open).into_bytes()));
        }
    }
}
