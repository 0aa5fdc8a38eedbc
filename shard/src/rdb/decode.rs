//! Reading a value. An empty collection, a repeated member or a NaN score makes it corrupt.

use super::compact::Layout::{Listpack, Ziplist};
use super::compact::{Elements, Layout};
use super::{Error, Form, Limit, Reader, Result, ensure, stream};
use crate::types::hash::{Hash, MAX_DEADLINE};
use crate::types::list::{End, List};
use crate::types::packed::Element;
use crate::types::set::Set;
use crate::types::sieve::Sieve;
use crate::types::zset::{Builder, Scored, Zset};
use crate::types::{Collection, Owned};
use crate::{Deadline, Stored};

/// A list's node is one large element, or a listpack.
const PLAIN_NODE: u64 = 1;
const PACKED_NODE: u64 = 2;
/// Hashes, sets and sorted sets number their members in 32 bits. No compact form can hold as many.
const MAX_MEMBERS: u64 = u32::MAX as u64 - 1;

/// Hash fields that have expired are kept, for the shard to expire.
pub fn decode<'a>(form: Form, input: &mut Reader<'a>) -> Result<Stored<'a>> {
    match form {
        Form::String => input.string().map(Stored::Inline),
        Form::List | Form::ListZiplists | Form::ListListpacks => filled(list(form, input)?),
        Form::Set | Form::SetIntset | Form::SetListpack => filled(set(form, input)?),
        Form::Zset => filled(zset(input)?),
        Form::ZsetZiplist => filled(compact_zset(Ziplist, input)?),
        Form::ZsetListpack => filled(compact_zset(Listpack, input)?),
        Form::Hash | Form::HashWithDeadlines | Form::ValkeyHashWithDeadlines => {
            filled(hash(form, input)?)
        }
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

/// Reads a string that holds elements, and calls `take` until it has taken them all.
fn unpack(
    layout: Layout,
    input: &mut Reader,
    mut take: impl FnMut(&mut Elements) -> Result,
) -> Result {
    let bytes = input.string()?;
    let mut elements = Elements::new(layout, &bytes)?;
    while elements.has_more()? {
        take(&mut elements)?;
    }
    Ok(())
}

fn list(form: Form, input: &mut Reader) -> Result<Owned<List>> {
    let (mut list, limit) = (Owned::<List>::default(), input.limit);
    let mut push = |element: &[u8]| {
        list.push(End::Right, element);
        check_size(&list, limit)
    };
    for _ in 0..input.length()? {
        let layout = match form {
            Form::List => None,
            Form::ListZiplists => Some(Ziplist),
            _ => match input.length()? {
                PLAIN_NODE => None,
                PACKED_NODE => Some(Listpack),
                _ => return Err(Error::Corrupt),
            },
        };
        match layout {
            None => push(&input.string()?)?,
            Some(layout) => unpack(layout, input, |elements| {
                push(elements.element()?.text(&mut itoa::Buffer::new()))
            })?,
        }
    }
    Ok(list)
}

fn set(form: Form, input: &mut Reader) -> Result<Owned<Set>> {
    let (mut set, sieve) = (Owned::<Set>::default(), &mut Sieve::default());
    let limit = input.limit;
    let mut add = |member: Element| {
        ensure(set.insert_sieved(sieve, member))?;
        check_size(&set, limit)
    };
    match form {
        Form::SetIntset => intset(&mut Reader::new(&input.string()?), add)?,
        Form::SetListpack => unpack(Listpack, input, |elements| add(elements.element()?))?,
        _ => (0..member_count(input)?).try_for_each(|_| add(Element::of(&input.string()?)))?,
    }
    Ok(set)
}

fn intset(input: &mut Reader, mut add: impl FnMut(Element) -> Result) -> Result {
    let width = u32::from_le_bytes(input.array()?) as usize;
    let len = u32::from_le_bytes(input.array()?) as usize;
    ensure(matches!(width, 2 | 4 | 8) && input.remaining() == width * len)?;
    (0..len).try_for_each(|_| add(Element::Integer(input.signed(width)?)))
}

fn zset(input: &mut Reader) -> Result<Owned<Zset>> {
    /// The count is only a claim, so it gets no more room than this.
    const MAX_EXPECTED: u64 = 1024;
    let len = member_count(input)?;
    let mut zset = Builder::expecting(len.min(MAX_EXPECTED) as usize);
    for _ in 0..len {
        let member = input.string()?;
        add_scored(&mut zset, Element::Bytes(&member), f64::from_le_bytes(input.array()?))?;
        input.limit.check(zset.heap_bytes())?;
    }
    Ok(zset.finish())
}

fn compact_zset(layout: Layout, input: &mut Reader) -> Result<Owned<Zset>> {
    let (mut zset, limit) = (Builder::default(), input.limit);
    unpack(layout, input, |elements| {
        let member = elements.element()?;
        let score = match elements.element()? {
            Element::Integer(whole) => whole as f64,
            Element::Bytes(text) => fast_float2::parse(text).map_err(|_| Error::Corrupt)?,
        };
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

fn compact_hash(form: Form, input: &mut Reader) -> Result<Owned<Hash>> {
    let (mut hash, sieve) = (Owned::<Hash>::default(), &mut Sieve::default());
    let has_deadlines = form == Form::HashListpackWithDeadlines;
    if has_deadlines {
        let _earliest = input.array::<8>()?;
    }
    let limit = input.limit;
    let [name_digits, value_digits] = &mut [itoa::Buffer::new(); 2];
    unpack(if form == Form::HashZiplist { Ziplist } else { Listpack }, input, |elements| {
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
