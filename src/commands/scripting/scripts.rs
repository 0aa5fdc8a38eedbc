//! `EVAL` and `SCRIPT`.

use proto::{Args, Reply};
use shard::command::{Categories, Error, Family, KeyRun, KeySpec, Reach, Result};
use shard::commands::parse::{Word, integer};

use super::interpreter::{self, Source};
use super::run::Invocation;
use crate::call::Call;
use crate::commands::{ServerHandler, at_once, pipelined};
use crate::scripting::{Kind, Sha};

pub const RUNNING: &str = "noscript stale skip_monitor";
pub const READING: &str = "readonly noscript stale skip_monitor";
pub const WRITTEN_KEYS: &[KeySpec] =
    &[KeySpec::new(2, KeyRun::Counted { step: 1 }, "RW access update")];
pub const READ_KEYS: &[KeySpec] = &[KeySpec::new(2, KeyRun::Counted { step: 1 }, "RO access")];

const BY_BODY: Reach = Reach::Depends(|args| interpreter::needs_all_shards(Source::Body(&args[1])));
const BY_SHA: Reach =
    Reach::Depends(|args| interpreter::needs_all_shards(Source::Digest(&args[1])));
const BODY_SYNTAX: &str = "script numkeys [key [key ...]] [arg [arg ...]]";
const SHA_SYNTAX: &str = "sha1 numkeys [key [key ...]] [arg [arg ...]]";

pub static FAMILY: Family<ServerHandler> = Family {
    group: "scripting",
    categories: Categories::SCRIPTING,
    commands: &[
        pipelined("eval", -3, |call, args, out| eval(call, args, out, Source::Body, false))
            .flags(RUNNING)
            .keys(WRITTEN_KEYS)
            .reach(BY_BODY)
            .traits("may_replicate runs_script")
            .doc(BODY_SYNTAX, "Runs a Lua script atomically."),
        pipelined("eval_ro", -3, |call, args, out| eval(call, args, out, Source::Body, true))
            .flags(READING)
            .keys(READ_KEYS)
            .reach(BY_BODY)
            .traits("runs_script")
            .doc(BODY_SYNTAX, "Runs a Lua script that may not write."),
        pipelined("evalsha", -3, |call, args, out| eval(call, args, out, Source::Digest, false))
            .flags(RUNNING)
            .keys(WRITTEN_KEYS)
            .reach(BY_SHA)
            .traits("may_replicate runs_script")
            .doc(SHA_SYNTAX, "Runs a cached script atomically."),
        pipelined("evalsha_ro", -3, |call, args, out| eval(call, args, out, Source::Digest, true))
            .flags(READING)
            .keys(READ_KEYS)
            .reach(BY_SHA)
            .traits("runs_script")
            .doc(SHA_SYNTAX, "Runs a cached script that may not write."),
        pipelined("script|load", 3, load)
            .flags("noscript stale")
            .traits("replayed")
            .doc("script", "Caches a script until SCRIPT FLUSH, and returns its digest."),
        pipelined("script|exists", -3, exists)
            .flags("noscript")
            .traits("replayed")
            .doc("sha1 [sha1 ...]", "Says which scripts are cached."),
        pipelined("script|flush", -2, flush)
            .flags("noscript")
            .traits("replayed")
            .doc("[ASYNC | SYNC]", "Empties the script cache."),
        at_once("script|kill", 2, |call, _, out| kill(call, Kind::Script, out))
            .flags("noscript allow_busy")
            .traits("replayed")
            .doc("", "Stops a script that has run too long, unless it has written."),
    ],
};

fn eval<'a>(
    call: &mut Call,
    args: Args<'a>,
    out: &mut Reply,
    source: fn(&'a [u8]) -> Source<'a>,
    is_read_only: bool,
) -> Result {
    let invocation = Invocation::new(args, integer(&args[2])?, is_read_only)?;
    interpreter::run(call, source(args.at(1)), invocation, out)
}

fn load(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    out.bulk(interpreter::load(call, &args[2])?);
    Ok(())
}

fn exists(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    out.array(args.len() - 2);
    for digest in args.iter_from(2) {
        out.flag(Sha::parse(digest).is_some_and(|sha| call.server.scripting.cache.contains(sha)));
    }
    Ok(())
}

fn flush(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    if args.len() > 3 || !args.get(2).is_none_or(is_flush_mode) {
        return Err(Error::fixed("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    call.server.scripting.cache.flush();
    out.ok();
    Ok(())
}

pub fn is_flush_mode(arg: &[u8]) -> bool {
    matches!(Word::new(arg).name(), b"sync" | b"async")
}

pub fn kill(call: &mut Call, kind: Kind, out: &mut Reply) -> Result {
    call.server.scripting.overruns.kill(kind)?;
    out.ok();
    Ok(())
}
