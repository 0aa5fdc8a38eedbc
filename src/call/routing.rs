//! What a command means on a shard's own port.

use proto::{Args, hash_tag, key_slot};
use shard::Layout;
use shard::command::{Error, Flags, Reach, Result, Spec, Traits};

use super::permit::Applicant;
use super::session::Asking;
use super::transaction::Transaction;
use crate::catalog::{CommandInfo, Handler};
use crate::server::Redirect;

/// The one shard that a command runs on and sees, because of the port that it came to. With `None`
/// it is routed as on any port. A cluster node refuses what is not its own.
#[inline]
pub fn confining_shard(
    applicant: Applicant,
    layout: &Layout,
    command: &'static CommandInfo,
    args: Args,
) -> Result<Option<usize>> {
    let (spec, Some(shard)) = (&command.spec, applicant.session.own_shard) else { return Ok(None) };
    let confined = matches!(command.handler, Handler::Data(_)).then_some(shard);
    if !applicant.config.cluster_enabled {
        let lists_keys = spec.reach == Reach::AllShards && spec.flags.contains(Flags::READONLY);
        return Ok(confined.filter(|_| lists_keys));
    }
    let slot = slot_of(command, args)?;
    if let Some(slot) = slot.filter(|&slot| layout.owner_of(slot) != shard) {
        redirect(applicant, shard, slot, command)?;
    }
    refuse_unfit(spec, slot, args).map(|()| confined)
}

/// The keys of a transaction must be in one slot, which may have moved since they were queued.
pub fn check_transaction(
    applicant: Applicant,
    layout: &Layout,
    transaction: &Transaction,
) -> Result {
    match (common_slot(transaction.commands())?, applicant.session.own_shard) {
        (Some(slot), Some(node)) if layout.owner_of(slot) != node && !transaction.failed => {
            let mut keyed = transaction.commands().filter(|(it, _)| !it.spec.keys.is_empty());
            keyed.try_for_each(|(command, _)| redirect(applicant, node, slot, command))
        }
        _ => Ok(()),
    }
}

/// For a slot that the layout gives to another node. The importer serves a client that is asking.
#[cold]
fn redirect(applicant: Applicant, node: usize, slot: u16, command: &CommandInfo) -> Result {
    let (Applicant { server, session, .. }, spec) = (applicant, &command.spec);
    let map = server.cluster.map();
    let is_asking = session.asking != Asking::No
        || spec.flags.contains(Flags::ASKING)
        || spec.is(Traits::MIGRATES);
    let to = map.owner_of(slot);
    let is_served = to == node || (is_asking && map.is_holder(node, slot));
    let moved = (!is_served).then_some(Redirect::Moved { slot, to });
    let redirect = Redirect::of_outage(&map, slot, command).or(moved);
    redirect.map_or(Ok(()), |redirect| Err(redirect.error(server, &session.client)))
}

#[inline]
pub(super) fn slot_of(command: &'static CommandInfo, args: Args) -> Result<Option<u16>> {
    match command.only_key(args) {
        Some(key) => Ok(Some(key_slot(key))),
        None => common_slot([(command, args)]),
    }
}

/// What no node of a cluster runs.
#[inline]
pub(super) fn refuse_unfit(spec: &Spec, slot: Option<u16>, args: Args) -> Result {
    match slot {
        _ if spec.is(Traits::NO_CLUSTER) => Err(Error::new(format!(
            "ERR {} is not allowed in cluster mode",
            spec.name.to_uppercase()
        ))),
        Some(slot) if spec.is(Traits::KEY_PATTERNS) && !sort_stays_in(slot, args) => {
            Err(Error::fixed(
                "ERR BY or GET option of SORT denied in Cluster mode when keys formed by the \
                 pattern may be in different slots.",
            ))
        }
        _ => Ok(()),
    }
}

/// Whether each pattern of a `SORT` has a hash tag, before its `*`, that keeps it in `slot`.
fn sort_stays_in(slot: u16, args: Args) -> bool {
    let is_pattern =
        |option: &[u8]| option.eq_ignore_ascii_case(b"by") || option.eq_ignore_ascii_case(b"get");
    let mut patterns =
        (3..args.len()).filter(|&index| is_pattern(&args[index - 1])).map(|index| args.at(index));
    patterns.all(|pattern| {
        let fixed = pattern.iter().position(|&byte| byte == b'*').map(|star| &pattern[..star]);
        fixed.is_none_or(|fixed| hash_tag(fixed).is_some() && key_slot(fixed) == slot)
    })
}

/// The slot of all the keys of some commands.
fn common_slot<'a>(
    commands: impl IntoIterator<Item = (&'static CommandInfo, Args<'a>)>,
) -> Result<Option<u16>> {
    let mut slots = commands.into_iter().flat_map(|(command, args)| {
        command.spec.key_indexes(args).map(move |index| key_slot(&args[index]))
    });
    let first = slots.next();
    if slots.any(|slot| Some(slot) != first) {
        return Err(Error::fixed("CROSSSLOT Keys in request don't hash to the same slot"));
    }
    Ok(first)
}
