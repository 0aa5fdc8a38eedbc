//! The byte that says how a value is encoded.

use strum::FromRepr;

use super::payload::is_valkeys;
use super::{Error, Result};
use crate::Value;
use crate::types::{Kind, set};

/// The RDB types that Redis 2 to 8.8 and Valkey 9 write, for the values that slotcache has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, FromRepr)]
#[repr(u8)]
pub enum Form {
    String = 0,
    List = 1,
    Set = 2,
    ZsetWithTextScores = 3,
    Hash = 4,
    Zset = 5,
    HashZipmap = 9,
    ListZiplist = 10,
    SetIntset = 11,
    ZsetZiplist = 12,
    HashZiplist = 13,
    ListZiplists = 14,
    Stream = 15,
    HashListpack = 16,
    ZsetListpack = 17,
    ListListpacks = 18,
    /// Each later form of stream adds to the one before.
    StreamWithCounters = 19,
    SetListpack = 20,
    StreamWithActiveTimes = 21,
    /// To Redis, this number is a form that only its release candidates wrote.
    ValkeyHashWithDeadlines = 22,
    HashWithDeadlines = 24,
    HashListpackWithDeadlines = 25,
    StreamWithProducers = 26,
    StreamWithNacks = 27,
}

impl Form {
    /// The form that a value is written in.
    pub fn of(value: Value) -> Self {
        let packed = packed_bytes(value);
        match (value.kind(), packed) {
            (None, _) => Self::String,
            (Some(Kind::List), _) => Self::ListListpacks,
            (Some(Kind::Set), Some(bytes)) if set::is_integers(bytes) => Self::SetIntset,
            (Some(Kind::Set), Some(_)) => Self::SetListpack,
            (Some(Kind::Set), None) => Self::Set,
            (Some(Kind::Zset), Some(_)) => Self::ZsetListpack,
            (Some(Kind::Zset), None) => Self::Zset,
            (Some(Kind::Stream), _) => Self::StreamWithActiveTimes,
            // The compact form with deadlines would change the order of the fields.
            (Some(Kind::Hash), _) if has_deadlines(value) => Self::HashWithDeadlines,
            (Some(Kind::Hash), Some(_)) => Self::HashListpack,
            (Some(Kind::Hash), None) => Self::Hash,
        }
    }

    /// Redis and Valkey have numbered their forms apart since their common version.
    pub fn numbered(number: u8, version: u16) -> Result<Self> {
        let belongs = |form: &Self| match form {
            Self::ValkeyHashWithDeadlines => is_valkeys(version),
            _ => *form <= Self::StreamWithActiveTimes || !is_valkeys(version),
        };
        Self::from_repr(number).filter(belongs).ok_or(Error::Unsupported(number))
    }
}

#[inline]
pub(super) fn packed_bytes(value: Value<'_>) -> Option<&[u8]> {
    if let Value::Packed([bytes @ .., _kind]) = value { Some(bytes) } else { None }
}

fn has_deadlines(value: Value) -> bool {
    value.as_hash().is_some_and(|hash| hash.earliest_deadline().is_some())
}
