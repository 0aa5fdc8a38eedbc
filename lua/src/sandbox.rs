//! What scripts can reach.
//!
//! An interpreter serves many scripts, so none may change what the next one sees. Lua 5.1 has no
//! read-only tables: each shared one is *sealed* behind an empty proxy, and the built-ins that
//! bypass metatables are guarded. Other guards keep out arguments that Lua does not check itself.

use std::ffi::CString;

use super::libraries::{self};
use super::vm::{Handle, Lua, Native, Outcome, Raise, Slot, Stack, Value};
use super::{api, convert};

const REMOVED: [&str; 6] = ["dofile", "getfenv", "loadfile", "newproxy", "print", "setfenv"];
const READ_ONLY: &str = "Attempt to modify a readonly table";
const MAX_UNPACKED: f64 = 8000.0;
/// The fewest bytes that an element of a table takes.
const VALUE_BYTES: usize = 16;

/// Names in the registry.
const PLAIN_NEXT: &str = "plain next";
const GUARDED_NEXT: &str = "guarded next";
const INDEXER: &str = "indexer";
const SHOWN_METATABLE: &str = "shown metatable";
/// Marks the metatable of a proxy.
const SEALED: &str = "__sealed";

type Natives<'a> = &'a [(&'a str, Native)];

pub struct Sandbox {
    pub lua: Lua,
    /// The table behind `_G`.
    pub globals: Handle,
}

impl Sandbox {
    pub fn new(redis_version: &str) -> Self {
        #[allow(unsafe_code)]
        // SAFETY: `build_globals` runs no code, and removes or guards every unsafe built-in.
        let mut lua = unsafe { Lua::new() };
        let globals = lua.enter(u64::MAX, |stack| build_globals(stack, redis_version));
        Self { lua, globals }
    }

    /// Builds the globals that a library sees while it loads, for [`switch_globals`].
    pub fn loading_globals(&mut self, redis_version: &str) -> Handle {
        self.lua.enter(u64::MAX, |stack| {
            let globals = stack.push_table(0, 2);
            api::push_for_loading(stack, redis_version);
            finish_globals(stack, globals);
            stack.keep()
        })
    }
}

/// Puts the table `globals` behind `_G`, for code that is already compiled too.
pub fn switch_globals(stack: &mut Stack, globals: &Handle) {
    let proxy = stack.push_globals();
    let metatable = stack.push_metatable(proxy).expect("the globals are sealed");
    stack.push_kept(globals);
    stack.set_field(metatable, "__index");
    stack.truncate(proxy - 1);
}

pub fn add_natives(stack: &mut Stack, table: Slot, natives: Natives) {
    for &(name, native) in natives {
        stack.push_native(native);
        stack.set_field(table, name);
    }
}

/// Makes it an error to read a name that `table` lacks.
pub fn refuse_unknown_names(stack: &mut Stack, table: Slot) {
    let metatable = stack.push_table(0, 1);
    stack.push_native(|stack| {
        let name = String::from_utf8_lossy(stack.text(2)?);
        Err(Raise::message(format!(
            "Script attempted to access nonexistent global variable '{name}'"
        )))
    });
    stack.set_field(metatable, "__index");
    stack.set_metatable(table);
}

/// Replaces the table on top with a read-only proxy.
pub fn seal(stack: &mut Stack) {
    let table = stack.top();
    let proxy = stack.push_table(0, 0);
    let metatable = stack.push_table(0, 4);
    stack.push_copy(table);
    stack.set_field(metatable, "__index");
    stack.push_native(|_| Err(Raise::message(READ_ONLY)));
    stack.set_field(metatable, "__newindex");
    stack.push_boolean(true);
    stack.set_field(metatable, SEALED);
    push_registered(stack, SHOWN_METATABLE);
    // The first proxy is the one that `getmetatable` shows for all, itself included.
    if stack.get(metatable + 1) == Value::Nil {
        stack.pop();
        stack.push_copy(proxy);
    }
    stack.set_field(metatable, "__metatable");
    stack.set_metatable(proxy);
    stack.settle(table);
}

/// Pushes a function of a table and a key that looks the key up, with the table's metamethods.
pub fn push_indexer(stack: &mut Stack) {
    push_registered(stack, INDEXER);
}

fn build_globals(stack: &mut Stack, redis_version: &str) -> Handle {
    push_shown_metatable(stack, None);
    register(stack, SHOWN_METATABLE);
    stack.compile(b"local table, key = ... return table[key]", c"=(index)").expect("it is Lua");
    register(stack, INDEXER);
    let globals = stack.push_globals();
    restrict_base(stack, globals);
    restrict_libraries(stack, globals);
    libraries::add_all(stack, globals);
    api::push_for_running(stack, redis_version);
    finish_globals(stack, globals);
    let proxy = stack.push_copy(globals);
    seal(stack);
    stack.push_copy(proxy);
    stack.set_field(globals, "_G");
    stack.set_globals();
    stack.keep()
}

/// Pops the `redis` table into `globals`, which then refuses unknown names.
fn finish_globals(stack: &mut Stack, globals: Slot) {
    stack.push_copy(stack.top());
    stack.set_field(globals, "server");
    stack.set_field(globals, "redis");
    refuse_unknown_names(stack, globals);
}

/// A sealed table to show in place of a metatable. Its `__index` is `index`, or else itself.
fn push_shown_metatable(stack: &mut Stack, index: Option<Slot>) {
    let table = stack.push_table(0, 1);
    let proxy = stack.push_copy(table);
    seal(stack);
    stack.push_copy(index.unwrap_or(proxy));
    stack.set_field(table, "__index");
    stack.settle(table);
}

fn restrict_base(stack: &mut Stack, globals: Slot) {
    for name in REMOVED {
        stack.push_nil();
        stack.set_field(globals, name);
    }
    stack.push_field(globals, "next");
    register(stack, PLAIN_NEXT);
    let guards: [(&str, Native); 6] = [
        ("collectgarbage", before_collectgarbage),
        ("next", look_behind_seal),
        ("rawget", look_behind_seal),
        ("rawset", refuse_sealed),
        ("setmetatable", refuse_sealed),
        ("unpack", refuse_huge_range),
    ];
    guard(stack, globals, &guards);
    stack.push_field(globals, "next");
    register(stack, GUARDED_NEXT);
    let replaced: [(&str, Native); 5] = [
        ("pairs", pairs),
        ("pcall", pcall),
        ("xpcall", xpcall),
        ("load", load),
        ("loadstring", loadstring),
    ];
    add_natives(stack, globals, &replaced);
}

fn restrict_libraries(stack: &mut Stack, globals: Slot) {
    // Each coroutine counts its instructions afresh, so a tree of short ones would never be checked.
    let checkpoint: Native = |stack| stack.checkpoint();
    let tables: Natives = &[
        ("insert", refuse_bad_insert),
        ("remove", refuse_huge_shift),
        ("sort", refuse_huge_length),
        ("foreachi", refuse_huge_length),
    ];
    let libraries: [(&str, Natives, Natives); 4] = [
        ("coroutine", &[("create", checkpoint), ("wrap", checkpoint)], &[]),
        ("math", &[], libraries::RANDOM),
        ("string", &[], libraries::STRINGS),
        ("table", tables, &[]),
    ];
    for (name, guards, replaced) in libraries {
        let library = stack.push_field(globals, name);
        guard(stack, library, guards);
        add_natives(stack, library, replaced);
        seal(stack);
        stack.set_field(globals, name);
    }

    let os = stack.push_field(globals, "os");
    let clock_only = stack.push_table(0, 1);
    stack.push_field(os, "clock");
    stack.set_field(clock_only, "clock");
    seal(stack);
    stack.set_field(globals, "os");

    let string = stack.push_field(globals, "string");
    stack.push_string("");
    let metatable = stack.push_metatable(string + 1).expect("strings have methods");
    push_shown_metatable(stack, Some(string));
    stack.set_field(metatable, "__metatable");
    stack.truncate(os - 1);
}

fn guard(stack: &mut Stack, table: Slot, guards: Natives) {
    for &(name, guard) in guards {
        let original = stack.push_field(table, name);
        stack.push_guarded(original, guard);
        stack.set_field(table, name);
        stack.pop();
    }
}

fn register(stack: &mut Stack, name: &str) {
    let registry = stack.push_registry();
    stack.push_copy(registry - 1);
    stack.set_field(registry, name);
    stack.truncate(registry - 2);
}

#[inline]
fn push_registered(stack: &mut Stack, name: &str) {
    let registry = stack.push_registry();
    stack.push_field(registry, name);
    stack.settle(registry);
}

/// The slot of the first argument's metatable, if it is a proxy. This leaves values on the stack.
fn seal_of_argument(stack: &mut Stack) -> Option<Slot> {
    let metatable = (stack.argument(1) == Value::Table).then(|| stack.push_metatable(1))??;
    let mark = stack.push_field(metatable, SEALED);
    (stack.get(mark) != Value::Nil).then_some(metatable)
}

/// A collection is one instruction however long it takes, so each is a checkpoint.
fn before_collectgarbage(stack: &mut Stack) -> Outcome {
    stack.note_tuned_collector();
    stack.checkpoint()
}

fn refuse_sealed(stack: &mut Stack) -> Outcome {
    seal_of_argument(stack).map_or(Ok(()), |_| Err(Raise::message(READ_ONLY)))
}

fn look_behind_seal(stack: &mut Stack) -> Outcome {
    if let Some(metatable) = seal_of_argument(stack) {
        stack.push_field(metatable, "__index");
        stack.replace_table(1);
    }
    Ok(())
}

/// Guards `unpack`, which counts its range in an `int` that could overflow.
fn refuse_huge_range(stack: &mut Stack) -> Outcome {
    if stack.argument(1) != Value::Table {
        return Ok(());
    }
    let first = stack.number(2).unwrap_or(1.0);
    let last = stack.number(3).unwrap_or_else(|| stack.length(1) as f64);
    let fits = |index: f64| index.abs() < f64::from(i32::MAX);
    if fits(first) && fits(last) && last - first < MAX_UNPACKED {
        return Ok(());
    }
    Err(Raise::message("too many results to unpack"))
}

/// Guards `table.insert` and `table.remove`. They move every index up to a table's length, which a
/// few keys far apart can make huge.
fn refuse_huge_shift(stack: &mut Stack) -> Outcome {
    let (Value::Table, Some(position)) = (stack.argument(1), stack.number(2)) else {
        return Ok(());
    };
    let moved = stack.length(1) as f64 - position;
    if position < f64::from(i32::MAX) && moved < (stack.max_heap_bytes() / VALUE_BYTES) as f64 {
        return Ok(());
    }
    Err(Raise::message("position out of bounds"))
}

/// With a built-in as the callback, no hook could interrupt a walk over a huge, sparse length.
fn refuse_huge_length(stack: &mut Stack) -> Outcome {
    let len = if stack.argument(1) == Value::Table { stack.length(1) } else { 0 };
    stack.check_size(len.saturating_mul(VALUE_BYTES))
}

fn refuse_bad_insert(stack: &mut Stack) -> Outcome {
    refuse_sealed(stack)?;
    if stack.argument_count() == 3 { refuse_huge_shift(stack) } else { Ok(()) }
}

fn pairs(stack: &mut Stack) -> Outcome {
    if stack.argument(1) != Value::Table {
        return Err(stack.wrong_type(1, "table"));
    }
    let next = if seal_of_argument(stack).is_some() { GUARDED_NEXT } else { PLAIN_NEXT };
    stack.truncate(stack.argument_count());
    push_registered(stack, next);
    stack.push_copy(1);
    stack.push_nil();
    Ok(())
}

/// A `pcall` that, like Redis's, gives an error reply as its text. A killed script ends all the same.
fn pcall(stack: &mut Stack) -> Outcome {
    if stack.argument_count() == 0 {
        return Err(stack.wrong_type(1, "value"));
    }
    stack.unpin_after_true();
    if !stack.try_call(2, false) {
        replace_true_with_false(stack)?;
        if stack.get(2) == Value::Table && convert::push_text_field(stack, 2, "err").is_some() {
            stack.settle(2);
        }
    }
    Ok(())
}

/// An `xpcall` that runs its handler after unwinding. Lua would run it inside the hook that raised
/// the error, where nothing could interrupt it.
fn xpcall(stack: &mut Stack) -> Outcome {
    if stack.argument_count() < 2 {
        return Err(stack.wrong_type(2, "value"));
    }
    stack.push_boolean(true);
    let function = stack.push_copy(1);
    if !stack.try_call(function, false) {
        replace_true_with_false(stack)?;
        let handler = stack.push_copy(2);
        stack.push_copy(function);
        stack.try_call(handler, true);
        stack.settle(function);
    }
    Ok(())
}

/// Turns the `true` below a failed call's error into `false`, unless the host ends the run.
fn replace_true_with_false(stack: &mut Stack) -> Outcome {
    stack.checkpoint()?;
    let status = stack.top() - 1;
    stack.settle(status);
    stack.push_boolean(false);
    stack.insert(status);
    Ok(())
}

fn loadstring(stack: &mut Stack) -> Outcome {
    let source = stack.text(1)?;
    push_compiled(stack, source, source);
    Ok(())
}

fn load(stack: &mut Stack) -> Outcome {
    if stack.argument(1) != Value::Function {
        return Err(stack.wrong_type(1, "function"));
    }
    let mut source = Vec::new();
    loop {
        stack.checkpoint()?;
        let piece = stack.push_copy(1);
        match (stack.try_call(piece, true), stack.get(piece)) {
            (true, Value::Nil | Value::String([])) => break,
            (true, Value::String(text)) => source.extend_from_slice(text),
            _ => return Err(Raise::message("reader function must return a string")),
        }
        stack.pop();
        stack.check_size(source.len())?;
    }
    stack.pop();
    push_compiled(stack, &source, b"=(load)");
    Ok(())
}

/// Pushes a function, or nil and an error. The second argument may name it.
fn push_compiled(stack: &mut Stack, source: &[u8], default_name: &[u8]) {
    const MAX_NAME_BYTES: usize = 80;
    let name = stack.text_argument(2).unwrap_or(default_name);
    let name = CString::new(&name[..name.len().min(MAX_NAME_BYTES)]).unwrap_or_default();
    if let Err(message) = stack.compile(source, &name) {
        stack.push_nil();
        stack.push_string(message);
    }
}
