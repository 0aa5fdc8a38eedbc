//! Replying with members.

use std::ops::Range;

use proto::{Protocol, Reply};

use crate::types::View;
use crate::types::zset::{Order, Scored, Zset};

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

    pub fn reply(self, zset: View<Zset>, ranks: Range<usize>, order: Order, out: &mut Reply) {
        self.header(ranks.len(), out);
        zset.visit(ranks, order, |scored| self.write(scored, out));
    }
}
