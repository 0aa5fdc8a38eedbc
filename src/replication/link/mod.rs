//! A replica's side: connecting to the master, catching up, and applying what it sends.

mod handshake;
mod resync;
mod wire;

use std::convert::Infallible;
use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::time::{Duration, Instant};

use log::{info, warn};
use shard::Role;
use shard::command::Error;

use self::handshake::Offer;
use self::wire::Wire;
use crate::config::Master;
use crate::effects::Sinks;
use crate::effects::replay::{Damage, Framer, Replayer, Source};
use crate::server::{Blocker, Hold, Server};
use crate::threads::{Locked, spawn};

const BUFFER_BYTES: usize = 256 << 10;
/// The pause before another try doubles from the first of these up to the second, or up to the
/// third while each try costs the master a snapshot.
const RETRY_AFTER: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_secs(1), Duration::from_secs(60)];

/// By the names that `ROLE` gives them.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum LinkState {
    Connect,
    Connecting,
    Sync,
    Connected,
}

#[derive(Clone, Copy)]
pub struct LinkStatus {
    pub state: LinkState,
    pub heard: Instant,
    /// Absent if it has never been up.
    pub down_since: Option<Instant>,
    is_cancelled: bool,
}

/// Following one master, until `REPLICAOF` says otherwise.
pub struct Link {
    pub master: Master,
    status: Locked<LinkStatus>,
}

impl Link {
    pub(super) fn start(server: &'static Server, master: Master) -> Arc<Self> {
        let (state, heard) = (LinkState::Connect, Instant::now());
        let status =
            Locked::new(LinkStatus { state, heard, down_since: None, is_cancelled: false });
        let link = Arc::new(Self { master, status });
        let own = link.clone();
        spawn("link", move || own.run(server));
        link
    }

    pub fn status(&self) -> LinkStatus {
        *self.status.lock()
    }

    pub fn is_up(&self) -> bool {
        self.status().state == LinkState::Connected
    }

    /// Whoever calls this holds every shard, so a hold that finds it uncancelled may go ahead.
    pub(super) fn cancel(&self) {
        self.status.change(|status| status.is_cancelled = true);
    }

    fn is_cancelled(&self) -> bool {
        self.status().is_cancelled
    }

    fn run(self: Arc<Self>, server: &'static Server) {
        server.quiesce().wait();
        let link = self.clone();
        server.hold_all(move |hold| (!link.is_cancelled()).then(|| demote(hold))).wait();
        let (mut pause, mut last_error) = (RETRY_AFTER[0], String::new());
        while !self.is_cancelled() {
            self.status.lock().state = LinkState::Connecting;
            let started = Instant::now();
            let Err(error) = self.follow(server);
            let mut status = self.status.lock();
            let reached = std::mem::replace(&mut status.state, LinkState::Connect);
            let is_costly = reached == LinkState::Sync || error.is::<Damage>();
            if reached == LinkState::Connected {
                status.down_since = Some(Instant::now());
                last_error.clear();
            }
            if started.elapsed() > RETRY_AFTER[2] || (reached == LinkState::Connected && !is_costly)
            {
                pause = RETRY_AFTER[0];
            }
            if !status.is_cancelled && last_error != format!("{error:#}") {
                last_error = format!("{error:#}");
                warn!("cannot follow the master {}: {last_error}", self.master);
            }
            drop(status);
            pause = (2 * pause).min(RETRY_AFTER[1 + usize::from(is_costly)]);
            drop(self.status.lock_when(pause, |status| status.is_cancelled));
        }
    }

    /// One connection, for as long as it lasts.
    fn follow(self: &Arc<Self>, server: &'static Server) -> anyhow::Result<Infallible> {
        let mut wire = BufReader::with_capacity(BUFFER_BYTES, Wire::connect(server, self.clone())?);
        let position = server.after_all_effects(|sinks| sinks.history.position_in_master());
        let position = match handshake::introduce(&mut wire, &server.config(), position)? {
            Offer::Rest(position) => {
                let (link, id) = (self.clone(), position.id.clone());
                server.hold_all(move |hold| {
                    (!link.is_cancelled())
                        .then(|| hold.entry.then(|sinks| sinks.history.rename(id)))
                });
                info!("going on from offset {} of the master {}", position.offset, self.master);
                position
            }
            Offer::Snapshot(position) => {
                self.status.lock().state = LinkState::Sync;
                resync::replace_keys(server, self, &mut wire, position)?
            }
        };
        let mut replayer = Replayer::new(server, wire.get_mut().begin_stream(position.offset)?);
        self.status.lock().state = LinkState::Connected;
        let framer =
            Framer::new(Source::Master, position.offset, position.db, server.layout.databases());
        let Err(error) = self.apply_stream(&mut wire, framer, &mut replayer);
        let error = replayer.finish().err().map_or(error, Into::into);
        if error.is::<Damage>() {
            // Only a snapshot can make up for what could not be applied.
            let link = self.clone();
            server.hold_all(move |hold| {
                (!link.is_cancelled()).then(|| hold.entry.then(|sinks| sinks.history.forget()))
            });
        }
        Err(error)
    }

    fn apply_stream(
        self: &Arc<Self>,
        wire: &mut BufReader<Wire>,
        mut framer: Framer,
        replayer: &mut Replayer,
    ) -> anyhow::Result<Infallible> {
        // What has been received and is not yet in a run.
        let mut unapplied = Vec::new();
        loop {
            let mut block = wire.fill_buf()?;
            let (len, mut used, mut ack) = (block.len(), 0, None);
            unapplied.extend_from_slice(block);
            let start = framer.whole_bytes();
            while let Some(run) = framer.next(&mut block)? {
                let end = (run.end - start) as usize;
                let (bytes, db, link) = (unapplied[used..end].to_vec(), run.db, self.clone());
                (used, ack) = (end, run.wants_ack.then_some(run.end).or(ack));
                replayer.start(run, move |hold| {
                    let pass_on = move |sinks: &mut Sinks| {
                        sinks.history.append(&bytes);
                        sinks.history.db = Some(db);
                    };
                    (!link.is_cancelled()).then(|| hold.entry.then(pass_on)).is_some()
                })?;
            }
            wire.consume(len);
            unapplied.drain(..used);
            unapplied.shrink_to(2 * unapplied.len().max(BUFFER_BYTES));
            if let Some(offset) = ack {
                replayer.finish()?;
                wire.get_mut().acknowledge(offset)?;
            }
        }
    }
}

/// No client's write is under way, and none will be let through.
fn demote(hold: &mut Hold) {
    const UNBLOCKED: Error = Error::fixed(
        "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
    );
    if hold.shards[0].role() == Role::Master {
        hold.shards.iter_mut().for_each(|shard| shard.set_role(Role::Replica));
        for client in hold.server.clients.list() {
            let blocker: Option<Blocker> = client.activity().blocker.clone();
            if blocker.is_some_and(|blocker| blocker.give_up(Some(UNBLOCKED))) {
                client.alert(hold.server);
            }
        }
    }
    hold.entry.then(|sinks| sinks.history.is_following = true);
}
