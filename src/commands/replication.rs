//! Commands for masters and replicas.

use std::sync::Arc;
use std::time::Duration;

use proto::{Args, Reply};
use shard::command::{Categories, Error, Family, Reach, Result};
use shard::commands::parse::{self, Options, Word, integer};

use super::{ServerHandler, at_once, in_order};
use crate::base::clock;
use crate::call::{Call, Request};
use crate::catalog::error_about;
use crate::config::{Master, parse_host};
use crate::log::Copies;
use crate::replication::{self, failover};
use crate::server::LinkState;

/// Each replica takes a thread.
const MAX_REPLICAS: usize = 256;
const SYNCING: &str = "admin noscript no_multi";
const TARGET: &str = "<host port | NO ONE>";

pub static FAMILY: Family<ServerHandler> = Family {
    group: "server",
    categories: Categories::empty(),
    commands: &[
        in_order("replicaof", 3, replicaof)
            .flags("admin noscript stale")
            .reach(Reach::AllShards)
            .doc(TARGET, "Follows a master, or becomes one."),
        in_order("slaveof", 3, replicaof)
            .flags("admin noscript stale")
            .reach(Reach::AllShards)
            .doc(TARGET, "The older name of REPLICAOF."),
        in_order("failover", -1, failover)
            .flags("admin noscript stale")
            .reach(Reach::AllShards)
            .doc(
                "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
                "Holds writes until a replica has them all, and then swaps roles with it.",
            ),
        in_order("role", 1, role)
            .flags("noscript loading stale fast")
            .categories("admin dangerous")
            .doc("", "Says whether the server is a master or a replica, and of whom."),
        at_once("replconf", -1, replconf)
            .flags("admin noscript loading stale allow_busy")
            .traits("asks_for_ack")
            .doc("[option value [option value ...]]", "Describes a replica to its master."),
        in_order("psync", -3, psync)
            .flags(SYNCING)
            .reach(Reach::Depends(|args| args.len() > 3))
            .doc(
                "replicationid offset [FAILOVER]",
                "Sends the stream from an offset, or a snapshot first.",
            ),
        in_order("sync", 1, |call, _, _| become_replica(call, Request::Sync))
            .flags(SYNCING)
            .doc("", "Sends a snapshot, and then the stream."),
    ],
};

pub static WAITING: Family<ServerHandler> = Family {
    group: "generic",
    categories: Categories::CONNECTION,
    commands: &[
        in_order("wait", 3, wait)
            .flags("blocking")
            .doc("numreplicas timeout", "Waits until replicas have applied the writes so far."),
        in_order("waitaof", 4, waitaof).flags("blocking").doc(
            "numlocal numreplicas timeout",
            "Waits until the writes so far are synced to append-only files.",
        ),
    ],
};

fn replicaof(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    if call.config.cluster_enabled {
        return Err(Error::fixed("ERR REPLICAOF not allowed in cluster mode."));
    }
    if call.server.replication.failover().is_on() {
        return Err(Error::fixed("ERR REPLICAOF not allowed while failing over."));
    }
    let master =
        Master::parse(&args[1], &args[2]).map_err(|reason| Error::new(format!("ERR {reason}")))?;
    if master != call.server.config().master {
        replication::change_master(call.server, &mut call.loan.all(), master);
    } else if master.is_some() {
        out.status("OK Already connected to specified master");
        return Ok(());
    }
    out.ok();
    Ok(())
}

fn failover(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    if call.config.cluster_enabled {
        return Err(Error::fixed("ERR FAILOVER not allowed in cluster mode."));
    }
    if args.len() == 2 && args[1].eq_ignore_ascii_case(b"abort") {
        failover::abort(call.server, &mut call.loan.all(), "a client has aborted it")?;
    } else {
        failover::begin(call.server, &call.loan.all(), failover_terms(args)?)?;
    }
    out.ok();
    Ok(())
}

