//! The speed cases of scripts, functions and transactions.

use super::cases::{Case, SHARED, Setup};

pub fn cases() -> Vec<Case> {
    // Both commands of an operation must name one key, and ids are drawn anew for each occurrence.
    let lock = format!("SET lock {{value}} NX PX 30000 ; EVALSHA {UNLOCK} 1 lock {{value}}");
    let limiter = format!("EVALSHA {LIMIT} 1 {{key}} 60000");
    let undeclared = format!("EVALSHA {UNDECLARED} 0 {{key}} {{value}}");
    let rows = [
        (SCRIPTS, "lock", &*lock),
        (SCRIPTS, "rate-limiter", &limiter),
        (SCRIPTS, "undeclared-keys", &undeclared),
        (SCRIPTS, "fcall", "FCALL count 1 {key}"),
        (TRANSACTIONS, "one-key", "MULTI ; INCR {key} ; EXEC"),
        (TRANSACTIONS, "three-keys", "MULTI ; INCR {key} ; DECR {key} ; GET {key} ; EXEC"),
    ];
    let cases = |(setup, name, template): (Setup, _, _)| {
        [1, 16].map(|depth| setup.case(name, template, depth))
    };
    rows.into_iter().flat_map(cases).collect()
}

/// The digests of the scripts below, in order.
const UNLOCK: &str = "2e47b373b4dbd63ee966d2eb9fe24ed6a138ad4e";
const LIMIT: &str = "33b2c214b4a3a63d395a59af49637e72c69c98ab";
const UNDECLARED: &str = "4d6ce034ae45f57a437fbab23cf49665cebccf11";

const SCRIPTS: Setup = Setup {
    name: "scripts",
    preload: &[
        "SCRIPT LOAD \"if redis.call('get', KEYS[1]) == ARGV[1] then \
            return redis.call('del', KEYS[1]) end return 0\"",
        "SCRIPT LOAD \"local n = redis.call('incr', KEYS[1]) \
            if n == 1 then redis.call('pexpire', KEYS[1], ARGV[1]) end return n\"",
        "SCRIPT LOAD \"redis.call('incr', ARGV[1] .. ':count') \
            return redis.call('set', ARGV[1] .. ':last', ARGV[2])\"",
        "FUNCTION LOAD \"#!lua name=counters\\nredis.register_function('count', \
            function(keys) return redis.call('incr', keys[1]) end)\"",
    ],
    keys: 200_000,
    value_bytes: 16,
    ..SHARED
};
const TRANSACTIONS: Setup = Setup { name: "transactions", preload: &["SET {key} 0"], ..SCRIPTS };
