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
    ("aclfile", "ACL users", ""),
    ("appendonly", "the append-only file", "no"),
    ("replicaof", "replication", "no one"),
    ("save", "snapshots", ""),
    ("tls-port", "TLS", "0"),
];

/// Why the server cannot run with this final value of an ignored directive.
pub fn refusal(name: &str, value: &[u8]) -> Option<String> {
    let (_, feature, off) = SWITCHES.iter().find(|(switch, ..)| *switch == name)?;
    let is_off = value.is_empty() || value.eq_ignore_ascii_case(off.as_bytes());
    let off = if off.is_empty() { "\"\"" } else { off };
    (!is_off).then(|| format!("{}; use '{name} {off}' to run without", unsupported(feature)))
}

/// Judges the lines that add to a list, which no later setting can undo. `None` for other names.
pub fn check_declaration(name: &[u8], words: &[Vec<u8>]) -> Option<Result<(), String>> {
    let feature = match name {
        b"user" if is_stock_user(words) => return Some(Ok(())),
        b"user" => "ACL users",
        b"rename-command" => "renaming commands",
        b"loadmodule" => "modules",
        _ => return None,
    };
    Some(Err(format!("{}; remove it to run without", unsupported(feature))))
}

/// The line that Redis's `CONFIG REWRITE` adds to every file. It restricts nothing.
fn is_stock_user(words: &[Vec<u8>]) -> bool {
    let rules = words.iter().map(Vec::as_slice);
    rules
        .filter(|rule| !matches!(*rule, b"sanitize-payload" | b"&*" | b"alldbs"))
        .eq(["default", "on", "nopass", "~*", "+@all"].map(str::as_bytes))
}

fn unsupported(feature: &str) -> String {
    format!("slotcache does not support {feature}")
}
