//! How large a value may get while it is read.

use super::{Error, Result};

/// The bytes that a value may take. It is checked as the value grows, so that a small payload cannot
/// unpack to much more than could be stored.
#[derive(Clone, Copy)]
pub struct Limit(usize);

impl Limit {
    pub const NONE: Self = Self(usize::MAX);

    /// Encoded elements can be larger than stored ones, so the last word on a value that nearly fits
    /// is left to whoever stores it.
    pub fn about(bytes: usize) -> Self {
        const SLACK_BYTES: usize = 1 << 20;
        Self(bytes.saturating_add(SLACK_BYTES))
    }

    #[inline]
    pub fn check(self, bytes: usize) -> Result {
        if bytes <= self.0 { Ok(()) } else { Err(Error::TooLarge(bytes)) }
    }
}
