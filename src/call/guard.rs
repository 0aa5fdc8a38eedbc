//! Whether a node of a cluster serves a command, decided while its shard is held.
//!
//! A key is never on two nodes, since they share one snapshot and one log. A slot's owner and its
//! importer therefore each create a key only if the other does not have it.

use std::sync::Arc;
use std::time::Instant;

use proto::{Args, Reply, key_slot};
use shard::Shard;
use shard::command::Traits;

use crate::catalog::CommandInfo;
use crate::server::{Redirect, Server, SlotMap, takes_channels};

/// One node's view of a cluster that is [guarded](crate::server::Cluster::is_guarded). It must be
/// made, and used, while the node's shard is held.
pub struct Guard {
    map: Arc<SlotMap>,
    node: usize,
}

type Verdict = Result<(), Redirect>;

impl Guard {
    pub fn new(server: &Server, node: usize) -> Self {
        Self { map: server.cluster.map(), node }
    }

    /// Checks a command, or all those of a transaction, before any has run. Their keys are in one
    /// slot. The router has seen to it that only a client that was asking reaches an importer.
    pub fn check<'a>(
        &self,
        held: &mut [Box<Shard>],
        commands: impl Iterator<Item = (&'static CommandInfo, Args<'a>)> + Clone,
    ) -> Verdict {
        let mut keys = commands.clone().flat_map(|(command, args)| keys_of(command, args));
        let Some(slot) = keys.next().map(key_slot) else { return Ok(()) };
        let keyed = commands.filter(|&(command, args)| keys_of(command, args).next().is_some());
        keyed.clone().try_for_each(|(command, _)| self.check_slot(slot, command))?;
        if !self.map.open.contains_key(&slot) {
            return Ok(());
        }
        let may_write = keyed.clone().any(|(command, _)| command.may_write());
        let needy = keyed.filter(|(command, _)| needs_its_keys(command));
        let keys: Vec<_> = needy.flat_map(|(command, args)| keys_of(command, args)).collect();
        let missing = count_missing(held, self.node, &keys).unwrap_or(keys.len());
        let owner = self.map.owner_of(slot);
        if missing == 0 {
            Ok(())
        } else if self.node == owner {
            match self.importer_with_keys(held, slot).or(self.map.marks(slot).migrating_to) {
                None => Ok(()),
                Some(_) if missing < keys.len() => Err(Redirect::TryAgain),
                Some(to) => Err(Redirect::Ask { slot, to }),
            }
        } else if keys.iter().any(|key| *key != keys[0]) {
            Err(Redirect::TryAgain)
        } else {
            self.check_import(held, slot, &keys, may_write)
        }
    }

    /// Checks one command inside a transaction or a script, which may create a key that an earlier
    /// one has deleted.
    pub fn check_nested(
        &self,
        held: &mut [Box<Shard>],
        command: &CommandInfo,
        args: Args,
    ) -> Verdict {
        let keys: Vec<_> = keys_of(command, args).collect();
        let Some(slot) = keys.first().map(|key| key_slot(key)) else { return Ok(()) };
        self.check_slot(slot, command)?;
        if !needs_its_keys(command) {
            return Ok(());
        }
        if self.node != self.map.owner_of(slot) {
            return self.check_import(held, slot, &keys, command.may_write());
        }
        let Some(to) = self.importer_with_keys(held, slot) else { return Ok(()) };
        let has_none_there = count_missing(held, to, &keys) == Some(keys.len());
        match has_none_there || count_missing(held, self.node, &keys) == Some(0) {
            true => Ok(()),
            false => Err(Redirect::Ask { slot, to }),
        }
    }

    fn check_slot(&self, slot: u16, command: &CommandInfo) -> Verdict {
        Redirect::of_node(&self.map, self.node, slot, command).map_or(Ok(()), Err)
    }

    /// Lets the importer create `keys` if the owner has none of them, and tells the owner so.
    fn check_import(
        &self,
        held: &mut [Box<Shard>],
        slot: u16,
        keys: &[&[u8]],
        may_write: bool,
    ) -> Verdict {
        let to = self.map.owner_of(slot);
        let owner = shard_of_node(held, to).ok_or(Redirect::Moved { slot, to })?;
        if keys.iter().any(|key| owner.has_key(key)) {
            return Err(Redirect::Moved { slot, to });
        }
        owner.node.straying.extend(may_write.then_some(slot));
        Ok(())
    }

    fn importer_with_keys(&self, held: &mut [Box<Shard>], slot: u16) -> Option<usize> {
        let has_keys = shard_of_node(held, self.node)?.node.straying.contains(&slot);
        self.map.marks(slot).importer().filter(|_| has_keys)
    }

    /// Starts measuring a command or a transaction for `CLUSTER SLOT-STATS`, if that is wanted.
    pub fn meter<'a>(
        &self,
        commands: impl Iterator<Item = (&'static CommandInfo, Args<'a>)> + Clone,
        out: &Reply,
    ) -> Option<Meter> {
        let mut keys = commands.clone().flat_map(|(command, args)| keys_of(command, args));
        let slot = key_slot(self.map.rules.measures_traffic().then(|| keys.next())??);
        let request_bytes = commands.map(|(_, args)| request_bytes(args)).sum();
        let (node, reply_start) = (self.node, out.len());
        Some(Meter { node, slot, request_bytes, reply_start, started: Instant::now() })
    }
}

pub struct Meter {
    node: usize,
    slot: u16,
    request_bytes: usize,
    reply_start: usize,
    started: Instant,
}

impl Meter {
    pub fn stop(self, held: &mut [Box<Shard>], out: &Reply) {
        let Some(shard) = shard_of_node(held, self.node) else { return };
        let traffic = shard.node.traffic.entry(self.slot).or_default();
        traffic.cpu += self.started.elapsed();
        traffic.request_bytes += self.request_bytes;
        traffic.reply_bytes += out.len().saturating_sub(self.reply_start);
    }
}

/// A request's length in RESP.
fn request_bytes(args: Args) -> usize {
    let header = |count: usize| "*0\r\n".len() + count.checked_ilog10().unwrap_or(0) as usize;
    let words = args.iter_from(0).map(|word| header(word.len()) + word.len() + "\r\n".len());
    header(args.len()) + words.sum::<usize>()
}

pub fn shard_of_node(held: &mut [Box<Shard>], node: usize) -> Option<&mut Box<Shard>> {
    held.iter_mut().find(|shard| shard.number() == node)
}

pub fn keys_of<'a>(
    command: &CommandInfo,
    args: Args<'a>,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    command.spec.key_indexes(args).map(move |index| args.at(index))
}

/// How many of `keys` a node lacks, or `None` if it is not held.
fn count_missing(held: &mut [Box<Shard>], node: usize, keys: &[&[u8]]) -> Option<usize> {
    let shard = shard_of_node(held, node)?;
    Some(keys.iter().filter(|key| !shard.has_key(key)).count())
}

fn needs_its_keys(command: &CommandInfo) -> bool {
    !takes_channels(command) && !command.spec.is(Traits::MIGRATES)
}