fn failover_terms(args: Args) -> Result<failover::Terms> {
    let (mut terms, mut options) = (failover::Terms::default(), Options::new(args, 1));
    while let Some(word) = options.word() {
        match word.name() {
            b"timeout" if terms.timeout.is_none() => match options.integer()? {
                ms @ 1.. => terms.timeout = Some(Duration::from_millis(ms.cast_unsigned())),
                _ => return Err(Error::fixed("ERR FAILOVER timeout must be greater than 0")),
            },
            b"to" if terms.successor.is_none() => {
                let host = String::from_utf8_lossy(options.value()?).into_owned();
                // No replica that could take over is on port 0.
                let port = options.integer()?.try_into().unwrap_or(0);
                terms.successor = Some(Master { host, port });
            }
            b"force" if !terms.is_forced => terms.is_forced = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(terms)
}

fn role(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let (offset, replicas): (_, Vec<_>) =
        call.server.log.read_stream(|stream| (stream.offset(), stream.online().cloned().collect()));
    if let Some(link) = call.server.replication.link() {
        let state = link.status().state;
        out.array(5);
        out.bulk("slave");
        out.bulk(&link.master.host);
        out.integer(link.master.port);
        out.bulk(state.to_string());
        out.integer(if state == LinkState::Connected { offset.cast_signed() } else { -1 });
        return Ok(());
    }
    out.array(3);
    out.bulk("master");
    out.integer(offset);
    out.array(replicas.len());
    for replica in replicas {
        out.array(3);
        out.bulk(replica.host);
        out.bulk(replica.port.to_string());
        out.bulk(replica.applied.to_string());
    }
    Ok(())
}

fn replconf(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    if args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let (is_nested, handshake) = (call.is_nested(), &mut call.session.replica);
    for (option, value) in args.iter_from(1).zip(args.iter_from(2)).step_by(2) {
        let is = |word: &str| value.eq_ignore_ascii_case(word.as_bytes());
        match Word::new(option).name() {
            b"listening-port" => {
                handshake.port = integer(value)?.try_into().or(Err(Error::NOT_INTEGER))?
            }
            b"ip-address" => {
                let host = parse_host(value)
                    .ok_or(Error::fixed("ERR REPLCONF ip-address is not a host"))?;
                handshake.host = Some(host);
            }
            b"capa" => {
                handshake.takes_end_mark |= is("eof");
                handshake.takes_new_id |= is("psync2");
            }
            b"rdb-only" => handshake.wants_only_snapshot = zero_or_one(value)? == 1,
            // With an empty filter, `redis-cli --replica` asks to be spared the keys.
            b"rdb-filter-only" if is("functions") || is("") => {
                handshake.wants_only_functions = true
            }
            b"rdb-filter-only" => {
                return Err(error_about("ERR Unsupported rdb-filter-only option: {}", value));
            }
            // A snapshot has the lowest version that its data allows, whoever it is for.
            b"version" => {}
            // Only a replica's reports count, and none is answered unless `EXEC` needs a reply.
            b"ack" | b"getack" if is_nested => {}
            b"ack" | b"getack" => return Ok(()),
            _ => return Err(error_about("ERR Unrecognized REPLCONF option: {}", option)),
        }
    }
    out.ok();
    Ok(())
}

fn psync(call: &mut Call, args: Args, _: &mut Reply) -> Result {
    let has = u64::try_from(integer(&args[2])?.saturating_sub(1)).ok().filter(|_| &args[1] != b"?");
    match args.len() {
        3 => {}
        4 if args[3].eq_ignore_ascii_case(b"failover") => take_over(call, &args[1])?,
        _ => return Err(Error::SYNTAX),
    }
    become_replica(call, Request::Psync(has.map(|offset| (args[1].to_vec(), offset))))
}

/// This server's master, whose stream is `id`, has stepped down for it.
fn take_over(call: &mut Call, id: &[u8]) -> Result {
    if call.server.config().master.is_none() {
        return Err(Error::fixed("ERR PSYNC FAILOVER can't be sent to a master."));
    }
    if call.server.log.read_stream(|stream| stream.id().as_bytes() != id) {
        return Err(Error::fixed("ERR PSYNC FAILOVER replid must match my replid."));
    }
    refuse_while_failing_over(call)?;
    replication::change_master(call.server, &mut call.loan.all(), None);
    Ok(())
}

fn refuse_while_failing_over(call: &Call) -> Result {
    match call.server.replication.failover().is_on() {
        false => Ok(()),
        true => Err(Error::fixed("NOMASTERLINK Can't SYNC while failing over")),
    }
}

/// The connection leaves its thread once its earlier replies are out.
fn become_replica(call: &mut Call, request: Request) -> Result {
    refuse_while_failing_over(call)?;
    if call.server.config().master.is_some() && !call.server.replication.is_link_up() {
        return Err(Error::fixed("NOMASTERLINK Can't SYNC while not connected with my master"));
    }
    if call.server.log.read_stream(|stream| stream.replicas().len()) >= MAX_REPLICAS {
        return Err(Error::fixed("ERR max number of replicas reached"));
    }
    (call.session.replica.request, call.session.closing) = (Some(request), true);
    Ok(())
}

fn wait(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    const CAVEAT: &str =
        "since Redis 4.0 if a replica is configured to be writable (which is not the default) ";
    refuse_on_replica(call, "WAIT", CAVEAT)?;
    let wanted = Copies { local: None, replicas: integer(&args[1])? };
    await_copies(call, wanted, parse::timeout_ms(&args[2], clock::unix_ms())?, out)
}

fn waitaof(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let local = zero_or_one(&args[1])?;
    let Ok(replicas @ 0..) = integer(&args[2]) else {
        return Err(Error::fixed("ERR value is out of range, must be positive"));
    };
    let timeout_ms = parse::timeout_ms(&args[3], clock::unix_ms())?;
    refuse_on_replica(call, "WAITAOF", "")?;
    if local > 0 && !call.config.appendonly {
        return Err(Error::fixed(
            "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
        ));
    }
    await_copies(call, Copies { local: Some(local), replicas }, timeout_ms, out)
}

fn zero_or_one(word: &[u8]) -> Result<i64> {
    match integer(word)? {
        number @ 0..=1 => Ok(number),
        _ => Err(Error::fixed("ERR value is out of range, value must between 0 and 1")),
    }
}

fn refuse_on_replica(call: &Call, command: &str, caveat: &str) -> Result {
    match call.config.master {
        Some(_) => Err(Error::new(format!(
            "ERR {command} cannot be used with replica instances. Please also note that {caveat}\
             writes to replicas are just local and are not propagated."
        ))),
        None => Ok(()),
    }
}

fn await_copies(
    call: &mut Call,
    wanted: Copies,
    timeout_ms: Option<u64>,
    out: &mut Reply,
) -> Result {
    let server = call.server;
    if call.is_nested() {
        call.loan.collect_effects();
        let has_written = !call.loan.log.journal.is_empty();
        let copies = if has_written { wanted.none() } else { server.log.copies(wanted) };
        copies.reply(out);
        return Ok(());
    }
    let reply = call.defer(timeout_ms);
    reply.set(false, |out| wanted.none().reply(out));
    // The reply goes when its client stops waiting.
    let (reply, mut reported) = (Arc::downgrade(&reply), None);
    call.loan.log.await_copies(wanted, move |counted, is_done| {
        let Some(reply) = reply.upgrade() else { return false };
        if reported.replace(counted) != Some(counted) {
            reply.set(is_done, |out| counted.reply(out));
        }
        true
    });
    Ok(())
}
