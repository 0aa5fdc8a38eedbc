//! One run of a script or a function, and the commands that it calls.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use log::warn;
use lua::convert::{self, ReplyWriter, error_text};
use lua::{Handle, Host, Outcome, Raise, Request, Sandbox, Settings, Stack, Value};
use proto::{Args, DoubleText, Protocol, Reply, RequestId};
use shard::command::{Error, Flags, Reach, Result, Traits};
use shard::{Caller, Nesting, Role};

use crate::call::{Call, Loan, permit};
use crate::catalog::{self, CommandInfo, Handler};
use crate::scripting::{Buffers, Kind, Overrun, ScriptFlags};
use crate::telemetry::CommandTimer;

const KEPT_BUFFER_BYTES: usize = 16 << 10;
const SERVE_OTHERS_EVERY: Duration = Duration::from_millis(1);
const KILLED: Error = Error::fixed("ERR Script killed by user with SCRIPT KILL...");
const FIRST_KEY: usize = 3;

/// A command of the form `EVAL script numkeys key ... arg ...`.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    args: Args<'a>,
    key_count: usize,
    is_read_only: bool,
}

impl<'a> Invocation<'a> {
    pub fn new(args: Args<'a>, key_count: i64, is_read_only: bool) -> Result<Self> {
        match usize::try_from(key_count) {
            Err(_) => Err(Error::fixed("ERR Number of keys can't be negative")),
            Ok(count) if count > args.len() - FIRST_KEY => {
                Err(Error::fixed("ERR Number of keys can't be greater than number of args"))
            }
            Ok(key_count) => Ok(Self { args, key_count, is_read_only }),
        }
    }

    fn keys(self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        self.args.iter_from(FIRST_KEY).take(self.key_count)
    }

    fn arguments(self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        self.args.iter_from(FIRST_KEY + self.key_count)
    }

    /// A script that names no key could write to any shard.
    fn refuse_if_full(self, call: &mut Call) -> Result {
        if self.key_count == 0
            && call.server.shards.stations.iter().any(|station| station.is_full())
        {
            return Err(Error::OOM);
        }
        self.keys().try_for_each(|key| call.keyspace().refuse_if_full(key))
    }
}

/// A script or a function, compiled.
pub struct Program<'a> {
    pub kind: Kind,
    pub name: &'a [u8],
    /// A script that declares no flags is checked at its first write, not at its start.
    pub flags: Option<ScriptFlags>,
    pub function: &'a Handle,
}

impl Program<'_> {
    pub fn run(
        &self,
        sandbox: &mut Sandbox,
        buffers: &mut Buffers,
        call: &mut Call,
        invocation: Invocation,
        out: &mut Reply,
    ) -> Result {
        // `SELECT` acts on the session, which may have moved on, and must not outlast the script.
        let (caller, session_db) = (call.caller, call.session.db);
        call.session.db = caller.db;
        call.caller = Caller { admitted: false, nesting: Nesting::Script, ..caller };
        let result = self.admit(call, invocation).and_then(|()| {
            let Sandbox { lua, globals } = sandbox;
            lua.enter(call.config.lua_memory_limit, |stack| {
                Run::new(self, call, buffers, invocation).complete(stack, globals, out)
            })
        });
        (call.caller, call.session.db) = (caller, session_db);
        result
    }

    fn admit(&self, call: &mut Call, invocation: Invocation) -> Result {
        if is_too_stale(call) && !self.flags.unwrap_or_default().contains(ScriptFlags::ALLOW_STALE)
        {
            return Err(permit::MASTER_DOWN);
        }
        let Some(flags) = self.flags else { return Ok(()) };
        if flags.contains(ScriptFlags::NO_CLUSTER) && call.config.cluster_enabled {
            return Err(Error::fixed(
                "ERR Can not run script on cluster, 'no-cluster' flag is set.",
            ));
        }
        if invocation.is_read_only && !flags.contains(ScriptFlags::NO_WRITES) {
            return Err(Error::fixed(
                "ERR Can not execute a script with write flag using *_ro command.",
            ));
        }
        if !flags.contains(ScriptFlags::NO_WRITES) {
            refuse_write(call)?;
        }
        if !flags.intersects(ScriptFlags::ALLOW_OOM | ScriptFlags::NO_WRITES) {
            invocation.refuse_if_full(call)?;
        }
        call.caller.admitted = true;
        Ok(())
    }
}

