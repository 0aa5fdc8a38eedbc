//! A safe interface to Lua 5.1's stack, without an allocation or a protected call for each value.
//!
//! Lua reports errors with `longjmp`, which must not cross Rust code that has anything to drop. So
//! nothing that [`Stack`] does can raise one:
//!
//! - The allocator refuses only while Lua code runs and could catch the error. Rust code may pass
//!   the limit, and learns of it from [`Stack::reserve`].
//! - All table access is raw, and there is no full userdata, hence no finalizer. Lua code runs only
//!   under `lua_pcall`.
//! - A [`Native`] returns its error, and a trampoline raises it once everything is dropped.
//!
//! Should Lua raise one under Rust code all the same, it has nowhere to jump to, and the process
//! aborts. A native that panics aborts it too, since unwinding would leave Lua halfway through a call.

#![allow(unsafe_code)]

/// Calls Lua on this stack.
macro_rules! lua {
    ($stack:ident.$function:ident($($argument:expr),*)) => {
        // SAFETY: the state is live, and the caller has checked its slots, types and room.
        unsafe { ffi::$function($stack.state $(, $argument)*) }
    };
}

mod calls;
mod interning;
mod layout;
mod stack;

use std::alloc::{self, Layout};
use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, NonNull};

use mlua_sys::{self as ffi, lua_State};
use proto::memory;

use self::layout::{Closure, Thread};
pub use self::stack::{Handle, Slot, Stack, Value};
use super::api::Host;

const INSTRUCTIONS_PER_CHECKPOINT: c_int = 10_000;
/// The highest limit on a heap. It keeps lengths within 32 bits, and tables below Lua's own limit.
const MAX_HEAP_BYTES: usize = i32::MAX as usize;
/// The garbage that a run may leave in a small heap. More is collected at once, since
/// an idle interpreter collects none.
const KEPT_GARBAGE_BYTES: usize = 4 << 20;
/// The collector's pause and step multiplier, as Lua starts with them.
const COLLECTOR_PERCENT: c_int = 200;
const ERROR_HANDLER: Slot = 1;
const ALIGNMENT: usize = align_of::<f64>();

/// A function that Lua can call. It returns whatever it leaves above its arguments.
pub type Native = fn(&mut Stack) -> Outcome;
pub type Outcome<T = ()> = Result<T, Raise>;

