//! A client's line in `CLIENT LIST` and in `ACL LOG`.

use std::sync::atomic::Ordering::Relaxed;

use super::caching::redirect_id;
use crate::clients::tracking::Mode;
use crate::clients::{Client, MemoryUse, Peer};
use crate::net::Address;
use crate::server::Server;

pub fn describe(server: &Server, client: &Client, now: u64) -> String {
    let tracker = server.clients.tracking.get(client.id);
    let (ends, activity) = (&client.endpoints, client.activity());
    let flags = [
        ('O', server.command_stats.monitors.includes(client)),
        ('S', activity.peer == Some(Peer::Replica)),
        ('M', activity.peer == Some(Peer::Master)),
        ('P', activity.is_subscriber()),
        ('x', activity.queued.is_some()),
        ('b', activity.blocker.is_some()),
        ('t', tracker.is_some()),
        ('R', tracker.as_ref().is_some_and(|tracker| tracker.is_broken)),
        ('B', tracker.as_ref().is_some_and(|tracker| tracker.mode == Mode::Broadcast)),
        ('U', matches!(ends.local, Address::Unix(_))),
        ('e', client.no_evict.load(Relaxed)),
        ('T', activity.no_touch),
        ('I', activity.is_import_source),
    ];
    let flags: String =
        flags.into_iter().filter_map(|(letter, is_set)| is_set.then_some(letter)).collect();
    let fields: &[(&str, &dyn std::fmt::Display)] = &[
        ("id", &client.id),
        ("addr", &with_port(&ends.peer)),
        ("laddr", &with_port(&ends.local)),
        ("fd", &ends.fd),
        ("name", &activity.name),
        ("age", &client.age_seconds(now)),
        ("idle", &(now.saturating_sub(activity.last_active_ms) / 1000)),
        ("flags", &if flags.is_empty() { "N" } else { &flags }),
        ("db", &activity.db),
        ("sub", &activity.subscriptions[0]),
        ("psub", &activity.subscriptions[1]),
        ("ssub", &activity.subscriptions[2]),
        ("multi", &activity.queued.map_or(-1, |count| count as i64)),
        ("watch", &activity.watched_keys),
        ("qbuf", &activity.query_bytes),
        // Clients parse these. There are no spare, separate or fixed buffers for them to measure.
        ("qbuf-free", &0),
        ("argv-mem", &0),
        ("obl", &0),
        ("oll", &activity.output_buffers),
        ("omem", &activity.output_bytes),
        (
            "tot-mem",
            &(activity.query_bytes
                + activity.output_bytes
                + client.memory.of(MemoryUse::Registered)),
        ),
        ("events", &if activity.output_bytes > 0 { "rw" } else { "r" }),
        ("cmd", &activity.last_command.map_or("NULL", |command| command.spec.name)),
        ("user", &activity.user_name()),
        ("redir", &redirect_id(tracker.as_ref())),
        ("resp", &(activity.protocol as u8)),
        ("lib-name", &activity.lib_name),
        ("lib-ver", &activity.lib_version),
        ("io-thread", &client.thread()),
        ("tot-net-in", &activity.net_input_bytes),
        ("tot-net-out", &activity.net_output_bytes),
        ("tot-cmds", &activity.commands),
    ];
    let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={value}")).collect();
    fields.join(" ") + "\n"
}

/// Clients split every address at its last colon.
pub fn with_port(address: &Address) -> String {
    match address {
        Address::Tcp(_) => address.to_string(),
        Address::Unix(_) => format!("{address}:0"),
    }
}
