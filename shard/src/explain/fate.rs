//! Where a missing key went, by what every shard that may have had it remembers.

use super::Departure;
use crate::{Layout, Shard};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Present,
    Gone(Departure),
    /// The key has not been there since that Unix second.
    Unknown {
        since: u64,
    },
}

/// This leaves no trace, and removes no key that has expired. `all` shards are in order.
pub fn fate(all: &[&Shard], layout: &Layout, db: usize, key: &[u8]) -> Fate {
    if let Some(fate) = layout.shards_for(db, key).find_map(|of| all[of].fate_if_stored(db, key)) {
        return fate;
    }
    // Another shard can have had the key only until it last gave keys away.
    let witnesses = all.iter().filter_map(|shard| {
        let may_have_it = layout.shards_for(db, key).any(|number| number == shard.number());
        let explainer = shard.explainer();
        Some((explainer, if may_have_it { u64::MAX } else { explainer.last_gave? }))
    });
    let departures = witnesses.clone().filter_map(|(explainer, until)| {
        Some((explainer.last_departure((db, key), until)?, until))
    });
    match departures.max_by_key(|(departure, until)| (departure.unix_second, *until)) {
        Some((departure, _)) => Fate::Gone(departure),
        None => {
            let since = witnesses.map(|(explainer, until)| explainer.departures.since().min(until));
            Fate::Unknown { since: since.max().unwrap_or(0) }
        }
    }
}
