//! The config in effect, and each thread's view of it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::table::Config;
use crate::server::Server;

/// One thread's copy of the config, which it can read without a lock.
pub struct ConfigView {
    config: Arc<Config>,
    version: u64,
    pub client_budget: usize,
}

impl ConfigView {
    pub fn new(server: &Server) -> Self {
        let version = server.config_version.load(Ordering::Acquire);
        let config = server.config();
        let client_budget =
            config.client_memory_budget().map_or(usize::MAX, |bytes| bytes as usize);
        Self { config, version, client_budget }
    }

    pub fn shared(&self) -> Arc<Config> {
        self.config.clone()
    }

    #[inline]
    pub fn refresh(&mut self, server: &Server) {
        if self.version != server.config_version.load(Ordering::Acquire) {
            *self = Self::new(server);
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
