//! Threads and locks for a process that a panic aborts.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

const NO_POISON: &str = "a panic aborts the process";

/// Starts a thread for a job that the server cannot do without.
pub fn spawn(name: &str, job: impl FnOnce() + Send + 'static) {
    let builder = std::thread::Builder::new().name(name.into());
    builder.spawn(job).expect("the system allows one more thread");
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

    /// Locks it once `holds`, or else after `timeout`.
    pub fn lock_when(&self, timeout: Duration, holds: impl Fn(&T) -> bool) -> MutexGuard<'_, T> {
        self.changed
            .wait_timeout_while(self.lock(), timeout, |value| !holds(value))
            .expect(NO_POISON)
            .0
    }
}
