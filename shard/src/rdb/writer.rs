//! Writing lengths and strings. Nothing is compressed here, since a shard may be waiting.

use super::prefix;
use crate::types::packed::Element;

pub(super) const SPILLED_BYTES: usize = 256 << 10;
/// As in Redis, no shorter string is compressed.
const LONG_STRING_BYTES: usize = 21;

type Spill<'a> = &'a mut (dyn FnMut(&Encoded) + Send);

/// Bytes whose strings are yet to be compressed.
#[derive(Default)]
pub struct Encoded {
    pub(super) bytes: Vec<u8>,
    /// Where each string that is worth a try starts, in ascending order.
    pub(super) long_strings: Vec<usize>,
}

impl Encoded {
    pub(super) fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.long_strings)
    }
}

#[derive(Default)]
pub struct Writer<'a> {
    encoded: Encoded,
    notes_long_strings: bool,
    spill: Option<Spill<'a>>,
}

impl<'a> Writer<'a> {
    /// A writer for a [`Compressor`](super::Compressor). With `spill` it keeps only its latest bytes,
    /// and passes the others there.
    pub(super) fn for_compressor(spill: Option<Spill<'a>>) -> Self {
        Self { encoded: Encoded::default(), notes_long_strings: true, spill }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.encoded.bytes
    }

    pub(super) fn take(&mut self) -> Encoded {
        std::mem::take(&mut self.encoded)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.encoded.memory_bytes()
    }

    /// Shows `take` what has been written, if anything has, and forgets it.
    pub(super) fn drain(&mut self, take: impl FnOnce(&Encoded)) {
        if !self.is_empty() {
            take(&self.encoded);
            self.encoded.bytes.clear();
            self.encoded.long_strings.clear();
        }
    }

    pub fn len(&self) -> usize {
        self.encoded.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.encoded.bytes.is_empty()
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.encoded.bytes.push(byte);
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.encoded.bytes.extend_from_slice(bytes);
        if self.len() >= SPILLED_BYTES
            && let Some(spill) = self.spill.take()
        {
            self.drain(&mut *spill);
            self.spill = Some(spill);
        }
    }

    /// It never spills, so a string stays with its length.
    #[inline]
    pub fn length(&mut self, length: u64) {
        let (out, bytes) = (&mut self.encoded.bytes, length.to_be_bytes());
        let (first, rest) = match length {
            ..0x40 => return out.push(bytes[7]),
            0x40..0x4000 => (prefix::LENGTH_14 | bytes[6], &bytes[7..]),
            0x4000..=0xffff_ffff => (prefix::LENGTH_32, &bytes[4..]),
            _ => (prefix::LENGTH_64, &bytes[..]),
        };
        out.push(first);
        out.extend_from_slice(rest);
    }

    pub fn string(&mut self, text: &[u8]) {
        self.element(Element::of(text));
    }

    /// The string that an element spells.
    pub fn element(&mut self, element: Element) {
        match element {
            Element::Integer(value) if let Ok(value) = i8::try_from(value) => {
                self.prefixed(prefix::INTEGER_8, &value.to_le_bytes());
            }
            Element::Integer(value) if let Ok(value) = i16::try_from(value) => {
                self.prefixed(prefix::INTEGER_16, &value.to_le_bytes());
            }
            Element::Integer(value) if let Ok(value) = i32::try_from(value) => {
                self.prefixed(prefix::INTEGER_32, &value.to_le_bytes());
            }
            _ => self.text(element.text(&mut itoa::Buffer::new())),
        }
    }

    /// A string as its bytes, whatever they spell.
    #[inline]
    pub(super) fn text(&mut self, text: &[u8]) {
        if text.len() >= LONG_STRING_BYTES && self.notes_long_strings {
            self.encoded.long_strings.push(self.len());
        }
        self.length(text.len() as u64);
        self.bytes(text);
    }

    fn prefixed(&mut self, prefix: u8, bytes: &[u8]) {
        self.byte(prefix);
        self.bytes(bytes);
    }
}