/// What an old master or an old file replays as a script is never refused.
fn is_replayed(call: &Call) -> bool {
    call.loan.shards.first().is_some_and(|shard| shard.role() == Role::Replaying)
}

fn refuse_write(call: &Call) -> Result {
    if is_replayed(call) { Ok(()) } else { permit::refuse_write(call.server, call.config) }
}

fn is_too_stale(call: &Call) -> bool {
    permit::is_too_stale(call.server, call.config) && !is_replayed(call)
}

struct Run<'a, 'c> {
    program: &'a Program<'a>,
    call: &'a mut Call<'c>,
    buffers: &'a mut Buffers,
    invocation: Invocation<'a>,
    protocol: Protocol,
    settings: Settings,
    has_written: bool,
    /// The reply to `TIME`, which stands still as the shards' clocks do.
    time: Option<Reply>,
    /// When it reached its first checkpoint, which most runs never do.
    started: Option<Instant>,
    /// Present once it has run too long, with the time at which other clients were last served.
    overrun: Option<(Arc<Overrun>, Instant)>,
}

impl<'a, 'c> Run<'a, 'c> {
    fn new(
        program: &'a Program,
        call: &'a mut Call<'c>,
        buffers: &'a mut Buffers,
        invocation: Invocation<'a>,
    ) -> Self {
        Self {
            program,
            call,
            buffers,
            invocation,
            protocol: Protocol::Resp2,
            settings: Settings::default(),
            has_written: false,
            time: None,
            started: None,
            overrun: None,
        }
    }

    fn complete(mut self, stack: &mut Stack, globals: &Handle, out: &mut Reply) -> Result {
        let globals = stack.push_kept(globals);
        let function = stack.push_kept(self.program.function);
        push_strings(stack, self.invocation.keys())?;
        push_strings(stack, self.invocation.arguments())?;
        if self.program.kind == Kind::Script {
            stack.set_field(globals, "ARGV");
            stack.set_field(globals, "KEYS");
        }
        let ran = stack.run(function, &mut self);
        if self.program.kind == Kind::Script {
            // Left in place, they would count against the next script's memory.
            for name in ["KEYS", "ARGV"] {
                stack.push_nil();
                stack.set_field(globals, name);
            }
        }
        if let Some((overrun, _)) = &self.overrun {
            self.call.server.busy_commands.fetch_sub(1, Relaxed);
            self.call.server.scripting.overruns.remove(overrun);
        }
        if let Err(place) = ran {
            let (text, name) = (error_text(stack, function), self.program.name.escape_ascii());
            let place = place.map(|place| format!(" script: {name}, on {place}."));
            return Err(Error::new(text + &place.unwrap_or_default()));
        }
        if stack.get(function) == Value::Table
            && let Some(text) = convert::push_text_field(stack, function, "err")
        {
            return Err(Error::new(text));
        }
        let (start, max_len) = (out.mark(), out.len() + stack.max_heap_bytes());
        let written =
            ReplyWriter { out, protocol: self.protocol, max_len }.write(stack, function, 0);
        written.map_err(|_| {
            out.split_off(start);
            Error::fixed("ERR the script's reply is too large")
        })
    }

    fn call_command(&mut self, stack: &mut Stack) -> Outcome {
        let request = self.store_request(stack)?;
        // The buffers leave for the length of the command, which borrows all the rest.
        let Buffers { requests, mut reply } = std::mem::take(self.buffers);
        reply.set_protocol(self.protocol);
        reply.allow(stack.max_heap_bytes());
        let outcome = match self.execute(requests.get(request), &mut reply) {
            Err(error) => Err(Raise::reply(error.text().to_owned())),
            Ok(()) if reply.overflowed() || reply.len() > stack.max_heap_bytes() => {
                Err(Raise::NO_MEMORY)
            }
            Ok(()) => match reply.as_contiguous() {
                Some(mut wire) => convert::push_reply(stack, &mut wire),
                None if !proto::memory::can_spare_copies_of(reply.len()) => Err(Raise::NO_MEMORY),
                None => convert::push_reply(stack, &mut &*Vec::from_iter(reply.slices()).concat()),
            },
        };
        *self.buffers = Buffers { requests, reply };
        self.buffers.reply.clear(KEPT_BUFFER_BYTES);
        self.buffers.requests.clear(KEPT_BUFFER_BYTES);
        outcome
    }

