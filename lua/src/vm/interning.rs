//! The table that interns Lua's strings.
//!
//! Lua hashes at most 32 bytes of a string, so long strings that differ elsewhere share a chain, and
//! making many takes quadratic time. The three `luaS_` functions here are all that its string module
//! defines, so the linker takes them in its place, and would refuse to link both.

use std::ffi::{c_int, c_uint, c_void};
use std::{ptr, slice};

use mlua_sys::{self as ffi, lua_State};

use super::Shared;
use super::layout::{Global, Interned, Thread, WHITE_BITS};

/// Up to this length the hash is Redis's, so `pairs` and `cjson` give fields in the same order.
const MAX_BYTEWISE_LEN: usize = 128;
const SWEEPING_STRINGS: u8 = 2;

unsafe extern "C-unwind" {
    /// Keeps the collector's accounts, and raises an error if the allocator refuses.
    fn luaM_realloc_(of: *mut Thread, block: *mut c_void, old: usize, new: usize) -> *mut c_void;
}

/// Inlined, it is worked out at compile time for a constant name.
#[inline(always)]
fn hash(text: &[u8]) -> c_uint {
    if text.len() > MAX_BYTEWISE_LEN {
        return xxhash_rust::xxh3::xxh3_64(text) as c_uint;
    }
    let add = |hash: c_uint, byte: &u8| {
        hash ^ (hash << 5).wrapping_add(hash >> 2).wrapping_add((*byte).into())
    };
    let (head, quads) = text.as_rchunks::<4>();
    let hash = quads.iter().rfold(text.len() as c_uint, |hash, quad| quad.iter().rfold(hash, add));
    head.iter().rfold(hash, add)
}

/// Lua's copy of `text`, if it has one. Without one, no table has that key.
///
/// # Safety
///
/// `global` must be live. The string lasts until the collector next runs.
#[inline(always)]
pub unsafe fn find(global: *mut Global, text: &[u8]) -> Option<*mut Interned> {
    // SAFETY: as the caller promises.
    unsafe { find_hashed(global, text, hash(text)) }
}

#[inline(always)]
unsafe fn find_hashed(global: *mut Global, text: &[u8], hash: c_uint) -> Option<*mut Interned> {
    // SAFETY: the chains link live strings.
    unsafe {
        let mut string = *chain_of(global, hash);
        while !string.is_null() {
            if (*string).hash == hash && Interned::text(string) == text {
                // The other white marks garbage that has yet to be swept, and is now in use again.
                if (*string).mark & !(*global).current_white & WHITE_BITS != 0 {
                    (*string).mark ^= WHITE_BITS;
                }
                return Some(string);
            }
            string = (*string).next;
        }
        None
    }
}

#[inline(always)]
unsafe fn chain_of(global: *mut Global, hash: c_uint) -> *mut *mut Interned {
    // SAFETY: the number of chains is a power of two.
    unsafe { (*global).chains.add(hash as usize & ((*global).chain_count as usize - 1)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn luaS_newlstr(
    thread: *mut Thread,
    start: *const u8,
    len: usize,
) -> *mut Interned {
    // SAFETY: Lua passes a live thread and `len` bytes. Nothing here has a destructor, should an
    // allocation raise an error.
    unsafe {
        let global = (*thread).global;
        let text = if len == 0 { &[] } else { slice::from_raw_parts(start, len) };
        let hash = hash(text);
        if let Some(string) = find_hashed(global, text, hash) {
            return string;
        }
        let (chain, white) = (chain_of(global, hash), (*global).current_white & WHITE_BITS);
        // Lua makes some error messages where nothing could catch a refusal, so those pass the limit.
        let may_refuse = &(*(*global).shared.cast::<Shared>()).may_refuse;
        let could_refuse = may_refuse.replace(may_refuse.get() && !(*thread).catcher.is_null());
        let string: *mut Interned =
            luaM_realloc_(thread, ptr::null_mut(), 0, size_of::<Interned>() + len + 1).cast();
        let kind = ffi::LUA_TSTRING as u8;
        string.write(Interned { next: *chain, kind, mark: white, keyword: 0, hash, len });
        let bytes = string.add(1).cast::<u8>();
        bytes.copy_from_nonoverlapping(text.as_ptr(), len);
        bytes.add(len).write(0);
        *chain = string;
        (*global).strings += 1;
        if (*global).strings > (*global).chain_count as u32
            && let Some(doubled) = (*global).chain_count.checked_mul(2)
        {
            luaS_resize(thread, doubled);
        }
        may_refuse.set(could_refuse);
        string
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn luaS_resize(thread: *mut Thread, chain_count: c_int) {
    // SAFETY: Lua passes a live thread and a power of two. Only the first step can raise an error.
    unsafe {
        let global = (*thread).global;
        // The sweep keeps its place as the index of a chain.
        if (*global).collector_phase == SWEEPING_STRINGS {
            return;
        }
        let (old_count, count) = ((*global).chain_count as usize, chain_count as usize);
        let bytes = |count| count * size_of::<*mut Interned>();
        let chains: *mut *mut Interned =
            luaM_realloc_(thread, ptr::null_mut(), 0, bytes(count)).cast();
        chains.write_bytes(0, count);
        let old_chains = ptr::replace(&raw mut (*global).chains, chains);
        (*global).chain_count = chain_count;
        for index in 0..old_count {
            let mut string = *old_chains.add(index);
            while !string.is_null() {
                let head = chains.add((*string).hash as usize & (count - 1)).replace(string);
                string = ptr::replace(&raw mut (*string).next, head);
            }
        }
        luaM_realloc_(thread, old_chains.cast(), bytes(old_count), 0);
    }
}

#[unsafe(no_mangle)]
extern "C" fn luaS_newudata(_: *mut lua_State, _: usize, _: *mut c_void) -> *mut c_void {
    unreachable!("nothing that makes a userdata can be called")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sandbox;

    #[test]
    fn similar_strings_spread_over_the_chains() {
        for len in [40, MAX_BYTEWISE_LEN, 480] {
            Sandbox::new("7.4.0").lua.enter(u64::MAX, |stack| {
                let table = stack.push_table(0, 0);
                for id in 1..=4000 {
                    stack.push_string(format!("{:x<len$}", format!("{{job:{id:05}")));
                    stack.set_element(table, id);
                }
                // SAFETY: the state is at rest, and its chains link live strings.
                let longest = unsafe {
                    let global = &*(*stack.state.cast::<Thread>()).global;
                    let chains = slice::from_raw_parts(global.chains, global.chain_count as usize);
                    let length = |head: &*mut Interned| {
                        std::iter::successors(head.as_ref(), |string| string.next.as_ref()).count()
                    };
                    chains.iter().map(length).max()
                };
                assert!(longest < Some(16), "{longest:?} strings of {len} bytes share a chain");
            });
        }
    }
}
