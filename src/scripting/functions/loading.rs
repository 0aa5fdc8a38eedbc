//! Running a library's code, which registers its functions.

use std::time::{Duration, Instant};

use ahash::AHashSet;
use lua::convert::error_text;
use lua::{
    Handle, Host, Outcome, Raise, Request, Sandbox, Settings, Slot, Stack, Value, switch_globals,
};
use shard::command::{Error, Result};

use super::Function;
use crate::base::REDIS_VERSION;
use crate::scripting::flags::{ScriptFlags, Shebang};

const TIME_LIMIT: Duration = Duration::from_millis(500);
const BAD_NAME: &str = "ERR Library names can only contain letters, numbers, or underscores(_) and \
                        must be at least one character long";

/// A library that has been run and has yet to be accepted.
pub struct Draft {
    pub name: String,
    pub code: Vec<u8>,
    pub functions: Vec<Function>,
}

/// The interpreter that all libraries share.
pub struct LibraryVm {
    pub sandbox: Sandbox,
    /// All that a library can reach while it loads.
    loading_globals: Handle,
}

impl LibraryVm {
    pub fn new() -> Self {
        let mut sandbox = Sandbox::new(REDIS_VERSION);
        let loading_globals = sandbox.loading_globals(REDIS_VERSION);
        Self { sandbox, loading_globals }
    }

    pub fn build(&mut self, code: &[u8], max_heap_bytes: u64) -> Result<Draft> {
        let (name, source) = parse_header(code)?;
        let mut loader = Loader { library: name, ..Loader::default() };
        let Sandbox { lua, globals } = &mut self.sandbox;
        let ran = lua.enter(max_heap_bytes, |stack| {
            let compiled = stack.compile(source, c"@user_function");
            compiled.map_err(|why| format!("ERR Error compiling function: {why}"))?;
            let chunk = stack.top();
            switch_globals(stack, &self.loading_globals);
            let ran = stack.run(chunk, &mut loader);
            switch_globals(stack, globals);
            ran.map_err(|_| {
                format!("ERR Error registering functions: {}", error_text(stack, chunk))
            })
        });
        let Loader { library: name, functions, .. } = loader;
        match ran {
            Ok(()) if functions.is_empty() => Err(Error::fixed("ERR No functions registered")),
            Ok(()) => Ok(Draft { name, code: code.to_vec(), functions }),
            Err(text) => {
                self.discard(functions);
                Err(Error::new(text))
            }
        }
    }

    pub fn discard(&mut self, functions: impl IntoIterator<Item = Function>) {
        self.sandbox.lua.enter(u64::MAX, |stack| {
            functions.into_iter().for_each(|function| stack.release(function.callback));
        });
    }
}

/// A library's name, and its code after the first line.
pub fn parse_header(code: &[u8]) -> Result<(String, &[u8])> {
    if !code.starts_with(b"#!") {
        return Err(Error::fixed("ERR Missing library metadata"));
    }
    let shebang = Shebang::parse(code).ok_or(Error::fixed("ERR Invalid library metadata"))?;
    let mut name = None;
    for option in &shebang.options {
        let value = option.split_once('=').filter(|(key, _)| key.eq_ignore_ascii_case("name"));
        let (_, value) = value
            .ok_or_else(|| Error::new(format!("ERR Invalid metadata value given: {option}")))?;
        if name.replace(value).is_some() {
            return Err(Error::fixed(
                "ERR Invalid metadata value, name argument was given multiple times",
            ));
        }
    }
    let name = name.ok_or(Error::fixed("ERR Library name was not given"))?;
    let name = valid_name(name.as_bytes()).ok_or(Error::fixed(BAD_NAME))?;
    if !shebang.engine.eq_ignore_ascii_case("lua") {
        return Err(Error::new(format!("ERR Engine '{}' not found", shebang.engine)));
    }
    Ok((name, shebang.code))
}

