//! Reading a value. An empty collection, a repeated member or a NaN score makes it corrupt.

use super::compact::Layout::{Listpack, Ziplist};
use super::compact::{Elements, Layout, PACKED_NODE, PLAIN_NODE};
use super::{Error, Form, Limit, Reader, Result, ensure, stream, unpack, zipmap};
use crate::types::hash::{Hash, MAX_DEADLINE};
use crate::types::list::List;
use crate::types::packed::Element;
use crate::types::set::Set;
use crate::types::sieve::Sieve;
use crate::types::zset::{Builder, Scored, Zset};
use crate::types::{Collection, Owned};
use crate::{Deadline, Stored};

/// Hashes, sets and sorted sets number their members in 32 bits. No compact form can hold as many.
const MAX_MEMBERS: u64 = u32::MAX as u64 - 1;

/// Hash fields that have expired are kept, for the shard to expire.
pub fn decode<'a>(form: Form, input: &mut Reader<'a>) -> Result<Stored<'a>> {
    match form {
        Form::String => input.string().map(Stored::Inline),
        Form::List | Form::ListZiplist | Form::ListZiplists | Form::ListListpacks => {
            filled(list(form, input)?)
        }
        Form::Set => filled(set(input)?),
        Form::SetIntset => filled(intset(input)?),
        Form::SetListpack => filled(compact_set(input)?),
        Form::Zset => filled(zset(input, |input| input.array().map(f64::from_le_bytes))?),
        Form::ZsetWithTextScores => filled(zset(input, text_score)?),
        Form::ZsetZiplist => filled(compact_zset(Ziplist, input)?),
        Form::ZsetListpack => filled(compact_zset(Listpack, input)?),
        Form::Hash | Form::HashWithDeadlines | Form::ValkeyHashWithDeadlines => {
            filled(hash(form, input)?)
        }
        Form::HashZipmap => filled(zipmap_hash(input)?),
        Form::HashZiplist | Form::HashListpack | Form::HashListpackWithDeadlines => {
            filled(compact_hash(form, input)?)
        }
        Form::Stream
        | Form::StreamWithCounters
        | Form::StreamWithActiveTimes
        | Form::StreamWithProducers
        | Form::StreamWithNacks => filled(Owned::Large(stream::read(form, input)?.into())),
    }
}

fn filled<T: Collection>(collection: Owned<T>) -> Result<Stored<'static>> {
    ensure(!collection.is_spent()).map(|()| collection.into())
}

fn member_count(input: &mut Reader) -> Result<u64> {
    let count = input.length()?;
    if count <= MAX_MEMBERS { Ok(count) } else { Err(Error::TooManyMembers(count)) }
}

#[inline]
fn check_size<T: Collection>(collection: &Owned<T>, limit: Limit) -> Result {
    match collection {
        Owned::Packed(_) => Ok(()),
        Owned::Large(large) => limit.check(large.heap_bytes()),
    }
}

/// Calls `take` until it has taken all the elements.
fn take_all(mut elements: Elements, mut take: impl FnMut(&mut Elements) -> Result) -> Result {
    while elements.has_more()? {
        take(&mut elements)?;
    }
    Ok(())
}

fn list(form: Form, input: &mut Reader) -> Result<Owned<List>> {
    let (mut list, limit) = (Owned::<List>::default(), input.limit);
    let mut append = |elements: &[Element]| {
        list.append(elements);
        check_size(&list, limit)
    };
    let nodes = if form == Form::ListZiplist { 1 } else { input.length()? };
    for _ in 0..nodes {
        let layout = match form {
            Form::List => None,
            Form::ListZiplist | Form::ListZiplists => Some(Ziplist),
            _ => match input.length()? {
                PLAIN_NODE => None,
                PACKED_NODE => Some(Listpack),
                _ => return Err(Error::Corrupt),
            },
        };
        let node = input.string()?;
        match layout {
            None => append(&[Element::of(&node)])?,
            Some(layout) => take_all(Elements::new(layout, &node)?, |elements| {
                append(&elements.next_batch(unpack::MAX_ELEMENTS)?)
            })?,
        }
    }
    Ok(list)
}

/// Adds members to a set one at a time.
struct SetBuilder {
    set: Owned<Set>,
    sieve: Sieve,
    limit: Limit,
}

impl SetBuilder {
    fn new(limit: Limit) -> Self {
        Self { set: Owned::default(), sieve: Sieve::default(), limit }
    }

    #[inline]
    fn add(&mut self, member: Element) -> Result {
        ensure(self.set.insert_sieved(&mut self.sieve, member))?;
        check_size(&self.set, self.limit)
    }
}

fn set(input: &mut Reader) -> Result<Owned<Set>> {
    let mut builder = SetBuilder::new(input.limit);
    (0..member_count(input)?).try_for_each(|_| builder.add(Element::of(&input.string()?)))?;
    Ok(builder.set)
}

fn compact_set(input: &mut Reader) -> Result<Owned<Set>> {
    let bytes = input.string()?;
    if let Some(members) = unpack::all_if_few(Elements::new(Listpack, &bytes)?)? {
        return unpack::set(&members);
    }
    let mut builder = SetBuilder::new(input.limit);
    take_all(Elements::new(Listpack, &bytes)?, |elements| builder.add(elements.element()?))?;
    Ok(builder.set)
}

