//! The values of one call.
//!
//! Lua checks nothing, so this does: a slot lies within the call's room, and reads as nil when it is
//! past the top; a table operation asserts its table; a push asserts its room. About 20 slots are
//! free at the start, and code that recurses calls [`Stack::reserve`]. Arguments are pinned: they
//! cannot be popped, so their bytes can be borrowed while the stack changes above them.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ptr;

use mlua_sys::{self as ffi, LUA_MINSTACK, LUA_REGISTRYINDEX, lua_State};

use super::layout::{Interned, Table, Tagged, Thread};
use super::{Native, Outcome, Raise, Shared, call_bound, call_guarded, call_native, interning};

/// A position on the stack, from 1.
pub type Slot = c_int;

/// A reference to a value in the registry, where the collector leaves it until it is released.
pub struct Handle(c_int);

#[derive(Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table,
    Function,
    /// `cjson.null`.
    Null,
    Coroutine,
}

pub struct Stack<'a> {
    pub(super) state: *mut lua_State,
    pub(super) shared: &'a Shared,
    pub(super) pinned: Slot,
    /// No slot up to here can be popped: the last argument, or the key of a table being walked.
    pub(super) floor: Slot,
    pub(super) has_lent_arguments: Cell<bool>,
    pub(super) room: Slot,
}

/// Reading.
impl<'a> Stack<'a> {
    /// # Safety
    ///
    /// `state` must belong to a [`Lua`](super::Lua) for `'a`, with `free` slots free.
    #[inline]
    pub(super) unsafe fn new(state: *mut lua_State, free: Slot) -> Self {
        // SAFETY: the allocator's pointer is the state's `Shared`.
        let (shared, top) = unsafe {
            let thread = state.cast::<Thread>();
            (
                &*(*(*thread).global).shared.cast::<Shared>(),
                (*thread).top.offset_from((*thread).base) as Slot,
            )
        };
        let room = top + free;
        Self { state, shared, pinned: top, floor: top, has_lent_arguments: Cell::new(false), room }
    }

    #[inline]
    pub fn top(&self) -> Slot {
        // SAFETY: both point into the live thread's stack.
        unsafe { (*self.thread()).top.offset_from((*self.thread()).base) as Slot }
    }

    #[inline]
    pub fn argument_count(&self) -> Slot {
        self.pinned
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot) -> Value<'_> {
        self.read(slot)
    }

    /// Like [`get`](Self::get), but a string stays readable for the rest of the call.
    #[inline(always)]
    pub fn argument(&self, slot: Slot) -> Value<'a> {
        self.has_lent_arguments.set(true);
        assert!(slot > 0);
        // SAFETY: a pinned slot is in use, and a string in it is neither popped nor replaced.
        if slot > self.pinned { Value::Nil } else { unsafe { (*self.place(slot)).read() } }
    }

    /// A string argument. A number is turned into one.
    #[inline(always)]
    pub fn text_argument(&mut self, slot: Slot) -> Option<&'a [u8]> {
        match self.argument(slot) {
            Value::String(text) => Some(text),
            _ => self.spelled_argument(slot),
        }
    }

    #[cold]
    fn spelled_argument(&mut self, slot: Slot) -> Option<&'a [u8]> {
        if slot <= self.pinned {
            self.spell_number(slot);
        }
        if let Value::String(text) = self.argument(slot) { Some(text) } else { None }
    }

    /// Turns a number into a string.
    #[inline(always)]
    pub fn spell_number(&mut self, slot: Slot) {
        assert!(!self.is_walking());
        if let Value::Number(_) = self.get(slot) {
            lua!(self.lua_tolstring(slot, ptr::null_mut()));
        }
    }

    /// A number, or a string that spells one.
    #[inline]
    pub fn number(&self, slot: Slot) -> Option<f64> {
        match self.get(slot) {
            Value::Number(number) => Some(number),
            Value::String(_) if lua!(self.lua_isnumber(slot)) != 0 => {
                Some(lua!(self.lua_tonumber(slot)))
            }
            _ => None,
        }
    }

    pub fn type_name(&self, slot: Slot) -> &'static str {
        self.assert_readable(slot);
        // SAFETY: the names are constants of Lua's.
        let name = unsafe { CStr::from_ptr(ffi::luaL_typename(self.state, slot)) };
        name.to_str().unwrap_or_default()
    }

    #[inline]
    pub fn max_heap_bytes(&self) -> usize {
        self.shared.max_heap_bytes.get()
    }

    /// Reads a slot. The caller must limit `'v` to a time in which the slot cannot change.
    #[inline(always)]
    fn read<'v>(&self, slot: Slot) -> Value<'v> {
        // SAFETY: a string is not collected while it is on the stack.
        unsafe { self.tagged(slot).read() }
    }

    #[inline(always)]
    fn tagged(&self, slot: Slot) -> Tagged {
        if (1..=self.top()).contains(&slot) {
            // SAFETY: the slot is in use.
            return unsafe { *self.place(slot) };
        }
        self.assert_readable(slot);
        Tagged::NIL
    }

    /// Where a slot is, until Lua is next called.
    #[inline(always)]
    fn place(&self, slot: Slot) -> *mut Tagged {
        // SAFETY: the thread is live.
        unsafe { (*self.thread()).base }.wrapping_offset(slot as isize - 1)
    }

    #[inline(always)]
    fn thread(&self) -> *mut Thread {
        self.state.cast()
    }
}

