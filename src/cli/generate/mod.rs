//! `slotcache generate`: the man page and the shells' completions, from the tables of directives
//! and subcommands.

mod man;
mod shells;

use std::ffi::OsString;

use anyhow::Result;
use clap::{Arg, Parser, ValueEnum, ValueHint};

use super::{SUBCOMMANDS, Subcommand};
use crate::config::{self, Completion, Flag};

/// Prints the man page, or the completions for a shell
#[derive(Parser)]
#[command(name = "slotcache generate", bin_name = "slotcache generate", no_binary_name = true)]
pub struct Options {
    /// What to print
    what: Output,
}

#[derive(Clone, ValueEnum)]
enum Output {
    Man,
    Bash,
    Zsh,
    Fish,
}

pub fn run(args: &[OsString]) -> Result<()> {
    let write = match Options::parse_from(args).what {
        Output::Man => man::page,
        Output::Bash => shells::bash,
        Output::Zsh => shells::zsh,
        Output::Fish => shells::fish,
    };
    let directives = Vec::from_iter(config::flags().map(Parameter::from));
    super::print(write(&directives, &Vec::from_iter(SUBCOMMANDS.iter().map(Tool::from))))
}

/// A subcommand, as it describes itself.
struct Tool {
    name: &'static str,
    summary: String,
    description: String,
    parameters: Vec<Parameter>,
}

/// An option, or with no `names` an operand.
struct Parameter {
    /// With their dashes.
    names: Vec<String>,
    /// What stands for its value, if it takes one.
    value: Option<String>,
    meaning: String,
    notes: String,
    completion: Completion,
}

impl From<&Subcommand> for Tool {
    fn from(subcommand: &Subcommand) -> Self {
        let mut command = (subcommand.describe)();
        command.build();
        let summary = command.get_about().unwrap_or_default();
        Self {
            name: subcommand.name,
            summary: summary.to_string(),
            description: command.get_long_about().unwrap_or(summary).to_string(),
            parameters: command.get_arguments().map(Parameter::from).collect(),
        }
    }
}

impl From<Flag> for Parameter {
    fn from(Flag { name, syntax, meaning, notes, completion }: Flag) -> Self {
        Self { names: vec![format!("--{name}")], value: Some(syntax), meaning, notes, completion }
    }
}

impl From<&Arg> for Parameter {
    fn from(arg: &Arg) -> Self {
        let (short, long) = (arg.get_short(), arg.get_long());
        let names = [short.map(|name| format!("-{name}")), long.map(|name| format!("--{name}"))];
        let words =
            Vec::from_iter(arg.get_possible_values().iter().map(|word| word.get_name().to_owned()));
        let value = match arg.get_value_names() {
            _ if !words.is_empty() => words.join(", "),
            Some([name, ..]) => name.to_string(),
            _ => arg.get_id().to_string(),
        };
        let takes_value = arg.get_action().takes_values();
        let default = arg.get_default_values().first().filter(|_| takes_value);
        let notes = [
            default.map(|value| format!("Default: {}.", value.display())),
            arg.get_env().map(|name| format!("Variable: {}.", name.display())),
        ];
        Self {
            names: names.into_iter().flatten().collect(),
            value: takes_value.then_some(value),
            meaning: arg.get_help().unwrap_or_default().to_string(),
            notes: Vec::from_iter(notes.into_iter().flatten()).join(" "),
            completion: match arg.get_value_hint() {
                _ if !words.is_empty() => Completion::Words(words),
                ValueHint::AnyPath | ValueHint::FilePath => Completion::Path,
                _ => Completion::Nothing,
            },
        }
    }
}
