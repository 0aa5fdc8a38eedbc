use std::collections::HashSet;

use crate::base::manual;
use crate::config::table::DIRECTIVES;
use crate::config::topology::{CLAIMS, ClaimDirective};
use crate::config::{Key, help, reference};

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
    for ClaimDirective { name, value, doc, .. } in CLAIMS {
        table += &format!("| `shard.N.{name}` | {value} | \"\" | any time | {doc} |\n");
    }
    table
}

#[test]
fn the_manual_ends_with_the_table() {
    manual::assert_ends_with("configuration.md", &reference_table());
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
