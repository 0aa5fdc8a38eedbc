//! Address space, which costs nothing until `ulimit -v` counts it.
#![allow(unsafe_code)]

use std::ffi::c_long;

use rustix::process::{Resource, getrlimit};

/// What mimalloc reserves at a time under a limit. Its own default is a gigabyte.
const LIMITED_ARENA_KB: c_long = 32 << 10;

/// Keeps the allocators from reserving what they will not use. It must run before they first do.
pub extern "C" fn economize() {
    // glibc would reserve 64 MB for each thread, though it serves only its own bookkeeping here.
    #[cfg(target_env = "gnu")]
    // SAFETY: this only sets an option, and there is no other thread yet.
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
    }
    if getrlimit(Resource::As).current.is_some() {
        mimalloc::option_set(mimalloc::sys::mi_option_arena_reserve, LIMITED_ARENA_KB);
    }
}
