//! Which shard threads serve connections, and how much CPU time each gets.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{io, thread};

use shard::MAX_SHARDS;

pub struct Placement {
    /// One for each CPU. Threads beyond those would only add context switches.
    pub serving: Vec<AtomicBool>,
    /// How many threads may serve.
    candidates: AtomicUsize,
    /// Each thread's scheduler figures, on systems that have them.
    schedstats: [OnceLock<File>; MAX_SHARDS],
}

impl Placement {
    pub fn new() -> io::Result<Self> {
        let cpus = thread::available_parallelism()?.get().min(MAX_SHARDS);
        Ok(Self {
            serving: (0..cpus).map(|_| AtomicBool::new(true)).collect(),
            candidates: 0.into(),
            schedstats: [const { OnceLock::new() }; _],
        })
    }

    /// Lets the threads of so many shards serve. Returns whether that is a change.
    pub fn spread_over(&self, shards: usize) -> bool {
        let threads = shards.min(self.serving.len());
        let has_changed = self.candidates.swap(threads, Relaxed) != threads;
        if has_changed {
            self.serving.iter().for_each(|serving| serving.store(true, Relaxed));
        }
        has_changed
    }

    pub fn candidates(&self) -> usize {
        self.candidates.load(Relaxed)
    }

    /// Each shard thread calls this when it starts.
    pub fn register_current_thread(&self, number: usize) {
        if let Ok(file) = File::open("/proc/thread-self/schedstat") {
            self.schedstats[number].get_or_init(|| file);
        }
    }

    /// The threads that take connections at present.
    pub fn serving(&self) -> impl Iterator<Item = usize> {
        (0..self.candidates()).filter(|&thread| self.serving[thread].load(Relaxed))
    }

    /// How long a thread has run, and has waited for its CPU.
    pub fn cpu_times(&self, thread: usize) -> Option<(Duration, Duration)> {
        let mut text = [0; 64];
        let len = self.schedstats[thread].get()?.read_at(&mut text, 0).ok()?;
        let mut fields = str::from_utf8(&text[..len]).ok()?.split(' ');
        let mut next = || fields.next()?.parse().ok().map(Duration::from_nanos);
        Some((next()?, next()?))
    }
}
