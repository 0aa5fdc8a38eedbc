//! The speed cases of hashes and sets.

use super::cases::{Case, SHARED, Setup};

pub fn cases() -> Vec<Case> {
    let rows = [
        (HASHES, "hget", "HGET {key} city"),
        (HASHES, "hset", "HSET {key} token {value}"),
        (HASHES, "hincrby", "HINCRBY {key} visits 1"),
        (HASHES, "hgetall", "HGETALL {key}"),
        (HASHES, "hexpire", "HEXPIRE {key} 3600 FIELDS 1 token"),
        (LARGE_HASH, "hget", "HGET hash {id}"),
        (LARGE_HASH, "hset", "HSET hash {id} {value}"),
        (LARGE_HASH, "hexpire", "HEXPIRE hash 3600 FIELDS 1 {id}"),
        (SETS, "sismember", "SISMEMBER {key} teal"),
        (SETS, "sadd-srem", "SADD {key} pink ; SREM {key} pink"),
        (SETS, "smembers", "SMEMBERS {key}"),
        (SETS, "sinter", "SINTER {key} {key}"),
        (SETS, "sunionstore", "SUNIONSTORE to:{id} {key} {key}"),
        (SETS, "smove", "SMOVE {key} {key} red"),
        (LARGE_SET, "sismember", "SISMEMBER set {id}"),
        (LARGE_SET, "srandmember", "SRANDMEMBER set"),
        (LARGE_SET, "sadd-srem", "SADD set {id} ; SREM set {id}"),
    ];
    rows.into_iter().map(|(setup, name, template)| setup.case(name, template, 16)).collect()
}

const HASHES: Setup = Setup {
    name: "hashes",
    preload: &["HSET {key} name {value} mail {value} city {value} token {value} visits 0"],
    keys: 200_000,
    value_bytes: 16,
    ..SHARED
};
const SETS: Setup =
    Setup { name: "sets", preload: &["SADD {key} red green blue teal grey {id}"], ..HASHES };
const LARGE_HASH: Setup =
    Setup { name: "large-hash", preload: &["HSET hash {id} {value}"], keys: 1_000_000, ..HASHES };
const LARGE_SET: Setup = Setup { name: "large-set", preload: &["SADD set {id}"], ..LARGE_HASH };
