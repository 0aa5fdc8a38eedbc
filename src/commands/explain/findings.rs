//! What some shards say of their keys, less what the caller may not know.

use proto::Args;
use shard::explain::{self, BigKey, Hot, PrefixFigures};
use shard::{Layout, Shard};

use super::MAX_COUNT;
use crate::acl::{Clearance, User};
use crate::call::Call;
use crate::catalog;

pub struct Inquiry<'a> {
    held: &'a mut [Box<Shard>],
    layout: &'a Layout,
    /// The numbers of the shards that it is about.
    numbers: Vec<usize>,
    user: Option<&'a User>,
    args: Args<'a>,
}

type Prefix = (Box<[u8]>, PrefixFigures);

pub struct Busy {
    pub shard: usize,
    pub hot: Hot,
}

impl<'a> Inquiry<'a> {
    /// The call must hold every shard.
    pub fn new(call: &'a mut Call, args: Args<'a>, numbers: Vec<usize>) -> Self {
        let user = call.session.user(call.config);
        Self { held: call.loan.shards, layout: call.loan.layout, numbers, user, args }
    }

    pub fn shards(&self) -> Vec<&Shard> {
        self.numbers.iter().map(|&number| &*self.held[number]).collect()
    }

    /// The keys and the hash tags, each with the busiest first.
    pub fn busiest(&mut self) -> (Vec<Busy>, Vec<Busy>) {
        let (clearance, mut keys, mut tags) = (self.clearance("hotkeys"), Vec::new(), Vec::new());
        for &shard in &self.numbers {
            // A shard remembers a key for a while after it has given it away.
            let is_shown = |hot: &Hot| match hot.is_cut {
                true => clearance.covers_prefix(&hot.key),
                false => {
                    self.layout.shard_of(hot.db, &hot.key) == shard && clearance.covers(&hot.key)
                }
            };
            let found = self.held[shard].hot_keys();
            let busy = |hot| Busy { shard, hot };
            keys.extend(found.keys.into_iter().filter(is_shown).map(busy));
            let named_tags = found.tags.into_iter().filter(|hot| hot.tag().is_some());
            tags.extend(named_tags.filter(is_shown).map(busy));
        }
        for list in [&mut keys, &mut tags] {
            list.sort_by(|a, b| b.hot.commands_per_second.total_cmp(&a.hot.commands_per_second));
        }
        (keys, tags)
    }

    /// A user who may not read every key gets those of its own that are among the largest thousand.
    pub fn largest(&self, count: usize) -> Vec<BigKey> {
        let clearance = self.clearance("bigkeys");
        let searched = if clearance.covers_prefix(b"") { count } else { MAX_COUNT };
        let keys = explain::largest_keys(&self.shards(), searched).into_iter();
        keys.filter(|big| clearance.covers(&big.key)).take(count).collect()
    }

    /// With the most memory first, and the sum of all, shown or not.
    pub fn prefixes(&self) -> (Vec<Prefix>, PrefixFigures) {
        let (clearance, mut prefixes) =
            (self.clearance("prefixes"), explain::prefixes(&self.shards()));
        let all = PrefixFigures::sum(prefixes.iter().map(|(_, figures)| figures));
        prefixes.retain(|(prefix, _)| clearance.covers_prefix(prefix));
        (prefixes, all)
    }

    /// The caller may learn what it could from this subcommand of `SHARD`, whichever it has sent.
    fn clearance(&self, subcommand: &str) -> Clearance<'a> {
        let shard = catalog::named(b"shard").expect("it is in the table");
        let command = shard.subcommand(subcommand.as_bytes()).expect("it is in the table");
        let user = self.user.filter(|_| !catalog::is_disabled(shard));
        user.map(|user| user.clearance(command, self.args)).unwrap_or_default()
    }
}
