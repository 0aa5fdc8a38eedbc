//! A node's keys by slot. The index behind that is built in slices, on the node alone.

use std::sync::Arc;
use std::time::Instant;

use proto::{Args, Reply};
use shard::command::{Error, Result};
use shard::commands::parse::integer;
use shard::{Shard, SlotDetail};

use super::{this_node, valid_slot};
use crate::call::{Call, shard_of_node};
use crate::clients::Deferred;
use crate::server::Server;

pub fn count(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let node = this_node(call)?;
    let slot = valid_slot(integer(&args[2])?).ok_or(Error::fixed("ERR Invalid slot"))?;
    if !call.server.cluster.map().is_holder(node, slot) {
        out.integer(0);
        return Ok(());
    }
    answer_from_index(call, SlotDetail::Totals, out, move |shard, out| {
        out.integer(shard.slot_totals(slot).keys);
    })
}

pub fn list(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let node = this_node(call)?;
    let (slot, limit) = (integer(&args[2])?, integer(&args[3])?);
    let (Some(slot), Ok(limit)) = (valid_slot(slot), usize::try_from(limit)) else {
        return Err(Error::fixed("ERR Invalid slot or number of keys"));
    };
    if !call.server.cluster.map().is_holder(node, slot) {
        out.array(0);
        return Ok(());
    }
    answer_from_index(call, SlotDetail::Keys, out, move |shard, out| {
        let keys: Vec<_> = shard.slot_keys(slot).take(limit).collect();
        out.array(keys.len());
        keys.iter().for_each(|key| out.bulk(key));
    })
}

/// Replies with `write` once the node's index is complete. Inside a transaction or a script, which
/// cannot wait, `write` completes it in one go.
pub fn answer_from_index(
    call: &mut Call,
    detail: SlotDetail,
    out: &mut Reply,
    write: impl FnOnce(&mut Shard, &mut Reply) + Send + 'static,
) -> Result {
    let (node, is_nested) = (this_node(call)?, call.is_nested());
    let shard = shard_of_node(call.loan.shards, node).expect("the command borrows its node");
    if is_nested || index_slice(shard, detail) {
        write(shard, out);
    } else {
        answer_later(call.server, node, detail, call.defer(None), write);
    }
    Ok(())
}

fn answer_later(
    server: &'static Server,
    node: usize,
    detail: SlotDetail,
    reply: Arc<Deferred>,
    write: impl FnOnce(&mut Shard, &mut Reply) + Send + 'static,
) {
    server.shards.send_errand(node, move |shard| match index_slice(shard, detail) {
        true => reply.set(true, |out| write(shard, out)),
        false => answer_later(server, node, detail, reply, write),
    });
}

/// Works on the index for one slice. Returns whether it is complete.
pub fn index_slice(shard: &mut Shard, detail: SlotDetail) -> bool {
    let end = Instant::now() + shard.background_slice();
    while !shard.index_slots_step(detail) {
        if Instant::now() >= end {
            return false;
        }
    }
    true
}
