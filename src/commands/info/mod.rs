//! `INFO` and `MEMORY STATS`.
//!
//! Both print one [`Snapshot`]. To add a section, write a function and give it a row in
//! [`SECTIONS`].

mod activity;
mod keyspace;
mod memory;
mod process;
mod snapshot;

use std::fmt::{Display, Write};

use proto::{Args, Reply, parse_i64};
use shard::command::{Categories, Family, Reach, Result};

use self::snapshot::{Scope, Snapshot};
use super::{Call, ServerHandler, in_order};

pub static FAMILY: Family<ServerHandler> = Family {
    group: "server",
    categories: Categories::empty(),
    commands: &[
        in_order("info", -1, info)
            .flags("loading stale")
            .categories("dangerous")
            .reach(Reach::AllShards)
            .doc("[section ...]", "Returns the server's figures, or with shard.N one shard's."),
        in_order("memory|stats", 2, memory::stats)
            .reach(Reach::AllShards)
            .doc("", "Returns where the memory goes."),
    ],
};

struct Section {
    title: &'static str,
    write: fn(Scope, &mut Text),
    /// Whether `INFO shard.N` includes it.
    per_shard: bool,
}

const SECTIONS: &[Section] = &[
    Section { title: "Server", write: process::server, per_shard: false },
    Section { title: "Clients", write: activity::clients, per_shard: false },
    Section { title: "Memory", write: memory::section, per_shard: true },
    Section { title: "Persistence", write: process::persistence, per_shard: false },
    Section { title: "Stats", write: activity::stats, per_shard: true },
    Section { title: "Replication", write: process::replication, per_shard: false },
    Section { title: "CPU", write: process::cpu, per_shard: false },
    Section { title: "Cluster", write: process::cluster, per_shard: false },
    Section { title: "Shards", write: keyspace::shards, per_shard: false },
    Section { title: "Keyspace", write: keyspace::databases, per_shard: true },
];

/// Lines of `name:value`.
#[derive(Default)]
pub struct Text(pub String);

impl Text {
    pub fn field(&mut self, name: impl Display, value: impl Display) {
        write!(self.0, "{name}:{value}\r\n").expect("writing to a string cannot fail");
    }

    fn section(&mut self, section: &Section, scope: Scope) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        self.0.extend([gap, "# ", section.title, "\r\n"]);
        (section.write)(scope, self);
    }
}

fn info(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let snapshot = Snapshot::take(call.server, call.shards);
    let asks_for =
        |name: &str| args.iter_from(1).any(|arg| arg.eq_ignore_ascii_case(name.as_bytes()));
    let wants_all = args.len() == 1 || ["default", "all", "everything"].into_iter().any(asks_for);
    let mut text = Text::default();
    for section in SECTIONS.iter().filter(|section| wants_all || asks_for(section.title)) {
        text.section(section, snapshot.scope(call.session.own_shard));
    }
    let mut shards: Vec<_> = args.iter_from(1).filter_map(shard_named).collect();
    shards.sort_unstable();
    shards.dedup();
    for shard in shards.into_iter().filter(|&shard| shard < snapshot.shards.len()) {
        for section in SECTIONS.iter().filter(|section| section.per_shard) {
            text.section(section, snapshot.scope(Some(shard)));
        }
    }
    out.verbatim(&text.0);
    Ok(())
}

fn shard_named(section: &[u8]) -> Option<usize> {
    let (prefix, number) = section.split_at_checked("shard.".len())?;
    parse_i64(number).filter(|_| prefix.eq_ignore_ascii_case(b"shard."))?.try_into().ok()
}
