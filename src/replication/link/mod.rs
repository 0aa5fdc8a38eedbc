//! A replica's side: connecting to the master, catching up, and applying what it sends.

mod resync;
mod socket;

use std::convert::Infallible;
use std::io::{self, BufRead, BufReader};
use std::sync::Arc;
use std::time::Instant;

use log::{info, warn};
use shard::Role;
use shard::command::Error;

use self::resync::Unusable;
use self::socket::MasterSocket;
use super::failover;
use super::wire::{Backoff, Failure, Introduction, Offer, PsyncError, introduce};
use crate::base::{Answer, try_spawn};
use crate::clients::Blocker;
use crate::handoff::AllShards;
use crate::log::{LogGuard, ReplicationStream};
use crate::replay::{Damage, Framer, Replayer, Source};
use crate::server::{Link, LinkState, Server};

const BUFFER_BYTES: usize = 256 << 10;

pub fn ensure_thread(link: &Arc<Link>, server: &'static Server) -> io::Result<()> {
    let mut status = link.status.lock();
    if !status.has_thread {
        let link = link.clone();
        try_spawn("link", move || run(&link, server))?;
        status.has_thread = true;
    }
    Ok(())
}

/// Has `work` run under a loan of every shard, unless the link is cancelled by then.
fn borrow_all<T: Send + 'static>(
    link: &Arc<Link>,
    server: &Server,
    work: impl FnOnce(&mut AllShards) -> T + Send + 'static,
) -> Answer<Option<T>> {
    let link = link.clone();
    server.shards.borrow_all(move |all| (!link.is_cancelled()).then(|| work(all)))
}

fn run(link: &Arc<Link>, server: &'static Server) {
    // The log must be on, for the demotion to keep its place ahead of a later promotion.
    let log_guard = server.log.guard_for_replicas();
    server.shards.quiesce().wait();
    borrow_all(link, server, move |all| demote(server, all, log_guard)).wait();
    let (mut backoff, mut last_error) = (Backoff::default(), String::new());
    let mut may_have_taken_over = false;
    while !link.is_cancelled() {
        link.status.lock().state = LinkState::Connecting;
        let started = Instant::now();
        let Err(error) = follow(link, server);
        let mut status = link.status.lock();
        let reached = std::mem::replace(&mut status.state, LinkState::Connect);
        if reached == LinkState::Connected {
            status.down_since = Some(Instant::now());
            last_error.clear();
        }
        let is_cancelled = status.is_cancelled;
        drop(status);
        if !is_cancelled && last_error != format!("{error:#}") {
            last_error = format!("{error:#}");
            warn!("cannot follow the master {}: {last_error}", link.master);
        }
        if server.replication.failover().is_handing_over() {
            reconsider_failover(link, server, &error, &mut may_have_taken_over);
        }
        let failure = match reached {
            LinkState::Sync if error.is::<Unusable>() => Failure::UnusableSnapshot,
            LinkState::Sync => Failure::BrokenSnapshot,
            LinkState::Connected if error.is::<Damage>() => Failure::UnusableCommand,
            LinkState::Connected => Failure::BrokenStream,
            LinkState::Connect | LinkState::Connecting => Failure::NoLink,
        };
        let pause = backoff.pause_after(failure, started.elapsed());
        drop(link.status.lock_when(pause, |status| status.is_cancelled));
    }
}

/// This server may be the master again only if its successor cannot have become one.
fn reconsider_failover(
    link: &Arc<Link>,
    server: &'static Server,
    error: &anyhow::Error,
    may_have_taken_over: &mut bool,
) {
    match (error.downcast_ref(), *may_have_taken_over) {
        (Some(PsyncError::Unanswered), _) => *may_have_taken_over = true,
        // A master refuses to take over again.
        (Some(PsyncError::Refused(_)), true) => {
            borrow_all(link, server, |all| failover::end(server, all)).wait();
        }
        (None, true) => {}
        (_, false) => {
            let abort = move |all: &mut AllShards| {
                failover::abort(server, all, "the replica did not take over")
            };
            borrow_all(link, server, abort).wait();
        }
    }
}

