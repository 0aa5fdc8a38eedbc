//! `INFO` and `MEMORY STATS`.
//!
//! Both print one [`Overview`]. To add a section, write a function and give it a row in
//! [`SECTIONS`].

mod activity;
mod commands;
mod doctor;
mod durability;
mod forecast;
mod keyspace;
mod memory;
mod process;

use std::fmt::{Display, Write};

use proto::{Args, Reply, parse_i64};
use shard::command::{Categories, Family, Reach, Result, has_word};

use super::{ServerHandler, in_order};
use crate::call::Call;
use crate::overview::{Overview, Scope};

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
        in_order("memory|malloc-stats", 2, memory::allocator_stats)
            .doc("", "Returns the allocator's figures, as JSON."),
        in_order("memory|purge", 2, memory::purge)
            .doc("", "Has the allocator give its unused pages back to the system."),
        in_order("memory|doctor", 2, doctor::command)
            .reach(Reach::AllShards)
            .doc("", "Names the shards with a memory problem, and the settings to change."),
        in_order("shard|forecast", -2, forecast::command)
            .flags("loading stale")
            .reach(Reach::AllShards)
            .doc("[shard | TOTAL]", "Estimates hit ratios under other limits and policies."),
    ],
};

struct Section {
    title: &'static str,
    write: fn(Scope, &mut Text),
    shown: Shown,
}

#[derive(PartialEq, Eq)]
enum Shown {
    ByDefault,
    /// By default, and in `INFO shard.N`.
    PerShard,
    /// Like `PerShard`, but by default it has a line for every shard on any port.
    EveryShard,
    /// Only by name, or in `INFO all`.
    OnRequest,
}

const SECTIONS: &[Section] = &[
    Section { title: "Server", write: process::server, shown: Shown::ByDefault },
    Section { title: "Clients", write: activity::clients, shown: Shown::ByDefault },
    Section { title: "Memory", write: memory::section, shown: Shown::PerShard },
    Section { title: "Persistence", write: durability::persistence, shown: Shown::ByDefault },
    Section { title: "Stats", write: activity::stats, shown: Shown::PerShard },
    Section { title: "Replication", write: durability::replication, shown: Shown::ByDefault },
    Section { title: "CPU", write: process::cpu, shown: Shown::ByDefault },
    Section { title: "Modules", write: |_, _| {}, shown: Shown::ByDefault },
    Section { title: "Commandstats", write: commands::stats, shown: Shown::OnRequest },
    Section { title: "Errorstats", write: commands::errors, shown: Shown::ByDefault },
    Section { title: "Latencystats", write: commands::latencies, shown: Shown::OnRequest },
    Section { title: "Cluster", write: process::cluster, shown: Shown::ByDefault },
    Section { title: "Shards", write: keyspace::shards, shown: Shown::ByDefault },
    Section { title: "Forecast", write: forecast::section, shown: Shown::EveryShard },
    Section { title: "Keyspace", write: keyspace::databases, shown: Shown::PerShard },
];

/// Lines of `name:value`.
#[derive(Default)]
pub struct Text(pub String);

impl Text {
    pub fn field(&mut self, name: impl AsRef<str>, value: impl Display) {
        self.0.push_str(name.as_ref());
        self.0.push(':');
        write!(self.0, "{value}").expect("writing to a string cannot fail");
        self.0.push_str("\r\n");
    }

    /// Counts, separated by spaces, of what Redis does and this server never does.
    fn never(&mut self, names: &str) {
        names.split_whitespace().for_each(|name| self.field(name, 0));
    }

    fn section(&mut self, section: &Section, scope: Scope) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        self.0.extend([gap, "# ", section.title, "\r\n"]);
        (section.write)(scope, self);
    }
}

fn info(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let overview = Overview::take(call.server, &call.loan.all());
    let asks_for = |name: &str| has_word(args, 1, name);
    let wants_all = asks_for("all") || asks_for("everything");
    let wants_default = args.len() == 1 || asks_for("default");
    let is_wanted = |section: &&Section| {
        wants_all || (wants_default && section.shown != Shown::OnRequest) || asks_for(section.title)
    };
    let mut text = Text(String::with_capacity(8 << 10));
    for section in SECTIONS.iter().filter(is_wanted) {
        let shard = call.session.own_shard.filter(|_| section.shown != Shown::EveryShard);
        text.section(section, overview.scope(shard));
    }
    let mut shards: Vec<_> = args.iter_from(1).filter_map(shard_named).collect();
    shards.sort_unstable();
    shards.dedup();
    for shard in shards.into_iter().filter(|&shard| shard < overview.shards.len()) {
        for section in SECTIONS
            .iter()
            .filter(|section| matches!(section.shown, Shown::PerShard | Shown::EveryShard))
        {
            text.section(section, overview.scope(Some(shard)));
        }
    }
    out.verbatim(&text.0);
    Ok(())
}

fn shard_named(section: &[u8]) -> Option<usize> {
    let (prefix, number) = section.split_at_checked("shard.".len())?;
    parse_i64(number).filter(|_| prefix.eq_ignore_ascii_case(b"shard."))?.try_into().ok()
}
