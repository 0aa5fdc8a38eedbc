//! Redis and Valkey directives that have no effect here.
//!
//! They are accepted so that existing files and tools keep working, unless they ask for a safety
//! feature or a module: running without one silently would be worse than not starting.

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

/// Why a line is refused, if it is.
pub fn refused_line(name: &[u8]) -> Option<String> {
    let feature = match name {
        b"rename-command" => "renaming commands (ACL rules can forbid them)",
        b"loadmodule" => "modules",
        _ => return None,
    };
    Some(format!("slotcache does not support {feature}; remove it to run without"))
}
