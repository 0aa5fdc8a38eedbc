//! The bytes of one key.
//!
//! ```text
//! header (4) | key and payload lengths (1+1 or 2+2) | deadline (0, 6 or 8) | key | payload
//! ```
//!
//! The header is six flag bits and the policy's [`Usage`]. The payload is the value itself, or
//! the index of a heap object. So a small key costs 6 bytes here, and 12 with a deadline. The top
//! bits of a long key length are the [`Generation`] of a dictionary that failed to shrink the value.

use std::num::NonZeroU8;
use std::ops::Range;

use super::heap::HeapIndex;
use super::slab::{MAX_SLOT_BYTES, VACANT};

const HEADER_BYTES: usize = 4;
const SHORT_DEADLINE: u32 = 1;
const LONG_DEADLINE: u32 = 2;
const DEADLINE_MASK: u32 = SHORT_DEADLINE | LONG_DEADLINE;
const LONG_LENGTHS: u32 = 4;
const FORM_SHIFT: u32 = 3;
const FORM_MASK: u32 = 3 << FORM_SHIFT;
/// See [`Database::begin_capture`](super::Database::begin_capture).
const EPOCH: u32 = 1 << 5;
const USAGE_SHIFT: u32 = 6;
const KEY_LEN_BITS: u32 = 12;
/// Six bytes of milliseconds reach the year 10889.
const SHORT_DEADLINE_BYTES: usize = 6;

/// Longer values live on the heap.
pub const MAX_INLINE_VALUE_BYTES: usize = 16 << 10;
/// Longer keys live on the heap, with their value.
pub const MAX_INLINE_KEY_BYTES: usize = 2 << 10;

const _: () = assert!(MAX_INLINE_KEY_BYTES + MAX_INLINE_VALUE_BYTES + 16 <= MAX_SLOT_BYTES);
const _: () = assert!(MAX_INLINE_KEY_BYTES < 1 << KEY_LEN_BITS);
// No record has both deadline flags, so none can be taken for a free slot.
const _: () = assert!(VACANT as u32 & DEADLINE_MASK == DEADLINE_MASK);

/// What the eviction policy remembers of a key, in 26 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage(pub(crate) u32);

/// Tells a shard's recent dictionaries apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation(NonZeroU8);

impl Default for Generation {
    fn default() -> Self {
        Self(NonZeroU8::MIN)
    }
}

impl Generation {
    pub fn next(self) -> Self {
        let next = (self.0.get() + 1) % (1 << (u16::BITS - KEY_LEN_BITS));
        NonZeroU8::new(next).map_or_else(Self::default, Self)
    }
}

/// What a record's payload is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    String = 0,
    HeapIndex = 1,
    Packed = 2,
    /// A compressed value, or the index of a heap object that has one. No value is that short.
    Compressed = 3,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub form: Form,
    pub epoch: bool,
    pub usage: Usage,
    pub deadline: Option<u64>,
    pub rejected_by: Option<Generation>,
    pub key: &'a [u8],
    pub payload: &'a [u8],
}

/// All of a record but its key and payload.
#[derive(Clone, Copy)]
pub struct Header {
    bits: u32,
    key_start: u8,
    key_len: u16,
    pub payload_len: u16,
    pub rejected_by: Option<Generation>,
    pub deadline: Option<u64>,
}

impl Header {
    #[inline(always)]
    pub fn read(slot: &[u8]) -> Self {
        // A slot is never shorter than the longest header, lengths and deadline together.
        let front: &[u8; 16] = slot.first_chunk().expect("slots hold 16 bytes or more");
        let bits = header(slot);
        let pair = |at: usize| u16::from_le_bytes([front[at], front[at + 1]]);
        let (key_len, mark, payload_len, lengths_end) = match bits & LONG_LENGTHS {
            0 => (front[4].into(), 0, front[5].into(), 6),
            _ => (pair(4) % (1 << KEY_LEN_BITS), pair(4) >> KEY_LEN_BITS, pair(6), 8),
        };
        let rejected_by = NonZeroU8::new(mark as u8).map(Generation);
        let stamp = || u64::from_le_bytes(*front[lengths_end..].first_chunk().expect("in range"));
        let (deadline, deadline_len) = match bits & DEADLINE_MASK {
            0 => (None, 0),
            SHORT_DEADLINE => {
                (Some(stamp() & low_bytes(SHORT_DEADLINE_BYTES)), SHORT_DEADLINE_BYTES)
            }
            _ => (Some(stamp()), 8),
        };
        let key_start = (lengths_end + deadline_len) as u8;
        Self { bits, key_start, key_len, payload_len, rejected_by, deadline }
    }

    #[inline(always)]
    pub fn form(self) -> Form {
        match (self.bits & FORM_MASK) >> FORM_SHIFT {
            0 => Form::String,
            1 => Form::HeapIndex,
            2 => Form::Packed,
            _ => Form::Compressed,
        }
    }

    #[inline(always)]
    pub fn usage(self) -> Usage {
        Usage(self.bits >> USAGE_SHIFT)
    }

    #[inline(always)]
    pub fn key(self) -> Range<usize> {
        let start = usize::from(self.key_start);
        start..start + usize::from(self.key_len)
    }

