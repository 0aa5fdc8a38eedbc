//! `FAILOVER`: handing the master's role to a replica without losing a write.
//!
//! Writes are held until a replica has the whole stream. This server then becomes that one's replica,
//! and its link asks it to take over as part of `PSYNC`. So there are never two masters, and if the
//! replica refuses, this server can go on as if nothing had happened.

use std::thread;
use std::time::{Duration, Instant};

use log::{info, warn};
use shard::Role;
use shard::command::{Error, Result};

use super::change_master;
use crate::base::try_spawn;
use crate::clients::Hold;
use crate::config::Master;
use crate::handoff::AllShards;
use crate::log::{Replica, ReplicationStream, Stage};
use crate::server::Server;

const POLL_PERIOD: Duration = Duration::from_millis(1);

#[derive(Clone, Default)]
pub struct Terms {
    /// Without one, the first replica to catch up takes over.
    pub successor: Option<Master>,
    pub timeout: Option<Duration>,
    /// At the timeout the successor takes over all the same.
    pub is_forced: bool,
}

pub fn begin(server: &'static Server, all: &AllShards, terms: Terms) -> Result {
    if server.replication.failover().is_on() {
        return Err(Error::fixed("ERR FAILOVER already in progress."));
    }
    if server.config().master.is_some() {
        return Err(Error::fixed("ERR FAILOVER is not valid when server is a replica."));
    }
    server.log.read_stream(|stream| check(&terms, stream))?;
    let whom = terms.successor.as_ref().map_or("any replica".into(), Master::to_string);
    let deadline = terms.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let number = server.replication.failover.lock().begin();
    server.pause.hold_writes(Hold::Failover, true);
    if try_spawn("failover", move || Attempt { server, number, terms, deadline }.run()).is_err() {
        end(server, all);
        return Err(Error::fixed("ERR cannot start a thread for the failover"));
    }
    info!("failing over to {whom}");
    Ok(())
}

/// Makes this server the master again.
pub fn abort(server: &'static Server, all: &mut AllShards, reason: &str) -> Result {
    match server.replication.failover() {
        failover if failover.is_handing_over() => change_master(server, all, None),
        failover if failover.is_on() => {
            all.shards.iter_mut().for_each(|shard| shard.set_role(Role::Master))
        }
        _ => return Err(Error::fixed("ERR No failover in progress.")),
    }
    warn!("the failover is called off: {reason}");
    end(server, all);
    Ok(())
}

/// Lets the held writes go on, to whatever this server now is.
pub(super) fn end(server: &Server, _: &AllShards) {
    server.replication.failover.lock().end();
    server.pause.hold_writes(Hold::Failover, false);
}

fn check(terms: &Terms, stream: &ReplicationStream) -> Result {
    let named = |of: &&Replica| terms.successor.as_ref().is_some_and(|it| *it == address(of));
    let refusal = match stream.replicas().iter().filter(|of| is_server(of)).find(named) {
        _ if !stream.replicas().iter().any(is_server) => "requires connected replicas.",
        _ if terms.is_forced && (terms.timeout.is_none() || terms.successor.is_none()) => {
            "with force option requires both a timeout and target HOST and IP."
        }
        None if terms.successor.is_some() => "target HOST and PORT is not a replica.",
        Some(replica) if replica.stage != Stage::Online => "target replica is not online.",
        _ => return Ok(()),
    };
    Err(Error::new(format!("ERR FAILOVER {refusal}")))
}

/// Tools that read the stream have no port.
fn is_server(replica: &Replica) -> bool {
    replica.port != 0
}

fn address(replica: &Replica) -> Master {
    Master { host: replica.host.clone(), port: replica.port }
}

#[derive(Clone)]
struct Attempt {
    server: &'static Server,
    number: u64,
    terms: Terms,
    deadline: Option<Instant>,
}

impl Attempt {
    fn run(self) {
        let server = self.server;
        server.shards.quiesce().wait();
        // Otherwise each read of an expired key would make the stream longer.
        self.step(|_, all| all.shards.iter_mut().for_each(|shard| shard.set_role(Role::Replica)));
        server.shards.after_all_effects(ReplicationStream::ask_for_acks);
        while self.is_waiting() {
            if self.is_overdue() || server.log.read_stream(|of| self.caught_up(of)).is_some() {
                self.step(Self::hand_over);
            }
            thread::sleep(POLL_PERIOD);
        }
    }

    /// Runs `work` with every shard, unless the attempt has been called off by then.
    fn step(&self, work: fn(&Self, &mut AllShards)) {
        let attempt = self.clone();
        let step = move |all: &mut AllShards| attempt.is_waiting().then(|| work(&attempt, all));
        self.server.shards.borrow_all(step).wait();
    }

    fn hand_over(&self, all: &mut AllShards) {
        let forced =
            self.terms.successor.clone().filter(|_| self.terms.is_forced && self.is_overdue());
        // Not even a ping may follow, or the successor could not go on from this server's offset.
        let successor = self
            .server
            .log
            .change_stream(|stream| self.caught_up(stream).or(forced).inspect(|_| stream.demote()));
        match successor {
            Some(successor) => {
                self.server.replication.failover.lock().hand_over();
                change_master(self.server, all, Some(successor));
            }
            None if self.is_overdue() => {
                _ = abort(self.server, all, "no replica caught up in time")
            }
            None => {}
        }
    }

    fn caught_up(&self, stream: &ReplicationStream) -> Option<Master> {
        let ready = stream.online().filter(|of| is_server(of) && of.applied >= stream.offset());
        ready.map(address).find(|of| self.terms.successor.as_ref().is_none_or(|it| it == of))
    }

    fn is_waiting(&self) -> bool {
        self.server.replication.failover().is_waiting(self.number)
    }

    fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
