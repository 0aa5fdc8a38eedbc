//! Replying with members.

use proto::{Protocol, Reply};

use crate::types::zset::Scored;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    Members,
    /// Each member followed by its score.
    Flat,
    /// Each member in an array with its score.
    Pairs,
}

impl Listing {
    #[inline]
    pub fn new(with_scores: bool, out: &Reply) -> Self {
        match (with_scores, out.protocol()) {
            (false, _) => Self::Members,
            (true, Protocol::Resp2) => Self::Flat,
            (true, Protocol::Resp3) => Self::Pairs,
        }
    }

    #[inline]
    pub fn header(self, members: usize, out: &mut Reply) {
        out.array(if self == Self::Flat { 2 * members } else { members });
    }

    #[inline]
    pub fn write(self, scored: Scored, out: &mut Reply) {
        if self == Self::Pairs {
            out.array(2);
        }
        scored.member.reply(out);
        if self != Self::Members {
            out.double(scored.score);
        }
    }
}
