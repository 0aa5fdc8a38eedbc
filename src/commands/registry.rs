//! Every command, by name, gathered from the families' tables.

use std::sync::LazyLock;

use ahash::AHashMap;
use proto::{Args, Reply};
use shard::command::{Categories, DataHandler, Error, Family, KeyRun, Reach, Result, Spec};

use super::{Call, ECHOED_BYTES, FAMILIES, Run, ServerHandler, Timing, at_once, echo};
use crate::telemetry;

const MAX_NAME_BYTES: usize = 32;
const OUTLINES: usize = 1 << 12;

static COMMANDS: LazyLock<AHashMap<&[u8], Entry>> = LazyLock::new(gather);
/// Finds most commands without folding the case of a name and hashing it.
static BY_OUTLINE: LazyLock<Vec<Option<&Entry>>> = LazyLock::new(|| {
    let mut table = vec![None; OUTLINES];
    for command in all() {
        table[outline(command.spec.name.as_bytes())].get_or_insert(command);
    }
    table
});

#[derive(Clone, Copy)]
pub enum Handler {
    Data(DataHandler),
    Server(Run, Timing),
}

pub struct Entry {
    /// Its place in [`every_entry`].
    pub id: usize,
    pub spec: Spec,
    pub group: &'static str,
    pub categories: Categories,
    pub handler: Handler,
    pub subcommands: Vec<Entry>,
    /// One bit then tells the letter cases of its name apart.
    is_all_letters: bool,
    /// Only some of its calls are timed.
    pub is_sampled: bool,
    /// Where its first key is, if that does not depend on the arguments.
    pub first_key: Option<usize>,
    /// The same, if it never has another.
    pub only_key: Option<usize>,
}

/// The top-level commands, by name.
pub fn all() -> Vec<&'static Entry> {
    let mut commands: Vec<_> = COMMANDS.values().collect();
    commands.sort_unstable_by_key(|command| command.spec.name);
    commands
}

/// The commands by name, each followed by its subcommands.
pub fn every_entry() -> impl Iterator<Item = &'static Entry> {
    all().into_iter().flat_map(Entry::with_subcommands)
}

/// A top-level command, in any letter case.
pub fn named(name: &[u8]) -> Option<&'static Entry> {
    if let Some(command) = BY_OUTLINE[outline(name)].filter(|command| command.is_named(name)) {
        return Some(command);
    }
    let mut lower = [0; MAX_NAME_BYTES];
    let lower = lower.get_mut(..name.len())?;
    lower.iter_mut().zip(name).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
    COMMANDS.get(&*lower)
}

/// A hash of a name's length and a few of its letters, in any case.
#[inline]
fn outline(name: &[u8]) -> usize {
    let [first, second, .., last] = *name else { return 0 };
    let word = u32::from_le_bytes([first, second, name[name.len() / 2], last]) | 0x2020_2020;
    (word.wrapping_add((name.len() as u32) << 6).wrapping_mul(0x9e37_79b1)
        >> (32 - OUTLINES.ilog2())) as usize
}

/// The command or subcommand that `args` calls. It is often the same as the `previous` one.
#[inline(always)]
pub fn find(args: Args, previous: Option<&'static Entry>) -> Result<&'static Entry> {
    let command =
        previous.filter(|previous| previous.is_named(&args[0])).or_else(|| named(&args[0]));
    let command = command.ok_or_else(|| unknown_command(args))?;
    match args.get(1) {
        Some(word) if !command.subcommands.is_empty() => {
            command.subcommand(word).ok_or_else(|| unknown_subcommand(command, word))
        }
        _ => Ok(command),
    }
}

pub fn looks_like_http(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:")
}

impl Entry {
    fn new<H>(family: &Family<H>, spec: Spec, handler: Handler) -> Self {
        let first =
            spec.keys.first().filter(|keys| matches!(keys.run, KeyRun::One | KeyRun::ToEnd { .. }));
        let is_only =
            spec.reach == Reach::Keys && matches!(spec.keys, [keys] if keys.run == KeyRun::One);
        Self {
            id: 0,
            is_sampled: telemetry::is_sampled(&spec),
            spec,
            group: family.group,
            categories: spec.all_categories(family.categories),
            handler,
            subcommands: Vec::new(),
            is_all_letters: spec.name.bytes().all(|byte| byte.is_ascii_lowercase()),
            first_key: first.map(|keys| keys.first),
            only_key: first.filter(|_| is_only).map(|keys| keys.first),
        }
    }

    /// A quick test, which is never true for a subcommand or a name with more than letters.
    #[inline(always)]
    pub fn is_named(&self, sent: &[u8]) -> bool {
        let name = self.spec.name.as_bytes();
        self.is_all_letters
            && sent.len() == name.len()
            && sent.iter().zip(name).all(|(sent, lower)| sent | 0x20 == *lower)
    }

    /// The name without its container's.
    pub fn word(&self) -> &'static str {
        self.spec.name.rsplit('|').next().unwrap_or_default()
    }

    /// The command, then its subcommands.
    pub fn with_subcommands(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.subcommands)
    }

    pub fn subcommand(&self, word: &[u8]) -> Option<&Self> {
        self.subcommands.iter().find(|entry| word.eq_ignore_ascii_case(entry.word().as_bytes()))
    }
}

