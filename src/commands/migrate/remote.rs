//! Migrating over a connection.
//!
//! A thread of its own waits for the target, while the keys stay in use here. Each is watched, and
//! is deleted only if what the target has is still its value; otherwise it is sent again. Keys that
//! keep changing are sent a last time with the shards held, as Redis sends every key.
//!
//! Transfers of one key take turns. Otherwise the second would find the key gone from here, and delete
//! it on the target too.

use std::mem::take;
use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use ahash::AHashSet;
use proto::write_request;
use shard::command::{Error, Result};
use shard::observe::Watch;
use shard::{Keyspace, Role};

use super::{Migration, Outcome, local, reply, target_error};
use crate::base::{Answer, clock, try_spawn};
use crate::call::permit::READ_ONLY;
use crate::call::{Call, Loan};
use crate::clients::{Deferred, PauseMode};
use crate::net::{Address, Peer};
use crate::server::Server;

pub const CANNOT_CONNECT: Error = Error::fixed("IOERR error or timeout connecting to the client");
pub const IS_THIS_SERVER: Error = Error::fixed("ERR Target instance is this instance");
const CANNOT_WRITE: Error = Error::fixed("IOERR error or timeout writing to target instance");
const CANNOT_READ: Error = Error::fixed("IOERR error or timeout reading to target instance");

const ATTEMPTS_WITHOUT_HOLDING: usize = 3;
/// The longest that one read or write keeps every shard waiting, for a target that has just answered.
const MAX_HOLDING_TIMEOUT: Duration = Duration::from_millis(250);
const BYTES_PER_WRITE: usize = 64 << 10;
const PAUSE_CHECK_PERIOD: Duration = Duration::from_millis(10);

/// One key on its way.
struct Parcel {
    key: Vec<u8>,
    /// With its deadline. Absent if the key has gone, and so must go from the target too.
    payload: Option<(Vec<u8>, Option<u64>)>,
    /// The target has an earlier value of it.
    is_resent: bool,
    is_accepted: bool,
    changed: Watch,
}

struct Transfer {
    server: &'static Server,
    migration: Migration,
    /// No other transfer may have any of its keys until it finishes.
    has_turn: bool,
    /// Absent until it connects, and after a failure that leaves replies unread.
    peer: Option<Peer>,
    parcels: Vec<Parcel>,
    has_migrated: bool,
    /// The first thing that went wrong.
    error: Option<Error>,
}

/// For a transaction or a script, whose thread waits for the target.
pub fn run_holding(call: &mut Call, migration: Migration) -> Outcome {
    let mut transfer = Transfer::new(call.server, migration);
    if !transfer.take_turn(Duration::ZERO) {
        return Err(Error::fixed("TRYAGAIN another client is migrating one of the keys"));
    }
    transfer.pack(&mut call.loan);
    transfer.connect();
    transfer.send(transfer.migration.timeout);
    transfer.settle(&mut call.loan);
    transfer.finish()
}

pub fn start(call: &mut Call, migration: Migration) -> Result {
    // The keys follow once the thread exists, so that a refusal leaves none of them watched.
    let (work, hand_over) = Answer::<(Transfer, Arc<Deferred>)>::new();
    let spawned = try_spawn("migrate", move || {
        let (transfer, deferred) = work.wait();
        let (server, outcome) = (transfer.server, transfer.run());
        server.log.after_started_rounds(move || {
            deferred.set(true, |out| reply(outcome, out).unwrap_or_else(|error| out.error(error)));
        });
    });
    spawned
        .map_err(|error| Error::new(format!("ERR cannot start a thread for MIGRATE: {error}")))?;
    let mut transfer = Transfer::new(call.server, migration);
    if transfer.take_turn(Duration::ZERO) {
        transfer.pack(&mut call.loan);
    }
    hand_over((transfer, call.defer(None)));
    Ok(())
}

impl Transfer {
    fn new(server: &'static Server, migration: Migration) -> Self {
        let (has_turn, peer, parcels, has_migrated, error) = Default::default();
        Self { server, migration, has_turn, peer, parcels, has_migrated, error }
    }

