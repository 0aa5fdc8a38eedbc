//! `MULTI`, `EXEC` and `WATCH`.
//!
//! Commands are queued as they are parsed. `EXEC` borrows the shards of all their keys, and of the
//! watched ones, and runs them in one go.

use proto::{Args, Reply};
use shard::command::{Categories, Error, Family, Flags, KeySpec, Result};
use shard::{Nesting, PREFETCH_WINDOW};

use super::{Command, ServerHandler, at_once, in_order};
use crate::call::{Call, Transaction, aborted_by};
use crate::catalog::Timing;

const FLAGS: &str = "noscript loading stale fast allow_busy";
/// What a watched key takes in its session and its shard, apart from the two copies of its name.
const WATCH_OVERHEAD_BYTES: usize = 160;

pub static FAMILY: Family<ServerHandler> = Family {
    group: "transactions",
    categories: Categories::TRANSACTION,
    commands: &[
        at_once("multi", 1, multi)
            .flags(FLAGS)
            .traits("not_queued begins_transaction")
            .doc("", "Starts queueing commands for EXEC."),
        Command::new("exec", 1, (exec, Timing::Commit))
            .flags("noscript loading stale skip_slowlog")
            .traits("not_queued")
            .doc("", "Runs the queued commands atomically, unless a watched key has changed."),
        at_once("discard", 1, discard)
            .flags(FLAGS)
            .traits("not_queued")
            .doc("", "Drops the queued commands."),
        in_order("watch", -2, watch)
            .flags(FLAGS)
            .keys(&[KeySpec::rest(1, "RO")])
            .traits("not_queued")
            .doc("key [key ...]", "Makes the next EXEC fail if one of the keys changes first."),
        at_once("unwatch", 1, unwatch).flags(FLAGS).doc("", "Forgets the watched keys."),
    ],
};

fn multi(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    if call.session.transaction.is_some() {
        return Err(Error::fixed("ERR MULTI calls can not be nested"));
    }
    call.session.transaction = Some(Transaction::new());
    out.ok();
    Ok(())
}

fn discard(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    call.session.transaction.take().ok_or(Error::fixed("ERR DISCARD without MULTI"))?;
    unwatch(call, args, out)
}

fn watch(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    if call.session.transaction.is_some() {
        return Err(Error::fixed("ERR WATCH inside MULTI is not allowed"));
    }
    let db = call.caller.db;
    call.session.watches.node = call.node();
    let watch = call.session.watches.tripped.get_or_insert_default().clone();
    for key in args.iter_from(1) {
        if call.session.watches.keys.insert((db, key.to_vec())) {
            let mut keyspace = call.keyspace();
            // An expired key goes now, so that its removal is not taken for a change.
            keyspace.peek(key);
            keyspace.shard(key).observers.watch(db, key, &watch);
            call.session.watches.bytes += 2 * key.len() + WATCH_OVERHEAD_BYTES;
            if call.is_closed_after_registering(call.session.watches.keys.len()) {
                break;
            }
        }
    }
    out.ok();
    Ok(())
}

fn unwatch(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    call.session.watches.release(call.server);
    out.ok();
    Ok(())
}

fn exec(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let transaction = call.session.committed.pop_front().expect("the router commits before EXEC");
    let tripped = transaction.watches.conclude(&mut call.keyspace());
    if transaction.failed {
        return Err(Error::fixed("EXECABORT Transaction discarded because of previous errors."));
    }
    if !transaction.is_prefetched {
        prefetch(call, &transaction);
    }
    admit(call, &transaction).map_err(|error| aborted_by(&error))?;
    if tripped {
        out.null_array();
        return Ok(());
    }
    out.array(transaction.commands.len());
    call.caller.admitted = true;
    call.caller.nesting = Nesting::Transaction;
    for (command, args) in transaction.commands() {
        let start = out.mark();
        if let Err(error) = call.execute_nested(command, args, out) {
            out.error(error);
        }
        out.shed_overflow(start);
    }
    Ok(())
}

/// Fetches the keys of `first` and of the transactions pipelined behind it, so that their cache
/// misses overlap.
fn prefetch(call: &mut Call, first: &Transaction) {
    let (db, mut commands) = (call.caller.db, first.commands.len());
    let following = call.session.committed.iter_mut().map_while(|next| {
        commands += next.commands.len();
        next.is_prefetched = commands <= PREFETCH_WINDOW;
        next.is_prefetched.then_some(&*next)
    });
    let commands = std::iter::once(first).chain(following).flat_map(Transaction::commands);
    let keys = commands.flat_map(|(command, args)| {
        command.spec.key_indexes(args).map(move |index| (db, args.at(index)))
    });
    shard::prefetch_across(call.loan.shards, call.loan.layout, keys);
}

/// Memory is checked once: a transaction that starts runs to its end.
fn admit(call: &mut Call, transaction: &Transaction) -> Result {
    let mut keyspace = call.keyspace();
    let growing =
        transaction.commands().filter(|(command, _)| command.spec.flags.contains(Flags::DENYOOM));
    for (command, args) in growing {
        command.spec.written_keys(args).try_for_each(|key| keyspace.refuse_if_full(key))?;
    }
    Ok(())
}