    fn check_permission(&mut self, stack: &mut Stack) -> Outcome {
        let request = self.store_request(stack)?;
        let (args, call) = (self.buffers.requests.get(request), &*self.call);
        let allowed = match catalog::find(args) {
            Ok(command) if command.spec.accepts_arg_count(args.len()) => Ok(call
                .session
                .user(call.config)
                .is_some_and(|user| user.check(command, args, call.caller.db).is_ok())),
            Ok(_) => Err("ERR Wrong number of args for redis.acl_check_cmd()"),
            Err(_) => Err("ERR Invalid command passed to redis.acl_check_cmd()"),
        };
        self.buffers.requests.clear(KEPT_BUFFER_BYTES);
        stack.push_boolean(allowed.map_err(Raise::reply)?);
        Ok(())
    }

    /// Copies the arguments on the stack.
    fn store_request(&mut self, stack: &Stack) -> Outcome<RequestId> {
        if stack.argument_count() == 0 {
            return Err(Raise::reply(
                "ERR Please specify at least one argument for this redis lib call",
            ));
        }
        let (mut room, mut refusal) = (stack.max_heap_bytes(), None);
        let words = (1..=stack.argument_count()).map_while(|slot| {
            let word = Word::new(stack.get(slot), &mut room);
            word.map_err(|raise| refusal = Some(raise)).ok()
        });
        let request = self.buffers.requests.push_words(words);
        let Some(refusal) = refusal else { return Ok(request) };
        self.buffers.requests.clear(KEPT_BUFFER_BYTES);
        Err(refusal)
    }

    fn execute(&mut self, args: Args, reply: &mut Reply) -> Result {
        let command = catalog::find(args)
            .map_err(|_| Error::fixed("ERR Unknown Redis command called from script"))?;
        let scratch = &mut None;
        let args = catalog::under_own_name(command, args, scratch);
        let (flags, reads_clock) = (command.spec.flags, command.spec.is(Traits::READS_CLOCK));
        self.refuse_unfit(command, args).inspect_err(|error| {
            CommandTimer::new(&self.call.server.command_stats, self.call.session.client.thread())
                .reject(Some(command), error);
        })?;
        if flags.contains(Flags::WRITE) {
            self.prepare_write(flags)?;
        }
        if reads_clock && let Some(time) = &self.time {
            reply.append(time, Default::default()..time.mark());
            return Ok(());
        }
        let result = self.call.execute_nested(command, args, reply).map_err(reworded);
        if flags.contains(Flags::WRITE) && result != Err(Error::OOM) {
            (self.has_written, self.call.caller.admitted) = (true, true);
        }
        if reads_clock && result.is_ok() {
            self.time.insert(Reply::default()).append(reply, Default::default()..reply.mark());
        }
        result
    }

    fn refuse_unfit(&self, command: &CommandInfo, args: Args) -> Result {
        let spec = &command.spec;
        let is_read_only = self.invocation.is_read_only
            || self.program.flags.is_some_and(|flags| flags.contains(ScriptFlags::NO_WRITES));
        Err(Error::fixed(if !spec.accepts_arg_count(args.len()) {
            "ERR Wrong number of args calling Redis command from script"
        } else if spec.flags.contains(Flags::NOSCRIPT) {
            "ERR This Redis command is not allowed from script"
        } else if is_too_stale(self.call) && !spec.flags.contains(Flags::STALE) {
            "ERR Can not execute the command on a stale replica"
        } else if is_read_only && command.may_write() {
            "ERR Write commands are not allowed from read-only scripts."
        } else if !self.holds_shards_for(command, args) {
            "ERR Script attempted to access a key that it did not declare"
        } else {
            return Ok(());
        }))
    }

    /// Whether the loan has every shard that a command needs. A mistake in the proof must not crash.
    fn holds_shards_for(&self, command: &CommandInfo, args: Args) -> bool {
        let Loan { shards: held, layout, .. } = &self.call.loan;
        let is_held = |index: usize| layout.has_key_in(held, self.call.caller.db, &args[index]);
        if let Some(node) = self.call.node().filter(|_| !command.spec.keys.is_empty()) {
            return held.iter().any(|shard| shard.number() == node);
        }
        layout.is_all_in(held)
            || (command.spec.reach_for(args) != Reach::AllShards
                && !(held.is_empty() && matches!(command.handler, Handler::Data(_)))
                && command.spec.key_indexes(args).all(is_held))
    }

