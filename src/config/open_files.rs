//! How many clients the limit on open files leaves room for.

use super::{Config, Conflict, Key};
use crate::base::descriptors;

/// The standard streams, the log, signals, the acceptor's event loop and the AOF.
const STANDING: usize = 24;
/// An event loop, its waker, and the thread's scheduling figures.
const PER_SHARD: usize = 3;
/// Eight replicas need three each beside their sockets. More take what clients leave.
const FOR_REPLICAS: usize = 8 * 3;
/// An event loop and its connections.
const FOR_METRICS: usize = 1 + 64;

impl Config {
    /// `maxclients`, lowered to what the limit on open files allows.
    pub fn maxclients(&self) -> usize {
        self.wanted_clients.min(self.room_for_clients())
    }

    /// Says so if `maxclients` has been lowered.
    pub fn open_files_warning(&self) -> Option<String> {
        let (wanted, room) = (self.wanted_clients, self.room_for_clients());
        (wanted > room).then(|| {
            format!(
                "maxclients is lowered from {wanted} to {room}, because only {} files may be open; \
                 raise 'ulimit -n' or LimitNOFILE= to {}",
                self.machine.open_files,
                wanted + self.own_files()
            )
        })
    }

    pub(super) fn check_open_files(&self) -> Result<(), Conflict> {
        if self.room_for_clients() > 0 {
            return Ok(());
        }
        Err(refusal(format!(
            "only {} files may be open, and the server itself needs {}; raise 'ulimit -n'",
            self.machine.open_files,
            self.own_files()
        )))
    }

    /// For `CONFIG SET`, which refuses a number that start-up would lower.
    pub(super) fn make_room_for_clients(&mut self) -> Result<(), Conflict> {
        self.machine.open_files = descriptors::raise_limit();
        match self.room_for_clients() {
            room if room < self.wanted_clients => Err(refusal(format!(
                "The operating system is not able to handle the specified number of clients, try \
                 with {room}"
            ))),
            _ => Ok(()),
        }
    }

    fn room_for_clients(&self) -> usize {
        (self.machine.open_files as usize).saturating_sub(self.own_files())
    }

    fn own_files(&self) -> usize {
        let shard_ports = if self.shard_port(0).is_some() { self.shards } else { 0 };
        let other_ports = [self.port, self.tls_port, self.metrics_port];
        let ports = shard_ports + other_ports.into_iter().filter(|&port| port != 0).count();
        let listeners = ports * self.bind.len() + usize::from(self.unixsocket.is_some());
        let metrics = if self.metrics_port == 0 { 0 } else { FOR_METRICS };
        let reserved = descriptors::RESERVED as usize;
        STANDING + PER_SHARD * self.shards + listeners + metrics + FOR_REPLICAS + reserved
    }
}

pub fn maxclients_key() -> Key {
    Key::known("maxclients")
}

fn refusal(reason: String) -> Conflict {
    Conflict { key: maxclients_key(), reason }
}
