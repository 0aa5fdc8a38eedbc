//! The table as text, for `--help` and the manual.

use std::path::PathBuf;

use super::Config;
use super::directive::Directive;
use super::kinds::with_unit;
use super::machine::Machine;
use super::table::DIRECTIVES;

/// The directives, for `--help`.
pub fn help() -> String {
    let entry = |directive: &Directive| {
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
    DIRECTIVES.iter().map(entry).collect()
}

pub(super) fn default(directive: &Directive) -> String {
    if let Some(words) = directive.default_is {
        return words.to_owned();
    }
    let any_machine = Machine { memory: 0, cpus: 1, working_dir: PathBuf::new() };
    let value = (directive.field.get)(&Config::defaults(any_machine)).escape_ascii().to_string();
    let is_size = directive.field.syntax.describe().contains("size");
    let shorten = |word: &str| match word.parse() {
        Ok(bytes) if is_size => with_unit(bytes),
        _ if word.is_empty() => "\"\"".to_owned(),
        _ => word.to_owned(),
    };
    value.split(' ').map(shorten).collect::<Vec<_>>().join(" ")
}