fn gather() -> AHashMap<&'static [u8], Entry> {
    let mut commands = AHashMap::new();
    let mut subcommands = Vec::new();
    let mut add = |entry: Entry| match entry.spec.name.split_once('|') {
        Some((container, _)) => subcommands.push((container, entry)),
        None => assert!(commands.insert(entry.spec.name.as_bytes(), entry).is_none()),
    };
    for family in shard::commands::FAMILIES {
        for command in family.commands {
            add(Entry::new(family, command.spec, Handler::Data(command.handler)));
        }
    }
    for family in FAMILIES {
        for command in family.commands {
            let ServerHandler(run, timing) = command.handler;
            add(Entry::new(family, command.spec, Handler::Server(run, timing)));
        }
    }
    for (name, entry) in subcommands {
        let container =
            commands.entry(name.as_bytes()).or_insert_with(|| container(name, entry.group));
        if container.subcommands.is_empty() {
            container.subcommands.push(help_entry(name, entry.group));
        }
        container.subcommands.push(entry);
    }
    number(commands.values_mut().collect());
    commands
}

fn number(mut commands: Vec<&mut Entry>) {
    commands.sort_unstable_by_key(|command| command.spec.name);
    let mut ids = 0..;
    for command in commands {
        command.id = ids.next().unwrap_or_default();
        command.subcommands.iter_mut().zip(&mut ids).for_each(|(entry, id)| entry.id = id);
    }
}

/// A command that only holds subcommands. Its arity keeps its handler from being called.
fn container(name: &'static str, group: &'static str) -> Entry {
    generated(at_once(name, -2, help).doc("subcommand [arg ...]", "Holds subcommands.").spec, group)
}

fn help_entry(container: &str, group: &'static str) -> Entry {
    let command = at_once(format!("{container}|help").leak(), 2, help);
    generated(command.flags("loading stale").doc("", "Lists the subcommands.").spec, group)
}

fn generated(spec: Spec, group: &'static str) -> Entry {
    let family = Family::<()> { group, categories: Categories::empty(), commands: &[] };
    Entry::new(&family, spec, Handler::Server(help, Timing::AtOnce))
}

fn help(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    let container = named(&args[0]).ok_or_else(|| unknown_command(args))?;
    out.array(1 + 2 * container.subcommands.len());
    let name = container.spec.name.to_uppercase();
    out.status(format_args!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    // `HELP` itself is first in the list, and goes last in the text.
    for entry in container.subcommands[1..].iter().chain(&container.subcommands[..1]) {
        out.status(format!("{} {}", entry.word().to_uppercase(), entry.spec.syntax).trim_end());
        out.status(format_args!("    {}", entry.spec.summary));
    }
    Ok(())
}

#[cold]
fn unknown_command(args: Args) -> Error {
    let mut shown = String::new();
    for arg in args.iter_from(1) {
        let Some(room @ 1..) = ECHOED_BYTES.checked_sub(shown.len()) else { break };
        shown += &format!("'{}' ", echo(arg, room));
    }
    let introduction = if args.len() > 1 { ", with args beginning with: " } else { "" };
    Error::new(format!(
        "ERR unknown command '{}'{introduction}{shown}",
        echo(&args[0], ECHOED_BYTES)
    ))
}

#[cold]
fn unknown_subcommand(container: &Entry, word: &[u8]) -> Error {
    let (word, container) = (echo(word, ECHOED_BYTES), container.spec.name.to_uppercase());
    Error::new(format!("ERR unknown subcommand '{word}'. Try {container} HELP."))
}
