//! How a key has been used, as it stands before the key in a file.
//!
//! Redis has a field for the seconds that a key has been idle, and one for its frequency. Seconds cannot
//! order the keys of a busy cache, so a recent key has the idle field twice, first in milliseconds.
//! Other readers keep the last.

use super::file::opcode;
use super::{Reader, Result, Writer};

/// From here on, seconds are precise enough.
pub const PRECISE_IDLE_MS: u64 = 30_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub idle_ms: Option<u64>,
    /// Redis's logarithmic counter.
    pub frequency: Option<u8>,
}

impl History {
    pub(super) fn read_idle(&mut self, input: &mut Reader) -> Result {
        let seconds = input.length()?;
        // A field that came before this one was taken for seconds too.
        let earlier = self.idle_ms.map(|ms| ms / 1000).filter(|ms| ms / 1000 == seconds);
        self.idle_ms = earlier.or(Some(seconds.saturating_mul(1000)));
        Ok(())
    }

    #[inline]
    pub fn write(self, out: &mut Writer) {
        if let Some(ms) = self.idle_ms {
            if ms < PRECISE_IDLE_MS {
                out.byte(opcode::IDLE);
                out.length(ms);
            }
            out.byte(opcode::IDLE);
            out.length(ms / 1000);
        }
        if let Some(counter) = self.frequency {
            out.bytes(&[opcode::FREQUENCY, counter]);
        }
    }
}
