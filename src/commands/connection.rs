//! Commands that set up a connection.

use std::sync::atomic::Ordering::Relaxed;

use proto::{Args, Protocol, Reply, parse_i64};
use shard::command::{
    ALL_SUCCEEDED, Categories, DatabaseUse, Error, Family, Result, TO_ALL_SHARDS,
};
use shard::commands::parse::{Options, small_integer};

use super::client::client_name;
use super::{ServerHandler, at_once, in_order};
use crate::acl::DEFAULT_USER;
use crate::base::REDIS_VERSION;
use crate::call::{Call, Session};
use crate::catalog::error_about;
use crate::replication::importing;

const BEFORE_AUTH: &str = "noscript loading stale fast no_auth allow_busy";

pub static FAMILY: Family<ServerHandler> = Family {
    group: "connection",
    categories: Categories::CONNECTION,
    commands: &[
        at_once("ping", -1, ping)
            .flags("fast")
            .traits("while_subscribed health_check")
            .tips(&[TO_ALL_SHARDS, ALL_SUCCEEDED])
            .doc("[message]", "Answers PONG, or with the message."),
        at_once("echo", 2, echo)
            .flags("loading stale fast")
            .doc("message", "Answers with the message."),
        in_order("hello", -1, hello)
            .flags(BEFORE_AUTH)
            .secrets(|args, index| {
                (index.saturating_sub(2).max(1)..index)
                    .any(|at| args[at].eq_ignore_ascii_case(b"auth"))
            })
            .doc(
                "[protover [AUTH username password] [SETNAME clientname]]",
                "Chooses RESP2 or RESP3, and describes the server.",
            ),
        in_order("auth", -2, auth)
            .flags(BEFORE_AUTH)
            .secrets(|_, index| index > 0)
            .doc("[username] password", "Authenticates the connection."),
        at_once("select", 2, select)
            .flags("loading stale fast")
            .traits("selects_database")
            .databases(DatabaseUse::Named(|_, _| true))
            .doc("index", "Chooses the connection's database."),
        at_once("quit", -1, quit)
            .flags(BEFORE_AUTH)
            .traits("not_queued while_subscribed")
            .doc("", "Closes the connection."),
        in_order("reset", 1, reset)
            .flags(BEFORE_AUTH)
            .traits("not_queued while_subscribed")
            .doc("", "Puts the connection back as it was when it opened."),
    ],
};

fn ping(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    match args.len() {
        1 | 2 if call.session.only_listens() => {
            out.array(2);
            out.bulk("pong");
            out.bulk(args.get(1).unwrap_or_default());
        }
        1 => out.status("PONG"),
        2 => echo(call, args, out)?,
        _ => return Err(Error::arity("ping")),
    }
    Ok(())
}

fn echo(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    out.bulk(&args[1]);
    Ok(())
}

fn hello(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let protocol = match args.get(1).map(parse_i64) {
        None => call.session.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::fixed("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Error::fixed("ERR Protocol version is not an integer or out of range"));
        }
    };
    let (mut credentials, mut name) = (None, None);
    let mut options = Options::new(args, 2);
    while let Some(word) = options.word() {
        let malformed = || error_about("ERR Syntax error in HELLO option '{}'", word.raw);
        let mut value = || options.value().map_err(|_| malformed());
        match word.name() {
            b"auth" => credentials = Some((value()?, value()?)),
            b"setname" => name = Some(client_name(value()?)?),
            _ => return Err(malformed()),
        }
    }
    if let Some((user, password)) = credentials {
        log_in(call, user, password)?;
    }
    if !call.session.is_authenticated(call.config) {
        return Err(Error::fixed(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and \
             select the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        call.session.client.activity().name = name;
    }
    call.session.set_protocol(protocol);
    out.set_protocol(protocol);
    let zone = &call.config.availability_zone;
    out.map(7 + usize::from(!zone.is_empty()));
    out.field("server").bulk("redis");
    out.field("version").bulk(REDIS_VERSION);
    out.field("proto").integer(protocol as u8);
    out.field("id").integer(call.session.client.id);
    out.field("mode").bulk(call.config.mode());
    out.field("role").bulk(if call.config.master.is_some() { "replica" } else { "master" });
    out.field("modules").array(0);
    if !zone.is_empty() {
        out.field("availability_zone").bulk(zone);
    }
    Ok(())
}

fn auth(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    match args.len() {
        2 if call.config.users.default_user().has_no_password() => {
            return Err(Error::fixed(
                "ERR AUTH <password> called without any password configured for the default \
                 user. Are you sure your configuration is correct?",
            ));
        }
        2 => log_in(call, DEFAULT_USER.as_bytes(), &args[1])?,
        3 => log_in(call, &args[1], &args[2])?,
        _ => return Err(Error::SYNTAX),
    }
    out.ok();
    Ok(())
}

fn log_in(call: &mut Call, name: &[u8], password: &[u8]) -> Result {
    let config = call.config;
    let found = config.users.find(name);
    // An unknown name costs the same hashing as a known one.
    let is_accepted = found.map_or(config.users.default_user(), |(_, user)| user).accepts(password);
    let Some((name, _)) = found.filter(|_| is_accepted) else {
        call.applicant().log_refusal(("auth", "toplevel"), b"AUTH", name);
        return Err(Error::fixed("WRONGPASS invalid username-password pair or user is disabled."));
    };
    call.session.set_user(name);
    call.session.authenticated = true;
    Ok(())
}

fn select(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let db = usize::try_from(small_integer(&args[1])?).ok();
    if call.config.cluster_enabled && db != Some(0) {
        return Err(Error::fixed("ERR SELECT is not allowed in cluster mode"));
    }
    let db = db.filter(|&db| db < call.loan.layout.databases());
    call.session.db = db.ok_or(Error::DB_OUT_OF_RANGE)?;
    out.ok();
    Ok(())
}

fn quit(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    call.session.closing = true;
    out.ok();
    Ok(())
}

fn reset(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    call.session.release(call.server);
    call.session.set_protocol(Protocol::Resp2);
    call.session.set_user(DEFAULT_USER);
    let Session { ref client, last_command, commands, .. } = *call.session;
    client.activity().name.clear();
    client.no_evict.store(false, Relaxed);
    importing::end_soon(call.server, client.id);
    *call.session = Session { last_command, commands, ..Session::new(client.clone(), call.config) };
    out.status("RESET");
    Ok(())
}