    /// Waits at most `patience` for other transfers of its keys, and returns whether they have ended.
    fn take_turn(&mut self, patience: Duration) -> bool {
        let keys = &self.migration.keys;
        let are_free = |busy: &AHashSet<_>| !keys.iter().any(|key| busy.contains(key));
        let mut busy = self.server.migrating.lock_when(patience, are_free);
        self.has_turn = are_free(&busy);
        if self.has_turn {
            busy.extend(keys.iter().cloned());
        }
        self.has_turn
    }

    fn pack(&mut self, loan: &mut Loan) {
        let mut source = self.migration.source(loan);
        for key in self.migration.keys.clone() {
            self.pack_key(&mut source, key, false);
        }
    }

    fn pack_key(&mut self, source: &mut Keyspace, key: Vec<u8>, is_resent: bool) {
        let payload = match source.dump(&key) {
            Ok(None) if !is_resent => return,
            Ok(payload) => payload.zip(source.metadata(&key).map(|found| found.deadline)),
            Err(error) => return self.fail(error),
        };
        let changed = Watch::default();
        source.shard(&key).observers.watch(self.migration.caller.db, &key, &changed);
        self.parcels.push(Parcel { key, payload, is_resent, is_accepted: false, changed });
    }

    fn run(mut self) -> Outcome {
        let timeout = self.migration.timeout;
        if !self.has_turn {
            self.take_turn(Duration::MAX);
            self = self.under_loan(Self::pack);
        }
        if !self.parcels.is_empty() {
            self.connect();
        }
        for attempt in 1..=ATTEMPTS_WITHOUT_HOLDING {
            if self.parcels.is_empty() {
                break;
            }
            self.send(timeout);
            self = self.under_loan(move |transfer, loan| {
                transfer.settle(loan);
                if attempt == ATTEMPTS_WITHOUT_HOLDING && !transfer.parcels.is_empty() {
                    transfer.send(timeout.min(MAX_HOLDING_TIMEOUT));
                    transfer.settle(loan);
                }
            });
        }
        self.finish()
    }

    /// Runs `work` with every shard, once no pause promises that the keys stay as they are.
    fn under_loan(mut self, work: impl Fn(&mut Self, &mut Loan) + Copy + Send + 'static) -> Self {
        let server = self.server;
        loop {
            let attempt = server.shards.borrow_all(move |all| {
                if server.pause.mode() != PauseMode::Off {
                    return ControlFlow::Continue(self);
                }
                work(&mut self, &mut Loan::new(server, all.layout, all.shards, all.log));
                ControlFlow::Break(self)
            });
            match attempt.wait() {
                ControlFlow::Break(done) => return done,
                ControlFlow::Continue(paused) => self = paused,
            }
            thread::sleep(PAUSE_CHECK_PERIOD);
        }
    }

    fn connect(&mut self) {
        let kept = self.server.peers.take(&self.migration.to);
        match kept.map_or_else(|| log_in(self.server, &self.migration), Ok) {
            Ok(peer) => self.peer = Some(peer),
            Err(error) => self.fail(error),
        }
    }

    fn send(&mut self, timeout: Duration) {
        let Some(mut peer) = self.peer.take_if(|peer| peer.own_port.is_none()) else { return };
        match self.exchange(&mut peer, timeout) {
            Ok(()) => self.peer = Some(peer),
            Err(error) => self.fail(error),
        }
    }

    fn exchange(&mut self, peer: &mut Peer, timeout: Duration) -> Result {
        let is_node = self.migration.node.is_some();
        let mut requests = Vec::new();
        for (parcel, count) in self.parcels.iter().zip(1..) {
            parcel.write(&self.migration, &mut requests);
            if requests.len() >= BYTES_PER_WRITE || count == self.parcels.len() {
                peer.send(&take(&mut requests), timeout).map_err(|_| CANNOT_WRITE)?;
            }
        }
        for parcel in &mut self.parcels {
            if is_node && parcel.payload.is_none() {
                peer.receive_refusal().map_err(|_| CANNOT_READ)?;
            }
            match peer.receive_refusal().map_err(|_| CANNOT_READ)? {
                Some(text) => _ = self.error.get_or_insert(target_error(&text)),
                None => parcel.is_accepted = true,
            }
        }
        Ok(())
    }

