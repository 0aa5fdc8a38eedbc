//! The command table as the manual's reference page.

use std::collections::BTreeMap;

use crate::base::manual;
use crate::catalog::{self, Entry};

fn row(Entry { spec, .. }: &Entry) -> String {
    let usage = format!("{} {}", spec.name.replace('|', " ").to_uppercase(), spec.syntax);
    format!("| `{}` | {} |\n", usage.trim_end().replace('|', "\\|"), spec.summary)
}

#[test]
fn the_manual_lists_every_command() {
    super::install();
    let mut groups = BTreeMap::<_, String>::new();
    for entry in catalog::all().into_iter().flat_map(Entry::with_subcommands) {
        let only_holds_others = !entry.subcommands.is_empty() && !entry.spec.accepts_arg_count(1);
        if !only_holds_others && entry.word() != "help" {
            *groups.entry(entry.group).or_default() += &row(entry);
        }
    }
    let tables = groups
        .iter()
        .map(|(group, rows)| format!("## `{group}`\n\n| Command | Effect |\n|---|---|\n{rows}"));
    manual::assert_ends_with("commands.md", &tables.collect::<Vec<_>>().join("\n"));
}
