//! `FCALL` and `FUNCTION`.

use std::sync::atomic::Ordering::Relaxed;

use proto::{Args, Reply, glob, parse_i64};
use shard::Atomicity;
use shard::command::{Categories, Error, Family, Reach, Result};
use shard::commands::parse::Word;
use shard::rdb::{Writer, payload};

use super::run::{Invocation, Program};
use super::scripts::{READ_KEYS, READING, RUNNING, WRITTEN_KEYS, is_flush_mode, kill};
use crate::call::Call;
use crate::catalog::error_about;
use crate::commands::{ServerHandler, at_once, in_order, pipelined};
use crate::scripting::{Functions, Kind, Policy};

const CALL_SYNTAX: &str = "function numkeys [key [key ...]] [arg [arg ...]]";
const ENGINE: &str = "LUA";

pub static FAMILY: Family<ServerHandler> = Family {
    group: "scripting",
    categories: Categories::SCRIPTING,
    commands: &[
        pipelined("fcall", -3, |call, args, out| fcall(call, args, out, false))
            .flags(RUNNING)
            .keys(WRITTEN_KEYS)
            .reach(Reach::AllShards)
            .traits("may_replicate runs_script")
            .doc(CALL_SYNTAX, "Runs a function atomically."),
        pipelined("fcall_ro", -3, |call, args, out| fcall(call, args, out, true))
            .flags(READING)
            .keys(READ_KEYS)
            .reach(Reach::AllShards)
            .traits("runs_script")
            .doc(CALL_SYNTAX, "Runs a function that is flagged no-writes."),
        in_order("function|load", -3, load)
            .flags("write denyoom noscript")
            .reach(Reach::AllShards)
            .doc("[REPLACE] function-code", "Adds a library of functions."),
        in_order("function|delete", 3, delete)
            .flags("write noscript")
            .reach(Reach::AllShards)
            .doc("library-name", "Removes a library."),
        in_order("function|flush", -2, flush)
            .flags("write noscript")
            .reach(Reach::AllShards)
            .doc("[ASYNC | SYNC]", "Removes every library."),
        in_order("function|list", -2, list)
            .flags("noscript")
            .reach(Reach::AllShards)
            .doc("[LIBRARYNAME pattern] [WITHCODE]", "Lists the libraries and their functions."),
        in_order("function|dump", 2, dump)
            .flags("noscript")
            .reach(Reach::AllShards)
            .doc("", "Returns every library, in the form that FUNCTION RESTORE takes."),
        in_order("function|restore", -3, restore)
            .flags("write denyoom noscript")
            .reach(Reach::AllShards)
            .doc(
                "payload [FLUSH | APPEND | REPLACE]",
                "Adds dumped libraries, all of them or none.",
            ),
        at_once("function|stats", 2, stats)
            .flags("noscript allow_busy")
            .doc("", "Counts the functions, and shows one that has run too long."),
        at_once("function|kill", 2, |call, _, out| kill(call, Kind::Function, out))
            .flags("noscript allow_busy")
            .doc("", "Stops a function that has run too long, unless it has written."),
    ],
};

fn fcall(call: &mut Call, args: Args, out: &mut Reply, is_read_only: bool) -> Result {
    let key_count = parse_i64(&args[2]).ok_or(Error::fixed("ERR Bad number of keys provided"));
    let invocation = key_count.and_then(|count| Invocation::new(args, count, is_read_only));
    let mut functions = call.functions();
    let (function, sandbox, buffers) =
        functions.find(&args[1]).ok_or(Error::fixed("ERR Function not found"))?;
    let program = Program {
        kind: Kind::Function,
        name: function.name.as_bytes(),
        flags: Some(function.flags),
        function: &function.callback,
    };
    program.run(sandbox, buffers, call, invocation?, out)
}

fn load(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    refuse_if_full(call)?;
    let mut options = args.iter_from(2).take(args.len() - 3);
    if let Some(unknown) = options.find(|option| !option.eq_ignore_ascii_case(b"replace")) {
        return Err(error_about("ERR Unknown option given: {}", unknown));
    }
    let (code, replace) = (&args[args.len() - 1], args.len() > 3);

    out.bulk(call.functions().load(code, replace, call.config.lua_memory_limit)?);
    call.record(Atomicity::Atomic, args);
    Ok(())
}

