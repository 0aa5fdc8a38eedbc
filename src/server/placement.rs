//! Which shard threads serve connections, and how much CPU time each gets.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, thread};

pub struct Placement {
    /// Threads beyond the CPUs are left out: they would only add context switches.
    pub serving: Vec<AtomicBool>,
    /// Each thread's scheduler figures, on systems that have them.
    schedstats: Vec<OnceLock<File>>,
}

impl Placement {
    pub fn new(shards: usize) -> io::Result<Self> {
        let threads = shards.min(thread::available_parallelism()?.get());
        Ok(Self {
            serving: (0..threads).map(|_| AtomicBool::new(true)).collect(),
            schedstats: (0..shards).map(|_| OnceLock::new()).collect(),
        })
    }

    /// Each shard thread calls this when it starts.
    pub fn register_current_thread(&self, number: usize) {
        if let Ok(file) = File::open("/proc/thread-self/schedstat") {
            self.schedstats[number].get_or_init(|| file);
        }
    }

    /// The threads that take connections at present. There is always one.
    pub fn serving(&self) -> impl Iterator<Item = usize> {
        (0..self.serving.len()).filter(|&thread| self.serving[thread].load(Relaxed))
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
