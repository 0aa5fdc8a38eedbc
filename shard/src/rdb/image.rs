//! Keys on their way into an RDB file.

use std::sync::Arc;

use proto::Blob;

use super::file::opcode;
use super::writer::Encoded;
use super::{Compressor, Form, Lesson, SharedCollection, Writer, encode};
use crate::compress::LongString;
use crate::evict::Historian;
use crate::{Entry, Text};

/// A collection this large is shared with the snapshot, and encoded by whoever writes that.
const SHARED_BYTES: usize = 256 << 10;

/// Bytes of an image. Large values are shared with their keys, not copied.
pub enum Piece {
    Encoded(Encoded),
    String(Blob),
    Compressed(LongString),
    Collection(Box<SharedCollection>),
}

impl Piece {
    pub(crate) fn of_lesson(lesson: &Lesson) -> Self {
        let mut writer = Writer::for_compressor(None);
        lesson.write(&mut writer);
        Self::Encoded(writer.take())
    }

    /// The memory that only this keeps.
    pub fn own_bytes(&self) -> usize {
        match self {
            Self::Encoded(encoded) => encoded.memory_bytes(),
            Self::String(blob) | Self::Compressed(LongString { stored: blob, .. }) => {
                if Arc::strong_count(blob) == 1 {
                    blob.len()
                } else {
                    0
                }
            }
            Self::Collection(shared) => shared.own_bytes(),
        }
    }

    /// Passes the bytes to `out`, a few at a time.
    pub fn write(&self, compressor: &mut Compressor, mut out: impl FnMut(&[u8]) + Send) {
        match self {
            Self::Encoded(encoded) => compressor.write_encoded(encoded, &mut out),
            Self::String(text) => compressor.write_string(text, &mut out),
            Self::Compressed(long) => compressor.write_string(&long.expand(), &mut out),
            Self::Collection(shared) => {
                let mut spill = |encoded: &Encoded| compressor.write_encoded(encoded, &mut out);
                let mut writer = Writer::for_compressor(Some(&mut spill));
                shared.encode(&mut writer);
                let rest = writer.take();
                spill(&rest);
            }
        }
    }
}

/// Some keys of one database. Images can go into a file in any order.
pub struct Image {
    db: usize,
    /// Keys with an earlier deadline are left out.
    horizon: u64,
    historian: Option<Arc<Historian>>,
    /// What comes before `open`.
    pieces: Vec<Piece>,
    piece_bytes: usize,
    open: Writer<'static>,
}

impl Image {
    pub fn new(db: usize, horizon: u64, historian: Option<Arc<Historian>>) -> Self {
        Self {
            db,
            horizon,
            historian,
            pieces: Vec::new(),
            piece_bytes: 0,
            open: Writer::for_compressor(None),
        }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.piece_bytes + self.open.memory_bytes()
    }

    #[inline]
    pub fn add(&mut self, entry @ Entry { value, bytes, .. }: Entry) {
        if !self.begin(entry) {
            return;
        }
        if let Ok(Text::Shared(blob)) = value.string() {
            self.push(blob.len(), Piece::String(blob.clone()));
        } else if bytes >= SHARED_BYTES
            && let Some(shared) = SharedCollection::of(value)
        {
            self.push(bytes, Piece::Collection(shared.into()));
        } else {
            encode(value, &mut self.open);
        }
    }

    /// [`add`](Self::add) for a string that whoever writes the image is to expand.
    pub fn add_compressed(&mut self, entry: Entry, long: LongString) {
        if self.begin(entry) {
            self.push(long.stored.len(), Piece::Compressed(long));
        }
    }

    /// Writes all that comes before the value. Returns false if the key is left out.
    #[inline]
    fn begin(&mut self, Entry { key, value, deadline, usage, .. }: Entry) -> bool {
        if deadline.is_some_and(|deadline| deadline < self.horizon) {
            return false;
        }
        if self.bytes() == 0 {
            self.open.select(self.db);
        }
        if let Some(deadline) = deadline {
            self.open.byte(opcode::DEADLINE_MS);
            self.open.bytes(&deadline.to_le_bytes());
        }
        if let Some(historian) = &self.historian {
            historian.history(usage).write(&mut self.open);
        }
        self.open.byte(Form::of(value) as u8);
        self.open.string(key);
        true
    }

    /// Moves what has been added so far to the end of `out`.
    pub fn drain_into(&mut self, out: &mut Vec<Piece>) {
        self.close_piece();
        self.piece_bytes = 0;
        out.append(&mut self.pieces);
    }

    fn push(&mut self, bytes: usize, piece: Piece) {
        self.close_piece();
        self.piece_bytes += bytes;
        self.pieces.push(piece);
    }

    fn close_piece(&mut self) {
        if !self.open.is_empty() {
            self.piece_bytes += self.open.memory_bytes();
            self.pieces.push(Piece::Encoded(self.open.take()));
        }
    }
}
