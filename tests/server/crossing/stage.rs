//! The servers of a run, and what actors and events reach them with.

use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Instant;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::harness::faults::{Fault, Outage};
use crate::harness::{Client, KB, MB, PATIENCE, Server, data};

pub const SHARDS: usize = 16;
/// With more, none would have enough values to pay for a dictionary.
const COMPRESSING_SHARDS: usize = 3;
pub const MAXMEMORY: usize = 8 * MB;
pub const MAXMEMORY_CLIENTS: usize = 24 * MB;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Master,
    Replica,
}

pub struct Stage {
    pub policy: String,
    pub compresses: bool,
    pub ledger: Ledger,
    _crowding: [Outage; 2],
    servers: [Server; 2],
}

/// What the bookkeeper has been told of its transfers.
#[derive(Default)]
pub struct Ledger {
    pub acknowledged: AtomicUsize,
    may_be_lost: AtomicBool,
}

impl Ledger {
    /// Until the next rest, acknowledged writes may be lost by design.
    pub fn waive(&self) {
        self.may_be_lost.store(true, Relaxed);
    }

    /// Starts anew from the `stored` count, and returns the least that it had to be.
    pub fn close(&self, stored: usize) -> usize {
        let acknowledged = self.acknowledged.swap(stored, Relaxed);
        if self.may_be_lost.swap(false, Relaxed) { 0 } else { acknowledged }
    }
}

impl Stage {
    pub fn new(policy: &str, compresses: bool) -> Self {
        let master = Server::start_on_faulty_machine(&flags(policy, compresses, None));
        let replica = Server::start_on_faulty_machine(&flags(policy, compresses, Some(&master)));
        data::populate(&mut master.client());
        let servers = [master, replica];
        let _crowding = servers.each_ref().map(|server| server.inflict(Fault::CrowdedCpus));
        Self { policy: policy.into(), compresses, ledger: Ledger::default(), _crowding, servers }
    }

    /// Brings the master to its limit, with large values at the keys that are read most.
    pub fn fill(&self) {
        const BULK_BYTES: usize = 40 * KB;
        let (mut client, value) = (self.server(Role::Master).client(), "v".repeat(BULK_BYTES));
        client.pipeline((1..=9).map(|id| format!("SETRANGE big{id} {} x", 200 * KB)));
        client.pipeline((1..=9).map(|id| format!("HSET h{id} ballast {value}")));
        let count = MAXMEMORY.saturating_sub(client.figure("used_memory")) / BULK_BYTES;
        client.pipeline((0..count).map(|id| format!("SET bulk{} {value} EX 9000", id + 111)));
        if self.compresses {
            let mut ids = 0..MAXMEMORY / (4 * KB);
            let document = |id| format!("SET doc{id} {} EX 9000", data::document(id, 6 * KB));
            while !ids.is_empty() {
                client.pipeline(ids.by_ref().take(200).map(document));
            }
        }
    }

    pub fn shards(&self) -> usize {
        shards(self.compresses)
    }

    pub fn server(&self, role: Role) -> &Server {
        &self.servers[role as usize]
    }

    pub fn server_mut(&mut self, role: Role) -> &mut Server {
        &mut self.servers[role as usize]
    }

    pub fn restart(&mut self, role: Role) {
        let master = (role == Role::Replica).then(|| self.server(Role::Master));
        let flags = flags(&self.policy, self.compresses, master);
        self.server_mut(role).restart_on_faulty_machine(&flags);
    }

    pub fn evicts_any_key(&self) -> bool {
        self.policy.starts_with("allkeys")
    }
}

fn shards(compresses: bool) -> usize {
    if compresses { COMPRESSING_SHARDS } else { SHARDS }
}

pub fn yes_or_no(flag: bool) -> &'static str {
    if flag { "yes" } else { "no" }
}

fn flags(policy: &str, compresses: bool, master: Option<&Server>) -> String {
    let role = match master {
        Some(master) => format!("--replicaof 127.0.0.1 {}", master.port),
        None => "--appendonly yes".into(),
    };
    let (shards, compression) = (shards(compresses), yes_or_no(compresses));
    format!(
        "cache.conf --logfile log --shards {shards} --maxmemory {MAXMEMORY} \
         --maxmemory-policy {policy} --maxmemory-clients {MAXMEMORY_CLIENTS} \
         --compression {compression} --rename-command DECRBY debit {role}"
    )
}

/// Gives `None` if a server turns the client away or hangs up, as it may at any moment.
pub type Script = fn(&mut Visit) -> Option<()>;

pub struct Visit<'a> {
    pub stage: &'a Stage,
    pub rng: SmallRng,
}

impl<'a> Visit<'a> {
    pub fn new(stage: &'a Stage, rng: &mut SmallRng) -> Self {
        Self { stage, rng: SmallRng::seed_from_u64(rng.random()) }
    }

    pub fn perform(&mut self, name: &str, script: Script) {
        let started = Instant::now();
        let is_cut_short = script(self).is_none();
        assert!(!is_cut_short || started.elapsed() < PATIENCE, "no answer came for: {name}");
    }

    pub fn connect(&self, role: Role) -> Option<Client> {
        let stream =
            TcpStream::connect((Ipv4Addr::LOCALHOST, self.stage.server(role).port)).ok()?;
        stream.set_nodelay(true).ok()?;
        Some(Client::over(stream.into()))
    }

    pub fn either_role(&mut self) -> Role {
        if self.rng.random() { Role::Master } else { Role::Replica }
    }

    /// Sends commands, separated by `; `, on a new connection.
    pub fn send(&self, role: Role, commands: &str) -> Option<()> {
        self.connect(role)?.try_ask(&lines(commands)).map(drop)
    }
}

pub fn lines(commands: &str) -> Vec<String> {
    commands.split("; ").map(String::from).collect()
}