/// Pushing and popping. A method that pushes a table or a copy returns its slot.
impl Stack<'_> {
    /// Makes room for a few more values, unless the stack or the heap is at its limit.
    #[inline]
    pub fn reserve(&mut self) -> Outcome {
        const SLOTS: Slot = 8;
        if self.shared.heap_bytes.get() > self.max_heap_bytes() {
            return Err(Raise::NO_MEMORY);
        }
        let wanted = self.top() + SLOTS;
        if wanted > self.room {
            if lua!(self.lua_checkstack(SLOTS)) == 0 {
                return Err(Raise::message("stack overflow"));
            }
            self.room = wanted;
        }
        Ok(())
    }

    #[inline]
    pub fn truncate(&mut self, top: Slot) {
        assert!((self.floor..=self.top()).contains(&top));
        // SAFETY: the stack only shrinks.
        unsafe { (*self.thread()).top = self.place(top + 1) };
    }

    #[inline]
    pub fn pop(&mut self) {
        self.truncate(self.top() - 1);
    }

    /// Moves the top value down to `slot`, and shifts the values from there upwards.
    pub fn insert(&mut self, slot: Slot) {
        assert!((self.floor + 1..=self.top()).contains(&slot));
        lua!(self.lua_insert(slot));
    }

    /// Moves the top value down to `slot`, and drops every value above it.
    pub fn settle(&mut self, slot: Slot) {
        self.insert(slot);
        self.truncate(slot);
    }

    #[inline]
    pub fn push_nil(&mut self) {
        self.push(Tagged::NIL);
    }

    #[inline]
    pub fn push_boolean(&mut self, value: bool) {
        self.push(Tagged::boolean(value));
    }

    #[inline]
    pub fn push_number(&mut self, value: impl Into<f64>) {
        self.push(Tagged::number(value.into()));
    }

    /// Changes the number in a slot, which may be an argument.
    #[inline]
    pub fn replace_number(&mut self, slot: Slot, value: f64) {
        assert!(!self.is_walking() && matches!(self.get(slot), Value::Number(_)));
        // SAFETY: the slot is in use, and nothing borrows from a number.
        unsafe { *self.place(slot) = Tagged::number(value) };
    }

    #[inline]
    pub fn push_string(&mut self, value: impl AsRef<[u8]>) {
        self.next_slot();
        let value = value.as_ref();
        lua!(self.lua_pushlstring_(value.as_ptr().cast(), value.len()));
    }

    pub fn push_null(&mut self) {
        self.next_slot();
        lua!(self.lua_pushlightuserdata(ptr::null_mut()));
    }

    /// Pushes a table with room for that many elements and fields.
    #[inline]
    pub fn push_table(&mut self, elements: usize, fields: u8) -> Slot {
        const MAX_PRESIZED: usize = 1 << 16;
        let (slot, elements) = (self.next_slot(), elements.min(MAX_PRESIZED) as c_int);
        lua!(self.lua_createtable(elements, fields.into()));
        slot
    }

    /// Pushes the table `{name = text}`.
    #[inline]
    pub fn push_wrapped(&mut self, name: &str, text: impl AsRef<[u8]>) {
        let table = self.push_table(0, 1);
        self.push_string(name);
        self.push_string(text);
        lua!(self.lua_rawset(table));
    }

    #[inline]
    pub fn push_copy(&mut self, slot: Slot) -> Slot {
        assert!(slot <= self.top());
        self.push(self.tagged(slot))
    }

    pub fn push_native(&mut self, native: Native) {
        self.next_slot();
        lua!(self.lua_pushlightuserdata(native as *mut c_void));
        lua!(self.lua_pushcclosure(call_native, 1));
    }

    /// Pops `values` values, and pushes a function that always calls `native` with them as arguments.
    /// If the last is a number, what a call [leaves](Self::replace_number) of it goes to the next.
    pub fn bind_native(&mut self, native: Native, values: u8) {
        assert!(Slot::from(values) <= LUA_MINSTACK / 4);
        let first = self.next_slot() - Slot::from(values);
        assert!(first > self.floor);
        lua!(self.lua_pushlightuserdata(native as *mut c_void));
        self.insert(first);
        lua!(self.lua_pushcclosure(call_bound, Slot::from(values) + 1));
    }

    /// Pushes a function that lets `guard` refuse the arguments before the built-in in `slot`
    /// gets them.
    pub fn push_guarded(&mut self, slot: Slot, guard: Native) {
        self.next_slot();
        lua!(self.lua_pushlightuserdata(guard as *mut c_void));
        self.push_copy(slot);
        self.next_slot();
        assert!(lua!(self.lua_iscfunction(slot)) != 0);
        assert!(lua!(self.lua_getupvalue(slot, 1)).is_null());
        lua!(self.lua_pushcclosure(call_guarded, 2));
    }

    pub fn push_globals(&mut self) -> Slot {
        let slot = self.next_slot();
        lua!(self.lua_pushvalue(ffi::LUA_GLOBALSINDEX));
        slot
    }

    /// Pushes the registry, a table that scripts cannot reach.
    pub(crate) fn push_registry(&mut self) -> Slot {
        let slot = self.next_slot();
        lua!(self.lua_pushvalue(LUA_REGISTRYINDEX));
        slot
    }

    /// Pops a value into the registry.
    pub fn keep(&mut self) -> Handle {
        self.assert_changeable(self.top());
        self.next_slot();
        Handle(lua!(self.luaL_ref(LUA_REGISTRYINDEX)))
    }

    #[inline]
    pub fn push_kept(&mut self, handle: &Handle) -> Slot {
        let slot = self.next_slot();
        lua!(self.lua_rawgeti_(LUA_REGISTRYINDEX, handle.0));
        slot
    }

    pub fn release(&mut self, handle: Handle) {
        assert!(!self.is_walking());
        self.next_slot();
        lua!(self.luaL_unref(LUA_REGISTRYINDEX, handle.0));
    }

    /// The collector scans stacks anew at its end, so it need not be told of what is put on one.
    #[inline(always)]
    fn push(&mut self, value: Tagged) -> Slot {
        let slot = self.next_slot();
        // SAFETY: the slot is within the call's room, and the value was just made or read.
        unsafe {
            let top = &mut (*self.thread()).top;
            top.write(value);
            *top = top.add(1);
        }
        slot
    }

    #[inline]
    pub(super) fn next_slot(&self) -> Slot {
        let slot = self.top() + 1;
        assert!(slot <= self.room);
        slot
    }

    #[inline]
    pub(super) fn is_walking(&self) -> bool {
        self.floor > self.pinned
    }

    /// Checks that the values from `first` up can be popped by something that may change a table.
    #[inline]
    pub(super) fn assert_changeable(&self, first: Slot) {
        assert!(!self.is_walking() && (self.floor + 1..=self.top()).contains(&first));
    }

    #[inline]
    fn assert_readable(&self, slot: Slot) {
        assert!((1..=self.room).contains(&slot));
    }
}

