//! `MIGRATE`: taking keys to another server, or to another node of this one.

mod local;
mod remote;

use std::time::Duration;

use proto::{Args, Reply};
use shard::command::{Categories, Error, Family, KeyRun, KeySpec, Result};
use shard::commands::parse::{Options, integer};
use shard::{Caller, Keyspace, Nesting};

use super::{ServerHandler, in_order};
use crate::call::{Call, Loan, visible_shards};
use crate::net::Destination;

const MOVED: &str = "RW access delete";
const DEFAULT_TIMEOUT_MS: u64 = 1000;

pub static FAMILY: Family<ServerHandler> = Family {
    group: "generic",
    categories: Categories::KEYSPACE,
    commands: &[in_order("migrate", -6, migrate)
        .flags("write")
        .categories("dangerous")
        .keys(&[
            KeySpec::new(3, KeyRun::Migrated, MOVED),
            KeySpec::new(6, KeyRun::MigratedList, MOVED),
        ])
        .traits("migrates")
        .secrets(is_credential)
        .doc(
            "host port key destination-db timeout [COPY] [REPLACE] [AUTH password | AUTH2 username password] [KEYS key [key ...]]",
            "Moves keys to another server, or to another node of a cluster.",
        )],
};

/// What one call asks for.
struct Migration {
    to: Destination,
    timeout: Duration,
    copies: bool,
    replaces: bool,
    /// Sorted, with no key repeated.
    keys: Vec<Vec<u8>>,
    caller: Caller,
    /// The node that it came to, in cluster mode.
    node: Option<usize>,
}

/// Whether any key was there to be migrated.
type Outcome = Result<bool>;

fn migrate(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    // No server logs it, and a file or a master must not make this one connect anywhere.
    if call.caller.nesting == Nesting::Replay {
        return Err(Error::SYNTAX);
    }
    let migration = Migration::parse(call, args)?;
    if !migration.keys.iter().any(|key| call.keyspace().metadata(key).is_some()) {
        return reply(Ok(false), out);
    }
    call.loan.collect_effects();
    let outcome = match local::obvious_target(call, &migration) {
        Some(target) => local::run(call.server, &mut call.loan, &migration, target),
        None if call.is_nested() => remote::run_holding(call, migration),
        None => return remote::start(call, migration),
    };
    reply(outcome, out)
}

fn reply(outcome: Outcome, out: &mut Reply) -> Result {
    out.status(if outcome? { "OK" } else { "NOKEY" });
    Ok(())
}

fn target_error(text: &str) -> Error {
    Error::new(format!("ERR Target instance replied with error: {text}"))
}

/// Everything after `AUTH` or `AUTH2`, up to where the longer of them would end.
fn is_credential(args: Args, index: usize) -> bool {
    let is_at = |back: usize, word: &str| {
        index >= 6 + back && args[index - back].eq_ignore_ascii_case(word.as_bytes())
    };
    is_at(1, "auth") || is_at(1, "auth2") || is_at(2, "auth2")
}

impl Migration {
    fn parse(call: &Call, args: Args) -> Result<Self> {
        let (mut copies, mut replaces, mut credentials) = (false, false, Vec::new());
        let (mut options, mut keys) = (Options::new(args, 6), 3..4);
        while let Some(word) = options.word() {
            match word.name() {
                b"copy" => copies = true,
                b"replace" => replaces = true,
                b"auth" => credentials = vec![options.value()?.to_vec()],
                b"auth2" => credentials = options.values::<2>()?.map(<[u8]>::to_vec).into(),
                b"keys" if args[3].is_empty() => {
                    keys = args.len() - options.remaining()..args.len();
                    break;
                }
                b"keys" => {
                    return Err(Error::fixed(
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the \
                         empty string",
                    ));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        let (timeout_ms, db) = (integer(&args[5])?, integer(&args[4])?);
        let timeout_ms = u64::try_from(timeout_ms).ok().filter(|&ms| ms > 0);
        let port = integer(&args[2])?.try_into().map_err(|_| Error::fixed("ERR Invalid port"))?;
        let host = String::from_utf8_lossy(&args[1]).into_owned();
        let mut keys: Vec<_> = keys.map(|index| args[index].to_vec()).collect();
        keys.sort_unstable();
        keys.dedup();
        Ok(Self {
            to: Destination { host, port, credentials, db },
            timeout: Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS)),
            copies,
            replaces,
            keys,
            caller: call.caller,
            node: call.node(),
        })
    }

    /// Where its keys are among the borrowed shards.
    fn source<'a>(&self, loan: &'a mut Loan) -> Keyspace<'a> {
        Keyspace::new(visible_shards(loan.shards, self.node), loan.layout, self.caller)
    }
}
