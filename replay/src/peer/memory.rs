//! What Redis 8.8 and Valkey 9.1 count as `used_memory`: 64-bit builds with jemalloc, at their
//! default settings. The figures were measured with `MEMORY USAGE` and `INFO`.

use shard::types::hash::Hash;
use shard::types::list::{End, List};
use shard::types::packed::Element;
use shard::types::set::Set;
use shard::types::stream::{Id, Stream};
use shard::types::zset::Zset;
use shard::{Entry, Value};

use super::Peer;
use crate::request::value_bytes;

/// The latency histogram that each command gets when it is first run.
pub const HISTOGRAM_BYTES: f64 = 24_688.0;
/// A large collection's members are taken to be like the first so many.
const SAMPLED_MEMBERS: usize = 32;
const OBJECT_BYTES: usize = 16;
const POINTER_BYTES: usize = 8;
const LISTPACK_HEADER_BYTES: usize = 7;
const LIST_NODE_BYTES: usize = 8 << 10;
const STREAM_NODE_BYTES: usize = 4 << 10;
const STREAM_NODE_ENTRIES: usize = 100;

impl Peer {
    /// What a node takes with no keys, once it has a few clients.
    pub(super) fn idle_bytes(self, is_cluster: bool) -> u64 {
        match (self, is_cluster) {
            (Self::Redis, false) => 830_000,
            (Self::Redis, true) => 2_450_000,
            (Self::Valkey, false) => 1_020_000,
            (Self::Valkey, true) => 2_920_000,
        }
    }

    /// What the table of a cluster's slot takes beyond any other table.
    pub(super) fn slot_bytes(self) -> f64 {
        if self == Self::Redis { 56.0 } else { 24.0 }
    }

    /// Everything but the key's places in the tables.
    pub(crate) fn key_bytes(self, Entry { key, value, deadline, .. }: Entry) -> u64 {
        let object = OBJECT_BYTES + deadline.map_or(0, |_| 8) + 1 + string_bytes(key.len());
        let bytes = match value.string() {
            Ok(text) if proto::parse_i64(&text).is_some() => allocated(object),
            Ok(_) => {
                let len = value_bytes(value) as usize;
                // A short string shares its key's allocation, and in Valkey needs no pointer there.
                match (self, object + len + 4) {
                    (Self::Redis, embedded @ ..=64) => allocated(embedded),
                    (Self::Valkey, embedded @ ..=136) => allocated(embedded - POINTER_BYTES),
                    _ => allocated(object) + allocated(string_bytes(len)),
                }
            }
            Err(_) => allocated(object) + self.collection_bytes(value),
        };
        bytes as u64
    }

    fn collection_bytes(self, value: Value) -> usize {
        let len = member_count(value).unwrap_or(0);
        let table = || Table::holding(self, len as f64).bytes(self) as usize;
        let is_packed = matches!(value, Value::Packed(_));
        if let Ok(hash) = value.collection::<Hash>() {
            let pairs = hash.iter().map(|field| [field.name, field.value]);
            let entry = |[name, value]: [Element; 2]| {
                allocated(string_bytes(text_len(name)) + 4 + text_len(value))
            };
            match is_packed {
                true => listpack(total(pairs, len, |pair| pair.map(packed_bytes).iter().sum())),
                false => table() + total(pairs, len, entry),
            }
        } else if let Ok(set) = value.collection::<Set>() {
            let width = |member| match member {
                Element::Integer(number) if i16::try_from(number).is_ok() => 2,
                Element::Integer(number) if i32::try_from(number).is_ok() => 4,
                _ => 8,
            };
            match value.encoding_name() {
                "intset" => allocated(8 + len * set.iter().map(width).max().unwrap_or(0)),
                _ if is_packed => listpack(total(set.iter(), len, packed_bytes)),
                _ => table() + total(set.iter(), len, |it| allocated(string_bytes(text_len(it)))),
            }
        } else if let Ok(zset) = value.collection::<Zset>() {
            let score = |score: f64| match score.fract() == 0.0 {
                true => packed_bytes(Element::Integer(score as i64)),
                false => score.to_string().len() + 2,
            };
            // Three nodes of a skip list in four have one level, and the rest 2⅓ on average.
            let node = |name| {
                let bytes = 32 + string_bytes(text_len(name));
                (3 * allocated(bytes) + allocated(bytes + 21)) / 4
            };
            match is_packed {
                true => listpack(total(zset.iter(), len, |it| {
                    packed_bytes(it.member) + score(it.score)
                })),
                false => 700 + table() + total(zset.iter(), len, |it| node(it.member)),
            }
        } else if let Ok(list) = value.collection::<List>() {
            let bytes = total(list.iter(End::Left), len, packed_bytes);
            let each = bytes.div_ceil(len.max(1)).max(1);
            let per_node = ((LIST_NODE_BYTES - LISTPACK_HEADER_BYTES) / each).max(1);
            let node = |elements| if elements > 0 { 40 + listpack(elements * each) } else { 0 };
            match len <= per_node {
                true => listpack(bytes),
                false => 40 + len / per_node * node(per_node) + node(len % per_node),
            }
        } else {
            let entries = stream(value).into_iter().flat_map(|stream| stream.log.after(Id::MIN));
            let bytes = total(entries, len, |entry| {
                9 + entry.fields().map(|[_, value]| packed_bytes(value)).sum::<usize>()
            });
            let each = bytes.div_ceil(len.max(1)).max(1);
            let per_node = (STREAM_NODE_BYTES / each).clamp(1, STREAM_NODE_ENTRIES);
            // The last node is allocated whole before it fills.
            let full_nodes = len.saturating_sub(1) / per_node;
            250 + listpack(each).max(STREAM_NODE_BYTES)
                + full_nodes * (50 + listpack(per_node * each))
        }
    }