    #[inline(always)]
    pub fn payload(self) -> Range<usize> {
        self.key().end..self.key().end + usize::from(self.payload_len)
    }
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn read(slot: &'a [u8]) -> Self {
        Self::with_header(Header::read(slot), slot)
    }

    #[inline(always)]
    pub fn with_header(header: Header, slot: &'a [u8]) -> Self {
        let (payload, key) = (&slot[header.payload()], &slot[header.key()]);
        let (form, epoch) = (header.form(), header.bits & EPOCH != 0);
        let Header { deadline, rejected_by, .. } = header;
        Self { form, epoch, usage: header.usage(), deadline, rejected_by, key, payload }
    }

    #[inline]
    pub fn len(&self) -> usize {
        let marked_key_len = self.marked_key_len();
        record_len(marked_key_len, self.payload.len(), self.deadline) - marked_key_len
            + self.key.len()
    }

    #[inline(always)]
    pub fn is_on_heap(&self) -> bool {
        self.form == Form::HeapIndex
            || (self.form == Form::Compressed && self.payload.len() == size_of::<HeapIndex>())
    }

    #[inline(always)]
    fn marked_key_len(&self) -> usize {
        self.key.len() | usize::from(self.rejected_by.map_or(0, |by| by.0.get())) << KEY_LEN_BITS
    }

    #[inline]
    pub fn write(&self, slot: &mut [u8]) {
        let front: &mut [u8; 16] = slot.first_chunk_mut().expect("slots hold 16 bytes or more");
        let (key_len, payload_len) = (self.key.len(), self.payload.len());
        let (deadline_flag, deadline_len) = deadline_form(self.deadline);
        let stamp = self.deadline.unwrap_or(0).to_le_bytes();
        let mut header =
            self.usage.0 << USAGE_SHIFT | (self.form as u32) << FORM_SHIFT | deadline_flag;
        header |= u32::from(self.epoch) * EPOCH;
        // The deadline goes in at full width; the key and payload overwrite what is too much.
        let lengths_end = if has_long_lengths(self.marked_key_len(), payload_len) {
            header |= LONG_LENGTHS;
            front[4..6].copy_from_slice(&(self.marked_key_len() as u16).to_le_bytes());
            front[6..8].copy_from_slice(&(payload_len as u16).to_le_bytes());
            front[8..16].copy_from_slice(&stamp);
            8
        } else {
            front[4..6].copy_from_slice(&[key_len as u8, payload_len as u8]);
            front[6..14].copy_from_slice(&stamp);
            6
        };
        front[..HEADER_BYTES].copy_from_slice(&header.to_le_bytes());
        let (key, rest) = slot[lengths_end + deadline_len..].split_at_mut(key_len);
        key.copy_from_slice(self.key);
        rest[..payload_len].copy_from_slice(self.payload);
    }
}

#[inline]
pub fn record_len(key_len: usize, payload_len: usize, deadline: Option<u64>) -> usize {
    let lengths = if has_long_lengths(key_len, payload_len) { 4 } else { 2 };
    HEADER_BYTES + lengths + deadline_form(deadline).1 + key_len + payload_len
}

pub fn payload_mut(slot: &mut [u8]) -> &mut [u8] {
    let payload = Header::read(slot).payload();
    &mut slot[payload]
}

/// Replaces the deadline if the new one takes as many bytes as the old.
pub fn overwrite_deadline(slot: &mut [u8], deadline: Option<u64>) -> bool {
    let header = header(slot);
    let (flag, len) = deadline_form(deadline);
    let fits = header & DEADLINE_MASK == flag;
    if fits {
        let at = if header & LONG_LENGTHS == 0 { 6 } else { 8 };
        slot[at..at + len].copy_from_slice(&deadline.unwrap_or(0).to_le_bytes()[..len]);
    }
    fits
}

#[inline(always)]
pub fn usage(slot: &[u8]) -> Usage {
    Usage(header(slot) >> USAGE_SHIFT)
}

#[inline(always)]
pub fn set_usage(slot: &mut [u8], usage: Usage) {
    let flags = header(slot) & ((1 << USAGE_SHIFT) - 1);
    slot[..HEADER_BYTES].copy_from_slice(&(usage.0 << USAGE_SHIFT | flags).to_le_bytes());
}

/// Returns the epoch that it had.
#[inline(always)]
pub fn swap_epoch(slot: &mut [u8], epoch: bool) -> bool {
    let old = header(slot) & EPOCH != 0;
    if old != epoch {
        slot[0] ^= EPOCH as u8;
    }
    old
}

#[inline(always)]
fn header(slot: &[u8]) -> u32 {
    u32::from_le_bytes(*slot.first_chunk().expect("slots hold 16 bytes or more"))
}

#[inline(always)]
fn has_long_lengths(key_len: usize, payload_len: usize) -> bool {
    key_len.max(payload_len) > usize::from(u8::MAX)
}

#[inline(always)]
fn deadline_form(deadline: Option<u64>) -> (u32, usize) {
    match deadline {
        None => (0, 0),
        Some(at) if at <= low_bytes(SHORT_DEADLINE_BYTES) => (SHORT_DEADLINE, SHORT_DEADLINE_BYTES),
        Some(_) => (LONG_DEADLINE, 8),
    }
}

const fn low_bytes(count: usize) -> u64 {
    (1 << (8 * count)) - 1
}
