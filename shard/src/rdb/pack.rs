//! Writing collections in Redis's compact forms. Each is a string, which compresses as a whole.

use proto::DoubleText;

use super::Writer;
use super::compact::{Listpack, PACKED_NODE, PLAIN_NODE};
use crate::types::View;
use crate::types::hash::{self, Hash};
use crate::types::list::{End, List};
use crate::types::packed::{self, Element};
use crate::types::set::Set;
use crate::types::zset::{Scored, Zset};

/// Redis's default size for a list's node. A larger element is a plain node of its own.
const NODE_BYTES: usize = 8 << 10;

/// `packed` is a packed set of integers.
pub fn intset(packed: &[u8], out: &mut Writer) {
    const HEADER_BYTES: usize = 8;
    let set = View::<Set>::Packed(packed);
    let integer = |member| match member {
        Element::Integer(value) => value,
        Element::Bytes(_) => unreachable!("the set holds integers"),
    };
    let magnitude_bits = set.iter().map(integer).fold(0, |bits, value| bits | value.max(!value));
    let width = match magnitude_bits {
        ..0x8000 => 2,
        0x8000..0x8000_0000 => 4,
        _ => 8,
    };
    let mut bytes = Vec::with_capacity(HEADER_BYTES + set.len() * width + size_of::<i64>());
    bytes.extend([width as u32, set.len() as u32].into_iter().flat_map(u32::to_le_bytes));
    set.iter().for_each(|member| {
        // A copy of a fixed length needs no call.
        bytes.extend_from_slice(&integer(member).to_le_bytes());
        bytes.truncate(bytes.len() - (size_of::<i64>() - width));
    });
    out.text(&bytes);
}

/// A set or a hash that is a plain [sequence](packed) of its members, or of its names and values.
pub fn sequence(packed: &[u8], out: &mut Writer) {
    let mut listpack = Listpack::for_packed(packed.len());
    for element in packed::iter(packed) {
        listpack.push(element);
    }
    out.text(&listpack.finish());
}

/// No field has a deadline, though one may have had.
pub fn hash(packed: &[u8], out: &mut Writer) {
    if !hash::has_deadlines(packed) {
        return sequence(packed, out);
    }
    let mut listpack = Listpack::for_packed(packed.len());
    View::<Hash>::Packed(packed).iter().for_each(|field| {
        listpack.push(field.name);
        listpack.push(field.value);
    });
    out.text(&listpack.finish());
}

pub fn zset(packed: &[u8], out: &mut Writer) {
    /// Up to here, Redis too writes a whole score as an integer.
    const MAX_WHOLE: f64 = (1u64 << 62) as f64;
    let (zset, mut listpack) = (View::<Zset>::Packed(packed), Listpack::for_packed(packed.len()));
    for Scored { member, score } in zset.range(0..zset.len()) {
        listpack.push(member);
        if score.abs() <= MAX_WHOLE && score as i64 as f64 == score {
            listpack.push(Element::Integer(score as i64));
        } else {
            listpack.push(Element::of(&DoubleText::new(score)));
        }
    }
    out.text(&listpack.finish());
}

pub fn list(list: View<List>, out: &mut Writer) {
    let (lens, packed_bytes) = match list {
        View::Packed(packed) => (vec![list.len()], packed.len()),
        View::Large(_) => (node_lens(list), NODE_BYTES),
    };
    out.length(lens.len() as u64);
    let mut elements = list.iter(End::Left);
    for len in lens {
        let first = elements.next().expect("no node is empty");
        if len == 1 && size(first) > NODE_BYTES {
            out.length(PLAIN_NODE);
            out.element(first);
            continue;
        }
        let mut node = Listpack::for_packed(packed_bytes);
        node.push(first);
        for _ in 1..len {
            let Some(element) = elements.next() else { break };
            node.push(element);
        }
        out.length(PACKED_NODE);
        out.text(&node.finish());
    }
}

/// How many elements go in each node.
fn node_lens(list: View<List>) -> Vec<usize> {
    let (mut lens, mut room) = (Vec::new(), 0);
    for bytes in list.iter(End::Left).map(size) {
        match lens.last_mut() {
            Some(len) if bytes <= room => *len += 1,
            _ => {
                lens.push(1);
                room = NODE_BYTES;
            }
        }
        room = room.saturating_sub(bytes);
    }
    lens
}

/// About the bytes that an element takes in a listpack.
#[inline]
fn size(element: Element) -> usize {
    2 + match element {
        Element::Integer(value) => (value.unsigned_abs() | 1).ilog2() as usize / 8 + 1,
        Element::Bytes(text) => text.len(),
    }
}
