//! Every command, by name, gathered from the families' tables.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use ahash::AHashMap;
use proto::Args;
use shard::command::{
    Categories, Command, DataHandler, Error, Family, Flags, KeyRun, Reach, Result, Spec, Traits,
};

use super::renames::{is_renamed, offered_as, renamed_to};
use super::{ECHOED_BYTES, Timing, echo};

const MAX_NAME_BYTES: usize = 32;
const WORD_BYTES: usize = size_of::<u128>();
const WORD_PLACES: usize = 1 << 12;

static COMMANDS: OnceLock<AHashMap<&[u8], CommandInfo>> = OnceLock::new();
/// Finds a command whose name is a short word, as nearly all are, with one comparison. Of two that
/// fall in one place, the shorter is found here. One that was renamed is not.
static BY_WORD: LazyLock<[Option<&CommandInfo>; WORD_PLACES]> = LazyLock::new(|| {
    let (mut table, mut commands) = ([None; WORD_PLACES], all());
    commands.sort_by_key(|command| command.spec.name.len());
    for command in commands.into_iter().filter(|command| command.word != 0 && !is_renamed(command))
    {
        table[place_of(command.word)].get_or_insert(command);
    }
    table
});

#[derive(Clone, Copy)]
pub enum Handler {
    Data(DataHandler),
    /// Its function needs the whole server, so `call` keeps that, by the command's `id`.
    Server(Timing),
}

pub struct CommandInfo {
    /// Its place in [`every_command`].
    pub id: usize,
    pub spec: Spec,
    pub group: &'static str,
    pub categories: Categories,
    pub handler: Handler,
    pub subcommands: Vec<CommandInfo>,
    /// Its [folded](fold) name, or zero if that is long or has more than letters.
    word: u128,
    /// It takes about the same time whatever it is given, so only some of its calls are timed.
    pub is_sampled: bool,
    /// Where its first key is, if that does not depend on the arguments.
    pub first_key: Option<usize>,
    /// With so many arguments it is a data command on one key, and needs no more than that.
    one_key_arg_counts: Range<usize>,
    /// The reasons for which the router may have to look at it more closely.
    pub checks: Checks,
}

bitflags::bitflags! {
    /// A command goes straight to the shard of its key unless it is subject to a check that its
    /// connection has to make.
    #[derive(Clone, Copy)]
    pub struct Checks: u8 {
        /// The connection is not logged in, is restricted, only listens, or is in a transaction.
        const SESSION = 1;
        /// The server is loading, too stale, or busy with a script.
        const STATE = 1 << 1;
        /// A pause or a debt may make the connection wait.
        const WAIT = 1 << 2;
        /// The server may refuse writes.
        const WRITE = 1 << 4;
        /// The connection came to a shard's own port. The router compares a single key's shard itself.
        const OWN_PORT = 1 << 5;
        /// The connection is to a node of a cluster.
        const CLUSTER = 1 << 6;
    }
}

/// Fills the catalog with the shard's commands and the server's. Only the first call has an effect.
pub fn install<H>(server_families: &[&Family<(H, Timing)>]) {
    COMMANDS.get_or_init(|| gather(server_families));
}

fn commands() -> &'static AHashMap<&'static [u8], CommandInfo> {
    COMMANDS.get().expect("the commands are installed before anything looks one up")
}

/// The top-level commands, by name.
pub fn all() -> Vec<&'static CommandInfo> {
    let mut commands: Vec<_> = commands().values().collect();
    commands.sort_unstable_by_key(|command| command.spec.name);
    commands
}

/// The commands by name, each followed by its subcommands.
pub fn every_command() -> impl Iterator<Item = &'static CommandInfo> {
    all().into_iter().flat_map(CommandInfo::with_subcommands)
}

/// A top-level command, in any letter case.
pub fn named(name: &[u8]) -> Option<&'static CommandInfo> {
    let mut lower = [0; MAX_NAME_BYTES];
    let lower = lower.get_mut(..name.len())?;
    lower.iter_mut().zip(name).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
    commands().get(&*lower)
}

