//! `CLIENT`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use proto::{Args, Reply, parse_i64};
use shard::command::{Categories, Error, Family, Reach, Result};
use shard::commands::parse::{Options, Word, integer};

use super::{ServerHandler, at_once, in_order};
use crate::acl::Users;
use crate::base::clock;
use crate::call::{Call, ReplyMode, describe, with_port};
use crate::catalog::error_about;
use crate::clients::{Client, Peer};
use crate::replication::importing;

const OWN: &str = "noscript loading stale";
const ADMIN: &str = "admin noscript loading stale";

pub static FAMILY: Family<ServerHandler> = Family {
    group: "connection",
    categories: Categories::CONNECTION,
    commands: &[
        at_once("client|id", 2, id).flags(OWN).doc("", "Returns the connection's id."),
        at_once("client|getname", 2, getname).flags(OWN).doc("", "Returns the connection's name."),
        at_once("client|setname", 3, setname)
            .flags(OWN)
            .doc("connection-name", "Names the connection."),
        at_once("client|setinfo", 4, setinfo).flags(OWN).doc(
            "<LIB-NAME libname | LIB-VER libver>",
            "Records which library the connection comes from.",
        ),
        in_order("client|info", 2, info).flags(OWN).doc("", "Describes the connection."),
        in_order("client|list", -2, list).flags(ADMIN).doc(
            "[TYPE <NORMAL | MASTER | REPLICA | PUBSUB> | ID client-id [client-id ...]]",
            "Describes the open connections.",
        ),
        in_order("client|kill", -3, kill).flags(ADMIN).doc(
            "[ip:port] [ID client-id] [TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [USER username] \
             [ADDR ip:port] [LADDR ip:port] [SKIPME <YES | NO>] [MAXAGE seconds]",
            "Closes the connection from an address, or those that pass every filter.",
        ),
        in_order("client|unblock", -3, unblock)
            .flags(ADMIN)
            .doc("client-id [TIMEOUT | ERROR]", "Ends another connection's blocking command."),
        at_once("client|reply", 3, reply)
            .flags(OWN)
            .doc("<ON | OFF | SKIP>", "Turns the connection's replies on or off, or skips one."),
        at_once("client|no-evict", 3, no_evict)
            .flags(ADMIN)
            .doc("<ON | OFF>", "Exempts the connection from maxmemory-clients."),
        in_order("client|import", 3, import)
            .flags("admin noscript no_multi")
            .reach(Reach::AllShards)
            .doc(
                "<ON | OFF>",
                "Makes the connection an import's, and has import-mode on for as long as it is.",
            ),
        in_order("client|import-source", 3, import_source)
            .flags(OWN)
            .doc("<ON | OFF>", "Lets the connection find expired keys while import-mode is on."),
        at_once("client|no-touch", 3, no_touch)
            .flags(OWN)
            .doc("<ON | OFF>", "Keeps the connection's reads from counting as uses of a key."),
    ],
};

type Filter<'a> = Box<dyn Fn(&Client) -> bool + 'a>;

fn id(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    out.integer(call.session.client.id);
    Ok(())
}

fn getname(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    match call.session.client.activity().name.as_str() {
        "" => out.null(),
        name => out.bulk(name),
    }
    Ok(())
}

fn setname(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    call.session.client.activity().name = client_name(&args[2])?;
    out.ok();
    Ok(())
}

fn setinfo(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let mut activity = call.session.client.activity();
    let field = match Word::new(&args[2]).name() {
        b"lib-name" => &mut activity.lib_name,
        b"lib-ver" => &mut activity.lib_version,
        _ => return Err(error_about("ERR Unrecognized option '{}'", &args[2])),
    };
    *field = label(&args[3], &args[2])?;
    out.ok();
    Ok(())
}

pub fn client_name(text: &[u8]) -> Result<String> {
    label(text, b"Client names")
}

/// Text that cannot break a line of `CLIENT LIST`.
fn label(text: &[u8], what: &[u8]) -> Result<String> {
    let refusal = "ERR {} cannot contain spaces, newlines or special characters.";
    let label = str::from_utf8(text).ok().filter(|_| text.iter().all(u8::is_ascii_graphic));
    label.map(str::to_owned).ok_or_else(|| error_about(refusal, what))
}

fn info(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    describe_all(call, std::slice::from_ref(&call.session.client), out);
    Ok(())
}

fn list(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let mut clients = call.server.clients.list();
    match (args.get(2).map(Word::new).as_ref().map(Word::name), args.len()) {
        (None, _) => {}
        (Some(b"type"), 4) => {
            let is_wanted = of_type(&args[3])?;
            clients.retain(|client| is_wanted(client));
        }
        (Some(b"id"), 4..) => {
            let ids: Option<Vec<_>> = args.iter_from(3).map(parse_i64).collect();
            let mut ids = ids.ok_or(Error::fixed("ERR Invalid client ID"))?;
            ids.sort_unstable();
            clients.retain(|client| ids.binary_search(&client.id.cast_signed()).is_ok());
        }
        _ => return Err(Error::SYNTAX),
    }
    describe_all(call, &clients, out);
    Ok(())
}

fn describe_all(call: &Call, clients: &[Arc<Client>], out: &mut Reply) {
    // Activity is published when a round ends, and the caller's has not.
    call.session.describe(&mut call.session.client.activity());
    let now = clock::unix_ms();
    call.session.client.activity().last_active_ms = now;
    out.verbatim(
        &clients.iter().map(|client| describe(call.server, client, now)).collect::<String>(),
    );
}

