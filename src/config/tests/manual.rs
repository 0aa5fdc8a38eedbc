use std::collections::HashSet;
use std::env;

use super::*;
use crate::config::table::DIRECTIVES;
use crate::config::{Key, help, reference};

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/configuration.md");
const MARKER: &str = "<!-- Generated: refresh with `UPDATE_DOCS=1 cargo test`. -->\n\n";

fn reference_table() -> String {
    let mut table =
        "| Directive | Value | Default | Set | Meaning |\n|---|---|---|---|---|\n".to_owned();
    for directive in DIRECTIVES {
        let when = match directive {
            _ if directive.fixed.is_some() => "at start-up",
            _ if directive.per_shard.is_some() => "any time, per shard",
            _ => "any time",
        };
        table += &format!(
            "| `{}` | {} | {} | {when} | {} |\n",
            directive.names.replace('|', "`, `"),
            directive.field.syntax.describe(),
            reference::default(directive),
            directive.doc,
        );
    }
    table
}

#[test]
fn the_manual_ends_with_the_table() {
    let manual = fs::read_to_string(MANUAL).unwrap();
    let (prose, table) = manual.split_once(MARKER).unwrap();
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(MANUAL, [prose, MARKER, &reference_table()].concat()).unwrap();
    } else {
        assert_eq!(table, reference_table(), "refresh it with `UPDATE_DOCS=1 cargo test`");
    }
}

#[test]
fn help_describes_a_directive() {
    let entry = "  --hz <1 to 500>\n      Expiry cycles a second.\n      \
                 Default: 10. For one shard: --shard.N.hz.\n";
    assert!(help().contains(entry));
}

#[test]
fn no_name_is_declared_twice() {
    let mut seen = HashSet::new();
    for name in Key::global().flat_map(Key::names) {
        assert!(seen.insert(name.clone()), "'{name}' is in the table or in ignored.txt twice");
    }
}
