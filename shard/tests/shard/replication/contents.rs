//! All that a cache holds, in a form that does not depend on its shards or its hash order.

use std::collections::BTreeMap;

use proto::Value;
use slotcache_shard::Role;

use super::bulks;
use crate::cache::{Cache, show};

pub const DATABASES: usize = 3;

/// By database and key: the deadline and the value.
pub type Contents = BTreeMap<(usize, Vec<u8>), (i64, String)>;

/// What each server decides for itself about a stream.
const LOCAL_FIGURES: [&str; 4] =
    ["radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time"];

impl Cache {
    /// Without the keys and fields that have expired.
    pub(super) fn settled_contents(&mut self) -> Contents {
        self.settle();
        self.everything()
    }

    /// With the keys and fields that have expired but are still there.
    pub(super) fn everything(&mut self) -> Contents {
        let (role, selected) = (self.shards[0].role(), self.caller.db);
        self.set_role(Role::Replaying);
        let mut contents = Contents::new();
        for db in 0..DATABASES {
            self.caller.db = db;
            for key in bulks(&self.call("KEYS *")) {
                let described = describe(&key, |words| self.run(words));
                contents.insert((db, key), described);
            }
        }
        self.caller.db = selected;
        self.set_role(role);
        contents
    }
}

#[track_caller]
pub fn assert_same(actual: &Contents, expected: &Contents, context: &str) {
    for place @ (db, key) in actual.keys().chain(expected.keys()) {
        let key = key.escape_ascii();
        assert_eq!(actual.get(place), expected.get(place), "{context}: {key} in database {db}");
    }
}

fn describe(key: &[u8], mut run: impl FnMut(&[&[u8]]) -> Value) -> (i64, String) {
    let sorted = |reply: Value| {
        let mut items = bulks(&reply);
        items.sort();
        items
    };
    let kind = show(&run(&[b"TYPE", key]));
    let value = match &kind[..] {
        "string" => run(&[b"GET", key]),
        "list" => run(&[b"LRANGE", key, b"0", b"-1"]),
        "zset" => run(&[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"]),
        "set" => Value::Array(sorted(run(&[b"SMEMBERS", key])).iter().map(Value::bulk).collect()),
        "stream" => {
            without_local_figures(run(&[b"XINFO", b"STREAM", key, b"FULL", b"COUNT", b"0"]))
        }
        _ => {
            let fields = sorted(run(&[b"HKEYS", key])).into_iter().flat_map(|name| {
                let deadline = run(&[b"HPEXPIRETIME", key, b"FIELDS", b"1", &name]);
                [run(&[b"HGET", key, &name]), deadline, Value::Bulk(name)]
            });
            Value::Array(fields.collect())
        }
    };
    (run(&[b"PEXPIRETIME", key]).as_integer().unwrap(), format!("{kind} {}", show(&value)))
}

fn without_local_figures(reply: Value) -> Value {
    let Value::Array(items) = reply else { return reply };
    let (mut items, mut kept) = (items.into_iter(), Vec::new());
    while let Some(item) = items.next() {
        if item.as_str().is_some_and(|name| LOCAL_FIGURES.contains(&name)) {
            items.next();
        } else {
            kept.push(without_local_figures(item));
        }
    }
    Value::Array(kept)
}
