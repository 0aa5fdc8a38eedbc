//! What Lua scripts and functions share between threads. `commands::scripting` runs them.
//!
//! Functions share one interpreter, because a library's variables last from call to call. Whoever
//! uses it holds every shard, so nobody waits for it, and a library cannot be replaced between the
//! routing of a call and its running.
//!
//! The interpreter and its sandbox are in the [`lua`] crate.

mod busy;
mod cache;
mod flags;
mod functions;

use std::ops::{Deref, DerefMut};
use std::sync::MutexGuard;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
pub use lua::{STACK_BYTES, Sha};
use proto::{Reply, Requests};

pub use self::busy::{Kind, Overrun, Overruns};
use self::cache::Cache;
pub use self::cache::Script;
pub use self::flags::ScriptFlags;
pub use self::functions::{Functions, Policy};
use crate::base::{Locked, PerThread};
use crate::handoff::AllShards;

/// What the threads share.
#[derive(Default)]
pub struct Scripting {
    pub cache: Cache,
    pub overruns: Overruns,
    functions: Locked<Functions>,
    /// Readable while a function runs, unlike `functions`.
    pub function_count: AtomicUsize,
    pub library_count: AtomicUsize,
    function_heap_bytes: AtomicUsize,
    /// The heap of each thread's interpreter for scripts.
    pub script_heap_bytes: PerThread<CachePadded<AtomicUsize>>,
}

impl Scripting {
    /// Whoever asks holds every shard, and so never waits for the lock.
    pub fn functions(&self, _: &AllShards) -> FunctionsGuard<'_> {
        FunctionsGuard { scripting: self, functions: self.functions.lock() }
    }

    /// What scripts and functions use, by the names in `INFO memory`.
    pub fn memory_figures(&self) -> Vec<(&'static str, usize)> {
        let script_heaps = self.script_heap_bytes.iter().map(|bytes| bytes.load(Relaxed)).sum();
        let (scripts, script_bytes) = self.cache.sizes();
        let function_heaps = self.function_heap_bytes.load(Relaxed);
        vec![
            ("used_memory_lua", script_heaps),
            ("used_memory_vm_eval", script_heaps),
            ("used_memory_vm_functions", function_heaps),
            ("used_memory_vm_total", script_heaps + function_heaps),
            ("used_memory_scripts", script_bytes),
            ("used_memory_scripts_eval", script_bytes),
            ("number_of_cached_scripts", scripts),
            ("number_of_functions", self.function_count.load(Relaxed)),
            ("number_of_libraries", self.library_count.load(Relaxed)),
        ]
    }
}

/// Where a called command and its reply are put, so that a call allocates nothing.
#[derive(Default)]
pub struct Buffers {
    pub requests: Requests,
    pub reply: Reply,
}

/// The libraries of functions. Their sizes are published when this is dropped.
pub struct FunctionsGuard<'a> {
    scripting: &'a Scripting,
    functions: MutexGuard<'a, Functions>,
}

impl Deref for FunctionsGuard<'_> {
    type Target = Functions;

    fn deref(&self) -> &Functions {
        &self.functions
    }
}

impl DerefMut for FunctionsGuard<'_> {
    fn deref_mut(&mut self) -> &mut Functions {
        &mut self.functions
    }
}

impl Drop for FunctionsGuard<'_> {
    fn drop(&mut self) {
        let (libraries, count, heap_bytes) = self.functions.sizes();
        self.scripting.library_count.store(libraries, Relaxed);
        self.scripting.function_count.store(count, Relaxed);
        self.scripting.function_heap_bytes.store(heap_bytes, Relaxed);
    }
}
