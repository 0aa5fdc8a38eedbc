//! The table as text, for `--help`.

use std::path::PathBuf;

use super::Config;
use super::directive::Directive;
use super::key::Key;
use super::machine::Machine;
use super::table::DIRECTIVES;
use super::topology::{CLAIMS, ClaimDirective};

/// The directives, for `--help`.
pub fn help() -> String {
    let entry = |directive: &'static Directive| {
        let mut notes = format!("Default: {}.", default(directive));
        if directive.fixed.is_some() {
            notes += " Start-up only.";
        }
        if directive.per_shard.is_some() {
            notes += &format!(" For one shard: --shard.N.{}.", directive.name());
        }
        let (names, syntax) =
            (directive.names.replace('|', ", --"), directive.field.syntax.describe());
        format!("  --{names} <{syntax}>\n      {}\n      {notes}\n", directive.doc.replace('`', ""))
    };
    let claims = CLAIMS.map(|ClaimDirective { name, value, doc, .. }| {
        format!("  --shard.N.{name} <{value}>\n      {doc}\n      Start-up only.\n")
    });
    DIRECTIVES.iter().map(entry).chain(claims).collect()
}

pub(super) fn default(directive: &'static Directive) -> String {
    if let Some(words) = directive.default_is {
        return words.to_owned();
    }
    let any_machine = Machine { memory: 0, cpus: 1, open_files: 0, working_dir: PathBuf::new() };
    let key = Key::Server(directive);
    key.spell(&Config::defaults(any_machine).declared(key))
}
