//! The memory that the system gives, whatever the limit. An allocation that fails ends the process,
//! so a shard tries a large one beforehand, each time that it has written its allowance.

use proto::memory;

use super::{Role, Shard, Strictness};
use crate::command::{Error, Result};

impl Role {
    /// Refuses a command whose working memory the system could not give. What is replayed has
    /// happened already, and is never refused.
    #[inline]
    pub(crate) fn take_from_system(self, bytes: usize) -> Result {
        if self != Self::Replaying && !memory::can_spare(bytes) {
            return Err(Error::fixed("OOM the system has no memory for this command"));
        }
        Ok(())
    }
}

impl Shard {
    #[inline(always)]
    pub(super) fn system_allows(&mut self, bytes: usize, strictness: Strictness) -> bool {
        match self.system_allowance.checked_sub(bytes) {
            Some(left) if !self.is_starved => self.system_allowance = left,
            _ => return self.probe_system(bytes, strictness),
        }
        true
    }

    #[cold]
    fn probe_system(&mut self, bytes: usize, strictness: Strictness) -> bool {
        let can_allocate = |reserve: usize| memory::can_allocate(bytes.saturating_add(reserve));
        self.is_starved =
            self.databases.summary().has_exhausted_database || !can_allocate(memory::RESERVE_BYTES);
        self.system_allowance = if self.is_starved { 0 } else { self.settings.unprobed_bytes };
        !self.is_starved
            || self.role == Role::Replaying
            || (strictness == Strictness::Admitted && can_allocate(memory::RESERVE_BYTES / 2))
    }

    #[cold]
    pub(super) fn starvation(&mut self) -> Error {
        self.stats.oom_rejections += 1;
        Error::new(format!(
            "{} The system has no more memory for shard {}.",
            Error::OOM,
            self.number
        ))
    }
}
