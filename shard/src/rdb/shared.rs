//! A large collection as it was at one moment, to be encoded later by whoever writes the snapshot.

use super::encode::{elements, fields, scored};
use super::{Writer, pack, stream};
use crate::Value;
use crate::types::View;
use crate::types::hash::{Field, Hash};
use crate::types::list::List;
use crate::types::members::Records;
use crate::types::packed::Element;
use crate::types::set::Set;
use crate::types::stream::{Stream, Weigh};
use crate::types::zset::{Scored, Zset};

/// It shares its pages with the key's value. It has no index, so writes never have to copy one, and a
/// sorted set's members are written in no order.
pub enum SharedCollection {
    Set(Records),
    Hash { records: Records, earliest_deadline: Option<u64> },
    Zset(Records),
    List(List),
    Stream(Stream),
}

impl SharedCollection {
    /// `None` unless it is a large collection.
    pub fn of(value: Value) -> Option<Self> {
        Some(if let Ok(View::Large(set)) = value.collection::<Set>() {
            Self::Set(set.records().clone())
        } else if let Ok(view @ View::Large(hash)) = value.collection::<Hash>() {
            let earliest_deadline = view.earliest_deadline();
            Self::Hash { records: hash.records().clone(), earliest_deadline }
        } else if let Ok(View::Large(zset)) = value.collection::<Zset>() {
            Self::Zset(zset.records().clone())
        } else if let Ok(View::Large(list)) = value.collection::<List>() {
            Self::List(list.clone())
        } else {
            Self::Stream(value.collection::<Stream>().ok()?.large()?.clone())
        })
    }

    /// The memory that only this keeps, by a visit to each page.
    pub fn own_bytes(&self) -> usize {
        match self {
            Self::Set(records) | Self::Hash { records, .. } | Self::Zset(records) => {
                records.unshared_bytes()
            }
            Self::List(list) => list.unshared_bytes(),
            Self::Stream(stream) => stream.log.unshared_bytes() + stream.groups.unshared_bytes(),
        }
    }

    pub fn encode(&self, out: &mut Writer) {
        match self {
            Self::Set(records) => {
                elements(records.len(), records.iter().map(|(_, name)| Element::of(name)), out);
            }
            Self::Hash { records, earliest_deadline } => {
                let all = records.iter().map(|(_, record)| Field::of(record));
                fields(records.len(), all, *earliest_deadline, out);
            }
            Self::Zset(records) => {
                out.length(records.len() as u64);
                records.iter().for_each(|(_, record)| scored(Scored::of(record), out));
            }
            Self::List(list) => pack::list(View::Large(list), out),
            Self::Stream(stream) => stream::write(stream, out),
        }
    }
}
