//! Reading a compact form straight into a packed collection.
//!
//! All its elements are read and checked first, and then written in one go. `None` stands for a
//! collection that cannot be packed as it comes, and has to be built one element at a time.

use xxhash_rust::xxh3::xxh3_64;

use super::compact::Elements;
use super::{Error, Result, ensure};
use crate::types::Owned;
use crate::types::hash::Hash;
use crate::types::packed::Element;
use crate::types::set::Set;
use crate::types::zset::{Scored, Zset};

/// No packed hash, set or sorted set has more elements.
pub const MAX_ELEMENTS: usize = 1024;

pub fn set(members: &[Element]) -> Result<Owned<Set>> {
    ensure_distinct(members, |&member| member)?;
    Ok(Owned::<Set>::from_distinct(members))
}

pub fn hash(elements: Elements) -> Result<Option<Owned<Hash>>> {
    let Some(elements) = all_if_few(elements)? else { return Ok(None) };
    let fields = pairs(&elements)?;
    ensure_distinct(fields, |&[name, _]| name)?;
    Ok(Owned::<Hash>::packed_from_distinct(fields))
}

pub fn zset(elements: Elements) -> Result<Option<Owned<Zset>>> {
    let Some(elements) = all_if_few(elements)? else { return Ok(None) };
    let mut members = Vec::with_capacity(elements.len() / 2);
    for &[member, score_element] in pairs(&elements)? {
        members.push(Scored { member, score: score(score_element)? });
    }
    ensure_distinct(&members, |scored| scored.member)?;
    Ok(Owned::<Zset>::packed_from_distinct(&members))
}

#[inline]
pub fn score(element: Element) -> Result<f64> {
    match element {
        Element::Integer(whole) => Ok(whole as f64),
        Element::Bytes(text) => fast_float2::parse(text)
            .ok()
            .filter(|score: &f64| !score.is_nan())
            .ok_or(Error::Corrupt),
    }
}

pub fn all_if_few(mut elements: Elements<'_>) -> Result<Option<Vec<Element<'_>>>> {
    let all = elements.next_batch(MAX_ELEMENTS)?;
    Ok((!elements.has_more()?).then_some(all))
}

fn pairs<'a, 'e>(elements: &'a [Element<'e>]) -> Result<&'a [[Element<'e>; 2]]> {
    let (pairs, odd_one) = elements.as_chunks();
    ensure(odd_one.is_empty()).map(|()| pairs)
}

/// There are at most [`MAX_ELEMENTS`] items, which bounds the harm of names that are made to collide.
#[inline]
fn ensure_distinct<'e, T>(items: &[T], name_of: impl Fn(&T) -> Element<'e>) -> Result {
    // Each place has an item's index plus one, or zero.
    let mut places = vec![0_u16; (8 * items.len()).next_power_of_two()];
    let mask = places.len() - 1;
    for (number, name) in (1..).zip(items.iter().map(&name_of)) {
        let mut place = match name {
            Element::Integer(value) => xxh3_64(&value.to_le_bytes()),
            Element::Bytes(text) => xxh3_64(text),
        } as usize;
        while let Some(other) = places[place & mask].checked_sub(1) {
            ensure(!name_of(&items[usize::from(other)]).is(name))?;
            place = place.wrapping_add(1);
        }
        places[place & mask] = number;
    }
    Ok(())
}
