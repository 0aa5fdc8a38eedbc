//! `COMMAND`: the command table, as clients read it.

mod describe;
mod syntax;

use proto::{Args, Reply, Requests, glob};
use shard::command::{Categories, Error, Family, KeyAccess, Result, Traits};
use shard::commands::parse::Word;

use super::{ServerHandler, at_once};
use crate::acl::key_accesses;
use crate::call::Call;
use crate::catalog::{self, CommandInfo};

const FLAGS: &str = "loading stale";

pub static FAMILY: Family<ServerHandler> = Family {
    group: "server",
    categories: Categories::CONNECTION,
    commands: &[
        at_once("command", -1, info).flags(FLAGS).doc("", "Describes every command."),
        at_once("command|count", 2, count)
            .flags(FLAGS)
            .doc("", "Returns how many commands there are."),
        at_once("command|list", -2, list).flags(FLAGS).doc(
            "[FILTERBY <MODULE module-name | ACLCAT category | PATTERN pattern>]",
            "Returns the commands' names.",
        ),
        at_once("command|info", -2, info)
            .flags(FLAGS)
            .doc("[command-name ...]", "Returns commands' arity, flags and key positions."),
        at_once("command|docs", -2, docs)
            .flags(FLAGS)
            .doc("[command-name ...]", "Returns commands' summaries and arguments."),
        at_once("command|getkeys", -3, getkeys)
            .flags(FLAGS)
            .doc("command [arg ...]", "Returns the keys among a command's arguments."),
        at_once("command|getkeysandflags", -3, getkeysandflags)
            .flags(FLAGS)
            .doc("command [arg ...]", "Returns a command's keys and what it may do to each."),
    ],
};

fn offered() -> impl Iterator<Item = &'static CommandInfo> {
    catalog::all().into_iter().filter(|command| !catalog::is_disabled(command))
}

fn count(_: &mut Call, _: Args, out: &mut Reply) -> Result {
    out.integer(offered().count());
    Ok(())
}

fn list(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    let mut commands: Vec<_> = offered().flat_map(CommandInfo::with_subcommands).collect();
    if args.len() > 2 {
        if args.len() != 5 || !args[2].eq_ignore_ascii_case(b"filterby") {
            return Err(Error::SYNTAX);
        }
        match Word::new(&args[3]).name() {
            b"module" => commands.clear(),
            b"aclcat" => commands.retain(|command| {
                let mut names = command.categories.iter_names();
                names.any(|(name, _)| args[4].eq_ignore_ascii_case(name.as_bytes()))
            }),
            b"pattern" => {
                let pattern = args[4].to_ascii_lowercase();
                commands.retain(|command| glob::matches(&pattern, command.spec.name.as_bytes()));
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    out.array(commands.len());
    commands.iter().for_each(|command| out.bulk(command.spec.name));
    Ok(())
}

fn info(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    let commands = asked_for(args);
    out.array(commands.len());
    for command in commands {
        match command {
            _ if out.overflowed() => break,
            Some(command) => describe::info(command, out),
            None => out.null(),
        }
    }
    Ok(())
}

fn docs(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    let mut commands: Vec<_> = asked_for(args).into_iter().flatten().collect();
    commands.sort_unstable_by_key(|command| command.spec.name);
    commands.dedup_by_key(|command| command.spec.name);
    describe::docs(commands.into_iter(), out);
    Ok(())
}

/// The commands that `args` names, such as `get` or `config|set`, or all if it names none.
fn asked_for(args: Args) -> Vec<Option<&'static CommandInfo>> {
    if args.len() <= 2 {
        return offered().map(Some).collect();
    }
    let find = |name: &[u8]| {
        let mut words = name.split(|&byte| byte == b'|');
        let command = catalog::offered_as(words.next()?)?;
        words.try_fold(command, CommandInfo::subcommand)
    };
    args.iter_from(2).map(find).collect()
}

fn getkeys(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    let keys = keys_in(args)?;
    out.array(keys.len());
    keys.into_iter().for_each(|(key, _)| out.bulk(key));
    Ok(())
}

fn getkeysandflags(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    let keys = keys_in(args)?;
    out.array(keys.len());
    for (key, access) in keys {
        out.array(2);
        out.bulk(key);
        describe::key_access(access, out);
    }
    Ok(())
}

/// The keys of the command that starts at `args[2]`.
fn keys_in(args: Args) -> Result<Vec<(Vec<u8>, KeyAccess)>> {
    let mut requests = Requests::default();
    let request = requests.push_words(args.iter_from(2));
    let inner = requests.get(request);
    let command = catalog::find(inner);
    let command = command.map_err(|_| Error::fixed("ERR Invalid command specified"))?;
    let spec = command.spec;
    if spec.keys.iter().all(|keys| keys.access.contains(KeyAccess::NOT_KEY)) {
        return Err(Error::fixed("ERR The command has no key arguments"));
    }
    if !spec.accepts_arg_count(inner.len()) {
        return Err(Error::fixed("ERR Invalid number of arguments specified for command"));
    }
    let keys: Vec<_> =
        key_accesses(command, inner).map(|(key, access)| (key.to_vec(), access)).collect();
    if keys.is_empty() && !spec.is(Traits::RUNS_SCRIPT) {
        return Err(Error::fixed("ERR Invalid arguments specified for command"));
    }
    Ok(keys)
}
