//! The command table as the manual's reference page.

use std::collections::BTreeMap;

use crate::base::manual;
use crate::catalog::{self, CommandInfo};

fn row(CommandInfo { spec, .. }: &CommandInfo) -> String {
    let usage = format!("{} {}", spec.name.replace('|', " ").to_uppercase(), spec.syntax);
    format!("| `{}` | {} |\n", usage.trim_end().replace('|', "\\|"), spec.summary)
}

#[test]
fn the_manual_lists_every_command() {
    super::install();
    let mut groups = BTreeMap::<_, String>::new();
    for info in catalog::all().into_iter().flat_map(CommandInfo::with_subcommands) {
        let only_holds_others = !info.subcommands.is_empty() && !info.spec.accepts_arg_count(1);
        if !only_holds_others && info.word() != "help" {
            *groups.entry(info.group).or_default() += &row(info);
        }
    }
    let tables = groups
        .iter()
        .map(|(group, rows)| format!("## `{group}`\n\n| Command | Effect |\n|---|---|\n{rows}"));
    manual::assert_ends_with("commands.md", &tables.collect::<Vec<_>>().join("\n"));
}