/// One connection, for as long as it lasts.
fn follow(link: &Arc<Link>, server: &'static Server) -> anyhow::Result<Infallible> {
    let mut socket =
        BufReader::with_capacity(BUFFER_BYTES, MasterSocket::connect(server, link.clone())?);
    let position = server.shards.after_all_effects(|stream| stream.position_in_master());
    let config = server.config();
    let introduction = Introduction {
        user: &config.master_user,
        password: &config.master_password,
        host: &config.replica_announce_ip,
        port: config.port_for_master(),
        hands_over: server.replication.failover().is_handing_over(),
    };
    let offer = introduce(&mut socket, &introduction, position)?;
    if introduction.hands_over {
        info!("{} has taken over", link.master);
        borrow_all(link, server, |all| failover::end(server, all)).wait();
    }
    let position = match offer {
        Offer::Rest(position) => {
            let id = position.id.clone();
            borrow_all(link, server, |all| all.log.then(|stream| stream.rename(id)));
            info!("going on from offset {} of the master {}", position.offset, link.master);
            position
        }
        Offer::Snapshot(position) => {
            link.status.lock().state = LinkState::Sync;
            resync::replace_keys(server, link, &mut socket, position)?
        }
    };
    // What clients write to a writable replica may well make its master's commands fail.
    let client = socket.get_mut().begin_stream(position.offset)?;
    let mut replayer = Replayer::new(server, client, server.config().replica_read_only);
    link.status.lock().state = LinkState::Connected;
    let framer = Framer::new(
        Source::Master,
        position.offset,
        position.db,
        server.shards.layout.get().databases(),
    );
    let Err(error) = apply_stream(link, &mut socket, framer, &mut replayer);
    let error = replayer.finish().err().map_or(error, Into::into);
    if error.is::<Damage>() {
        // Only a snapshot can make up for what could not be applied.
        borrow_all(link, server, |all| all.log.then(|stream| stream.forget()));
    }
    Err(error)
}

fn apply_stream(
    link: &Arc<Link>,
    socket: &mut BufReader<MasterSocket>,
    mut framer: Framer,
    replayer: &mut Replayer,
) -> anyhow::Result<Infallible> {
    // What has been received and is not yet in a run.
    let mut unapplied = Vec::new();
    loop {
        socket.get_mut().await_disk()?;
        let mut block = socket.fill_buf()?;
        let (len, mut used, mut ack) = (block.len(), 0, None);
        unapplied.extend_from_slice(block);
        let start = framer.whole_bytes();
        while let Some(run) = framer.next(&mut block)? {
            let end = (run.end - start) as usize;
            let (bytes, db, link) = (unapplied[used..end].to_vec(), run.db, link.clone());
            (used, ack) = (end, run.wants_ack.then_some(run.end).or(ack));
            replayer.start(run, move |all| {
                let pass_on =
                    move |stream: &mut ReplicationStream| stream.append_masters(&bytes, db);
                (!link.is_cancelled()).then(|| all.log.then(pass_on)).is_some()
            })?;
        }
        socket.consume(len);
        unapplied.drain(..used);
        unapplied.shrink_to(2 * unapplied.len().max(BUFFER_BYTES));
        // The next read may wait for long, and a failure must not go unseen meanwhile.
        if len < BUFFER_BYTES || ack.is_some() {
            replayer.finish()?;
        }
        if let Some(offset) = ack {
            socket.get_mut().acknowledge(offset)?;
        }
    }
}

/// Makes the shards a replica's. No client's write is under way, and none will be let through.
fn demote(server: &Server, all: &mut AllShards, log_guard: LogGuard) {
    const UNBLOCKED: Error = Error::fixed(
        "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
    );
    // A failover has given the shards their new role already.
    if all.shards[0].role() == Role::Master || server.replication.failover().is_handing_over() {
        all.shards.iter_mut().for_each(|shard| shard.set_role(Role::Replica));
        for client in server.clients.list() {
            let blocker: Option<Blocker> = client.activity().blocker.clone();
            if blocker.is_some_and(|blocker| blocker.give_up(Some(UNBLOCKED))) {
                client.alert();
            }
        }
    }
    all.log.then(|stream| {
        stream.demote();
        drop(log_guard);
    });
}
