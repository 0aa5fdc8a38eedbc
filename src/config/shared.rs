//! The config in effect, and each thread's view of it.

use std::sync::Arc;

use super::table::Config;
use crate::base::{Published, View};

pub type SharedConfig = Published<Config>;

/// One thread's copy of the config, with what it would otherwise work out again and again.
pub struct ConfigView {
    view: View<Config>,
    pub client_budget: usize,
}

impl ConfigView {
    pub fn new(source: &'static SharedConfig) -> Self {
        let view = View::new(source);
        Self { client_budget: client_budget(&view), view }
    }

    pub fn shared(&self) -> Arc<Config> {
        self.view.shared()
    }

    #[inline]
    pub fn refresh(&mut self) {
        if self.view.refresh() {
            self.client_budget = client_budget(&self.view);
        }
    }
}

impl std::ops::Deref for ConfigView {
    type Target = Config;

    #[inline]
    fn deref(&self) -> &Config {
        &self.view
    }
}

fn client_budget(config: &Config) -> usize {
    config.client_memory_budget().map_or(usize::MAX, |bytes| bytes as usize)
}
