//! Values, as commands see and store them.

use std::any::Any;
use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::sync::Arc;

use proto::{Args, Blob, Reply, parse_i64};

use crate::command::{Error, Result};
use crate::compress::Compressed;
use crate::store::{MAX_INLINE_VALUE_BYTES, Usage};
use crate::types::hash::{self, Hash};
use crate::types::set::{self, Set};
use crate::types::{AnyCollection, Collection, Kind, Owned, Shape, View};

/// A key with everything stored about it.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: Value<'a>,
    /// Unix milliseconds. The key is gone once the time is past this.
    pub deadline: Option<u64>,
    pub usage: Usage,
    /// What the key and its value count against the budget, apart from the table.
    pub bytes: usize,
}

/// What is known of a key without a look at its value's contents.
#[derive(Clone, Copy)]
pub struct Metadata {
    /// What `TYPE` says.
    pub type_name: &'static str,
    pub deadline: Option<u64>,
    pub usage: Usage,
    pub bytes: usize,
}

impl From<Entry<'_>> for Metadata {
    #[inline]
    fn from(Entry { value, deadline, usage, bytes, .. }: Entry) -> Self {
        Self { type_name: value.type_name(), deadline, usage, bytes }
    }
}

/// A value borrowed from the keyspace.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// A string short enough to live in its record.
    Inline(&'a [u8]),
    /// A small collection, followed by its [`Kind`].
    Packed(&'a [u8]),
    Heap(&'a Object),
    /// A string or a small collection that tells only its type and its length. A scan may show one,
    /// but a lookup expands it.
    Compressed(Compressed<'a>),
}

impl<'a> Value<'a> {
    /// `None` for a string.
    pub fn kind(self) -> Option<Kind> {
        match self {
            Self::Packed([.., kind]) => Kind::from_repr(*kind),
            Self::Heap(Object::Collection(large)) => Some(large.kind()),
            Self::Compressed(value) => value.kind(),
            _ => None,
        }
    }

    /// What `TYPE` says.
    pub fn type_name(self) -> &'static str {
        self.kind().map_or("string", Kind::into)
    }

    /// What `OBJECT ENCODING` says: the encoding that Redis documents for such a value.
    pub fn encoding_name(self) -> &'static str {
        const MAX_EMBEDDED_BYTES: usize = 44;
        match self.string() {
            Ok(text) if parse_i64(&text).is_some() => "int",
            Ok(text) if text.len() <= MAX_EMBEDDED_BYTES => "embstr",
            Ok(_) => "raw",
            Err(_) if let Self::Heap(Object::Collection(large)) = self => large.encoding(),
            Err(_) => match (self.collection::<Set>(), self.as_hash()) {
                (Ok(Shape::Packed(bytes)), _) if set::is_integers(bytes) => "intset",
                (_, Some(Shape::Packed(bytes))) if hash::has_long_text(bytes) => Hash::ENCODING,
                (_, Some(Shape::Packed(bytes))) if hash::has_deadlines(bytes) => "listpackex",
                _ => "listpack",
            },
        }
    }

    /// The length to admit for storing this value under another key.
    pub fn bytes(self) -> usize {
        match self {
            Self::Inline(bytes) | Self::Packed(bytes) => bytes.len(),
            Self::Heap(object) => object.bytes(),
            Self::Compressed(value) => value.raw_len(),
        }
    }

    /// The value as a string, or `WRONGTYPE`.
    #[inline]
    pub fn string(self) -> Result<Text<'a>> {
        match self {
            Self::Inline(bytes) => Ok(Text::Inline(bytes)),
            Self::Heap(Object::String(blob)) => Ok(Text::Shared(blob)),
            _ => Err(Error::WRONG_TYPE),
        }
    }

    /// The value as a collection of one type, or `WRONGTYPE`.
    #[inline]
    pub fn collection<T: Collection>(self) -> Result<View<'a, T>> {
        let view = match self {
            Self::Packed([bytes @ .., kind]) if *kind == T::KIND as u8 => {
                Some(Shape::Packed(bytes))
            }
            Self::Heap(Object::Collection(large)) => {
                (&**large as &dyn Any).downcast_ref().map(Shape::Large)
            }
            _ => None,
        };
        view.ok_or(Error::WRONG_TYPE)
    }

    #[inline]
    pub(crate) fn as_hash(self) -> Option<View<'a, Hash>> {
        self.collection().ok()
    }

    pub fn to_stored(self) -> Stored<'static> {
        self.as_stored().into_owned()
    }

    /// A copy that borrows what it can.
    pub fn as_stored(self) -> Stored<'a> {
        match self {
            Self::Inline(bytes) => Stored::Inline(bytes.into()),
            Self::Packed(bytes) => Stored::Packed(bytes.into()),
            Self::Heap(object) => Stored::Heap(object.clone()),
            Self::Compressed(_) => unreachable!("a lookup expands its value"),
        }
    }
}

