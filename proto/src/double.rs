//! Doubles as Redis prints them: the shortest digits that read back exactly, in its notation.

use std::ops::Deref;

/// The text of a double, such as `1`, `0.25`, `1.5e+19` or `-inf`.
pub struct DoubleText {
    bytes: [u8; 32],
    len: usize,
}

impl DoubleText {
    /// Whole numbers up to this size are printed with all their digits.
    const MAX_WHOLE: f64 = (1u64 << 62) as f64;

    #[inline]
    pub fn new(value: f64) -> Self {
        let mut text = Self { bytes: [0; 32], len: 0 };
        if value.is_nan() {
            text.push(b"nan");
            return text;
        }
        if value.is_sign_negative() {
            text.push(b"-");
        }
        match value.abs() {
            f64::INFINITY => text.push(b"inf"),
            whole @ ..=Self::MAX_WHOLE if whole as i64 as f64 == whole => {
                text.push(itoa::Buffer::new().format(whole as i64).as_bytes());
            }
            // Both notations are plain here.
            plain @ 0.001..10_000.0 => text.push(zmij::Buffer::new().format(plain).as_bytes()),
            other => text.push_respelled(zmij::Buffer::new().format(other)),
        }
        text
    }

    fn push_respelled(&mut self, shortest: &str) {
        let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut all = Self { bytes: [0; 32], len: 0 };
        all.push(whole.as_bytes());
        all.push(fraction.as_bytes());
        let leading_zeros = all.iter().take_while(|&&digit| digit == b'0').count();
        let trailing_zeros = all.iter().rev().take_while(|&&digit| digit == b'0').count();
        let digits = &all[leading_zeros..all.len() - trailing_zeros];

        // The value is 0.digits times ten to the power of `point`.
        let point = exponent.parse().unwrap_or(0) + whole.len() as isize - leading_zeros as isize;
        let decimals = digits.len() as isize - point;
        match decimals {
            -7..=0 => {
                self.push(digits);
                self.push(&[b'0'; 7][..decimals.unsigned_abs()]);
            }
            1..=6 if point > 0 => {
                let (whole, fraction) = digits.split_at(point.unsigned_abs());
                [whole, b".", fraction].into_iter().for_each(|part| self.push(part));
            }
            1..=6 => {
                self.push(&b"0.00000"[..2 + point.unsigned_abs()]);
                self.push(digits);
            }
            _ => {
                self.push(&digits[..1]);
                if digits.len() > 1 {
                    self.push(b".");
                    self.push(&digits[1..]);
                }
                self.push(if point > 0 { b"e+" } else { b"e" });
                self.push(itoa::Buffer::new().format(point - 1).as_bytes());
            }
        }
    }

    #[inline]
    fn push(&mut self, part: &[u8]) {
        self.bytes[self.len..][..part.len()].copy_from_slice(part);
        self.len += part.len();
    }
}

impl Deref for DoubleText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
