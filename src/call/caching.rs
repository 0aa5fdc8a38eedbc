//! A connection's side of `CLIENT TRACKING`.

use crate::clients::tracking::{Mode, Tracker};

/// Which of a connection's reads the shards remember.
#[derive(Clone, Copy, Default)]
pub struct Caching {
    pub mode: Option<Mode>,
    /// How many more commands `CLIENT CACHING` applies to, counting itself.
    pub exception: u8,
    pub prefix_bytes: usize,
}

impl Caching {
    #[inline]
    pub fn tracks(self) -> bool {
        match self.mode {
            None | Some(Mode::Broadcast) => false,
            Some(Mode::Reads) => true,
            Some(Mode::OptIn) => self.exception > 0,
            Some(Mode::OptOut) => self.exception == 0,
        }
    }

    #[inline]
    pub fn has_exception(self) -> bool {
        self.exception > 0
    }

    /// A transaction counts as one command.
    #[inline]
    pub fn begin_command(&mut self, in_transaction: bool) {
        if self.exception > 0 && !in_transaction {
            self.exception -= 1;
        }
    }
}

/// The number that `CLIENT GETREDIR` gives.
pub fn redirect_id(tracker: Option<&Tracker>) -> i64 {
    tracker.map_or(-1, |tracker| tracker.redirect.unwrap_or(0).cast_signed())
}
