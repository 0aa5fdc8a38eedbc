//! The config in effect, and each thread's view of it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, RwLock};

use super::table::Config;

/// One thread's copy of the config, which it can read without a lock.
pub struct ConfigView {
    source: &'static SharedConfig,
    config: Arc<Config>,
    version: u64,
    pub client_budget: usize,
}

impl ConfigView {
    pub fn new(source: &'static SharedConfig) -> Self {
        let version = source.version.load(Ordering::Acquire);
        let config = source.get();
        let client_budget =
            config.client_memory_budget().map_or(usize::MAX, |bytes| bytes as usize);
        Self { source, config, version, client_budget }
    }

    pub fn shared(&self) -> Arc<Config> {
        self.config.clone()
    }

    #[inline]
    pub fn refresh(&mut self) {
        if self.version != self.source.version.load(Ordering::Acquire) {
            *self = Self::new(self.source);
        }
    }
}

impl std::ops::Deref for ConfigView {
    type Target = Config;

    #[inline]
    fn deref(&self) -> &Config {
        &self.config
    }
}

/// The config in effect. Its version tells a [`ConfigView`] when to take the lock.
pub struct SharedConfig {
    config: RwLock<Arc<Config>>,
    version: AtomicU64,
}

impl SharedConfig {
    pub fn new(config: Config) -> Self {
        Self { config: RwLock::new(Arc::new(config)), version: AtomicU64::new(0) }
    }

    pub fn get(&self) -> Arc<Config> {
        self.config.read().expect("a panic aborts the process").clone()
    }

    pub(crate) fn set(&self, config: Arc<Config>) {
        *self.config.write().expect("a panic aborts the process") = config;
        self.version.fetch_add(1, Ordering::Release);
    }
}
