//! `MULTI`, `EXEC` and `WATCH`.
//!
//! Commands are queued as they are parsed. `EXEC` borrows the shards of all their keys, and of the
//! watched ones, and runs them in one go.

use std::collections::{BTreeMap, BTreeSet, btree_set};
use std::sync::atomic::Ordering::Relaxed;

use proto::{Args, Reply, RequestId, Requests};
use shard::PREFETCH_WINDOW;
use shard::command::{Categories, Error, Family, Flags, KeySpec, Result};
use shard::observe::Watch;

use super::{Call, Entry, Handler, ServerHandler, Timing, at_once, in_order, pipelined};
use crate::server::Server;

const FLAGS: &str = "noscript loading stale fast allow_busy";
/// A watched key's entries in its session and its shard, apart from the two copies of its name.
const WATCH_OVERHEAD_BYTES: usize = 160;
const UNWATCHED_PER_STEP: usize = 1024;

pub static FAMILY: Family<ServerHandler> = Family {
    group: "transactions",
    categories: Categories::TRANSACTION,
    commands: &[
        at_once("multi", 1, multi).flags(FLAGS).doc("", "Starts queueing commands for EXEC."),
        pipelined("exec", 1, exec)
            .flags("noscript loading stale skip_slowlog")
            .doc("", "Runs the queued commands atomically, unless a watched key has changed."),
        at_once("discard", 1, discard).flags(FLAGS).doc("", "Drops the queued commands."),
        in_order("watch", -2, watch)
            .flags(FLAGS)
            .keys(&[KeySpec::rest(1, "RO")])
            .doc("key [key ...]", "Makes the next EXEC fail if one of the keys changes first."),
        at_once("unwatch", 1, unwatch).flags(FLAGS).doc("", "Forgets the watched keys."),
    ],
};

#[derive(Default)]
pub struct Transaction {
    requests: Requests,
    commands: Vec<(&'static Entry, RequestId)>,
    /// A command was refused instead of being queued.
    pub failed: bool,
    /// What the queued commands count against the query buffer's limit.
    pub bytes: usize,
    /// The connection's watches, from the moment that `EXEC` is parsed.
    pub watches: Watches,
    /// Its keys were fetched along with those of an earlier transaction.
    is_prefetched: bool,
}

impl Transaction {
    /// With room for a few short commands.
    fn new() -> Self {
        Self { requests: Requests::with_capacity(512, 16), ..Self::default() }
    }

    /// Whether `command` waits for `EXEC` instead of running now.
    pub fn queues(command: &Entry) -> bool {
        !matches!(command.spec.name, "exec" | "discard" | "multi" | "watch" | "quit" | "reset")
    }

    pub fn queue(&mut self, command: &'static Entry, args: Args) {
        const OVERHEAD_PER_ARG: usize = 32;
        self.bytes += args.iter_from(0).map(|arg| arg.len() + OVERHEAD_PER_ARG).sum::<usize>();
        self.commands.push((command, self.requests.push(args)));
    }

    pub fn commands(&self) -> impl ExactSizeIterator<Item = (&'static Entry, Args<'_>)> {
        self.commands.iter().map(|&(command, request)| (command, self.requests.get(request)))
    }

    /// Whether running it may change how the connection's next command is understood.
    pub fn touches_session(&self) -> bool {
        self.commands().any(|(command, _)| {
            matches!(command.handler, Handler::Server(_, Timing::AtOnce | Timing::InOrder))
        })
    }
}

/// The keys that a connection watches, with their databases.
#[derive(Default)]
pub struct Watches {
    tripped: Option<Watch>,
    keys: BTreeSet<(usize, Vec<u8>)>,
    bytes: usize,
}

impl Watches {
    /// What they count against `maxmemory-clients`.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.keys.iter().map(|(_, key)| &key[..])
    }

    /// Has the shards forget them, in their own time.
    pub fn release(&mut self, server: &'static Server) {
        if let Self { tripped: Some(watch), keys, .. } = std::mem::take(self) {
            unwatch_in_steps(server, watch, keys.into_iter());
        }
    }

    /// Ends the watches while their shards are held, and says whether a key had changed.
    fn conclude(&self, call: &mut Call) -> bool {
        let Some(watch) = &self.tripped else { return false };
        let mut keyspace = call.keyspace();
        for (db, key) in &self.keys {
            // A key whose time has passed trips the watch as it is looked up.
            keyspace.in_db(*db, |keyspace| keyspace.peek(key).is_some());
            keyspace.shard(key).observers.unwatch(*db, key, watch);
        }
        watch.load(Relaxed)
    }
}

/// Each step is asked for by the last, so that other clients get their turns in between.
fn unwatch_in_steps(
    server: &'static Server,
    watch: Watch,
    mut keys: btree_set::IntoIter<(usize, Vec<u8>)>,
) {
    let mut by_shard = BTreeMap::<_, Vec<_>>::new();
    for (db, key) in keys.by_ref().take(UNWATCHED_PER_STEP) {
        by_shard.entry(server.layout.shard_of(&key)).or_default().push((db, key));
    }
    let mut rest = (keys.len() > 0).then_some(keys);
    for (shard, step) in by_shard {
        let (watch, rest) = (watch.clone(), rest.take());
        server.send_errand(shard, move |shard| {
            for (db, key) in step {
                shard.observers.unwatch(db, &key, &watch);
            }
            if let Some(rest) = rest {
                unwatch_in_steps(server, watch, rest);
            }
        });
    }
}

pub fn aborted_by(error: &Error) -> Error {
    let reason = error.text().strip_prefix("ERR ").unwrap_or(error.text());
    Error::new(format!("EXECABORT Transaction discarded because of: {reason}"))
}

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
    let tripped = transaction.watches.conclude(call);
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
    for (command, args) in transaction.commands() {
        call.caller.admitted = true;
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
    shard::prefetch_across(call.shards, &call.server.layout, keys);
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
