//! The speed cases: one row each.

use std::time::Duration;

use anyhow::Result;

use crate::cpus::Placement;
use crate::load::{ID_LIMIT, Template};
use crate::server::Launch;
use crate::transport::Transport;

pub fn cases() -> Vec<Case> {
    let mget = format!("MGET{}", " {key}".repeat(10));
    let mset = format!("MSET{}", " {key} {value}".repeat(10));
    vec![
        // Name, command template, pipeline depth.
        ONE_CORE.case("get", GET, 1).headline(1.2),
        ONE_CORE.case("set", SET, 1).headline(1.2),
        ONE_CORE.case("get", GET, 16).headline(2.0).in_mean(2.1),
        ONE_CORE.case("set", SET, 16).headline(2.0).in_mean(2.1),
        ONE_CORE.mix(16).headline(2.0).in_mean(2.1),
        ONE_CORE.case("get", GET, 64).headline(2.5).in_mean(3.0),
        ONE_CORE.case("set", SET, 64).headline(2.5).in_mean(3.0),
        ONE_CORE.mix(64).headline(2.5).in_mean(3.0),
        FULL.case("set", SET, 16).ever_new_keys().headline(2.5),
        FULL_ADAPTIVE.case("set", SET, 16).ever_new_keys().headline(2.25),
        FULL_VOLATILE.case("set-ex", SET_EX, 16).ever_new_keys().headline(2.5),
        SHARED.case("c1/get", GET, 1).connections(1).headline(0.95),
        SHARED.case("c1/set", SET, 1).connections(1).headline(0.95),
        SHARED.case("c50/get", GET, 1).headline(1.0),
        SHARED.case("c50/set", SET, 1).headline(1.0),
        SHARED.case("c50/get", GET, 16).headline(1.5),
        SHARED.case("c50/set", SET, 16).headline(1.5),
        SHARED.case("c50/get", GET, 64).headline(2.5),
        SHARED.case("c50/set", SET, 64).headline(2.5),
        ALL_CORES.case("get", GET, 1),
        ALL_CORES.case("set", SET, 1),
        ALL_CORES.case("get", GET, 16),
        ALL_CORES.case("set", SET, 16),
        ALL_CORES.mix(16),
        SHARED.case("zipf/get", GET, 16).zipf(),
        SHARED.case("zipf/set", SET, 16).zipf(),
        SHARED.case("c1000/get", GET, 1).connections(1000),
        SHARED.case("c1000/set", SET, 1).connections(1000),
        SHARED.case("c1000/get", GET, 16).connections(1000),
        SHARED.case("mget", &mget, 1),
        SHARED.case("mset", &mset, 1),
        SHARED.case("mget", &mget, 16),
        SHARED.case("mset", &mset, 16),
        VALUES_1KB.case("get", GET, 1),
        VALUES_1KB.case("set", SET, 1),
        VALUES_1KB.case("get", GET, 16),
        VALUES_1KB.case("set", SET, 16),
        VALUES_16KB.case("get", GET, 1).at_least(1.1),
        VALUES_16KB.case("set", SET, 1).at_least(1.1),
        VALUES_64KB.case("get", GET, 1).at_least(1.1),
        VALUES_64KB.case("set", SET, 1).at_least(1.1),
        VALUES_1MB.case("get", GET, 1).at_least(1.1),
        VALUES_1MB.case("set", SET, 1).at_least(1.1),
        KEYS_10M.case("get", GET, 16),
        KEYS_10M.case("set", SET, 16),
        SHARDS_16.case("get", GET, 1),
        SHARDS_16.case("set", SET, 1),
        SHARDS_16.case("get", GET, 16),
        SHARDS_16.case("set", SET, 16),
        BITMAPS.case("setbit", "SETBIT {key} 77 1 ; SETBIT {key} 77 0", 16),
        BITMAPS.case("bitfield", "BITFIELD {key} INCRBY u16 #3 1 GET u8 0", 16),
        BITMAPS.case("bitcount", "BITCOUNT {key}", 16),
        BITMAPS.case("bitcount-1mb", "BITCOUNT large", 1),
        BITMAPS.case("bitop", "BITOP XOR to:{id} {key} {key}", 16),
        SKETCHES.case("pfadd-sparse", "PFADD {key} {id}", 16),
        SKETCHES.case("pfadd-dense", "PFADD dense:a {id}", 16),
        SKETCHES.case("pfcount-union", "PFCOUNT dense:a dense:b", 16),
        SKETCHES.case("pfmerge", "PFMERGE union dense:a dense:b", 16),
        STREAMS.case("xrange-100", "XRANGE log - + COUNT 100", 16),
        STREAMS.case("xread-two", "XREAD COUNT 1 STREAMS {key} {key} 0 0", 16),
        STREAMS.case("xadd-capped", "XADD {key} MAXLEN 10 * field {value}", 16),
        STREAMS.case("xadd", "XADD log MAXLEN ~ 100000 * field {value}", 16),
        STREAMS.case("xreadgroup", "XADD jobs * f v ; XREADGROUP GROUP g c STREAMS jobs >", 16),
        AOF_EVERYSEC.case("set", SET, 1),
        AOF_EVERYSEC.case("set", SET, 16),
        AOF_ALWAYS.case("set", SET, 1),
        AOF_ALWAYS.case("set", SET, 16),
        REPLICATED.case("set", SET, 1),
        REPLICATED.case("set", SET, 16),
        CLUSTER.case("get", GET, 16).per_cpu_second(2.0),
        CLUSTER.case("set", SET, 16).per_cpu_second(2.0),
    ]
}

