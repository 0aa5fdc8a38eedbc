//! A connection's queued commands and watched keys.

use std::collections::{BTreeMap, BTreeSet, btree_set};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use proto::{Args, RequestId, Requests};
use shard::Keyspace;
use shard::command::{Error, Traits};
use shard::observe::Watch;

use crate::catalog::{CommandInfo, Handler, Timing};
use crate::server::Server;

const UNWATCHED_PER_STEP: usize = 1024;

#[derive(Default)]
pub struct Transaction {
    requests: Requests,
    pub commands: Vec<(&'static CommandInfo, RequestId)>,
    /// A command was refused instead of being queued.
    pub failed: bool,
    /// What the queued commands count against the query buffer's limit.
    pub bytes: usize,
    /// What its last `SELECT` asks for.
    pub selected_db: Option<usize>,
    /// The connection's watches, from the moment that `EXEC` is parsed.
    pub watches: Watches,
    /// Its keys were fetched along with those of an earlier transaction.
    pub is_prefetched: bool,
}

impl Transaction {
    /// An empty transaction, with room for a few short commands.
    pub fn new() -> Self {
        Self { requests: Requests::with_capacity(512, 16), ..Self::default() }
    }

    /// Whether `command` waits for `EXEC` instead of running now.
    pub fn queues(command: &CommandInfo) -> bool {
        !command.spec.is(Traits::NOT_QUEUED)
    }

    pub fn queue(&mut self, command: &'static CommandInfo, args: Args) {
        const OVERHEAD_PER_ARG: usize = 32;
        self.bytes += args.iter_from(0).map(|arg| arg.len() + OVERHEAD_PER_ARG).sum::<usize>();
        if command.spec.is(Traits::SELECTS_DATABASE) {
            let db = proto::parse_i64(&args[1]).and_then(|db| db.try_into().ok());
            self.selected_db = db.or(self.selected_db);
        }
        self.commands.push((command, self.requests.push(args)));
    }

    pub fn commands(
        &self,
    ) -> impl ExactSizeIterator<Item = (&'static CommandInfo, Args<'_>)> + Clone {
        self.commands.iter().map(|&(command, request)| (command, self.requests.get(request)))
    }

    /// Whether running it may change how the connection's next command is understood.
    pub fn touches_session(&self) -> bool {
        self.commands().any(|(command, _)| {
            matches!(command.handler, Handler::Server(Timing::AtOnce | Timing::InOrder))
        })
    }
}

/// The keys that a connection watches, with their databases.
#[derive(Default)]
pub struct Watches {
    pub tripped: Option<Watch>,
    pub keys: BTreeSet<(usize, Vec<u8>)>,
    pub bytes: usize,
    /// In cluster mode, the node that has them whatever the layout says.
    pub node: Option<usize>,
}

impl Watches {
    /// What they count against `maxmemory-clients`.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = (usize, &[u8])> {
        self.keys.iter().map(|(db, key)| (*db, &key[..]))
    }

    /// Has the shards forget them, in their own time.
    pub fn release(&mut self, server: &'static Server) {
        if let Self { tripped: Some(watch), keys, node, .. } = std::mem::take(self) {
            // A watch that is set does not follow its key to another shard.
            watch.store(true, SeqCst);
            unwatch_in_steps(server, watch, node, keys.into_iter());
        }
    }

    /// Ends the watches while their shards are held, and says whether a key had changed.
    pub fn conclude(&self, keyspace: &mut Keyspace) -> bool {
        let Some(watch) = &self.tripped else { return false };

        for (db, key) in &self.keys {
            // A key whose time has passed trips the watch as it is looked up.
            keyspace.in_db(*db, |keyspace| {
                keyspace.peek(key);
                keyspace.shard(key).observers.unwatch(*db, key, watch);
            });
        }
        watch.load(Relaxed)
    }
}

/// Has the shards forget `keys` a few at a time, so that other clients are served in between.
fn unwatch_in_steps(
    server: &'static Server,
    watch: Watch,
    node: Option<usize>,
    mut keys: btree_set::IntoIter<(usize, Vec<u8>)>,
) {
    let mut by_shard = BTreeMap::<_, Vec<_>>::new();
    let layout = server.shards.layout.get();
    for (db, key) in keys.by_ref().take(UNWATCHED_PER_STEP) {
        by_shard
            .entry(node.unwrap_or_else(|| layout.shard_of(db, &key)))
            .or_default()
            .push((db, key));
    }
    let mut rest = (keys.len() > 0).then_some(keys);
    for (shard, step) in by_shard {
        let (watch, rest) = (watch.clone(), rest.take());
        server.shards.send_errand(shard, move |shard| {
            for (db, key) in step {
                shard.observers.unwatch(db, &key, &watch);
            }
            if let Some(rest) = rest {
                unwatch_in_steps(server, watch, node, rest);
            }
        });
    }
}

pub fn aborted_by(error: &Error) -> Error {
    let reason = error.text().strip_prefix("ERR ").unwrap_or(error.text());
    Error::new(format!("EXECABORT Transaction discarded because of: {reason}"))
}
