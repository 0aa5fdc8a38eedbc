//! The clients that wait for one key.
//!
//! They stand in lanes, one for each thing that is waited for. A change to the key then costs a look
//! at the lanes, and runs only the waiters that it can serve.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::Waiter;
use crate::Value;
use crate::types::stream::{Id, Name, Stream};

/// What a waiter wants of one key.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// Something to pop.
    Elements,
    /// A stream's entry with a higher id.
    After(Id),
    /// An entry that is new to a consumer group, or the loss of that group.
    Group(Name),
}

impl Interest {
    pub(super) fn is_met_by(&self, value: Option<Value>) -> bool {
        match self {
            Self::Elements => value.is_some_and(|value| value.kind().is_some()),
            Self::After(id) => stream_in(value).is_some_and(|stream| stream.log.top_id() > *id),
            Self::Group(name) => stream_in(value).is_none_or(|Stream { log, groups }| {
                groups.get(name).is_none_or(|group| log.top_id() > group.last_id)
            }),
        }
    }

    /// Whether serving one waiter leaves less for the next.
    pub(super) fn is_exclusive(&self) -> bool {
        !matches!(self, Self::After(_))
    }
}

fn stream_in(value: Option<Value<'_>>) -> Option<&Stream> {
    value?.collection::<Stream>().ok()?.large()
}

#[derive(Default)]
pub(super) struct Lane {
    pub waiters: VecDeque<Arc<Waiter>>,
    /// How many have joined since the whole lane was last passed over.
    pub newcomers: usize,
}

#[derive(Default)]
pub(super) struct Queue {
    lanes: BTreeMap<Interest, Lane>,
    /// The key has changed since its waiters were last served.
    pub is_ready: bool,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    /// Whether deleting the key would wake anyone.
    pub fn minds_loss(&self) -> bool {
        matches!(self.lanes.last_key_value(), Some((Interest::Group(_), _)))
    }

    pub fn lane(&mut self, interest: &Interest) -> Option<&mut Lane> {
        self.lanes.get_mut(interest)
    }

    pub fn interests_met_by(&self, value: Option<Value>) -> Vec<Interest> {
        let top_id = stream_in(value).map_or(Id::MIN, |stream| stream.log.top_id());
        let groups = self.lanes.keys().rev().take_while(|it| matches!(it, Interest::Group(_)));
        let others = self.lanes.range(..Interest::After(top_id)).map(|(interest, _)| interest);
        others.chain(groups).filter(|interest| interest.is_met_by(value)).cloned().collect()
    }

    pub fn join(&mut self, interest: &Interest, waiter: Arc<Waiter>) {
        let lane = self.lanes.entry(interest.clone()).or_default();
        lane.waiters.push_back(waiter);
        lane.newcomers += 1;
    }

    /// Returns whether it was there.
    pub fn leave(&mut self, interest: &Interest, waiter: &Arc<Waiter>) -> bool {
        let Some(Lane { waiters, .. }) = self.lanes.get_mut(interest) else { return false };
        let place = waiters.iter().position(|other| Arc::ptr_eq(other, waiter));
        let was_there = place.and_then(|place| waiters.remove(place)).is_some();
        if waiters.is_empty() {
            self.lanes.remove(interest);
        }
        was_there
    }
}
