//! The clients that have run `MONITOR`, and the lines that they are sent.

use std::fmt::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use proto::Args;
use shard::{Caller, Nesting};

use crate::base::{Locked, clock};
use crate::catalog::CommandInfo;
use crate::clients::{Client, Clients};
use crate::net::Address;

#[derive(Default)]
pub struct Monitors {
    clients: Locked<Vec<Arc<Client>>>,
    any: AtomicBool,
}

impl Monitors {
    #[inline]
    pub fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    pub fn includes(&self, client: &Client) -> bool {
        self.any() && self.clients.lock().iter().any(|monitor| monitor.id == client.id)
    }

    pub fn set(&self, client: &Arc<Client>, is_monitor: bool) {
        if is_monitor || self.any() {
            let mut clients = self.clients.lock();
            clients.retain(|monitor| monitor.id != client.id);
            clients.extend(is_monitor.then(|| client.clone()));
            self.any.store(!clients.is_empty(), Relaxed);
        }
    }

    pub(super) fn show(
        &self,
        clients: &Clients,
        command: &CommandInfo,
        caller: &Caller,
        args: Args,
    ) {
        if !self.any() {
            return;
        }
        let source = match clients.get(caller.client).as_deref().map(|of| &of.endpoints.peer) {
            _ if caller.nesting == Nesting::Script => "lua".into(),
            Some(path @ Address::Unix(_)) => format!("unix:{path}"),
            Some(address) => address.to_string(),
            None => String::new(),
        };
        let words: String = command.redacted(args).map(|arg| format!(" {}", Quoted(arg))).collect();
        // Under the lock, so that all monitors see one order and its times never go back.
        let monitors = self.clients.lock();
        let now = clock::since_epoch();
        let (seconds, micros, db) = (now.as_secs(), now.subsec_micros(), caller.db);
        for monitor in monitors.iter() {
            let line = format_args!("{seconds}.{micros:06} [{db} {source}]{words}");
            monitor.push(|out| out.status(line));
        }
    }
}

/// As `redis-cli` would take it.
struct Quoted<'a>(&'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for &byte in self.0 {
            match byte {
                b'\'' => f.write_char('\''),
                0x07 => f.write_str("\\a"),
                0x08 => f.write_str("\\b"),
                _ => byte.escape_ascii().fmt(f),
            }?;
        }
        f.write_char('"')
    }
}