pub const GET: &str = "GET {key}";
pub const MIX: &str = "GET {key} ; SET {key} {value} ; GET {key} ; TTL {key}";
pub const SET: &str = "SET {key} {value}";
pub const SET_EX: &str = "SET {key} {value} EX 3600";

pub const SHARED: Setup = Setup {
    name: "shared",
    launch: Launch::DEFAULT,
    preload: &[SET],
    keys: 1_000_000,
    members: 1,
    value_bytes: 64,
};
const ONE_CORE: Setup = Setup { name: "one-core", launch: Launch::ONE_CORE, ..SHARED };
const FULL: Setup = Setup {
    name: "full",
    launch: Launch { flags: "--maxmemory 64mb --maxmemory-policy allkeys-lru", ..Launch::ONE_CORE },
    ..SHARED
};
const FULL_ADAPTIVE: Setup = Setup {
    name: "full-adaptive",
    launch: Launch { own_flags: "--maxmemory-policy allkeys-adaptive", ..FULL.launch },
    ..SHARED
};
const ALL_CORES: Setup = Setup {
    name: "all-cores",
    launch: Launch { placement: Placement::Everywhere, ..Launch::DEFAULT },
    ..SHARED
};
const FULL_VOLATILE: Setup = Setup { preload: &[SET_EX], ..FULL };
const VALUES_1KB: Setup = Setup { name: "1kb", keys: 250_000, value_bytes: 1 << 10, ..SHARED };
const VALUES_16KB: Setup = Setup { name: "16kb", keys: 16_000, value_bytes: 16 << 10, ..SHARED };
const VALUES_64KB: Setup = Setup { name: "64kb", keys: 4000, value_bytes: 64 << 10, ..SHARED };
const VALUES_1MB: Setup = Setup { name: "1mb", keys: 250, value_bytes: 1 << 20, ..SHARED };
const BITMAPS: Setup =
    Setup { name: "bitmaps", preload: &[SET, "SETBIT large 8388607 1"], keys: 100_000, ..SHARED };
const SKETCHES: Setup = Setup {
    name: "hyperloglog",
    preload: &["PFADD {key} {id}", "PFADD dense:a {id}", "PFADD dense:b b{id}"],
    keys: 20_000,
    ..SHARED
};
const STREAMS: Setup = Setup {
    name: "streams",
    preload: &[
        "XADD {key} * field {value}",
        "XADD log * field {id}",
        "XGROUP CREATE jobs g $ MKSTREAM",
    ],
    keys: 20_000,
    ..SHARED
};
const KEYS_10M: Setup = Setup { name: "10m-keys", keys: 10_000_000, ..SHARED };
const SHARDS_16: Setup =
    Setup { name: "16-shards", launch: Launch { shards: Some(16), ..Launch::DEFAULT }, ..SHARED };
