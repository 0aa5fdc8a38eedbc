//! The state of an attempt to stop.

use std::sync::Arc;

use crate::base::{Executor, Locked};
use crate::clients::Deferred;
use crate::config::ShutdownTerms;

pub struct Shutdown {
    pub state: Locked<ShutdownState>,
    pub executor: Executor,
}

#[derive(Default)]
pub struct ShutdownState {
    /// The terms that were last asked for, while an attempt is under way.
    pub terms: Option<ShutdownTerms>,
    /// Counts the attempts that have failed, so that each knows when it is over.
    pub attempt: u64,
    /// The replies to `SHUTDOWN`, which are sent only if the attempt fails.
    pub replies: Vec<Arc<Deferred>>,
    pub is_saving: bool,
    /// It can no longer be called off.
    pub is_final: bool,
}

impl Shutdown {
    pub fn new() -> Self {
        Self { state: Locked::default(), executor: Executor::start("shutdown") }
    }

    pub fn is_under_way(&self) -> bool {
        self.state.lock().terms.is_some()
    }
}
