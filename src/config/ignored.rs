//! Redis and Valkey directives that have no effect here.
//!
//! They are accepted so that existing files and tools keep working, unless they ask for a safety
//! or durability feature: running without one silently would be worse than not starting.

use std::sync::LazyLock;

use super::directive::first_name;
use super::kinds::{display, parse_memory};

pub struct Ignored {
    /// The name, then any aliases, separated by `|`.
    pub names: &'static str,
    pub default: &'static str,
}

pub static IGNORED: LazyLock<Vec<Ignored>> = LazyLock::new(|| {
    let lines = include_str!("ignored.txt").lines();
    let rows = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    rows.map(|row| row.split_once(' ').unwrap_or((row, "")))
        .map(|(names, default)| Ignored { names, default })
        .collect()
});

impl Ignored {
    pub fn name(&self) -> &'static str {
        first_name(self.names)
    }

    /// `text` as Redis would read it back: sizes in bytes, switches in lower case.
    pub fn normalize(&self, text: &[u8]) -> Vec<u8> {
        match (self.default, parse_memory(text)) {
            ("yes" | "no", _) => text.to_ascii_lowercase(),
            (default, Some(bytes)) if default.parse::<u64>().is_ok() => display(bytes),
            _ => text.to_vec(),
        }
    }
}

/// Directives that turn on a missing feature, with the feature and the value that leaves it off.
const SWITCHES: &[(&str, &str, &str)] = &[
    ("appendonly", "the append-only file", "no"),
    ("replicaof", "replication", "no one"),
    ("save", "snapshots", ""),
];

/// Why the server cannot run with this final value of an ignored directive.
pub fn refusal(name: &str, value: &[u8]) -> Option<String> {
    let (_, feature, off) = SWITCHES.iter().find(|(switch, ..)| *switch == name)?;
    let is_off = value.is_empty() || value.eq_ignore_ascii_case(off.as_bytes());
    let off = if off.is_empty() { "\"\"" } else { off };
    (!is_off).then(|| format!("{}; use '{name} {off}' to run without", unsupported(feature)))
}

/// Why a line that no later setting can undo is refused, if it is.
pub fn refused_line(name: &[u8]) -> Option<String> {
    let feature = match name {
        b"rename-command" => "renaming commands (ACL rules can forbid them)",
        b"loadmodule" => "modules",
        _ => return None,
    };
    Some(format!("{}; remove it to run without", unsupported(feature)))
}

fn unsupported(feature: &str) -> String {
    format!("slotcache does not support {feature}")
}