    /// The entries that a table has room for before it doubles, for each bucket.
    fn bucket_entries(self) -> f64 {
        if self == Self::Redis { 1.0 } else { 7.0 }
    }

    fn bucket_bytes(self) -> f64 {
        if self == Self::Redis { 8.0 } else { 64.0 }
    }
}

/// The size of a hash table, without its entries' own allocations.
#[derive(Clone, Copy, Default)]
pub struct Table {
    /// It is fractional when each key of a sample stands for several.
    len: f64,
    buckets: f64,
}

impl Table {
    const HEADER_BYTES: f64 = 88.0;

    fn holding(peer: Peer, len: f64) -> Self {
        let least = if peer == Peer::Redis { 4 } else { 1 };
        let buckets = ((len / peer.bucket_entries()).ceil() as u64).next_power_of_two().max(least);
        Self { len, buckets: buckets as f64 }
    }

    /// Adds entries, or with a negative number removes them. A table does not double into more than
    /// the `spare_bytes` that the limit leaves, until it is very crowded.
    pub fn change(&mut self, peer: Peer, entries: f64, spare_bytes: u64) {
        self.len += entries;
        let (fitting, load) =
            (Self::holding(peer, self.len), self.len / peer.bucket_entries() / self.buckets);
        let has_room = fitting.buckets * peer.bucket_bytes() <= spare_bytes as f64;
        let most_load = if peer == Peer::Redis { 1.618 } else { 5.0 };
        if self.len < 0.5 {
            *self = Self::default();
        } else if load < 0.125 || load > most_load || (load > 1.0 && has_room) {
            *self = fitting;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.buckets == 0.0
    }

    pub fn bytes(&self, peer: Peer) -> f64 {
        if self.is_empty() {
            return 0.0;
        }
        let load = self.len / self.buckets;
        let overflow = match peer {
            // Every entry but the last of its chain has a link.
            Peer::Redis => 16.0 * (self.len - self.buckets * (1.0 - (-load).exp())),
            // A full bucket gives up one of its 7 places to point at another.
            Peer::Valkey => 64.0 * self.buckets * ((load - 4.5) / 6.0).max(load / 64.0),
        };
        Self::HEADER_BYTES + self.buckets * peer.bucket_bytes() + overflow
    }
}

/// `None` for a string.
pub fn member_count(value: Value) -> Option<usize> {
    (value.collection::<Hash>().map(|hash| hash.len()))
        .or(value.collection::<Set>().map(|set| set.len()))
        .or(value.collection::<Zset>().map(|zset| zset.len()))
        .or(value.collection::<List>().map(|list| list.len()))
        .ok()
        .or(stream(value).map(|stream| stream.log.len()))
}

fn stream(value: Value<'_>) -> Option<&Stream> {
    value.collection::<Stream>().ok()?.large()
}

/// The sum of `bytes` over `len` members.
fn total<T>(members: impl Iterator<Item = T>, len: usize, bytes: impl Fn(T) -> usize) -> usize {
    let sum: usize = members.take(SAMPLED_MEMBERS).map(bytes).sum();
    sum * len / len.clamp(1, SAMPLED_MEMBERS)
}

/// jemalloc's size class: steps of 8 up to 64, and then four to each doubling.
fn allocated(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(8))
}

/// With its header and its final NUL.
fn string_bytes(len: usize) -> usize {
    len + match len {
        ..32 => 2,
        32..253 => 4,
        253..65531 => 6,
        _ => 10,
    }
}

fn listpack(element_bytes: usize) -> usize {
    allocated(LISTPACK_HEADER_BYTES + element_bytes)
}

/// In a listpack, with the lengths before and after it.
fn packed_bytes(element: Element) -> usize {
    match element.normal() {
        Element::Integer(0..128) => 2,
        Element::Integer(-4096..4096) => 3,
        Element::Integer(-0x8000..0x8000) => 4,
        Element::Integer(-0x80_0000..0x80_0000) => 5,
        Element::Integer(-0x8000_0000..0x8000_0000) => 6,
        Element::Integer(_) => 10,
        Element::Bytes(bytes) => match bytes.len() {
            len @ ..64 => len + 2,
            len @ 64..126 => len + 3,
            len @ 126..4096 => len + 4,
            len => len + 7,
        },
    }
}

fn text_len(element: Element) -> usize {
    element.text(&mut itoa::Buffer::new()).len()
}
