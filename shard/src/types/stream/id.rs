//! Entry ids.

use proto::Reply;

/// Written `ms-seq`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub ms: u64,
    pub seq: u64,
}

impl Id {
    /// No entry has this id.
    pub const MIN: Self = Self { ms: 0, seq: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, seq: u64::MAX };

    pub fn next(self) -> Option<Self> {
        self.offset(1)
    }

    pub fn previous(self) -> Option<Self> {
        self.offset(-1)
    }

    fn offset(self, by: i128) -> Option<Self> {
        let number = (u128::from(self.ms) << 64 | u128::from(self.seq)).checked_add_signed(by)?;
        Some(Self { ms: (number >> 64) as u64, seq: number as u64 })
    }

    /// Lends the id as text.
    #[inline]
    pub fn spell<R>(self, with: impl FnOnce(&[u8]) -> R) -> R {
        const MAX_DIGITS: usize = 20;
        let mut text = [b'-'; 2 * MAX_DIGITS + 1];
        let mut end = 0;
        for part in [self.ms, self.seq] {
            let mut digits = itoa::Buffer::new();
            let digits = digits.format(part).as_bytes();
            text[end..][..digits.len()].copy_from_slice(digits);
            end += digits.len() + 1;
        }
        with(&text[..end - 1])
    }

    #[inline]
    pub fn reply(self, out: &mut Reply) {
        self.spell(|text| out.bulk(text));
    }
}