/// An error for Lua.
#[derive(Debug)]
pub enum Raise {
    /// A message, which is prefixed with the script's name and line.
    Message(Cow<'static, str>),
    /// What is wrong with an argument, as a message that names the function too.
    Argument(Slot, Box<str>),
    /// The text of an error reply, as the table `{err = text}`.
    Reply(Cow<'static, str>),
    /// The error that [`Stack::try_call`] has just left on top.
    Caught,
}

impl Raise {
    pub const NO_MEMORY: Self = Self::Reply(Cow::Borrowed("ERR not enough memory"));

    pub fn message(text: impl Into<Cow<'static, str>>) -> Self {
        Self::Message(text.into())
    }

    pub fn reply(text: impl Into<Cow<'static, str>>) -> Self {
        Self::Reply(text.into())
    }
}

/// What callbacks can reach through the allocator's pointer.
#[derive(Default)]
struct Shared {
    heap_bytes: Cell<usize>,
    max_heap_bytes: Cell<usize>,
    /// How large the heap may get before the system is asked whether it has more memory.
    unasked_bytes: Cell<usize>,
    /// Whether the allocator enforces the limit, which it does while Lua code runs.
    may_refuse: Cell<bool>,
    has_tuned_collector: Cell<bool>,
    /// The host of the current [`Stack::run`], except while it is borrowed.
    host: Cell<Option<NonNull<dyn Host>>>,
    /// Where the error that ended the run was raised.
    error_place: Cell<Option<String>>,
}

impl Shared {
    /// If the system is short of memory for a `block` that brings the heap to `total`, lowers the
    /// limit to the heap's present size for the rest of the run.
    #[cold]
    fn ask_system(&self, total: usize, block: usize) {
        if total > self.max_heap_bytes.get() {
            return;
        }
        if memory::can_spare_copies_of(block.max(memory::UNASKED_BYTES)) {
            self.unasked_bytes.set(total + memory::UNASKED_BYTES);
        } else {
            self.max_heap_bytes.set(self.heap_bytes.get());
        }
    }
}

pub struct Lua {
    state: *mut lua_State,
    shared: NonNull<Shared>,
    live_bytes: usize,
}

// SAFETY: a state refers to nothing of its thread's, and has no host between calls.
unsafe impl Send for Lua {}

impl Lua {
    /// A state with the base, coroutine, table, string, math and os libraries.
    ///
    /// # Safety
    ///
    /// Some of their functions are not memory-safe. No code may run until `load`, `loadstring`,
    /// `loadfile`, `dofile`, `newproxy` and `os` are out of its reach, and `unpack` is guarded.
    pub(crate) unsafe fn new() -> Self {
        let shared = NonNull::from(Box::leak(Box::<Shared>::default()));
        // SAFETY: `shared` outlives the state. Opening a library fails only for lack of memory, and
        // outside Lua code the allocator does not refuse.
        let state = unsafe {
            let state = ffi::lua_newstate(allocate, shared.as_ptr().cast());
            ffi::lua_atpanic(state, abort_on_uncaught_error);
            let (base, table, string) =
                (ffi::luaopen_base, ffi::luaopen_table, ffi::luaopen_string);
            for open in [base, table, string, ffi::luaopen_math, ffi::luaopen_os] {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
            ffi::lua_pushcfunction(state, note_error_place);
            ffi::lua_sethook(state, Some(hook), ffi::LUA_MASKCOUNT, INSTRUCTIONS_PER_CHECKPOINT);
            let counts = (*state.cast::<Thread>()).hook_counts;
            assert!(
                counts == [INSTRUCTIONS_PER_CHECKPOINT; 2] && layout::is_as_expected(state),
                "Lua's layout has changed"
            );
            state
        };
        Self { state, shared, live_bytes: 0 }
    }

    pub fn heap_bytes(&self) -> usize {
        self.shared().heap_bytes.get()
    }

    /// Lends out the stack, and empties it afterwards.
    #[inline]
    pub fn enter<R>(&mut self, max_heap_bytes: u64, work: impl FnOnce(&mut Stack) -> R) -> R {
        let max_heap_bytes = max_heap_bytes.min(MAX_HEAP_BYTES as u64) as usize;
        self.shared().max_heap_bytes.set(max_heap_bytes);
        self.shared().unasked_bytes.set(self.heap_bytes() + memory::UNASKED_BYTES);
        // SAFETY: the state is ours and at rest, and the slots are made free first.
        let mut stack = unsafe {
            assert!(ffi::lua_checkstack(self.state, ffi::LUA_MINSTACK) != 0);
            Stack::new(self.state, ffi::LUA_MINSTACK)
        };
        let result = work(&mut stack);
        stack.truncate(ERROR_HANDLER);
        if self.shared().has_tuned_collector.take() {
            lua!(self.lua_gc(ffi::LUA_GCSETPAUSE, COLLECTOR_PERCENT));
            lua!(self.lua_gc(ffi::LUA_GCSETSTEPMUL, COLLECTOR_PERCENT));
            lua!(self.lua_gc(ffi::LUA_GCRESTART, 0));
        }
        // Garbage counts against the limit, so little of the next run's room may be left full of it.
        let room = max_heap_bytes.saturating_sub(self.live_bytes);
        if self.heap_bytes()
            > self.live_bytes + (self.live_bytes + KEPT_GARBAGE_BYTES).min(room / 8)
        {
            self.collect();
        }
        result
    }

    /// A collection only halves Lua's stacks and buffers, so this goes on while they shrink much.
    #[cold]
    fn collect(&mut self) {
        loop {
            let before = self.heap_bytes();
            lua!(self.lua_gc(ffi::LUA_GCCOLLECT, 0));
            self.live_bytes = self.heap_bytes();
            if self.live_bytes >= before - before / 8 {
                return;
            }
        }
    }

    fn shared(&self) -> &Shared {
        // SAFETY: `shared` is freed only on drop, and never borrowed mutably.
        unsafe { self.shared.as_ref() }
    }
}

impl Drop for Lua {
    fn drop(&mut self) {
        // SAFETY: `new` made the state and `shared`. Closing the state uses `shared`, so it goes first.
        unsafe {
            ffi::lua_close(self.state);
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}

unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_bytes: usize,
    new_bytes: usize,
) -> *mut c_void {
    // SAFETY: this is the pointer that the state was made with.
    let shared = unsafe { &*shared.cast::<Shared>() };
    if new_bytes > 0 {
        // SAFETY: Lua passes a block with the size that it last asked for, or null with size 0.
        return unsafe { resize(shared, block.cast(), old_bytes, new_bytes) }.cast();
    }
    if old_bytes > 0 {
        shared.heap_bytes.set(shared.heap_bytes.get() - old_bytes);
        // SAFETY: likewise, so the block was allocated with this layout.
        unsafe {
            alloc::dealloc(block.cast(), Layout::from_size_align_unchecked(old_bytes, ALIGNMENT));
        }
    }
    ptr::null_mut()
}

/// Kept apart, so that the many calls that free or do nothing need not save its registers.
#[inline(never)]
unsafe fn resize(shared: &Shared, block: *mut u8, old_bytes: usize, new_bytes: usize) -> *mut u8 {
    let total = (shared.heap_bytes.get() - old_bytes).saturating_add(new_bytes);
    if total > shared.unasked_bytes.get() {
        shared.ask_system(total, new_bytes);
    }
    let may_refuse = || new_bytes > old_bytes && shared.may_refuse.get();
    if total > shared.max_heap_bytes.get() && may_refuse() {
        return ptr::null_mut();
    }
    let layout = |bytes| Layout::from_size_align(bytes, ALIGNMENT).expect("it is near the limit");
    // SAFETY: the block has `old_bytes`, and the new size is not zero.
    let moved = unsafe {
        match old_bytes {
            0 => alloc::alloc(layout(new_bytes)),
            _ => alloc::realloc(block, layout(old_bytes), new_bytes),
        }
    };
    if !moved.is_null() {
        shared.heap_bytes.set(total);
    } else if !may_refuse() {
        alloc::handle_alloc_error(layout(new_bytes));
    }
    moved
}

/// Runs `native` for Lua, and returns the number of its results or raises its error.
///
/// # Safety
///
/// Lua must have just called the caller, which must have nothing to drop, and may have `pushed` a few
/// values since.
#[inline(always)]
unsafe fn enter_native(state: *mut lua_State, native: Native, pushed: Slot) -> c_int {
    // SAFETY: Lua gives every callback `LUA_MINSTACK` free slots.
    let mut stack = unsafe { Stack::new(state, ffi::LUA_MINSTACK - pushed) };
    // SAFETY: the state is live. Any error is on the stack, and `stack` has no destructor.
    unsafe {
        let catcher = &raw mut (*state.cast::<Thread>()).catcher;
        let outer = catcher.replace(ptr::null_mut());
        let results = stack.serve(native);
        catcher.write(outer);
        results.unwrap_or_else(|| ffi::lua_error(state))
    }
}

/// Lua's panic function. Without one, an uncaught error would end the process silently.
unsafe extern "C-unwind" fn abort_on_uncaught_error(_: *mut lua_State) -> c_int {
    log::error!("Lua raised an error where none can be caught");
    std::process::abort()
}

/// Runs the [`Native`] in the closure's first upvalue.
unsafe extern "C-unwind" fn call_native(state: *mut lua_State) -> c_int {
    // SAFETY: `Stack` makes every such closure.
    unsafe { enter_native(state, running_native(state), 0) }
}

#[inline(always)]
unsafe fn running_native(state: *mut lua_State) -> Native {
    // SAFETY: the caller's closure has a native as its first upvalue, which scripts cannot reach.
    unsafe {
        let native = (*Closure::upvalue(Closure::running(state.cast()), 0)).payload.pointer;
        std::mem::transmute::<*mut c_void, Native>(native)
    }
}

/// Runs the [`Native`] in the first upvalue as a guard, then the C function in the second.
unsafe extern "C-unwind" fn call_guarded(state: *mut lua_State) -> c_int {
    // SAFETY: `push_guarded` made this closure. The guarded function has no upvalues of its own, so
    // it can run in this frame.
    unsafe {
        let results = call_native(state);
        ffi::lua_pop(state, results);
        ffi::lua_tocfunction(state, ffi::lua_upvalueindex(2)).map_or(0, |guarded| guarded(state))
    }
}

/// Runs the [`Native`] in the first upvalue, with the other upvalues as its arguments.
unsafe extern "C-unwind" fn call_bound(state: *mut lua_State) -> c_int {
    // SAFETY: `bind_native` made this closure, which does not move, and whose values fit in a
    // callback's free slots. A number can be stored without telling the collector.
    unsafe {
        let thread = state.cast::<Thread>();
        let closure = Closure::running(thread);
        let values = Closure::upvalue(closure, 1);
        let count = usize::from((*closure).upvalue_count - 1);
        (*thread).base.copy_from_nonoverlapping(values, count);
        (*thread).top = (*thread).base.add(count);
        let results = enter_native(state, running_native(state), count as Slot);
        if let Some(last) = count.checked_sub(1)
            && (*thread).base.add(last) < (*thread).top
            && (*(*thread).base.add(last)).kind == ffi::LUA_TNUMBER
        {
            *values.add(last) = *(*thread).base.add(last);
        }
        results
    }
}

unsafe extern "C-unwind" fn hook(state: *mut lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: a count hook is a callback that may raise errors.
    unsafe { enter_native(state, |stack| stack.checkpoint(), 0) };
}

/// The error handler of a run. It leaves the error as it is.
unsafe extern "C-unwind" fn note_error_place(state: *mut lua_State) -> c_int {
    // SAFETY: the record is plain data, which `lua_getinfo` fills with a terminated name.
    unsafe {
        let mut frame: ffi::lua_Debug = std::mem::zeroed();
        let is_known = (1..=2).any(|level| {
            ffi::lua_getstack(state, level, &mut frame) != 0
                && ffi::lua_getinfo(state, c"Sl".as_ptr(), &mut frame) != 0
                && frame.currentline > 0
        });
        let source = CStr::from_ptr(frame.short_src.as_ptr()).to_string_lossy();
        let place = is_known.then(|| format!("@{source}:{}", frame.currentline));
        Stack::new(state, 0).shared.error_place.set(place);
    }
    1
}