fn intset(input: &mut Reader) -> Result<Owned<Set>> {
    let bytes = input.string()?;
    let mut integers = Reader::new(&bytes);
    let width = u32::from_le_bytes(integers.array()?) as usize;
    let len = u32::from_le_bytes(integers.array()?) as usize;
    ensure(matches!(width, 2 | 4 | 8) && integers.remaining() == width * len)?;
    let mut members = integers.rest().chunks_exact(width).map(|bytes| {
        Element::Integer(match *bytes {
            [a, b] => i16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
            _ => i64::from_le_bytes(bytes.try_into().expect("no other width is left")),
        })
    });
    if len <= unpack::MAX_ELEMENTS {
        return unpack::set(&Vec::from_iter(members));
    }
    let mut builder = SetBuilder::new(input.limit);
    members.try_for_each(|member| builder.add(member))?;
    Ok(builder.set)
}

fn zset(input: &mut Reader, score: impl Fn(&mut Reader) -> Result<f64>) -> Result<Owned<Zset>> {
    /// The count is only a claim, so it gets no more room than this.
    const MAX_EXPECTED: u64 = 1024;
    let len = member_count(input)?;
    let mut zset = Builder::expecting(len.min(MAX_EXPECTED) as usize);
    for _ in 0..len {
        let member = input.string()?;
        add_scored(&mut zset, Element::Bytes(&member), score(input)?)?;
        input.limit.check(zset.heap_bytes())?;
    }
    Ok(zset.finish())
}

/// A length and digits. The three highest lengths stand for the scores that have no digits.
pub(super) fn text_score(input: &mut Reader) -> Result<f64> {
    match input.byte()? {
        253 => Ok(f64::NAN),
        254 => Ok(f64::INFINITY),
        255 => Ok(f64::NEG_INFINITY),
        len => unpack::score(Element::Bytes(input.bytes(len.into())?)),
    }
}

fn compact_zset(layout: Layout, input: &mut Reader) -> Result<Owned<Zset>> {
    let bytes = input.string()?;
    if let Some(zset) = unpack::zset(Elements::new(layout, &bytes)?)? {
        return Ok(zset);
    }
    let (mut zset, limit) = (Builder::default(), input.limit);
    take_all(Elements::new(layout, &bytes)?, |elements| {
        let (member, score) = (elements.element()?, unpack::score(elements.element()?)?);
        add_scored(&mut zset, member, score)?;
        limit.check(zset.heap_bytes())
    })?;
    Ok(zset.finish())
}

fn add_scored(zset: &mut Builder, member: Element, score: f64) -> Result {
    ensure(!score.is_nan())?;
    let mut is_new = true;
    zset.merge(Scored { member, score }, |old, _| {
        is_new = false;
        old
    });
    ensure(is_new)
}

fn hash(form: Form, input: &mut Reader) -> Result<Owned<Hash>> {
    let (mut hash, sieve) = (Owned::<Hash>::default(), &mut Sieve::default());
    let earliest = (form == Form::HashWithDeadlines).then(|| input.array()).transpose()?;
    for _ in 0..member_count(input)? {
        let mut deadline = None;
        if let Some(earliest) = earliest.map(u64::from_le_bytes) {
            deadline = input.length()?.checked_sub(1).map(|later| earliest.saturating_add(later));
        }
        let (name, value) = (input.string()?, input.string()?);
        if form == Form::ValkeyHashWithDeadlines {
            deadline = input.optional_time()?;
        }
        add_field(&mut hash, sieve, &name, &value, deadline)?;
        check_size(&hash, input.limit)?;
    }
    Ok(hash)
}

fn zipmap_hash(input: &mut Reader) -> Result<Owned<Hash>> {
    let (mut hash, sieve) = (Owned::<Hash>::default(), &mut Sieve::default());
    zipmap::read(&input.string()?, |name, value| {
        add_field(&mut hash, sieve, name, value, None)?;
        check_size(&hash, input.limit)
    })?;
    Ok(hash)
}

fn compact_hash(form: Form, input: &mut Reader) -> Result<Owned<Hash>> {
    let layout = if form == Form::HashZiplist { Ziplist } else { Listpack };
    let has_deadlines = form == Form::HashListpackWithDeadlines;
    if has_deadlines {
        let _earliest = input.array::<8>()?;
    }
    let (bytes, limit) = (input.string()?, input.limit);
    if !has_deadlines && let Some(hash) = unpack::hash(Elements::new(layout, &bytes)?)? {
        return Ok(hash);
    }
    let (mut hash, sieve) = (Owned::<Hash>::default(), &mut Sieve::default());
    let [name_digits, value_digits] = &mut [itoa::Buffer::new(); 2];
    take_all(Elements::new(layout, &bytes)?, |elements| {
        let (name, value) = (elements.element()?, elements.element()?);
        let deadline = has_deadlines.then(|| elements.unsigned()).transpose()?;
        let deadline = deadline.filter(|&deadline| deadline != 0);
        add_field(&mut hash, sieve, name.text(name_digits), value.text(value_digits), deadline)?;
        check_size(&hash, limit)
    })?;
    Ok(hash)
}

/// Valkey allows later deadlines than Redis and slotcache do, so those are brought forward.
fn add_field(
    hash: &mut Owned<Hash>,
    sieve: &mut Sieve,
    name: &[u8],
    value: &[u8],
    deadline: Option<u64>,
) -> Result {
    let deadline = deadline.map_or(Deadline::Clear, |at| Deadline::At(at.clamp(1, MAX_DEADLINE)));
    ensure(hash.set_sieved(sieve, name, value, deadline))
}
