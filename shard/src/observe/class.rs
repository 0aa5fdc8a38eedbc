use bitflags::bitflags;

use crate::types::Kind;

bitflags! {
    /// The classes of keyspace notification.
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
        const KEY_MISS = 1 << 9;
        const NEW = 1 << 10;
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
