//! A compressed value, and the two halves of a dictionary that make and read one.
//!
//! ```text
//! header (3 or 4) | length (2) | frame | length (2) | frame | ... | last frame
//! ```
//!
//! The header has the value's length, its type, and the slot that its dictionary has in its
//! database. Each frame is [`BLOCK_BYTES`] of the value in Zstandard's format, with no magic number,
//! checksum, dictionary id or size. These bytes never leave the process, and none come from outside.

use std::cell::RefCell;
use std::sync::Arc;

use proto::Blob;
use zstd::zstd_safe::{self, CCtx, CDict, CParameter, DCtx, DDict, DParameter, FrameFormat};

use crate::Value;
use crate::types::Kind;

/// A shorter value cannot save much more than the header and a frame cost.
pub const MIN_VALUE_BYTES: usize = 64;
/// A longer string is a [`LongString`]. Expanding it at once would take more than a slice of work.
pub const MAX_SHORT_BYTES: usize = 1 << LENGTH_BITS;
/// A command that reads a value needs all of it, and takes about a millisecond for each megabyte.
pub const MAX_VALUE_BYTES: usize = 8 << 20;
/// Up to this size Zstandard reads a dictionary's tables in place, instead of copying them.
pub const BLOCK_BYTES: usize = 16 << 10;
/// How many dictionaries a database can have in use.
pub const DICTIONARY_SLOTS: usize = 1 << SLOT_BITS;
pub(super) const LEVEL: i32 = 3;

const HEADER_BYTES: usize = 3;
const LENGTH_BITS: u32 = 19;
const KIND_BITS: u32 = 3;
const SLOT_BITS: u32 = 2;
/// Stands where a collection has its [`Kind`].
const STRING: u8 = (1 << KIND_BITS) - 1;
/// Stands there too, and says that one more byte has the top of the length.
const LONG_STRING: u8 = STRING - 1;
/// How much of a long result is moved to memory of its own size at a time.
const TRIMMED_BYTES: usize = 8 * BLOCK_BYTES;
/// A result is kept only if it saves this share of the value.
pub const LEAST_SAVED_SHARE: usize = 8;

const _: () = assert!(LENGTH_BITS + KIND_BITS + SLOT_BITS == 8 * HEADER_BYTES as u32);

thread_local! {
    /// It belongs to the thread because a database expands values for a snapshot, away from its shard.
    static DECODER: RefCell<DCtx<'static>> = RefCell::new({
        let mut context = DCtx::create();
        context.set_parameter(DParameter::Format(FrameFormat::Magicless)).expect("a known format");
        context
    });
}

/// A compressed value, borrowed from its database.
#[derive(Clone, Copy)]
pub struct Compressed<'a>(pub(crate) &'a [u8]);

impl Compressed<'_> {
    /// The length of the value itself.
    pub fn raw_len(self) -> usize {
        let top = if self.is_long() { usize::from(self.0[HEADER_BYTES]) } else { 0 };
        (top << LENGTH_BITS | self.field(0, LENGTH_BITS)) + 1
    }

    pub(crate) fn is_long(self) -> bool {
        self.field(LENGTH_BITS, KIND_BITS) == LONG_STRING.into()
    }

    /// `None` for a string.
    pub fn kind(self) -> Option<Kind> {
        Kind::from_repr(self.field(LENGTH_BITS, KIND_BITS) as u8)
    }

    /// The value that has these bytes, which must be this one's.
    pub(crate) fn as_value(self, bytes: &[u8]) -> Value<'_> {
        if self.kind().is_some() { Value::Packed(bytes) } else { Value::Inline(bytes) }
    }

    pub(crate) fn saved_bytes(self) -> usize {
        self.raw_len() - self.0.len()
    }

    pub(crate) fn slot(self) -> usize {
        self.field(LENGTH_BITS + KIND_BITS, SLOT_BITS)
    }

    fn field(self, shift: u32, bits: u32) -> usize {
        let header = u32::from_le_bytes([self.0[0], self.0[1], self.0[2], 0]);
        (header >> shift) as usize % (1 << bits)
    }
}

