//! Lua 5.1.5's private structures, as far as they are needed.
//!
//! Most of what a native does is to read a slot or to push a number. That takes two or three
//! instructions here, and about twenty through Lua's C interface. Whatever allocates, or stores into
//! an object that the collector may have marked, still goes through that interface.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::{self, NonNull};
use std::slice;

use mlua_sys as ffi;

use super::Value;

pub const WHITE_BITS: u8 = 0b11;
const BLACK_BIT: u8 = 0b100;

#[repr(C)]
pub struct Thread {
    next: *mut c_void,
    kind_mark_and_status: [u8; 3],
    /// The first free slot.
    pub top: *mut Tagged,
    /// The first slot of the running call. In a C function, the function itself lies just below.
    pub base: *mut Tagged,
    pub global: *mut Global,
    frames: [*mut c_void; 6],
    sizes: [c_int; 2],
    c_calls: [u16; 2],
    hook_flags: [u8; 2],
    pub hook_counts: [c_int; 2],
    hook: *mut c_void,
    tables: [Tagged; 2],
    lists: [*mut c_void; 2],
    /// Where an error would jump to. With null, Lua calls its panic function.
    pub catcher: *mut c_void,
}

#[repr(C)]
pub struct Global {
    pub chains: *mut *mut Interned,
    pub strings: u32,
    pub chain_count: c_int,
    allocator: *mut c_void,
    pub shared: *const c_void,
    pub current_white: u8,
    pub collector_phase: u8,
}

/// A value, on the stack or in a table.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tagged {
    pub payload: Payload,
    pub kind: c_int,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub union Payload {
    number: f64,
    boolean: c_int,
    string: *const Interned,
    pub table: *mut Table,
    pub closure: *mut Closure,
    pub pointer: *mut c_void,
}

impl Tagged {
    pub const NIL: Self = Self { payload: Payload { number: 0.0 }, kind: ffi::LUA_TNIL };

    #[inline]
    pub fn number(number: f64) -> Self {
        Self { payload: Payload { number }, kind: ffi::LUA_TNUMBER }
    }

    #[inline]
    pub fn boolean(value: bool) -> Self {
        Self { payload: Payload { boolean: value.into() }, kind: ffi::LUA_TBOOLEAN }
    }

    /// # Safety
    ///
    /// `kind` must describe the payload, and a string must be kept from the collector for `'v`.
    #[inline(always)]
    pub unsafe fn read<'v>(self) -> Value<'v> {
        // SAFETY: as the caller promises. A string neither moves nor changes.
        unsafe {
            if self.kind == ffi::LUA_TSTRING {
                return Value::String(Interned::text(self.payload.string));
            }
            match self.kind {
                ffi::LUA_TNUMBER => Value::Number(self.payload.number),
                ffi::LUA_TBOOLEAN => Value::Boolean(self.payload.boolean != 0),
                ffi::LUA_TTABLE => Value::Table,
                ffi::LUA_TFUNCTION => Value::Function,
                ffi::LUA_TLIGHTUSERDATA => Value::Null,
                ffi::LUA_TTHREAD => Value::Coroutine,
                _ => Value::Nil,
            }
        }
    }
}

/// The string's bytes and a NUL follow it.
#[repr(C)]
pub struct Interned {
    pub next: *mut Self,
    pub kind: u8,
    pub mark: u8,
    pub keyword: u8,
    pub hash: c_uint,
    pub len: usize,
}

impl Interned {
    /// # Safety
    ///
    /// The string must live for `'v`.
    #[inline]
    pub unsafe fn text<'v>(string: *const Self) -> &'v [u8] {
        // SAFETY: the bytes are in the string's own block.
        unsafe { slice::from_raw_parts(string.add(1).cast(), (*string).len) }
    }
}

#[repr(C)]
pub struct Table {
    next: *mut c_void,
    kind: u8,
    mark: u8,
    /// A bit for each metamethod that it is known to lack.
    absent_metamethods: u8,
    node_count_log2: u8,
    metatable: *mut Self,
    elements: *const Tagged,
    /// The hash part, which has one node at least.
    nodes: *mut Node,
    free_node_and_list: [*mut c_void; 2],
    element_count: c_int,
}

#[repr(C)]
struct Node {
    value: Tagged,
    key: Payload,
    key_kind: c_int,
    next: *mut Self,
}

impl Table {
    /// The value at `index`, if that lies in the array part.
    #[inline]
    pub fn element(&self, index: i32) -> Option<Tagged> {
        // SAFETY: only Lua makes tables, and the array part has that many values.
        (1..=self.element_count)
            .contains(&index)
            .then(|| unsafe { *self.elements.add(index as usize - 1) })
    }

