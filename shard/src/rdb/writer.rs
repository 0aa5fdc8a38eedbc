//! Writing lengths and strings. Nothing is compressed, since the shard waits meanwhile.

use super::prefix;
use crate::types::packed::Element;

pub(super) const SPILLED_BYTES: usize = 256 << 10;

type Spill<'a> = &'a mut (dyn FnMut(&[u8]) + Send);

#[derive(Default)]
pub struct Writer<'a> {
    bytes: Vec<u8>,
    spill: Option<Spill<'a>>,
}

impl<'a> Writer<'a> {
    /// It keeps only its latest bytes, and passes the others to `spill`.
    pub(super) fn spilling(spill: Spill<'a>) -> Self {
        Self { bytes: Vec::new(), spill: Some(spill) }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() >= SPILLED_BYTES
            && let Some(spill) = &mut self.spill
        {
            spill(&self.bytes);
            self.bytes.clear();
        }
    }

    pub fn length(&mut self, length: u64) {
        let bytes = length.to_be_bytes();
        match length {
            ..0x40 => self.byte(bytes[7]),
            0x40..0x4000 => self.prefixed(prefix::LENGTH_14 | bytes[6], &bytes[7..]),
            0x4000..=0xffff_ffff => self.prefixed(prefix::LENGTH_32, &bytes[4..]),
            _ => self.prefixed(prefix::LENGTH_64, &bytes),
        }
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
            _ => {
                let digits = &mut itoa::Buffer::new();
                let text = element.text(digits);
                self.length(text.len() as u64);
                self.bytes(text);
            }
        }
    }

    fn prefixed(&mut self, prefix: u8, bytes: &[u8]) {
        self.byte(prefix);
        self.bytes(bytes);
    }
}