/// What it takes to read values. It never changes, and whatever has such a value holds on to it.
pub struct Dictionary(DDict<'static>);

impl Dictionary {
    pub fn bytes(&self) -> usize {
        self.0.sizeof()
    }

    /// What a thread needs for expanding values, whatever their dictionaries.
    pub fn decoder_bytes() -> usize {
        DECODER.with_borrow(DCtx::sizeof)
    }

    /// Replaces the contents of `out` by a value that was compressed with this dictionary.
    pub fn expand(&self, value: Compressed, out: &mut Vec<u8>) {
        let mut offset = 0;
        while self.expand_block(value, &mut offset, out) {}
    }

    /// Expands the frame at `offset`, which starts at 0. Returns whether there is another.
    #[inline]
    fn expand_block(&self, value: Compressed, offset: &mut usize, out: &mut Vec<u8>) -> bool {
        // With this much to spare, the decoder copies in wide steps to the very end.
        const SLACK_BYTES: usize = 64;
        let len = value.raw_len();
        if *offset == 0 {
            *offset = header_bytes(len);
            out.clear();
            out.reserve_exact(len + SLACK_BYTES);
        }
        let (frame, is_last) = match value.0[*offset..] {
            [low, high, ref rest @ ..] if len - out.len() > BLOCK_BYTES => {
                (&rest[..u16::from_le_bytes([low, high]).into()], false)
            }
            ref last => (last, true),
        };
        *offset += 2 + frame.len();
        DECODER
            .with_borrow_mut(|decoder| {
                decoder.decompress_using_ddict(&mut at_end(out), frame, &self.0)
            })
            .expect("a value is expanded with the dictionary that compressed it");
        assert_eq!(is_last, out.len() == len);
        !is_last
    }
}

fn header_bytes(raw_len: usize) -> usize {
    HEADER_BYTES + usize::from(raw_len > MAX_SHORT_BYTES)
}

/// A long compressed string that is shared with its key, so that it can be expanded a block at a
/// time, or on another thread.
pub struct LongString {
    pub(crate) stored: Blob,
    pub(crate) dictionary: Arc<Dictionary>,
}

impl LongString {
    pub(crate) fn is(&self, other: &Self) -> bool {
        // Equal blobs at one address are not compared, and one that was in a record is short.
        Arc::ptr_eq(&self.dictionary, &other.dictionary) && self.stored == other.stored
    }

    pub(crate) fn expand(&self) -> Vec<u8> {
        let mut text = Vec::new();
        self.dictionary.expand(Compressed(&self.stored), &mut text);
        text
    }

    /// Adds a block to `text`. `offset` starts at 0. Returns whether there is another.
    pub(crate) fn expand_block(&self, offset: &mut usize, text: &mut Vec<u8>) -> bool {
        self.dictionary.expand_block(Compressed(&self.stored), offset, text)
    }
}

/// What it takes to compress values with one dictionary.
pub struct Encoder {
    context: CCtx<'static>,
    tables: CDict<'static>,
    dictionary: Arc<Dictionary>,
    bytes: usize,
}

impl Encoder {
    /// From a dictionary in Zstandard's format. An empty one stands for none.
    pub fn new(trained: &[u8]) -> Self {
        Self::with(CDict::create(trained, LEVEL), Dictionary(DDict::create(trained)).into())
    }

    /// Another one for the same dictionary, for another thread.
    pub fn fork(&self) -> impl FnOnce() -> Self + Send + use<> {
        let (tables, dictionary) = (self.tables.clone(), self.dictionary.clone());
        || Self::with(tables, dictionary)
    }

    fn with(tables: CDict<'static>, dictionary: Arc<Dictionary>) -> Self {
        let mut context = CCtx::create();
        for parameter in [
            CParameter::Format(FrameFormat::Magicless),
            CParameter::ContentSizeFlag(false),
            CParameter::DictIdFlag(false),
        ] {
            context.set_parameter(parameter).expect("a known parameter");
        }
        context.ref_cdict(&tables).expect("no frame is under way");
        let mut encoder = Self { context, tables, dictionary, bytes: 0 };
        // The context grows with its input, so a whole block shows the most that it can take.
        encoder.advance(&[0; BLOCK_BYTES], &mut Encoding::default());
        encoder.bytes =
            encoder.context.sizeof() + encoder.tables.sizeof() + encoder.dictionary.bytes();
        encoder
    }

    pub fn dictionary(&self) -> &Arc<Dictionary> {
        &self.dictionary
    }

    /// The memory that it takes, with its dictionary.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Compresses the next block of `value`. Returns whether there is more work that is worth doing.
    pub fn advance(&mut self, value: &[u8], encoding: &mut Encoding) -> bool {
        let Encoding { bytes, consumed, dictionary, .. } = encoding;
        let is_long = value.len() > MAX_SHORT_BYTES;
        if is_long && *consumed == value.len() {
            return encoding.trim();
        }
        if *consumed == 0 {
            bytes.clear();
            // Growing would copy all that is there in one go.
            bytes.reserve_exact(if is_long { value.len() } else { 0 });
            bytes.resize(header_bytes(value.len()), 0);
            *dictionary = Some(self.dictionary.clone());
        }
        assert!(dictionary.as_ref().is_some_and(|first| Arc::ptr_eq(first, &self.dictionary)));
        let block = &value[*consumed..value.len().min(*consumed + BLOCK_BYTES)];
        *consumed += block.len();
        let (start, is_last) = (bytes.len(), *consumed == value.len());
        bytes.resize(start + if is_last { 0 } else { 2 }, 0);
        bytes.reserve(zstd_safe::compress_bound(block.len()));
        let len = self.context.compress2(&mut at_end(bytes), block).expect("there is room for it");
        if !is_last {
            bytes[start..][..2].copy_from_slice(&(len as u16).to_le_bytes());
        }
        (is_long || !is_last) && (*consumed < 4 * BLOCK_BYTES || encoding.saves_enough())
    }

    /// What `value` would take, compressed or left as it is.
    pub fn stored_len(&mut self, value: &[u8], encoding: &mut Encoding) -> usize {
        encoding.restart();
        while self.advance(value, encoding) {}
        encoding.len_if_worth_keeping(value.len()).unwrap_or(value.len())
    }
}

/// A value as far as it has been compressed.
#[derive(Default)]
pub struct Encoding {
    bytes: Vec<u8>,
    consumed: usize,
    /// The start of a long result, in memory that is just large enough for all of it.
    trimmed: Vec<u8>,
    dictionary: Option<Arc<Dictionary>>,
}

impl Encoding {
    /// Makes it ready for another value.
    pub fn restart(&mut self) {
        (self.consumed, self.dictionary) = (0, None);
        if self.bytes.capacity() > 2 * BLOCK_BYTES {
            *self = Self::default();
        }
    }

    /// Its length, if it is all of a value of `raw_len` bytes and saves enough of those.
    pub fn len_if_worth_keeping(&self, raw_len: usize) -> Option<usize> {
        (self.consumed == raw_len && self.saves_enough()).then_some(self.bytes.len())
    }

    /// Returns whether there is more to move.
    fn trim(&mut self) -> bool {
        let rest = &self.bytes[self.trimmed.len()..];
        self.trimmed.reserve_exact(rest.len());
        self.trimmed.extend_from_slice(&rest[..rest.len().min(TRIMMED_BYTES)]);
        if rest.len() > TRIMMED_BYTES {
            return true;
        }
        self.bytes = std::mem::take(&mut self.trimmed);
        false
    }

    /// The [sealed](Self::seal) value, for the heap.
    pub fn take(&mut self) -> Blob {
        let is_long = self.consumed > MAX_SHORT_BYTES;
        Blob::new(if is_long { std::mem::take(&mut self.bytes) } else { self.bytes.clone() })
    }

    /// The finished value. `slot_of` gives its dictionary a place in the database that will hold it.
    pub fn seal(
        &mut self,
        kind: Option<Kind>,
        slot_of: impl FnOnce(&Arc<Dictionary>) -> Option<usize>,
    ) -> Option<Compressed<'_>> {
        assert!(self.consumed <= MAX_VALUE_BYTES);
        let slot = slot_of(self.dictionary.as_ref()?)?;
        let string = if self.consumed > MAX_SHORT_BYTES { LONG_STRING } else { STRING };
        let kind = usize::from(kind.map_or(string, |kind| kind as u8));
        let (top, low) =
            ((self.consumed - 1) >> LENGTH_BITS, (self.consumed - 1) % MAX_SHORT_BYTES);
        let header = ((top << SLOT_BITS | slot) << KIND_BITS | kind) << LENGTH_BITS | low;
        let len = header_bytes(self.consumed);
        self.bytes[..len].copy_from_slice(&header.to_le_bytes()[..len]);
        Some(Compressed(&self.bytes))
    }

    fn saves_enough(&self) -> bool {
        self.bytes.len() <= self.consumed - self.consumed / LEAST_SAVED_SHARE
    }
}

/// Lets Zstandard write into a vector's spare capacity.
fn at_end(bytes: &mut Vec<u8>) -> std::io::Cursor<&mut Vec<u8>> {
    let end = bytes.len() as u64;
    let mut cursor = std::io::Cursor::new(bytes);
    cursor.set_position(end);
    cursor
}
