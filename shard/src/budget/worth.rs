//! What victims are worth, on a scale that compares across shards.

use crate::settings::{Policy, Ranking};

/// How the shards of a pool compare their victims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// By how lately they were used, with a weight for what else the policy knows of them.
    Idle(Ranking),
    TimeLeft,
}

impl Scale {
    /// Shards with different rankings have only recency in common.
    pub fn of(mut policies: impl Iterator<Item = Policy>) -> Self {
        let first = policies.next().map(Policy::ranking);
        match first.filter(|&first| policies.all(|policy| policy.ranking() == first)) {
            Some(Ranking::SoonestToExpire) => Self::TimeLeft,
            common => Self::Idle(common.unwrap_or(Ranking::LeastRecentlyUsed)),
        }
    }
}

/// A worth that changes with time, so that an idle shard need not keep it up to date.
#[derive(Clone, Copy, Debug)]
pub struct Worth {
    pub weight: f32,
    /// The time of the last use, or the deadline.
    pub at: u64,
}

impl Worth {
    pub const LEAST: Self = Self { weight: 0.0, at: 0 };
    pub const NO_VICTIMS: Self = Self { weight: f32::INFINITY, at: 0 };

    #[inline]
    pub fn value(self, scale: Scale, now: u64) -> f32 {
        match scale {
            Scale::Idle(_) => self.weight / (now.saturating_sub(self.at) as f32 + 1.0),
            Scale::TimeLeft => self.weight * (self.at.saturating_sub(now) as f32 + 1.0),
        }
    }

    /// Moves a quarter of the way to `latest`. Weights differ by factors, so theirs is geometric.
    pub fn blend(self, latest: Self) -> Self {
        let step = self.at.abs_diff(latest.at).div_ceil(4);
        Self {
            weight: self.weight * (latest.weight / self.weight).sqrt().sqrt(),
            at: if latest.at > self.at { self.at + step } else { self.at - step },
        }
    }
}