/// Without rewrites, since one would run on into the next server's turn.
const AOF_EVERYSEC: Setup = Setup {
    name: "persistence/aof-everysec",
    launch: Launch { flags: "--appendonly yes --auto-aof-rewrite-percentage 0", ..Launch::DEFAULT },
    keys: 100_000,
    ..SHARED
};
const AOF_ALWAYS: Setup = Setup {
    name: "persistence/aof-always",
    launch: Launch {
        flags: "--appendonly yes --auto-aof-rewrite-percentage 0 --appendfsync always",
        ..Launch::DEFAULT
    },
    ..AOF_EVERYSEC
};
const REPLICATED: Setup = Setup {
    name: "persistence/replica",
    launch: Launch { has_replica: true, flags: "--repl-diskless-sync-delay 0", ..Launch::DEFAULT },
    ..AOF_EVERYSEC
};
/// Its templates may have one `{key}` each, since the client sends an operation to one node.
const CLUSTER: Setup =
    Setup { name: "cluster", launch: Launch { nodes: Some(3), ..Launch::DEFAULT }, ..SHARED };

/// A server and its data. Consecutive cases with the same setup share the running servers.
#[derive(Clone, Copy, PartialEq)]
pub struct Setup {
    pub name: &'static str,
    pub launch: Launch<'static>,
    /// Templates that run first: once for each member of each key, or just once if they hold no id.
    pub preload: &'static [&'static str],
    pub keys: u32,
    pub members: u32,
    pub value_bytes: usize,
}

pub struct Case {
    pub name: String,
    pub setup: Setup,
    pub template: String,
    /// Is loaded before the template runs.
    pub script: Option<String>,
    pub transport: Transport,
    pub runs: usize,
    pub run_length: Duration,
    pub depth: usize,
    /// For each thread of the generator.
    pub connections: usize,
    /// Ids are drawn from below this.
    pub key_space: u32,
    pub is_zipf: bool,
    /// The least ratio to the faster peer's throughput.
    pub target: f64,
    /// The least geometric mean of the ratios of the cases that have this same one.
    pub mean_target: Option<f64>,
    /// Whether throughput is counted against the server's CPU time instead of the clock.
    pub is_per_cpu_second: bool,
    /// Whether p99 must also be no worse than that peer's.
    pub is_headline: bool,
    /// What the summary of the wide group counts it under.
    pub interface: Option<&'static str>,
}

impl Setup {
    pub fn parse(self, template: &str) -> Result<Template> {
        Ok(Template::parse(template, self.value_bytes)?.with_members(self.members))
    }

    /// [`MIX`], so many commands deep.
    fn mix(self, commands: usize) -> Case {
        Case { depth: commands / MIX.split(';').count(), ..self.case("mix", MIX, commands) }
    }

    pub fn case(self, name: &str, template: &str, depth: usize) -> Case {
        Case {
            name: format!("{}/{name}/p{depth}", self.name),
            setup: self,
            template: template.to_owned(),
            script: None,
            transport: Transport::Tcp,
            runs: 5,
            run_length: Duration::from_millis(350),
            depth,
            connections: 50,
            key_space: self.keys * self.members,
            is_zipf: false,
            target: 1.0,
            mean_target: None,
            is_per_cpu_second: false,
            is_headline: false,
            interface: None,
        }
    }
}

impl Case {
    fn headline(self, target: f64) -> Self {
        Self { name: format!("headline/{}", self.name), target, is_headline: true, ..self }
    }

    fn at_least(self, target: f64) -> Self {
        Self { target, ..self }
    }

    fn in_mean(self, target: f64) -> Self {
        Self { mean_target: Some(target), ..self }
    }

    fn per_cpu_second(self, target: f64) -> Self {
        Self { name: format!("{}/per-cpu", self.name), target, is_per_cpu_second: true, ..self }
    }

    fn connections(self, connections: usize) -> Self {
        Self { connections, ..self }
    }

    fn zipf(self) -> Self {
        Self { is_zipf: true, ..self }
    }

    /// Makes nearly every write evict, however many keys a server fits into its limit.
    fn ever_new_keys(self) -> Self {
        Self { key_space: ID_LIMIT, ..self }
    }
}