    fn prepare_write(&mut self, flags: Flags) -> Result {
        if !self.has_written {
            refuse_write(self.call)?;
        }
        // The command checks its own keys. No later one is refused, so the others are checked now.
        if !self.call.caller.admitted
            && flags.contains(Flags::DENYOOM)
            && self.invocation.key_count > 1
        {
            self.invocation.refuse_if_full(self.call)?;
        }
        match &self.overrun {
            Some((overrun, _)) if !overrun.begin_writing() => Err(KILLED),
            _ => Ok(()),
        }
    }

    #[cold]
    fn begin_overrun(&mut self, started: Instant) {
        let (server, kind) = (self.call.server, self.program.kind);
        let name = self.program.name.escape_ascii().to_string();
        warn!(
            "the script {name} is still running after {} ms; {} may stop it",
            started.elapsed().as_millis(),
            kind.kill_command()
        );
        let command = self.invocation.args.iter_from(0).map(<[u8]>::to_vec).collect();
        let overrun = Arc::new(Overrun::new(kind, name, command, started));
        if self.has_written {
            overrun.begin_writing();
        }
        server.scripting.overruns.add(overrun.clone());
        server.busy_commands.fetch_add(1, Relaxed);
        self.overrun = Some((overrun, started));
    }
}

impl Host for Run<'_, '_> {
    fn checkpoint(&mut self) -> Outcome {
        if self.call.server.scripting.overruns.is_stopping() {
            return Err(Raise::reply("ERR the server is stopping"));
        }
        let now = Instant::now();
        let started = *self.started.get_or_insert(now);
        let threshold = Duration::from_millis(self.call.config.busy_reply_threshold_ms);
        if self.overrun.is_none() && !threshold.is_zero() && now - started >= threshold {
            self.begin_overrun(started);
        }
        let Some((overrun, served_at)) = &mut self.overrun else { return Ok(()) };
        if !overrun.is_killed() && now - *served_at >= SERVE_OTHERS_EVERY {
            (self.call.serve_others)();
            *served_at = now;
        }
        if overrun.is_killed() { Err(Raise::reply(KILLED.text().to_owned())) } else { Ok(()) }
    }

    fn serve(&mut self, request: Request, stack: &mut Stack) -> Outcome {
        match request {
            Request::Call => self.call_command(stack),
            Request::CheckPermission => self.check_permission(stack),
            Request::UseProtocol(protocol) => {
                self.protocol = protocol;
                Ok(())
            }
            Request::RegisterFunction => Err(Raise::reply(
                "ERR redis.register_function can only be called on FUNCTION LOAD command",
            )),
        }
    }

    fn settings(&mut self) -> &mut Settings {
        &mut self.settings
    }
}

/// An argument of a called command.
enum Word<'a> {
    Text(&'a [u8]),
    Number(DoubleText),
}

impl<'a> Word<'a> {
    /// One string can be passed thousands of times, so each copy is taken out of `room`.
    #[inline]
    fn new(value: Value<'a>, room: &mut usize) -> Outcome<Self> {
        match value {
            Value::String(text) => {
                *room = room.checked_sub(text.len()).ok_or(Raise::NO_MEMORY)?;
                Ok(Self::Text(text))
            }
            // Adding zero drops the sign of -0.
            Value::Number(number) => Ok(Self::Number(DoubleText::new(number + 0.0))),
            _ => {
                Err(Raise::reply("ERR Lua redis lib command arguments must be strings or integers"))
            }
        }
    }
}

impl AsRef<[u8]> for Word<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text,
            Self::Number(text) => text,
        }
    }
}

fn push_strings<'a>(stack: &mut Stack, strings: impl ExactSizeIterator<Item = &'a [u8]>) -> Result {
    let table = stack.push_table(strings.len(), 0);
    for (index, string) in (1..).zip(strings) {
        stack.push_string(string);
        stack.set_element(table, index);
        stack.reserve().map_err(|_| Error::fixed("ERR the script's arguments are too large"))?;
    }
    Ok(())
}

/// A client must not take a redirection inside a script for one of the script itself.
#[cold]
fn reworded(error: Error) -> Error {
    match error.text().split_once(' ') {
        Some(("MOVED" | "ASK", _)) => {
            Error::fixed("ERR Script attempted to access a non local key in a cluster node")
        }
        Some(("CROSSSLOT", _)) => {
            Error::fixed("ERR Script attempted to access keys that do not hash to the same slot")
        }
        Some(("NOPERM", why)) => Error::new(format!("ERR ACL failure in script: {why}")),
        _ => error,
    }
}