fn valid_name(name: &[u8]) -> Option<String> {
    let is_valid = name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (is_valid && !name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
}

#[derive(Default)]
struct Loader {
    library: String,
    functions: Vec<Function>,
    keys: AHashSet<Vec<u8>>,
    /// Names and descriptions are copied out of the heap, and one string can be given many times.
    copied_bytes: usize,
    started: Option<Instant>,
    settings: Settings,
}

impl Host for Loader {
    fn checkpoint(&mut self) -> Outcome {
        if self.started.get_or_insert_with(Instant::now).elapsed() > TIME_LIMIT {
            return Err(Raise::reply("ERR FUNCTION LOAD timeout"));
        }
        Ok(())
    }

    fn serve(&mut self, request: Request, stack: &mut Stack) -> Outcome {
        let Request::RegisterFunction = request else {
            return Err(Raise::reply("ERR a library cannot call commands while it loads"));
        };
        let Registration { name, description, flags } = Registration::read(stack)?;
        let name = name.as_deref().and_then(valid_name).ok_or(Raise::reply(BAD_NAME))?;
        if !self.keys.insert(name.to_ascii_lowercase().into_bytes()) {
            return Err(Raise::reply("ERR Function already exists in the library"));
        }
        let library = self.library.clone();
        self.copied_bytes += library.len() + name.len() + description.as_ref().map_or(0, Vec::len);
        if self.copied_bytes > stack.max_heap_bytes() {
            return Err(Raise::NO_MEMORY);
        }
        self.functions.push(Function { name, description, flags, library, callback: stack.keep() });
        Ok(())
    }

    fn settings(&mut self) -> &mut Settings {
        &mut self.settings
    }
}

/// The arguments of `redis.register_function`, apart from the callback.
#[derive(Default)]
struct Registration {
    name: Option<Vec<u8>>,
    description: Option<Vec<u8>>,
    flags: ScriptFlags,
}

impl Registration {
    /// Pushes the callback.
    fn read(stack: &mut Stack) -> Outcome<Self> {
        match (stack.argument_count(), stack.argument(1), stack.argument(2)) {
            (1, Value::Table, _) => Self::read_named(stack),
            (1, ..) => refuse(
                "calling {} with a single argument is only applicable to Lua table (representing \
                 named arguments).",
            ),
            (2, Value::String(name), Value::Function) => {
                stack.push_copy(2);
                Ok(Self { name: Some(name.to_vec()), ..Self::default() })
            }
            (2, Value::String(_), _) => refuse("second argument to {} must be a function"),
            (2, ..) => refuse("first argument to {} must be a string"),
            _ => refuse("wrong number of arguments to {}"),
        }
    }

    fn read_named(stack: &mut Stack) -> Outcome<Self> {
        let mut this = Self::default();
        stack.for_each_pair(1, |stack, key, value| {
            let Value::String(key) = stack.get(key) else {
                return refuse("named argument key given to {} is not a string");
            };
            match (key, stack.get(value)) {
                (b"function_name", Value::String(name)) => this.name = Some(name.to_vec()),
                (b"description", Value::String(text)) => this.description = Some(text.to_vec()),
                (b"callback", Value::Function) => {}
                (b"flags", Value::Table) => this.flags = read_flags(stack, value)?,
                (b"function_name", _) => {
                    refuse("function_name argument given to {} must be a string")?
                }
                (b"description", _) => refuse("description argument given to {} must be a string")?,
                (b"callback", _) => refuse("callback argument given to {} must be a function")?,
                (b"flags", _) => {
                    return refuse(
                        "flags argument to {} must be a table representing function flags",
                    );
                }
                _ => refuse("unknown argument given to {}")?,
            }
            Ok(())
        })?;
        let callback = stack.push_field(1, "callback");
        match (&this.name, stack.get(callback)) {
            (None, _) => refuse("{} must get a function name argument"),
            (_, Value::Nil) => refuse("{} must get a callback argument"),
            _ => Ok(this),
        }
    }
}

fn read_flags(stack: &mut Stack, table: Slot) -> Outcome<ScriptFlags> {
    let mut flags = ScriptFlags::empty();
    stack.for_each_pair(table, |stack, _, value| {
        let flag = match stack.get(value) {
            Value::String(name) => {
                ScriptFlags::named(&String::from_utf8_lossy(name).to_lowercase())
            }
            _ => None,
        };
        flags |= flag.ok_or(Raise::reply("ERR unknown flag given"))?;
        Ok(())
    })?;
    Ok(flags)
}

fn refuse<T>(why: &str) -> Outcome<T> {
    Err(Raise::reply(format!("ERR {}", why.replace("{}", "redis.register_function"))))
}
