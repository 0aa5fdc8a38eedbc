//! Redis and Valkey directives that set nothing here.
//!
//! Those in `ignored.txt` take any value, since none would change what a user sees. Those in
//! `unsupported.txt` ask for a feature that is absent, and take only the values that do without it:
//! running without it silently would be worse than not starting.

use std::sync::LazyLock;

use super::directive::first_name;
use super::kinds::{display, parse_memory};

pub struct Ignored {
    /// The name, then any aliases, separated by `|`.
    pub names: &'static str,
    pub default: &'static str,
    restriction: Option<Restriction>,
}

struct Restriction {
    /// The values that are honoured, separated by `|`.
    values: &'static str,
    /// What any other value asks for.
    feature: &'static str,
}

pub static IGNORED: LazyLock<Vec<Ignored>> = LazyLock::new(|| {
    let lines = concat!(include_str!("ignored.txt"), include_str!("unsupported.txt")).lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Ignored::from_row).collect()
});

impl Ignored {
    fn from_row(row: &'static str) -> Self {
        let (row, feature) =
            row.split_once(" # ").map_or((row, None), |(row, why)| (row, Some(why)));
        let (names, values) = row.split_once(' ').unwrap_or((row, ""));
        let restriction = feature.map(|feature| Restriction { values, feature });
        Self { names, default: first_name(values), restriction }
    }

    pub fn name(&self) -> &'static str {
        first_name(self.names)
    }

    pub fn takes_any_value(&self) -> bool {
        self.restriction.is_none()
    }

    /// `text` as Redis would read it back: sizes in bytes, switches in lower case.
    pub fn read(&self, text: &[u8]) -> Result<Vec<u8>, String> {
        let value = match (self.default, parse_memory(text)) {
            ("yes" | "no", _) => text.to_ascii_lowercase(),
            (default, Some(bytes)) if default.parse::<u64>().is_ok() => display(bytes),
            _ => text.to_vec(),
        };
        let Some(Restriction { values, feature }) = self.restriction else { return Ok(value) };
        if values.split('|').any(|honoured| honoured.as_bytes().eq_ignore_ascii_case(&value)) {
            return Ok(value);
        }
        let values = values.replace('|', "' or '");
        Err(format!("slotcache does not support {feature}; the value must be '{values}'"))
    }
}

/// Why a line is refused, if it is.
pub fn refused_line(name: &[u8]) -> Option<String> {
    (name == b"loadmodule")
        .then(|| "slotcache does not support modules; remove it to run without".into())
}