/// Libraries belong to no shard, so one full shard does not keep them out.
fn refuse_if_full(call: &Call) -> Result {
    let is_full = !call.caller.admitted && call.loan.shards.iter().all(|shard| shard.is_full());
    if is_full { Err(Error::OOM) } else { Ok(()) }
}

fn delete(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let name = String::from_utf8_lossy(&args[2]);
    if !call.functions().delete(&name) {
        return Err(Error::fixed("ERR Library not found"));
    }
    call.record(Atomicity::Atomic, args);
    out.ok();
    Ok(())
}

fn flush(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    refuse_more_than(3, args)?;
    if !args.get(2).is_none_or(is_flush_mode) {
        return Err(Error::fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    *call.functions() = Functions::default();
    call.record(Atomicity::Atomic, args);
    out.ok();
    Ok(())
}

fn dump(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let mut body = Writer::default();
    let functions = call.functions();
    functions.libraries().for_each(|(_, library)| body.library(&library.code));
    out.bulk(payload::seal(body, payload::COMMON_VERSION));
    Ok(())
}

fn restore(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    refuse_if_full(call)?;
    refuse_more_than(4, args)?;
    let policy = match args.get(3).map(Word::new).as_ref().map(Word::name) {
        None | Some(b"append") => Policy::Append,
        Some(b"replace") => Policy::Replace,
        Some(b"flush") => Policy::Flush,
        Some(_) => {
            return Err(Error::fixed(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
    };
    let max_bytes = call.config.lua_memory_limit;
    let codes = Functions::unpack(&args[2], max_bytes)?;
    call.functions().add(&codes, policy, max_bytes)?;
    call.record(Atomicity::Atomic, args);
    out.ok();
    Ok(())
}

fn refuse_more_than(count: usize, args: Args) -> Result {
    if args.len() > count { Err(Error::subcommand_syntax(args)) } else { Ok(()) }
}

fn list(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let (mut pattern, mut with_code, mut options) = (None, false, args.iter_from(2));
    while let Some(option) = options.next() {
        match Word::new(option).name() {
            b"withcode" if !with_code => with_code = true,
            b"libraryname" if pattern.is_none() => {
                let missing = Error::fixed("ERR library name argument was not given");
                pattern = Some(options.next().ok_or(missing)?.to_ascii_lowercase());
            }
            _ => return Err(error_about("ERR Unknown argument {}", option)),
        }
    }
    let is_wanted = |name: &str| {
        let name = name.to_ascii_lowercase();
        pattern.as_ref().is_none_or(|pattern| glob::matches(pattern, name.as_bytes()))
    };
    let functions = call.functions();
    let libraries: Vec<_> = functions.libraries().filter(|(name, _)| is_wanted(name)).collect();
    out.array(libraries.len());
    for (name, library) in libraries {
        out.map(3 + usize::from(with_code));
        out.field("library_name").bulk(name);
        out.field("engine").bulk(ENGINE);
        out.field("functions").array(functions.of(library).len());
        for function in functions.of(library) {
            out.map(3);
            out.field("name").bulk(&function.name);
            match &function.description {
                Some(description) => out.field("description").bulk(description),
                None => out.field("description").null(),
            }
            out.field("flags").set(function.flags.names().count());
            function.flags.names().for_each(|flag| out.status(flag));
        }
        if with_code {
            out.field("library_code").bulk(&library.code);
        }
    }
    Ok(())
}

fn stats(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let scripting = &call.server.scripting;
    let running = scripting.overruns.find(Kind::Function)?.pop();
    out.map(2);
    out.field("running_script");
    if let Some(function) = running {
        out.map(3);
        out.field("name").bulk(&function.name);
        out.field("command").array(function.command.len());
        function.command.iter().for_each(|arg| out.bulk(arg));
        out.field("duration_ms").integer(function.started.elapsed().as_millis());
    } else {
        out.null();
    }
    out.field("engines").map(1);
    out.field(ENGINE).map(2);
    out.field("libraries_count").integer(scripting.library_count.load(Relaxed));
    out.field("functions_count").integer(scripting.function_count.load(Relaxed));
    Ok(())
}
