//! The speed cases of scripts, functions and transactions.

use super::cases::{Case, SHARED, Setup};
use crate::server::Launch;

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
    rows.into_iter().flat_map(cases).chain(PATTERNS.map(pattern_case)).collect()
}

/// A name, and a statement about the texts of [`pattern_case`].
const PATTERNS: [(&str, &str); 8] = [
    ("match", "key:match('^(%w+):(%d+):(%w+):(%x+)$')"),
    ("trim", "line:match('^%s*(.-)%s*$')"),
    ("find", "key:find('(%d+)')"),
    ("gmatch", "for name, value in query:gmatch('(%w+)=(%w+)') do end"),
    ("gsub", "query:gsub('(%w+)=(%w+)', '%2=%1')"),
    ("gsub-function", "line:gsub('(%a+)', string.upper)"),
    ("gsub-table", "line:gsub('(%a+)', words)"),
    ("new-patterns", "key:match('^user:' .. i .. ':(%w+)')"),
];

/// The statement is repeated, so that the request around it counts for little.
fn pattern_case((name, statement): (&str, &str)) -> Case {
    let script = format!(
        "local key, query = 'user:12345:session:abcdef', 'a=1&bb=22&ccc=333&name=value' \
        local line, words = '  the quick brown fox jumps over the lazy dog ', {{fox = 'cat'}} \
        for i = 1, 200 do {statement} end"
    );
    let call = format!("EVALSHA {} 1 {{key}}", sha1_smol::Sha1::from(&script).digest());
    let case = ONE_CORE_PATTERNS.case(name, &call, 1);
    Case { script: Some(script), ..case }
}

/// On one core, since more of them would hide a slow matcher.
const ONE_CORE_PATTERNS: Setup =
    Setup { name: "scripts/patterns", launch: Launch::ONE_CORE, preload: &[], ..SCRIPTS };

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
