//! Writing a value.

use super::compact::is_disputed;
use super::form::packed_bytes;
use super::payload::{COMMON_VERSION, FIELD_DEADLINES_VERSION, LATEST_REDIS_VERSION};
use super::{Form, Writer, pack, stream};
use crate::Value;
use crate::types::View;
use crate::types::hash::{Field, Hash};
use crate::types::list::List;
use crate::types::packed::Element;
use crate::types::set::Set;
use crate::types::stream::{Id, Stream};
use crate::types::zset::{Order, Scored, Zset};

/// Writes what follows [`Form::of`] the value.
pub fn encode(value: Value, out: &mut Writer) {
    if let Ok(text) = value.string() {
        out.string(&text);
    } else if let Ok(list) = value.collection::<List>() {
        pack::list(list, out);
    } else if let Some(packed) = packed_bytes(value)
        && let Some(write) = packer(Form::of(value))
    {
        write(packed, out);
    } else if let Ok(set) = value.collection::<Set>() {
        elements(set.len(), set.iter().map(Element::normal), out);
    } else if let Ok(view) = value.collection() {
        zset(view, out);
    } else if let Ok(hash) = value.collection::<Hash>() {
        fields(hash.len(), hash.iter(), hash.earliest_deadline(), out);
    } else {
        stream::write(as_stream(value).expect("no other type is left"), out);
    }
}

fn packer(form: Form) -> Option<fn(&[u8], &mut Writer)> {
    Some(match form {
        Form::SetIntset => pack::intset,
        Form::SetListpack => pack::sequence,
        Form::HashListpack => pack::hash,
        Form::ZsetListpack => pack::zset,
        _ => return None,
    })
}

/// The lowest version whose servers all read the value rightly.
pub fn version_for(value: Value) -> u16 {
    let mut entries = as_stream(value).into_iter().flat_map(|stream| stream.log.after(Id::MIN));
    if entries.any(|entry| entry.fields().flatten().any(is_disputed)) {
        LATEST_REDIS_VERSION
    } else if Form::of(value) == Form::HashWithDeadlines {
        FIELD_DEADLINES_VERSION
    } else {
        COMMON_VERSION
    }
}

fn as_stream(value: Value<'_>) -> Option<&Stream> {
    value.collection::<Stream>().ok()?.large()
}

pub(super) fn elements<'a>(
    len: usize,
    elements: impl Iterator<Item = Element<'a>>,
    out: &mut Writer,
) {
    out.length(len as u64);
    elements.for_each(|element| out.element(element));
}

/// From the top down, which is the order that Redis loads fastest.
fn zset(zset: View<Zset>, out: &mut Writer) {
    out.length(zset.len() as u64);
    zset.visit(0..zset.len(), Order::Descending, |member| scored(member, out));
}

#[inline]
pub(super) fn scored(Scored { member, score }: Scored, out: &mut Writer) {
    out.element(member);
    out.bytes(&score.to_le_bytes());
}

/// Deadlines count from 1 at the earliest of them, and 0 is none.
pub(super) fn fields<'a>(
    len: usize,
    fields: impl Iterator<Item = Field<'a>>,
    earliest: Option<u64>,
    out: &mut Writer,
) {
    if let Some(earliest) = earliest {
        out.bytes(&earliest.to_le_bytes());
    }
    out.length(len as u64);
    for field in fields {
        if let Some(earliest) = earliest {
            out.length(field.deadline.map_or(0, |deadline| deadline - earliest + 1));
        }
        out.element(field.name);
        out.element(field.value);
    }
}