/// A string borrowed from the keyspace.
#[derive(Clone, Copy)]
pub enum Text<'a> {
    Inline(&'a [u8]),
    Shared(&'a Blob),
}

impl<'a> Text<'a> {
    /// Like dereferencing, but the result outlives this copy of `Text`.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Inline(bytes) => bytes,
            Self::Shared(blob) => blob,
        }
    }

    /// Replies with the string, without copying a large one.
    #[inline(always)]
    pub fn reply(self, out: &mut Reply) {
        match self {
            Self::Inline(bytes) => out.bulk_inlined(bytes),
            Self::Shared(blob) => out.blob(blob, 0..blob.len()),
        }
    }

    #[inline]
    pub fn reply_range(self, range: Range<usize>, out: &mut Reply) {
        match self {
            Self::Inline(bytes) => out.bulk(&bytes[range]),
            Self::Shared(blob) => out.blob(blob, range),
        }
    }

    /// The string, free of the keyspace, without copying a large one.
    pub fn to_blob(self) -> Blob {
        match self {
            Self::Inline(bytes) => Arc::new(bytes.to_vec()),
            Self::Shared(blob) => blob.clone(),
        }
    }

    /// The capacity that the string has once it is padded to `min_len`. One that grows on the
    /// heap gets an eighth to spare, so appending is linear overall.
    pub(crate) fn padded_capacity(self, min_len: usize) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len().max(min_len),
            Self::Shared(blob) if min_len <= blob.capacity() => blob.capacity(),
            Self::Shared(blob) => min_len + blob.len() / 8,
        }
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes()
    }
}

/// A value that lives on the heap.
#[derive(Clone)]
pub enum Object {
    String(Blob),
    Collection(Box<dyn AnyCollection>),
    /// A packed collection that is too long for a record, or whose key is.
    Packed(Box<[u8]>),
    /// The same for a compressed value.
    Compressed(Blob),
}

impl Object {
    /// What stands in for an object while it is out being changed. It allocates nothing.
    pub(crate) fn placeholder() -> Self {
        Self::Packed(Box::default())
    }

    #[inline]
    pub(crate) fn as_value(&self) -> Value<'_> {
        match self {
            Self::Packed(bytes) => Value::Packed(bytes),
            Self::Compressed(bytes) => Value::Compressed(Compressed(bytes)),
            _ => Value::Heap(self),
        }
    }

    #[inline]
    pub(crate) fn is_fragmented(&self) -> bool {
        matches!(self, Self::Collection(large) if large.is_fragmented())
    }

    /// Whether freeing it takes longer than handing it to another thread.
    pub(crate) fn is_slow_to_free(&self) -> bool {
        match self {
            Self::Collection(large) => large.bytes() >= 64 << 10,
            _ => self.bytes() >= 2 << 20,
        }
    }

    /// What it counts against the budget. O(1).
    #[inline]
    pub fn bytes(&self) -> usize {
        const BLOB_BYTES: usize = size_of::<(Vec<u8>, usize, usize)>();
        match self {
            Self::String(blob) => resident_bytes(blob.capacity()) + BLOB_BYTES,
            Self::Compressed(blob) => blob.capacity() + BLOB_BYTES,
            Self::Collection(large) => large.bytes(),
            Self::Packed(bytes) => bytes.len(),
        }
    }
}

/// A value on its way into the keyspace.
pub enum Stored<'a> {
    /// A string. It goes to the heap after all if it is too long for a record.
    Inline(Cow<'a, [u8]>),
    /// A small collection, followed by its [`Kind`].
    Packed(Cow<'a, [u8]>),
    Heap(Object),
}

impl<'a> Stored<'a> {
    /// A request's argument as a string, without copying a large one.
    #[inline]
    pub fn argument(args: Args<'a>, index: usize) -> Self {
        match args.blob(index) {
            Some(blob) => Self::Heap(Object::String(blob.clone())),
            None => args.at(index).into(),
        }
    }

    #[inline(always)]
    pub fn as_value(&self) -> Value<'_> {
        match self {
            Self::Inline(bytes) => Value::Inline(bytes),
            Self::Packed(bytes) => Value::Packed(bytes),
            Self::Heap(object) => object.as_value(),
        }
    }

    pub fn into_owned(self) -> Stored<'static> {
        match self {
            Self::Inline(bytes) => Stored::Inline(bytes.into_owned().into()),
            Self::Packed(bytes) => Stored::Packed(bytes.into_owned().into()),
            Self::Heap(object) => Stored::Heap(object),
        }
    }

    pub(crate) fn into_object(self) -> Object {
        match self {
            Self::Inline(bytes) => Object::String(Arc::new(bytes.into_owned())),
            Self::Packed(bytes) => Object::Packed(bytes.into()),
            Self::Heap(object) => object,
        }
    }
}

impl<'a> From<&'a [u8]> for Stored<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self::Inline(bytes.into())
    }
}

impl<T: Collection> From<Owned<T>> for Stored<'_> {
    fn from(collection: Owned<T>) -> Self {
        match collection {
            Shape::Packed(mut bytes) => {
                bytes.push(T::KIND as u8);
                Self::Packed(bytes.into())
            }
            Shape::Large(large) => Self::Heap(Object::Collection(large)),
        }
    }
}

impl From<Vec<u8>> for Stored<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Inline(bytes.into())
    }
}

/// What a string on the heap takes: whole pages, once it is large enough to have pages of its own.
#[inline]
pub(crate) fn resident_bytes(capacity: usize) -> usize {
    const PAGE_BYTES: usize = 4096;
    if capacity <= MAX_INLINE_VALUE_BYTES {
        capacity
    } else {
        capacity.saturating_add(PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES
    }
}
