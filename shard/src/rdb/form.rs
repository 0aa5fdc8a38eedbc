//! The byte that says how a value is encoded.

use strum::FromRepr;

use super::payload::VALKEY_VERSION;
use super::{Error, Result};
use crate::Value;
use crate::types::Kind;

/// The RDB types that Redis 6 to 8.8 and Valkey 9 write, for the values that slotcache has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, FromRepr)]
#[repr(u8)]
pub enum Form {
    String = 0,
    List = 1,
    Set = 2,
    Hash = 4,
    Zset = 5,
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
        match value.kind() {
            None => Self::String,
            Some(Kind::List) => Self::List,
            Some(Kind::Set) => Self::Set,
            Some(Kind::Zset) => Self::Zset,
            Some(Kind::Stream) => Self::StreamWithActiveTimes,
            Some(Kind::Hash) => match value.as_hash().and_then(|hash| hash.earliest_deadline()) {
                Some(_) => Self::HashWithDeadlines,
                None => Self::Hash,
            },
        }
    }

    /// Redis and Valkey have numbered their forms apart since their common version.
    pub fn numbered(number: u8, version: u16) -> Result<Self> {
        let belongs = |form: &Self| match form {
            Self::ValkeyHashWithDeadlines => version == VALKEY_VERSION,
            _ => *form <= Self::StreamWithActiveTimes || version != VALKEY_VERSION,
        };
        Self::from_repr(number).filter(belongs).ok_or(Error::Unsupported(number))
    }
}