/// The top-level command with the name in the first bytes of a chunk, if it can be told at a glance.
#[inline(always)]
pub fn at_a_glance((chunk, len): (&[u8; WORD_BYTES], usize)) -> Option<&'static CommandInfo> {
    let word = fold(chunk, len);
    BY_WORD[place_of(word)].filter(|command| command.word == word)
}

/// The first `len` bytes as a number. One bit tells letter cases apart, and it is set in each.
#[inline(always)]
fn fold(chunk: &[u8; WORD_BYTES], len: usize) -> u128 {
    static MASKS: [[u8; WORD_BYTES]; 2] = [[0xff; _], [0; _]];
    let mask = MASKS.as_flattened()[WORD_BYTES - len..].first_chunk().copied().unwrap_or_default();
    (u128::from_ne_bytes(*chunk) | u128::from_ne_bytes([0x20; _])) & u128::from_ne_bytes(mask)
}

fn word_of(name: &str) -> Option<u128> {
    let mut chunk = [0; WORD_BYTES];
    chunk.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
    name.bytes().all(|byte| byte.is_ascii_lowercase()).then(|| fold(&chunk, name.len()))
}

#[inline(always)]
fn place_of(word: u128) -> usize {
    let mixed = (word as u64 ^ (word >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> (u64::BITS - WORD_PLACES.ilog2())) as usize
}

/// The command or subcommand that a client or a script calls with `args`.
#[inline]
pub fn find(args: Args) -> Result<&'static CommandInfo> {
    find_under(args.chunk(0).and_then(at_a_glance).or_else(|| offered_as(&args[0])), args)
}

/// The same for a request that has been accepted before, here or by a master. It may use a name that
/// is disabled, and if Redis logged it, one that was given in its place.
#[inline]
pub fn find_recorded(args: Args) -> Result<&'static CommandInfo> {
    let command = args.chunk(0).and_then(at_a_glance).or_else(|| named(&args[0]));
    find_under(command.or_else(|| renamed_to(&args[0])), args)
}

#[inline]
fn find_under(command: Option<&'static CommandInfo>, args: Args) -> Result<&'static CommandInfo> {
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

impl CommandInfo {
    fn new<H>(family: &Family<H>, spec: Spec, handler: Handler) -> Self {
        let first =
            spec.keys.first().filter(|keys| matches!(keys.run, KeyRun::One | KeyRun::ToEnd { .. }));
        let is_plain = matches!(handler, Handler::Data(_))
            && matches!(spec.reach, Reach::Keys | Reach::EachKey(_))
            && !(spec.flags.contains(Flags::BLOCKING) || spec.names_database());
        let least = spec.arity.unsigned_abs() as usize;
        let one_key_arg_counts = match spec.keys {
            [keys] if is_plain => match keys.run {
                KeyRun::One => least..if spec.arity < 0 { usize::MAX } else { least + 1 },
                KeyRun::ToEnd { step, trailing } => least..keys.first + step + trailing + 1,
                _ => 0..0,
            },
            _ => 0..0,
        };
        let mut checks = Checks::SESSION | Checks::STATE | Checks::WAIT;
        checks.set(Checks::WRITE, spec.flags.contains(Flags::WRITE));
        checks.set(Checks::CLUSTER, spec.is(Traits::NO_CLUSTER));
        Self {
            id: 0,
            is_sampled: spec.flags.contains(Flags::FAST) || spec.is(Traits::CONSTANT_TIME),
            spec,
            group: family.group,
            categories: spec.all_categories(family.categories),
            handler,
            subcommands: Vec::new(),
            word: word_of(spec.name).unwrap_or(0),
            checks,
            first_key: first.map(|keys| keys.first),
            one_key_arg_counts,
        }
    }

    /// Whether it can go to the shard of its first key, and needs nothing else.
    #[inline(always)]
    pub fn has_only_one_key(&self, arg_count: usize) -> bool {
        self.one_key_arg_counts.contains(&arg_count)
    }

    /// That key.
    #[inline(always)]
    pub fn only_key<'a>(&self, args: Args<'a>) -> Option<&'a [u8]> {
        self.first_key.filter(|_| self.has_only_one_key(args.len())).map(|index| args.at(index))
    }

    /// The name without its container's.
    pub fn word(&self) -> &'static str {
        self.spec.name.rsplit('|').next().unwrap_or_default()
    }

    /// The name of its container, or its own if it has none.
    pub fn container_name(&self) -> &'static str {
        self.spec.name.split('|').next().unwrap_or_default()
    }

    /// The command, then its subcommands.
    pub fn with_subcommands(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.subcommands)
    }

    pub fn subcommand(&self, word: &[u8]) -> Option<&Self> {
        self.subcommands.iter().find(|info| word.eq_ignore_ascii_case(info.word().as_bytes()))
    }

    /// A call's arguments as the slow log and `MONITOR` show them, without passwords.
    pub fn redacted<'a>(&self, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> {
        let is_secret =
            move |index| self.spec.is_secret.is_some_and(|is_secret| is_secret(args, index));
        (0..args.len())
            .map(move |index| if is_secret(index) { b"(redacted)" } else { args.at(index) })
    }

    /// As Redis counts them: whatever might have to reach a replica.
    pub fn may_write(&self) -> bool {
        self.spec.flags.contains(Flags::WRITE) || self.spec.is(Traits::MAY_REPLICATE)
    }

    /// Whether it runs the queued transaction.
    pub fn is_commit(&self) -> bool {
        matches!(self.handler, Handler::Server(Timing::Commit))
    }
}

