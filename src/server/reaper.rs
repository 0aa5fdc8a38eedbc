//! The thread that frees large values and tables, so that no shard waits for it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::base::{Counter, spawn};

/// How long freed memory is kept for reuse before the system gets it back.
const RELEASE_DELAY: Duration = Duration::from_millis(500);

struct Job {
    bytes: usize,
    free: Box<dyn FnOnce() + Send>,
}

/// What has been handed over and is not yet freed.
#[derive(Default)]
struct Pending {
    objects: AtomicUsize,
    bytes: AtomicUsize,
}

pub struct Reaper {
    jobs: Sender<Job>,
    pending: Arc<Pending>,
    pub freed_objects: Arc<Counter>,
}

impl Reaper {
    pub fn start() -> Self {
        let (jobs, receiver) = unbounded();
        let reaper = Self { jobs, pending: Arc::default(), freed_objects: Arc::default() };
        let (pending, freed) = (reaper.pending.clone(), reaper.freed_objects.clone());
        spawn("reaper", move || reap(&receiver, &pending, &freed));
        reaper
    }

    pub fn pending_objects(&self) -> usize {
        self.pending.objects.load(Relaxed)
    }

    pub fn pending_bytes(&self) -> usize {
        self.pending.bytes.load(Relaxed)
    }

    /// Has `free`, which gives back about `bytes`, run soon.
    pub fn run(&self, bytes: usize, free: impl FnOnce() + Send + 'static) {
        self.pending.objects.fetch_add(1, Relaxed);
        self.pending.bytes.fetch_add(bytes, Relaxed);
        let job = Job { bytes, free: Box::new(free) };
        self.jobs.send(job).expect("the reaper runs until the process ends");
    }

    pub fn discard(&self, garbage: shard::Garbage) {
        self.run(garbage.bytes(), || drop(garbage));
    }
}

fn reap(jobs: &Receiver<Job>, pending: &Pending, freed: &Counter) {
    let run = |Job { bytes, free }| {
        free();
        freed.add(1);
        pending.bytes.fetch_sub(bytes, Relaxed);
        pending.objects.fetch_sub(1, Relaxed);
    };
    while jobs.recv().map(run).is_ok() {
        let release = Instant::now() + RELEASE_DELAY;
        while Instant::now() < release && jobs.recv_deadline(release).map(run).is_ok() {}
        // The allocator releases pages only while it is in use, which on an idle server is never.
        mimalloc::collect(true);
    }
}
