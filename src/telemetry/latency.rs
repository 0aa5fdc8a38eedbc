//! Pauses of at least `latency-monitor-threshold`, by cause.

use std::collections::{BTreeMap, VecDeque};

use strum::{Display, EnumString};

const KEPT_SPIKES: usize = 160;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    Command,
    FastCommand,
    /// A slice of a shard's background work, which is mostly expiry.
    ExpireCycle,
}

/// The worst pause of one second.
#[derive(Clone, Copy)]
pub struct Spike {
    pub unix_seconds: u64,
    pub millis: u64,
}

#[derive(Clone, Default)]
pub struct Series {
    /// The oldest first. There is at least one.
    pub spikes: VecDeque<Spike>,
    pub worst_millis: u64,
}

pub type Spikes = BTreeMap<Cause, Series>;

impl Series {
    pub fn add(&mut self, spike: Spike) {
        self.worst_millis = self.worst_millis.max(spike.millis);
        match self.spikes.back_mut() {
            Some(last) if last.unix_seconds == spike.unix_seconds => {
                last.millis = last.millis.max(spike.millis);
            }
            _ => self.spikes.push_back(spike),
        }
        if self.spikes.len() > KEPT_SPIKES {
            self.spikes.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_the_latest_seconds_keeps_its_worst_pause() {
        let mut series = Series::default();
        series.add(Spike { unix_seconds: 0, millis: 900 });
        for unix_seconds in 1..=200 {
            [5, 9, 7].into_iter().for_each(|millis| series.add(Spike { unix_seconds, millis }));
        }
        let kept = series.spikes.iter().map(|spike| (spike.unix_seconds, spike.millis));
        assert!(kept.eq((41..=200).map(|second| (second, 9))));
        assert_eq!(series.worst_millis, 900);
    }
}
