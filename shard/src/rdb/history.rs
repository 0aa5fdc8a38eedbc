//! How keys have been used, and what a policy has learnt from that, in fields that Redis loads too.
//!
//! Before a key, Redis has a field for the seconds that a key has been idle, and one for its frequency. Seconds cannot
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

/// What one shard's adaptive policy has learnt. It is an auxiliary field, which other servers pass over.
#[derive(Clone)]
pub struct Lesson {
    pub shard: usize,
    pub numbers: Vec<f32>,
}

impl Lesson {
    /// A change to the meaning of the numbers needs another name.
    const FIELD: &str = "slotcache-lesson-1";

    /// A field that is damaged counts as another one, since no key depends on it.
    pub fn read(name: &[u8], value: &[u8]) -> Option<Self> {
        const MAX_BYTES: usize = 64 << 10;
        let is_one = name == Self::FIELD.as_bytes() && value.len() <= MAX_BYTES;
        let mut words = str::from_utf8(value).ok().filter(|_| is_one)?.split(' ');
        let shard = words.next()?.parse().ok()?;
        Some(Self { shard, numbers: words.map(|word| word.parse().ok()).collect::<Option<_>>()? })
    }

    pub(super) fn write(&self, out: &mut Writer) {
        let numbers = self.numbers.iter().map(|number| format!(" {number:e}"));
        out.aux(Self::FIELD, format!("{}{}", self.shard, String::from_iter(numbers)));
    }
}
