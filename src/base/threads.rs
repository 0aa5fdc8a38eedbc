//! Threads and locks for a process that a panic aborts.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;
use std::{io, process, thread};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use log::error;
use nix::sched::{sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const NO_POISON: &str = "a panic aborts the process";

/// Starts a thread that the server cannot do without, or else exits. This is only for start-up: a
/// server that holds data uses an [`Executor`] or [`try_spawn`].
pub fn spawn(name: &str, job: impl FnOnce() + Send + 'static) {
    if let Err(error) = try_spawn(name, job) {
        error!("cannot start the thread {name}: {error}");
        process::exit(1);
    }
}

/// The new thread gets the main thread's CPUs, even if the caller is pinned to one.
pub fn try_spawn(name: &str, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let unpinned = || {
        let (main_thread, this_thread) = (Pid::this(), Pid::from_raw(0));
        // Where affinity cannot be set, the caller has not been pinned either.
        let _ = sched_getaffinity(main_thread).map(|cpus| sched_setaffinity(this_thread, &cpus));
        job();
    };
    thread::Builder::new().name(name.into()).spawn(unpinned).map(drop)
}

/// A standing thread that runs jobs one after another, so that starting a job cannot fail.
pub struct Executor(Sender<Box<dyn FnOnce() + Send>>);

impl Executor {
    pub fn start(name: &str) -> Self {
        let (sender, jobs) = unbounded::<Box<dyn FnOnce() + Send>>();
        spawn(name, move || {
            for job in jobs {
                job();
                // Nothing else gives back what a thread has freed while it sleeps.
                super::allocator::collect();
            }
        });
        Self(sender)
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(job)).expect("the thread outlives its executor");
    }
}

/// Wakes one thread. A ring that comes while it is awake ends its next wait at once.
pub struct Doorbell(Sender<()>, Receiver<()>);

impl Default for Doorbell {
    fn default() -> Self {
        let (sender, receiver) = bounded(1);
        Self(sender, receiver)
    }
}

impl Doorbell {
    pub fn ring(&self) {
        let _ = self.0.try_send(());
    }

    pub fn wait(&self, timeout: Duration) {
        let _ = self.1.recv_timeout(timeout);
    }
}

/// A mutex that cannot be poisoned, and whose value can be waited for.
#[derive(Default)]
pub struct Locked<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T> Locked<T> {
    pub const fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changed: Condvar::new() }
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock().expect(NO_POISON)
    }

    /// Gives `None` while another thread has the lock.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.value.try_lock().ok()
    }

    pub fn into_inner(self) -> T {
        self.value.into_inner().expect(NO_POISON)
    }

    /// Makes a change that another thread may be waiting for.
    pub fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.notify();
        result
    }

    pub fn notify(&self) {
        self.changed.notify_all();
    }

    /// Takes the lock once `is_ready` is true of the value, or else after `timeout`.
    pub fn lock_when(&self, timeout: Duration, is_ready: impl Fn(&T) -> bool) -> MutexGuard<'_, T> {
        self.changed
            .wait_timeout_while(self.lock(), timeout, |value| !is_ready(value))
            .expect(NO_POISON)
            .0
    }
}