    /// False only if the hash part is empty.
    #[inline]
    pub fn may_have_fields(&self) -> bool {
        // SAFETY: only Lua makes tables, and each points at a node.
        self.node_count_log2 > 0 || unsafe { (*self.nodes).value.kind } != ffi::LUA_TNIL
    }

    #[inline(always)]
    pub fn field(&self, name: &Interned) -> Tagged {
        // SAFETY: the node is one of the table's.
        self.node(name).map_or(Tagged::NIL, |node| unsafe { (*node).value })
    }

    /// Stores `value`, unless that needs a new node or the collector would have to be told.
    #[inline(always)]
    pub fn try_set_field(&mut self, name: &Interned, value: Tagged) -> bool {
        let is_unnoticed = self.mark & BLACK_BIT == 0 || value.kind < ffi::LUA_TSTRING;
        let Some(node) = self.node(name).filter(|_| is_unnoticed) else { return false };
        self.absent_metamethods = 0;
        // SAFETY: the node is one of the table's.
        unsafe { (*node).value = value };
        true
    }

    /// Keys are compared by address alone, since one whose value is nil may have been freed.
    #[inline(always)]
    fn node(&self, name: &Interned) -> Option<*mut Node> {
        // SAFETY: the index is within the hash part, whose nodes link only to each other.
        unsafe {
            let mut node = self.nodes.add(name.hash as usize & ((1 << self.node_count_log2) - 1));
            while (*node).key_kind != ffi::LUA_TSTRING || !ptr::eq((*node).key.string, name) {
                node = NonNull::new((*node).next)?.as_ptr();
            }
            Some(node)
        }
    }
}

/// A C function. Its upvalues follow it.
#[repr(C)]
pub struct Closure {
    next: *mut c_void,
    kind_mark_and_is_c: [u8; 3],
    pub upvalue_count: u8,
    list_globals_and_function: [*mut c_void; 3],
    upvalues: [Tagged; 0],
}

impl Closure {
    /// # Safety
    ///
    /// The thread must be running a C function.
    #[inline]
    pub unsafe fn running(thread: *mut Thread) -> *mut Self {
        // SAFETY: a call's function lies below its first slot.
        unsafe { (*(*thread).base.sub(1)).payload.closure }
    }

    /// Counts from 0.
    ///
    /// # Safety
    ///
    /// The closure must be live, and have that upvalue.
    #[inline]
    pub unsafe fn upvalue(closure: *mut Self, index: usize) -> *mut Tagged {
        // SAFETY: the upvalues are in the closure's own block.
        unsafe { (&raw mut (*closure).upvalues).cast::<Tagged>().add(index) }
    }
}

/// Makes a value of each kind through Lua's interface, and reads it back through the structures here.
///
/// # Safety
///
/// The state must be at rest, with free slots and an allocator that does not refuse.
pub unsafe fn is_as_expected(state: *mut ffi::lua_State) -> bool {
    // SAFETY: each step reads what the steps before it have made or confirmed.
    unsafe {
        let (thread, top) = (state.cast::<Thread>(), ffi::lua_gettop(state));
        ffi::lua_createtable(state, 2, 1);
        ffi::lua_pushstring(state, c"text".as_ptr());
        ffi::lua_rawseti(state, -2, 2);
        let had_fields = (*(*(*thread).top.sub(1)).payload.table).may_have_fields();
        ffi::lua_pushboolean(state, 1);
        ffi::lua_setfield(state, -2, c"text".as_ptr());
        ffi::lua_pushnumber(state, 1.5);
        ffi::lua_pushcclosure(state, ffi::luaopen_base, 1);
        let (table, closure) = (*(*thread).top.sub(2), *(*thread).top.sub(1));
        let is_as_expected = (*thread).top.offset_from((*thread).base) == top as isize + 2
            && (table.kind, closure.kind) == (ffi::LUA_TTABLE, ffi::LUA_TFUNCTION)
            && (*table.payload.table).element_count == 2
            && !had_fields
            && (*table.payload.table).element(2).is_some_and(|text| {
                text.read() == Value::String(b"text")
                    && (*table.payload.table).field(&*text.payload.string).read()
                        == Value::Boolean(true)
            })
            && (*closure.payload.closure).upvalue_count == 1
            && (*Closure::upvalue(closure.payload.closure, 0)).read() == Value::Number(1.5);
        ffi::lua_settop(state, top);
        is_as_expected
    }
}
