//! An inventory as text or as JSON, with what would not fit each of some trials.

use serde_json::{Value, json};

use super::text::{limit, table};
use super::{memory_size, percent};
use crate::inventory::{Holding, Inventory, LargeKey, Overflow};
use crate::offline::Trial;
use crate::peer::Server;
use crate::trace::shown;

/// A smaller saving is not worth the time that compressing takes.
const NOTABLE_SAVING: f64 = 0.05;

pub fn text(inventory: &Inventory, trials: &[Trial]) -> String {
    let total = inventory.used_memory();
    let shard = |(number, holding): (usize, &Holding)| {
        [
            number.to_string(),
            holding.keys.to_string(),
            holding.volatile_keys.to_string(),
            memory_size(holding.used_memory),
            percent(holding.used_memory as f64 / total.max(1) as f64, 1),
        ]
    };
    let shards: Vec<_> = inventory.shards.iter().enumerate().map(shard).collect();
    let key = |key: &LargeKey| {
        [
            memory_size(key.bytes),
            key.type_name.into(),
            key.shard.to_string(),
            key.db.to_string(),
            shown(&key.name),
        ]
    };
    let keys: Vec<_> = inventory.largest_keys().iter().map(key).collect();
    let key_columns = [
        ("memory", false),
        ("type", true),
        ("shard", false),
        ("db", false),
        ("largest keys", true),
    ];
    let parts = [
        format!("{} keys take {} in {}.\n", inventory.keys(), memory_size(total), inventory.server),
        table(
            ["shard", "keys", "with a TTL", "memory", "share"].map(|title| (title, false)),
            &shards,
        ),
        table(key_columns, &keys),
        findings(inventory, trials).iter().map(|finding| format!("{finding}\n")).collect(),
    ];
    parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n")
}

fn findings(inventory: &Inventory, trials: &[Trial]) -> Vec<String> {
    let mut findings = Vec::new();
    for (reason, keys) in &inventory.unloadable {
        findings.push(format!("Keys that cannot be loaded, as they are {reason}: {keys}."));
    }
    let left_out = [
        (inventory.expired_keys, "had expired"),
        (inventory.repeated_keys, "an earlier file has too"),
    ];
    for (keys, reason) in left_out.into_iter().filter(|it| it.0 > 0) {
        findings.push(format!("Keys left out that {reason}: {keys}."));
    }
    for trial in trials {
        let (overflows, policy) = (inventory.overflows(trial), &trial.policy);
        findings.push(match (trial.maxmemory(), overflows.is_empty()) {
            (0, true) => "There is no limit to fit; --maxmemory tries some.".into(),
            (total, true) => format!("With {} and {policy}, they fit.", limit(total)),
            (total, false) => format!("With {} and {policy}, they do not fit:", limit(total)),
        });
        findings.extend(overflows.iter().flat_map(describe));
    }
    let total = inventory.used_memory();
    findings.extend((inventory.server == Server::Slotcache).then(|| match inventory.compression {
        Some((ratio, saved)) if saved as f64 >= NOTABLE_SAVING * total as f64 && saved < total => format!(
            "The values compress {ratio:.1} times. With `compression yes` the keys would fit in about {}, \
             or a limit would hold {:.1} times as many.",
            memory_size(total - saved),
            total as f64 / (total - saved) as f64
        ),
        _ => "`compression yes` would gain little or nothing.".into(),
    }));
    findings
}

fn describe(overflow: &Overflow) -> Vec<String> {
    let who = match overflow.shards[..] {
        [number] => format!("shard {number} needs"),
        _ => format!("the {} shards that lend need", overflow.shards.len()),
    };
    let mut line =
        format!("  {who} {} of {}", memory_size(overflow.used_memory), memory_size(overflow.limit));
    if overflow.evicted_keys > 0 {
        line += &format!("; keys evicted on loading: about {}", overflow.evicted_keys);
    }
    if overflow.stuck_bytes > 0 {
        line += &format!(
            "; {} too much cannot be evicted, so writes would be refused",
            memory_size(overflow.stuck_bytes)
        );
    }
    let oversized = overflow.oversized.iter().map(|key| {
        format!(
            "  {} alone takes {}, which is more than that limit",
            shown(&key.name),
            memory_size(key.bytes)
        )
    });
    [line].into_iter().chain(oversized).collect()
}

/// An array with an object for each trial.
pub fn json(all: &[(Inventory, Vec<Trial>)]) -> String {
    let objects = all
        .iter()
        .flat_map(|(inventory, trials)| trials.iter().map(|trial| object(inventory, trial)));
    format!("{:#}\n", objects.collect::<Value>())
}

fn object(inventory: &Inventory, trial: &Trial) -> Value {
    let key = |key: &LargeKey| {
        let name = String::from_utf8_lossy(&key.name);
        json!({"key": name, "db": key.db, "type": key.type_name, "shard": key.shard, "used_memory": key.bytes})
    };
    let shard = |(number, holding): (usize, &Holding)| json!({"shard": number, "keys": holding.keys, "volatile_keys": holding.volatile_keys, "used_memory": holding.used_memory});
    let overflow = |overflow: &Overflow| {
        json!({
            "shards": overflow.shards,
            "maxmemory": overflow.limit,
            "used_memory": overflow.used_memory,
            "evicted_keys": overflow.evicted_keys,
            "stuck_bytes": overflow.stuck_bytes,
            "oversized_keys": Value::from_iter(overflow.oversized.iter().map(key)),
        })
    };
    let overflows = inventory.overflows(trial);
    json!({
        "maxmemory": trial.maxmemory(),
        "policy": trial.policy,
        "shards": inventory.shards.len(),
        "keys": inventory.keys(),
        "used_memory": inventory.used_memory(),
        "expired_keys": inventory.expired_keys,
        "unloadable_keys": inventory.unloadable.values().sum::<u64>(),
        "fits": overflows.is_empty() && inventory.unloadable.is_empty(),
        "overflows": Value::from_iter(overflows.iter().map(overflow)),
        "per_shard": Value::from_iter(inventory.shards.iter().enumerate().map(shard)),
        "largest_keys": Value::from_iter(inventory.largest_keys().iter().map(key)),
        "compression": inventory.compression.map(|(ratio, saved)| json!({"ratio": ratio, "saved_bytes": saved})),
    })
}
