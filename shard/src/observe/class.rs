use bitflags::bitflags;

use crate::types::Kind;

bitflags! {
    /// The classes of keyspace notification, and the two forms that they are sent in.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Class: u16 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const ZSET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const MODULE = 1 << 9;
        /// All of the above.
        const COMMON = (1 << 10) - 1;
        const KEY_MISS = 1 << 10;
        const NEW = 1 << 11;
        /// Publish on a channel named for the key, for the event, or both.
        const KEYSPACE = 1 << 12;
        const KEYEVENT = 1 << 13;
    }
}

impl Class {
    pub const fn of(kind: Kind) -> Self {
        match kind {
            Kind::Hash => Self::HASH,
            Kind::List => Self::LIST,
            Kind::Set => Self::SET,
            Kind::Zset => Self::ZSET,
            Kind::Stream => Self::STREAM,
        }
    }
}