fn unblock(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    const UNBLOCKED: Error = Error::fixed("UNBLOCKED client unblocked via CLIENT UNBLOCK");
    let with_error = match args.len() {
        3 => false,
        4 => choice(&args[3], b"error", b"timeout")
            .map_err(|_| Error::fixed("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"))?,
        _ => return Err(Error::SYNTAX),
    };
    let client = u64::try_from(integer(&args[2])?).ok().and_then(|id| call.server.clients.get(id));
    let unblocked = client.filter(|client| {
        let blocker = client.activity().blocker.clone();
        blocker.is_some_and(|blocker| blocker.give_up(with_error.then_some(UNBLOCKED)))
    });
    out.flag(unblocked.inspect(|client| client.alert()).is_some());
    Ok(())
}

fn kill(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    if args.len() == 3 {
        if kill_matching(call, &[from_address(args.at(2))], false) == 0 {
            return Err(Error::fixed("ERR No such client"));
        }
        out.ok();
        return Ok(());
    }
    // As in Redis, a filter that is given twice keeps its last value.
    let mut filters = std::collections::BTreeMap::new();
    let mut skip_caller = true;
    let mut options = Options::new(args, 2);
    while let Some(word) = options.word() {
        let value = options.value()?;
        match word.name() {
            b"skipme" => skip_caller = choice(value, b"yes", b"no")?,
            name => {
                drop(filters.insert(name.to_vec(), kill_filter(&call.config.users, name, value)?))
            }
        }
    }
    out.integer(kill_matching(call, &Vec::from_iter(filters.into_values()), skip_caller));
    Ok(())
}

fn kill_filter<'a>(users: &Users, name: &[u8], value: &'a [u8]) -> Result<Filter<'a>> {
    Ok(match (name, parse_i64(value)) {
        (b"id", Some(id @ 1..)) => Box::new(move |client| client.id == id.unsigned_abs()),
        (b"id", _) => return Err(Error::fixed("ERR client-id should be greater than 0")),
        (b"maxage", Some(age @ 1..)) => {
            Box::new(move |client| client.age_seconds(clock::unix_ms()) >= age.unsigned_abs())
        }
        (b"maxage", Some(_)) => return Err(Error::fixed("ERR maxage should be greater than 0")),
        (b"maxage", None) => {
            return Err(Error::fixed("ERR maxage is not an integer or out of range"));
        }
        (b"type", _) => of_type(value)?,
        (b"addr", _) => from_address(value),
        (b"laddr", _) => {
            Box::new(move |client| with_port(&client.endpoints.local).as_bytes() == value)
        }
        (b"user", _) if users.find(value).is_some() => {
            Box::new(move |client| client.activity().user_name().as_bytes() == value)
        }
        (b"user", _) => return Err(error_about("ERR No such user '{}'", value)),
        _ => return Err(Error::SYNTAX),
    })
}

fn from_address(address: &[u8]) -> Filter<'_> {
    Box::new(move |client| with_port(&client.endpoints.peer).as_bytes() == address)
}

fn of_type(name: &[u8]) -> Result<Filter<'static>> {
    let wanted = match Word::new(name).name() {
        b"normal" => (None, false),
        b"pubsub" => (None, true),
        b"master" => (Some(Peer::Master), false),
        b"replica" | b"slave" => (Some(Peer::Replica), false),
        _ => return Err(error_about("ERR Unknown client type '{}'", name)),
    };
    Ok(Box::new(move |client| {
        let activity = client.activity();
        (activity.peer, activity.is_subscriber()) == wanted
    }))
}

fn kill_matching(call: &mut Call, filters: &[Filter], skip_caller: bool) -> usize {
    let clients = call.server.clients.list();
    let matching = clients.iter().filter(|client| filters.iter().all(|passes| passes(client)));
    let killed = matching.filter(|client| {
        if client.id != call.session.client.id {
            return client.kill();
        }
        // The caller still gets its reply.
        call.session.closing |= !skip_caller;
        !skip_caller
    });
    killed.count()
}

fn reply(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let mode = &mut call.session.reply_mode;
    *mode = match Word::new(&args[2]).name() {
        b"on" => ReplyMode::On,
        b"skip" if *mode != ReplyMode::Off => ReplyMode::SkipNext,
        b"off" | b"skip" => ReplyMode::Off,
        _ => return Err(Error::SYNTAX),
    };
    out.ok();
    Ok(())
}

fn no_evict(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    call.session.client.no_evict.store(choice(&args[2], b"on", b"off")?, Relaxed);
    out.ok();
    Ok(())
}

/// An import writes every slot, whichever port it came to.
fn import(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let (is_on, client) = (choice(&args[2], b"on", b"off")?, &call.session.client);
    if is_on {
        importing::begin(call.server, &mut call.loan.all(), client.id)?;
    } else {
        importing::end(call.server, &mut call.loan.all(), client.id);
    }
    call.session.own_shard = client.endpoints.shard.filter(|_| !is_on);
    call.session.is_import_source = is_on;
    out.ok();
    Ok(())
}

fn import_source(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let is_on = choice(&args[2], b"on", b"off")?;
    if is_on && !call.server.config().import_mode {
        return Err(Error::fixed("ERR Server is not in import mode"));
    }
    call.session.is_import_source = is_on;
    out.ok();
    Ok(())
}

fn no_touch(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    call.session.no_touch = choice(&args[2], b"on", b"off")?;
    out.ok();
    Ok(())
}

fn choice(arg: &[u8], yes: &[u8], no: &[u8]) -> Result<bool> {
    match Word::new(arg).name() {
        word if word == yes || word == no => Ok(word == yes),
        _ => Err(Error::SYNTAX),
    }
}