fn gather<H>(server_families: &[&Family<(H, Timing)>]) -> AHashMap<&'static [u8], CommandInfo> {
    let mut commands = AHashMap::new();
    let mut subcommands = Vec::new();
    let mut add = |info: CommandInfo| match info.spec.name.split_once('|') {
        Some((container, _)) => subcommands.push((container, info)),
        None => assert!(commands.insert(info.spec.name.as_bytes(), info).is_none()),
    };
    for family in shard::commands::FAMILIES {
        for command in family.commands {
            add(CommandInfo::new(family, command.spec, Handler::Data(command.handler)));
        }
    }
    for family in server_families {
        for command in family.commands {
            add(CommandInfo::new(family, command.spec, Handler::Server(command.handler.1)));
        }
    }
    for (name, info) in subcommands {
        let container =
            commands.entry(name.as_bytes()).or_insert_with(|| container(name, info.group));
        if container.subcommands.is_empty() {
            container.subcommands.push(help_command(name, info.group));
        }
        container.subcommands.push(info);
    }
    number(commands.values_mut().collect());
    commands
}

fn number(mut commands: Vec<&mut CommandInfo>) {
    commands.sort_unstable_by_key(|command| command.spec.name);
    let mut ids = 0..;
    for command in commands {
        command.id = ids.next().unwrap_or_default();
        command.subcommands.iter_mut().zip(&mut ids).for_each(|(info, id)| info.id = id);
    }
}

/// A command that is only a container for subcommands. Its arity keeps its handler from being called.
fn container(name: &'static str, group: &'static str) -> CommandInfo {
    generated(
        Command::new(name, -2, ()).doc("subcommand [arg ...]", "Holds subcommands.").spec,
        group,
    )
}

fn help_command(container: &str, group: &'static str) -> CommandInfo {
    let command = Command::new(format!("{container}|help").leak(), 2, ());
    generated(command.flags("loading stale").doc("", "Lists the subcommands.").spec, group)
}

fn generated(spec: Spec, group: &'static str) -> CommandInfo {
    let family = Family::<()> { group, categories: Categories::empty(), commands: &[] };
    CommandInfo::new(&family, spec, Handler::Server(Timing::AtOnce))
}

#[cold]
pub fn unknown_command(args: Args) -> Error {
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
fn unknown_subcommand(container: &CommandInfo, word: &[u8]) -> Error {
    let (word, container) = (echo(word, ECHOED_BYTES), container.spec.name.to_uppercase());
    Error::new(format!("ERR unknown subcommand '{word}'. Try {container} HELP."))
}