    /// Deletes the keys that have arrived as they are, and packs again those that have changed since.
    fn settle(&mut self, loan: &mut Loan) {
        let mut source = self.migration.source(loan);
        let is_read_only = source.role() == Role::Replica && self.server.config().replica_read_only;
        for Parcel { key, payload, is_accepted, changed, .. } in take(&mut self.parcels) {
            // A key whose time has passed trips the watch as it is looked up.
            source.metadata(&key);
            source.shard(&key).observers.unwatch(self.migration.caller.db, &key, &changed);
            match is_accepted {
                false => {}
                true if self.migration.copies => self.has_migrated = true,
                true if is_read_only => self.fail(READ_ONLY),
                true if changed.load(SeqCst) => self.pack_key(&mut source, key, true),
                true => {
                    source.remove_migrated(&key);
                    self.has_migrated |= payload.is_some();
                }
            }
        }
        if let Some(own_port) = self.peer.as_ref().and_then(|peer| peer.own_port) {
            loan.collect_effects();
            let target = own_port.ok_or(IS_THIS_SERVER);
            match target.and_then(|target| local::run(self.server, loan, &self.migration, target)) {
                Ok(has_moved) => self.has_migrated |= has_moved,
                Err(error) => self.fail(error),
            }
        }
        loan.collect_effects();
    }

    fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    fn finish(self) -> Outcome {
        self.server.migrating.change(|busy| {
            for key in &self.migration.keys {
                busy.remove(key);
            }
        });
        if let Some(peer) = self.peer {
            self.server.peers.keep(&self.migration.to, peer);
        }
        self.error.map_or(Ok(self.has_migrated), Err)
    }
}

impl Parcel {
    /// A node of a cluster is sent what it takes while it imports a slot.
    fn write(&self, migration: &Migration, out: &mut Vec<u8>) {
        let is_node = migration.node.is_some();
        let Some((payload, deadline)) = &self.payload else {
            if is_node {
                write_request(out, ["ASKING"]);
            }
            return write_request(out, [&b"DEL"[..], &self.key]);
        };
        // The time that is left means the same on a server whose clock differs.
        let ttl = deadline.map_or(0, |at| at.saturating_sub(clock::unix_ms()).max(1)).to_string();
        let name = if is_node { "RESTORE-ASKING" } else { "RESTORE" };
        let mut words = vec![name.as_bytes(), &self.key, ttl.as_bytes(), payload];
        words.extend((migration.replaces || self.is_resent).then_some(&b"REPLACE"[..]));
        write_request(out, words);
    }
}

/// No key is sent before the database is known to be selected.
fn log_in(server: &Server, Migration { to, timeout, .. }: &Migration) -> Result<Peer> {
    let mut peer = Peer::connect(to, *timeout).map_err(|_| CANNOT_CONNECT)?;
    let auth = [&[b"AUTH".to_vec()], &to.credentials[..]].concat();
    let select = vec![b"SELECT".to_vec(), to.db.to_string().into_bytes()];
    for request in [auth, select].iter().filter(|words| words.len() > 1) {
        let mut bytes = Vec::new();
        write_request(&mut bytes, request);
        peer.send(&bytes, *timeout).map_err(|_| CANNOT_WRITE)?;
        if let Some(text) = peer.receive_refusal().map_err(|_| CANNOT_READ)? {
            return Err(target_error(&text));
        }
    }
    let ends = peer.ends().map_err(|_| CANNOT_READ)?;
    let is_at =
        |address: &Address, end: SocketAddr| matches!(address, Address::Tcp(it) if *it == end);
    let mut own = server.clients.list().into_iter().map(|client| client.endpoints.clone());
    peer.own_port =
        own.find(|it| is_at(&it.peer, ends[0]) && is_at(&it.local, ends[1])).map(|it| it.shard);
    Ok(peer)
}
