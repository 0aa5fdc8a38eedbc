//! A value that is replaced now and then, and read all the time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, RwLock};

/// The value in effect. Its version tells a [`View`] when to take the lock.
pub struct Published<T> {
    value: RwLock<Arc<T>>,
    version: AtomicU64,
}

impl<T> Published<T> {
    pub fn new(value: T) -> Self {
        Self { value: RwLock::new(Arc::new(value)), version: AtomicU64::new(0) }
    }

    pub fn get(&self) -> Arc<T> {
        self.value.read().expect("a panic aborts the process").clone()
    }

    pub fn set(&self, value: Arc<T>) {
        let mut slot = self.value.write().expect("a panic aborts the process");
        *slot = value;
        self.version.fetch_add(1, Ordering::SeqCst);
    }
}

/// One thread's copy of a published value, which it can read without a lock.
pub struct View<T: 'static> {
    source: &'static Published<T>,
    value: Arc<T>,
    version: u64,
}

impl<T> View<T> {
    #[cold]
    pub fn new(source: &'static Published<T>) -> Self {
        let version = source.version.load(Ordering::Acquire);
        Self { source, value: source.get(), version }
    }

    pub fn shared(&self) -> Arc<T> {
        self.value.clone()
    }

    /// Returns whether the value has been replaced.
    #[inline]
    pub fn refresh(&mut self) -> bool {
        let is_stale = self.version != self.source.version.load(Ordering::Acquire);
        if is_stale {
            *self = Self::new(self.source);
        }
        is_stale
    }
}

impl<T> std::ops::Deref for View<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}
