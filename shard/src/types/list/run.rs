//! Elements in one run of bytes that can be read from either end.
//!
//! Each is [packed](crate::types::packed), and followed by its packed length: seven bits a byte,
//! to be read backwards, the top bit saying that there is more.

use super::End;
use crate::types::packed::{Element, Encoded};

/// An element about to be written into a run.
pub struct Framed<'a> {
    encoded: Encoded<'a>,
    pub bytes: usize,
}

impl<'a> Framed<'a> {
    #[inline]
    pub fn new(element: &'a [u8]) -> Self {
        Self::of(Element::of(element))
    }

    /// The element is [normal](Element::normal).
    #[inline]
    pub fn of(element: Element<'a>) -> Self {
        let encoded = element.encode();
        Self { bytes: framed(encoded.bytes()), encoded }
    }

    /// Fills `space`, which is exactly as long as it.
    #[inline]
    pub fn write(&self, space: &mut [u8]) {
        let (element, trailer) = space.split_at_mut(self.encoded.bytes());
        self.encoded.write(element);
        let mut rest = element.len();
        for byte in trailer.iter_mut().rev() {
            *byte = (rest & 0x7f) as u8 | u8::from(rest > 0x7f) << 7;
            rest >>= 7;
        }
    }
}

/// What an element takes with its trailer.
#[inline(always)]
fn framed(element_bytes: usize) -> usize {
    element_bytes + if element_bytes < 0x80 { 1 } else { element_bytes.ilog2() as usize / 7 + 1 }
}

#[inline(always)]
fn start_of_last(run: &[u8]) -> usize {
    let (mut end, mut bytes, mut shift) = (run.len() - 1, 0, 0);
    while run[end] >= 0x80 {
        bytes |= usize::from(run[end] & 0x7f) << shift;
        (end, shift) = (end - 1, shift + 7);
    }
    end - (bytes | usize::from(run[end]) << shift)
}

#[derive(Clone, Copy, Default)]
pub struct Run<'a> {
    pub bytes: &'a [u8],
    pub len: usize,
}

impl<'a> Run<'a> {
    #[inline(always)]
    pub fn pop(&mut self, end: End) -> Option<Element<'a>> {
        self.len = self.len.checked_sub(1)?;
        match end {
            End::Left => {
                let (element, bytes) = Element::read(self.bytes);
                self.bytes = &self.bytes[framed(bytes)..];
                Some(element)
            }
            End::Right => {
                let (rest, last) = self.bytes.split_at(start_of_last(self.bytes));
                self.bytes = rest;
                Some(Element::read(last).0)
            }
        }
    }

    /// The first `index` elements and the others, found from the nearer end.
    #[inline]
    pub fn split(self, index: usize) -> (Self, Self) {
        let offset = if index <= self.len / 2 {
            (0..index).fold(0, |start, _| start + framed(Element::len_at(&self.bytes[start..])))
        } else {
            (index..self.len).fold(self.bytes.len(), |end, _| start_of_last(&self.bytes[..end]))
        };
        let (left, right) = self.bytes.split_at(offset);
        (Self { bytes: left, len: index }, Self { bytes: right, len: self.len - index })
    }

    /// What is left once `count` elements are taken from one end.
    #[inline]
    pub fn without(self, end: End, count: usize) -> Self {
        match end {
            End::Left => self.split(count).1,
            End::Right => self.split(self.len - count).0,
        }
    }

    /// The runs between the first `limit` elements from one end that equal `unwanted`, in list
    /// order. Empty if none does.
    pub fn around(self, unwanted: Element, end: End, limit: usize) -> Vec<Self> {
        let mut pieces = Vec::new();
        let (mut piece, mut rest) = (self, self);
        while pieces.len() < limit {
            let before = rest;
            let Some(element) = rest.pop(end) else { break };
            if element == unwanted {
                let bytes = match end {
                    End::Left => &piece.bytes[..piece.bytes.len() - before.bytes.len()],
                    End::Right => &piece.bytes[before.bytes.len()..],
                };
                pieces.push(Self { bytes, len: piece.len - before.len });
                piece = rest;
            }
        }
        if !pieces.is_empty() {
            pieces.push(piece);
        }
        if end == End::Right {
            pieces.reverse();
        }
        pieces
    }
}
