//! A thread's interpreter for scripts, and what it has compiled.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashMap;
use lua::{Handle, Sandbox, Sha};
use proto::Reply;
use shard::command::{Error, Result};

use super::proof;
use super::run::{Invocation, Program};
use crate::base::REDIS_VERSION;
use crate::call::Call;
use crate::scripting::{Buffers, Kind, Script, ScriptFlags};

/// Having compiled this much, a thread starts afresh, which rids it of scripts no longer in use.
const MAX_COMPILED_BYTES: usize = 8 << 20;
const NO_SCRIPT: Error = Error::fixed("NOSCRIPT No matching script. Please use EVAL.");

thread_local! {
    static INTERPRETER: RefCell<Option<Interpreter>> = const { RefCell::new(None) };
}

/// How a command names its script.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Body(&'a [u8]),
    Digest(&'a [u8]),
}

struct Compiled {
    script: Arc<Script>,
    function: Handle,
}

struct Interpreter {
    sandbox: Sandbox,
    buffers: Buffers,
    by_sha: AHashMap<Sha, Rc<Compiled>>,
    /// This spares `EVAL` the digest.
    by_body: AHashMap<Arc<[u8]>, Rc<Compiled>>,
    compiled_bytes: usize,
    cache_flushes: u64,
}

/// False only for a script that this thread knows to keep to its declared keys.
pub fn needs_all_shards(source: Source) -> bool {
    INTERPRETER.with(|interpreter| {
        let Ok(interpreter) = interpreter.try_borrow() else { return true };
        let compiled = interpreter.as_ref().and_then(|interpreter| interpreter.find(source));
        compiled.is_none_or(|compiled| !compiled.script.keeps_to_declared_keys)
    })
}

pub fn run(call: &mut Call, source: Source, invocation: Invocation, out: &mut Reply) -> Result {
    with_interpreter(call, |interpreter, call| {
        let compiled = match interpreter.find(source) {
            Some(compiled) if call.server.scripting.cache.touch(&compiled.script) => {
                compiled.clone()
            }
            _ => interpreter.learn(call, source)?,
        };
        let Compiled { script, function } = &*compiled;
        let program = Program {
            kind: Kind::Script,
            name: script.sha.as_ref(),
            flags: script.flags,
            function,
        };
        program.run(&mut interpreter.sandbox, &mut interpreter.buffers, call, invocation, out)
    })
}

pub fn load(call: &mut Call, body: &[u8]) -> Result<Sha> {
    with_interpreter(call, |interpreter, call| {
        let (script, function) = interpreter.compile(call, body)?;
        interpreter
            .sandbox
            .lua
            .enter(call.config.lua_memory_limit, |stack| stack.release(function));
        let sha = script.sha;
        call.server.scripting.cache.add_loaded(script).map(|()| sha)
    })
}

fn with_interpreter<R>(
    call: &mut Call,
    work: impl FnOnce(&mut Interpreter, &mut Call) -> Result<R>,
) -> Result<R> {
    let scripting = &call.server.scripting;
    INTERPRETER.with(|interpreter| {
        // A script that overruns lets its thread finish rounds that borrow no shard.
        let mut slot = interpreter.try_borrow_mut().map_err(|_| scripting.overruns.refusal())?;
        let flushes = scripting.cache.flushes();
        slot.take_if(|old| old.cache_flushes != flushes || old.compiled_bytes > MAX_COMPILED_BYTES);
        let interpreter = slot.get_or_insert_with(|| Interpreter::new(flushes));
        let result = work(interpreter, call);
        let heap_bytes = &scripting.script_heap_bytes[call.session.client.thread()];
        heap_bytes.store(interpreter.sandbox.lua.heap_bytes(), Relaxed);
        result
    })
}

impl Interpreter {
    fn new(cache_flushes: u64) -> Self {
        Self {
            sandbox: Sandbox::new(REDIS_VERSION),
            buffers: Buffers::default(),
            by_sha: AHashMap::new(),
            by_body: AHashMap::new(),
            compiled_bytes: 0,
            cache_flushes,
        }
    }

    #[inline]
    fn find(&self, source: Source) -> Option<&Rc<Compiled>> {
        match source {
            Source::Body(body) => self.by_body.get(body),
            Source::Digest(digest) => self.by_sha.get(&Sha::parse(digest)?),
        }
    }

    #[cold]
    fn learn(&mut self, call: &Call, source: Source) -> Result<Rc<Compiled>> {
        let cache = &call.server.scripting.cache;
        let (script, function) = match source {
            Source::Body(body) => {
                let (script, function) = self.compile(call, body)?;
                (cache.add_evaluated(script), function)
            }
            Source::Digest(digest) => {
                let script = Sha::parse(digest).and_then(|sha| cache.get(sha)).ok_or(NO_SCRIPT)?;
                cache.touch(&script);
                let (_, function) = self.compile(call, &script.body)?;
                (script, function)
            }
        };
        self.compiled_bytes += script.bytes();
        let compiled = Rc::new(Compiled { script, function });
        self.by_sha.insert(compiled.script.sha, compiled.clone());
        self.by_body.insert(compiled.script.body.clone(), compiled.clone());
        Ok(compiled)
    }

    fn compile(&mut self, call: &Call, body: &[u8]) -> Result<(Script, Handle)> {
        let (flags, code) = ScriptFlags::of_script(body)?;
        let function = self.sandbox.lua.enter(call.config.lua_memory_limit, |stack| {
            stack.compile(code, c"@user_script").map(|()| stack.keep())
        });
        let function = function.map_err(|message| {
            Error::new(format!("ERR Error compiling script (new function): {message}"))
        })?;
        Ok((Script::new(body, flags, proof::keeps_to_declared_keys(code)), function))
    }
}
