//! The `redis` table.

use log::{Level, log};
use proto::Protocol;

use super::Sha;
use super::libraries::Settings;
use super::sandbox::{add_natives, refuse_unknown_names, seal};
use super::vm::{Native, Outcome, Raise, Slot, Stack, Value};

const LOG_LEVELS: [(&str, Level); 4] = [
    ("LOG_DEBUG", Level::Trace),
    ("LOG_VERBOSE", Level::Debug),
    ("LOG_NOTICE", Level::Info),
    ("LOG_WARNING", Level::Warn),
];
const MAX_LOGGED_BYTES: usize = 1024;
const REPLICATION_TARGETS: [(&str, u8); 5] =
    [("REPL_NONE", 0), ("REPL_AOF", 1), ("REPL_SLAVE", 2), ("REPL_REPLICA", 2), ("REPL_ALL", 3)];

/// What running Lua code needs from the server.
pub trait Host {
    /// Called regularly while code runs. To end the run, return an error from this and every later call.
    fn checkpoint(&mut self) -> Outcome;

    fn serve(&mut self, request: Request, stack: &mut Stack) -> Outcome;

    fn settings(&mut self) -> &mut Settings;
}

/// What only a [`Host`] can do. The details are the arguments on the stack.
#[derive(Clone, Copy)]
pub enum Request {
    Call,
    CheckPermission,
    UseProtocol(Protocol),
    RegisterFunction,
}

const RUNNING: &[(&str, Native)] = &[
    ("call", |stack| ask(stack, Request::Call)),
    ("pcall", pcall),
    ("acl_check_cmd", |stack| ask(stack, Request::CheckPermission)),
    ("setresp", setresp),
    ("sha1hex", sha1hex),
    ("error_reply", error_reply),
    ("status_reply", status_reply),
    ("set_repl", set_repl),
    ("replicate_commands", |stack| answer(stack, true)),
    // `breakpoint` and `debug` act only under a debugger.
    ("breakpoint", |stack| answer(stack, false)),
    ("debug", |_| Ok(())),
];

pub fn push_for_running(stack: &mut Stack, redis_version: &str) {
    let table = push_common(stack, redis_version);
    add_natives(stack, table, RUNNING);
    for (name, value) in REPLICATION_TARGETS {
        stack.push_number(value);
        stack.set_field(table, name);
    }
    seal(stack);
}

/// Pushes the `redis` table that a library sees while it registers its functions.
pub fn push_for_loading(stack: &mut Stack, redis_version: &str) {
    let table = push_common(stack, redis_version);
    stack.push_native(|stack| ask(stack, Request::RegisterFunction));
    stack.set_field(table, "register_function");
    refuse_unknown_names(stack, table);
    seal(stack);
}

fn push_common(stack: &mut Stack, redis_version: &str) -> Slot {
    let table = stack.push_table(0, 0);
    add_natives(stack, table, &[("log", log)]);
    for (number, (name, _)) in (0..).zip(LOG_LEVELS) {
        stack.push_number(number);
        stack.set_field(table, name);
    }
    stack.push_string(redis_version);
    stack.set_field(table, "REDIS_VERSION");
    let parts = redis_version.split('.').filter_map(|part| part.parse::<u32>().ok());
    stack.push_number(parts.fold(0, |number, part| number << 8 | part));
    stack.set_field(table, "REDIS_VERSION_NUM");
    table
}

#[inline]
fn ask(stack: &mut Stack, request: Request) -> Outcome {
    stack.host(|host, stack| host.serve(request, stack))
}

fn answer(stack: &mut Stack, value: bool) -> Outcome {
    stack.push_boolean(value);
    Ok(())
}

fn pcall(stack: &mut Stack) -> Outcome {
    match ask(stack, Request::Call) {
        Err(Raise::Reply(text)) => {
            stack.truncate(stack.argument_count());
            stack.push_wrapped("err", &*text);
            Ok(())
        }
        other => other,
    }
}

fn setresp(stack: &mut Stack) -> Outcome {
    let protocol = match (stack.argument_count(), stack.number(1)) {
        (1, Some(2.0)) => Protocol::Resp2,
        (1, Some(3.0)) => Protocol::Resp3,
        (1, _) => return Err(Raise::reply("ERR RESP version must be 2 or 3.")),
        _ => return Err(Raise::reply("ERR redis.setresp() requires one argument.")),
    };
    ask(stack, Request::UseProtocol(protocol))
}

fn sha1hex(stack: &mut Stack) -> Outcome {
    if stack.argument_count() != 1 {
        return Err(Raise::reply("ERR wrong number of arguments"));
    }
    let text = stack.text_argument(1).unwrap_or_default();
    stack.push_string(Sha::of(text));
    Ok(())
}

fn error_reply(stack: &mut Stack) -> Outcome {
    let Some(text) = reply_text(stack) else { return Ok(()) };
    let text = text.strip_prefix(b"-").unwrap_or(text);
    let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
    stack.push_wrapped("err", [code, text].concat());
    Ok(())
}

fn status_reply(stack: &mut Stack) -> Outcome {
    if let Some(text) = reply_text(stack) {
        stack.push_wrapped("ok", text);
    }
    Ok(())
}

/// The argument, if there is just one and it is a string. Otherwise this pushes an error reply.
fn reply_text<'a>(stack: &mut Stack<'a>) -> Option<&'a [u8]> {
    if let (1, Value::String(text)) = (stack.argument_count(), stack.argument(1)) {
        return Some(text);
    }
    stack.push_wrapped("err", "ERR wrong number or type of arguments");
    None
}

/// Only checks its argument: every write is logged, so that replicas and files never drift.
fn set_repl(stack: &mut Stack) -> Outcome {
    match (stack.argument_count(), stack.number(1)) {
        (1, Some(0.0..=3.0)) => Ok(()),
        (1, _) => Err(Raise::reply(
            "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        )),
        _ => Err(Raise::reply("ERR redis.set_repl() requires one argument.")),
    }
}

fn log(stack: &mut Stack) -> Outcome {
    if stack.argument_count() < 2 {
        return Err(Raise::reply("ERR redis.log() requires two arguments or more."));
    }
    let number = stack.integer(1);
    let number =
        number.map_err(|_| Raise::reply("ERR First argument must be a number (log level)."))?;
    let level = usize::try_from(number).ok().and_then(|number| LOG_LEVELS.get(number));
    let &(_, level) = level.ok_or(Raise::reply("ERR Invalid log level."))?;
    let words = (2..=stack.argument_count()).filter_map(|slot| stack.text_argument(slot));
    let line = words.flat_map(|word| b" ".iter().chain(word)).skip(1).take(MAX_LOGGED_BYTES);
    log!(level, "script: {}", line.copied().collect::<Vec<_>>().escape_ascii());
    Ok(())
}