/// Tables, without their metamethods. A method that stores a value pops it.
impl Stack<'_> {
    #[inline(always)]
    pub fn push_field(&mut self, table: Slot, name: &str) -> Slot {
        let table = self.table(table);
        let name = table.may_have_fields().then(|| self.interned(name)).flatten();
        self.push(name.map_or(Tagged::NIL, |name| table.field(name)))
    }

    /// Replaces the key on top with what `table` has for it, and returns that slot.
    #[inline]
    pub fn look_up(&mut self, table: Slot) -> Slot {
        self.assert_table(table);
        assert!(self.top() > self.floor);
        lua!(self.lua_rawget_(table));
        self.top()
    }

    #[inline]
    pub fn push_element(&mut self, table: Slot, index: i32) -> Slot {
        if let Some(element) = self.table(table).element(index) {
            return self.push(element);
        }
        let slot = self.next_slot();
        lua!(self.lua_rawgeti_(table, index));
        slot
    }

    /// False only if the table has no keys but the indexes of an array.
    #[inline]
    pub fn may_have_fields(&self, table: Slot) -> bool {
        self.table(table).may_have_fields()
    }

    /// Lua's `#`.
    pub fn length(&self, table: Slot) -> usize {
        self.assert_table(table);
        lua!(self.lua_objlen(table))
    }

    #[inline(always)]
    pub fn set_field(&mut self, table: Slot, name: &str) {
        self.assert_store(table, 1);
        let (target, value) = (self.tagged(table), self.tagged(self.top()));
        // SAFETY: it is a table on the stack, and no other reference to it exists.
        let target = unsafe { &mut *target.payload.table };
        if self.interned(name).is_some_and(|name| target.try_set_field(name, value)) {
            self.pop();
        } else {
            self.set_field_through_lua(table, name);
        }
    }

    fn set_field_through_lua(&mut self, table: Slot, name: &str) {
        self.push_string(name);
        // SAFETY: the value and its name are the top two slots.
        unsafe { ptr::swap(self.place(self.top() - 1), self.place(self.top())) };
        lua!(self.lua_rawset(table));
    }

    #[inline]
    pub fn set_element(&mut self, table: Slot, index: i32) {
        self.assert_store(table, 1);
        lua!(self.lua_rawseti_(table, index));
    }

    /// Stores the top value in `table` under the key below it, and pops both.
    pub fn set(&mut self, table: Slot) -> Outcome {
        self.assert_store(table, 2);
        match self.get(self.top() - 1) {
            Value::Nil => return Err(Raise::message("table index is nil")),
            Value::Number(key) if key.is_nan() => return Err(Raise::message("table index is NaN")),
            _ => lua!(self.lua_rawset(table)),
        }
        Ok(())
    }

    /// Shows `visit` the slots of each key and its value. Lua finds its place again by the key, so
    /// until the walk ends it is a panic to pop the key, store into any table or call a function.
    pub fn for_each_pair(
        &mut self,
        table: Slot,
        mut visit: impl FnMut(&mut Self, Slot, Slot) -> Outcome,
    ) -> Outcome {
        self.assert_table(table);
        self.reserve()?;
        self.push_nil();
        let key = self.top();
        let (outer_floor, mut outcome) = (std::mem::replace(&mut self.floor, key), Ok(()));
        while outcome.is_ok() && lua!(self.lua_next(table)) != 0 {
            outcome = visit(self, key, key + 1);
            self.truncate(key);
        }
        self.floor = outer_floor;
        outcome
    }

    #[inline]
    pub fn push_metatable(&mut self, slot: Slot) -> Option<Slot> {
        self.assert_readable(slot);
        let metatable = self.next_slot();
        (lua!(self.lua_getmetatable(slot)) != 0).then_some(metatable)
    }

    pub fn set_metatable(&mut self, table: Slot) {
        self.assert_store(table, 1);
        self.assert_table(self.top());
        lua!(self.lua_setmetatable(table));
    }

    /// Pops a table, and makes it the globals of all code that is compiled afterwards.
    pub fn set_globals(&mut self) {
        self.assert_changeable(self.top());
        self.assert_table(self.top());
        lua!(self.lua_replace(ffi::LUA_GLOBALSINDEX));
    }

    /// Replaces the table in a slot, which may be an argument, with the value that it pops.
    pub fn replace_table(&mut self, table: Slot) {
        self.assert_store(table, 1);
        lua!(self.lua_replace(table));
    }

    #[inline(always)]
    fn interned(&self, name: &str) -> Option<&Interned> {
        // SAFETY: the state is live, and the collector runs only through `&mut self`.
        unsafe { interning::find((*self.thread()).global, name.as_bytes()).map(|name| &*name) }
    }

    #[inline(always)]
    fn table(&self, slot: Slot) -> &Table {
        self.assert_table(slot);
        // SAFETY: a table on the stack is live, and changes only through `&mut self`.
        unsafe { &*self.tagged(slot).payload.table }
    }

    #[inline(always)]
    fn assert_table(&self, slot: Slot) {
        assert!(self.tagged(slot).kind == ffi::LUA_TTABLE);
    }

    #[inline]
    fn assert_store(&self, table: Slot, popped: Slot) {
        self.assert_table(table);
        let first = self.top() - popped + 1;
        assert!(table < first);
        self.assert_changeable(first);
    }
}
