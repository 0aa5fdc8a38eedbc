//! `slotcache generate`: the man page and the shells' completions, from the tables of directives
//! and subcommands.

use std::ffi::OsString;
use std::io;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, Resettable};
use clap::{Arg, Command, Parser, ValueEnum, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;

use super::{ABOUT, SOURCES, SUBCOMMANDS};
use crate::base::VERSION;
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
    let mut text = Vec::new();
    let mut complete =
        |shell| clap_complete::generate(shell, &mut program(), "slotcache", &mut text);
    match Options::parse_from(args).what {
        Output::Man => write_man_page(&mut text)?,
        Output::Bash => complete(Shell::Bash),
        Output::Zsh => complete(Shell::Zsh),
        Output::Fish => complete(Shell::Fish),
    }
    super::print(text)
}

/// A description of the whole command line. The server's arguments are parsed by `config`.
fn program() -> Command {
    let file = Arg::new("FILE").value_hint(ValueHint::FilePath).help("The config file");
    Command::new("slotcache")
        .version(VERSION)
        .about(ABOUT)
        .long_about(SOURCES)
        .arg(file)
        .args(config::flags().map(directive))
        .subcommands(tools())
}

fn tools() -> impl Iterator<Item = Command> {
    SUBCOMMANDS.iter().map(|tool| (tool.describe)().name(tool.name).bin_name(Resettable::Reset))
}

fn directive(Flag { name, syntax, meaning, notes, completion }: Flag) -> Arg {
    let details = format!("{meaning} Takes {syntax}. {notes}");
    let arg = Arg::new(name).long(name).value_name("VALUE").help(meaning).long_help(details);
    match completion {
        Completion::Words(words) => {
            arg.value_parser(PossibleValuesParser::new(words)).hide_possible_values(true)
        }
        Completion::Path => arg.value_hint(ValueHint::AnyPath),
        Completion::Nothing => arg.value_hint(ValueHint::Other),
    }
}

/// One page has the server and all its tools.
fn write_man_page(out: &mut impl io::Write) -> io::Result<()> {
    let server = Man::new(program());
    server.render_title(out)?;
    server.render_name_section(out)?;
    writeln!(out, ".ad l\n.nh\n.SH SYNOPSIS\n.nf\n{}\n.fi", super::USAGE.join("\n"))?;
    server.render_description_section(out)?;
    server.render_options_section(out)?;
    for tool in tools() {
        let mut sections = Vec::new();
        let (name, page) = (tool.get_name().to_owned(), Man::new(tool));
        page.render_description_section(&mut sections)?;
        page.render_options_section(&mut sections)?;
        let subsections = String::from_utf8_lossy(&sections).replace("\n.SH ", "\n.SS ");
        write!(out, ".SH slotcache {name}\n{subsections}")?;
    }
    Ok(())
}
