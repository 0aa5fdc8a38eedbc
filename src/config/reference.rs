//! The table as text, for `--help`, the man page and completions.

use std::path::PathBuf;

use super::Config;
use super::directive::Directive;
use super::key::Key;
use super::kinds::Completion;
use super::machine::Machine;
use super::table::DIRECTIVES;
use super::topology::{CLAIMS, ClaimDirective};

/// A directive as a flag, for the man page and the shells' completions.
pub struct Flag {
    pub name: &'static str,
    pub syntax: String,
    pub meaning: String,
    /// Its default, and when and where it can be set.
    pub notes: String,
    pub completion: Completion,
}

pub fn flags() -> impl Iterator<Item = Flag> {
    DIRECTIVES.iter().map(|directive| {
        let mut notes = format!("Default: {}.", default(directive));
        if directive.fixed.is_some() {
            notes += " Start-up only.";
        }
        if directive.per_shard.is_some() {
            notes += &format!(" For one shard: --shard.N.{}.", directive.name());
        }
        Flag {
            name: directive.name(),
            syntax: directive.field.syntax.describe(),
            meaning: directive.doc.replace('`', ""),
            notes,
            completion: directive.field.syntax.completion(),
        }
    })
}

/// The directives, for `--help`.
pub fn help() -> String {
    let entry = |(directive, Flag { syntax, meaning, notes, .. }): (&Directive, Flag)| {
        let names = directive.names.replace('|', ", --");
        format!("  --{names} <{syntax}>\n      {meaning}\n      {notes}\n")
    };
    let claims = CLAIMS.map(|ClaimDirective { name, value, doc, .. }| {
        format!("  --shard.N.{name} <{value}>\n      {doc}\n")
    });
    DIRECTIVES.iter().zip(flags()).map(entry).chain(claims).collect()
}

pub(super) fn default(directive: &'static Directive) -> String {
    if let Some(words) = directive.default_is {
        return words.to_owned();
    }
    let any_machine = Machine { memory: 0, cpus: 1, open_files: 0, working_dir: PathBuf::new() };
    let key = Key::Server(directive);
    key.spell(&Config::defaults(any_machine).declared(key))
}
