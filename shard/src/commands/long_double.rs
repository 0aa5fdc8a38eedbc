//! The 80-bit floats in which Redis on x86-64 does its increments.
//!
//! They carry 19 digits and 17 decimals are printed, which is why adding 0.1 and 0.2 gives 0.3.
//! The arithmetic is done in software, so every platform gives the same digits.

use std::fmt::{self, Display, Formatter};

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

use crate::command::{Error, Result};

const DECIMALS: usize = 17;
const DECIMAL_SCALE: u128 = 10u128.pow(DECIMALS as u32);
/// A value is its 64-bit significand times two to the power of its exponent field less this.
const EXPONENT_BIAS: i32 = 16383 + 63;

#[derive(Clone, Copy)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);
    /// No longer text is parsed or printed.
    pub const MAX_TEXT_BYTES: usize = 5 * 1024 - 1;

    /// Accepts what C's `strtold` does, but no NaN, white space, or number out of range.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if let Some(plain) = parse_plain(text.strip_prefix(b"-").unwrap_or(text)) {
            return Some(Self(if text[0] == b'-' { -plain } else { plain }));
        }
        let text = str::from_utf8(text).ok().filter(|text| text.len() <= Self::MAX_TEXT_BYTES)?;
        let lower = text.to_ascii_lowercase();
        let magnitude = match without_sign(&lower) {
            "inf" | "infinity" => X87DoubleExtended::INFINITY,
            unsigned => parse_finite(unsigned)?,
        };
        Some(Self(if text.starts_with('-') { -magnitude } else { magnitude }))
    }

    pub fn to_f64(self) -> f64 {
        let nearest: Double = self.0.convert(&mut false).value;
        f64::from_bits(nearest.to_bits() as u64)
    }

    /// The sum, which must be finite.
    pub fn plus(self, increment: Self) -> Result<Self> {
        let sum = Some((self.0 + increment.0).value).filter(|sum| sum.is_finite());
        sum.map(Self).ok_or(Error::fixed("ERR increment would produce NaN or Infinity"))
    }
}

/// A finite value as `%.17Lf` prints it, less trailing zeros and the sign of a zero.
impl Display for LongDouble {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let bits = self.0.to_bits();
        let (significand, exponent) = (bits as u64, (bits >> 64 & 0x7fff) as i32 - EXPONENT_BIAS);
        let sign = if self.0.is_negative() { "-" } else { "" };
        if exponent >= 0 {
            f.write_str(sign)?;
            return write_doubled(f, significand, exponent.unsigned_abs());
        }
        let scaled = halved(u128::from(significand) * DECIMAL_SCALE, exponent.unsigned_abs());
        if scaled == 0 {
            return f.write_str("0");
        }
        let text =
            format!("{sign}{}.{:0DECIMALS$}", scaled / DECIMAL_SCALE, scaled % DECIMAL_SCALE);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

/// The usual case, in one division: digits, with no more decimals than are printed.
fn parse_plain(text: &[u8]) -> Option<X87DoubleExtended> {
    const MAX_DIGITS: usize = 38;
    let mut parts = text.splitn(2, |&byte| byte == b'.');
    let (whole, decimals) = (parts.next()?, parts.next().unwrap_or_default());
    if whole.is_empty() || decimals.len() > DECIMALS || text.len() > MAX_DIGITS {
        return None;
    }
    let next =
        |sum: u128, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u128::from(byte - b'0'));
    let digits = whole.iter().chain(decimals).try_fold(0, next)?;
    let (shift, scale) = (digits.leading_zeros() % u128::BITS, 10_u128.pow(decimals.len() as u32));
    // The quotient has at least 70 bits, so its lowest can stand for the remainder in rounding.
    let (quotient, remainder) = ((digits << shift) / scale, (digits << shift) % scale);
    let rounded = X87DoubleExtended::from_u128(quotient | u128::from(remainder != 0)).value;
    Some(rounded.scalbn(-(shift as i32)))
}

fn parse_finite(text: &str) -> Option<X87DoubleExtended> {
    let (prefix, radix, marker) =
        if text.starts_with("0x") { ("0x", 16, 'p') } else { ("", 10, 'e') };
    let number = &text[prefix.len()..];
    let (digits, exponent) = number.split_once(marker).unwrap_or((number, "0"));
    let is_number = |text: &str, radix| !text.is_empty() && text.chars().all(|c| c.is_digit(radix));
    if !is_number(&digits.replacen('.', "", 1), radix) || !is_number(without_sign(exponent), 10) {
        return None;
    }
    let plain = format!("{prefix}{digits}{marker}{exponent}");
    let parsed = X87DoubleExtended::from_str_r(&plain, Round::NearestTiesToEven).ok()?;
    let vanished = parsed.value.is_zero() && parsed.status != Status::OK;
    Some(parsed.value).filter(|value| value.is_finite() && !vanished)
}

/// `value`, which is below 2^126, halved `times` times and rounded to the nearest, ties to even.
fn halved(value: u128, times: u32) -> u128 {
    let times = times.min(127);
    (value + (1 << (times - 1)) - 1 + (value >> times & 1)) >> times
}

/// Writes every digit of `value` doubled `times` times.
fn write_doubled(f: &mut Formatter, value: u64, mut times: u32) -> fmt::Result {
    // Groups of `DECIMALS` digits, least significant first.
    let mut groups = vec![u128::from(value)];
    loop {
        let shift = times.min(60);
        let mut carry = 0;
        for group in &mut groups {
            carry += *group << shift;
            *group = carry % DECIMAL_SCALE;
            carry /= DECIMAL_SCALE;
        }
        while carry > 0 {
            groups.push(carry % DECIMAL_SCALE);
            carry /= DECIMAL_SCALE;
        }
        times -= shift;
        if times == 0 {
            break;
        }
    }
    write!(f, "{}", groups.pop().unwrap_or(0))?;
    groups.iter().rev().try_for_each(|group| write!(f, "{group:0DECIMALS$}"))
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_usual_case_rounds_like_the_general_one() {
        let rng = &mut SmallRng::seed_from_u64(1);
        // Halfway between two values, and just above that.
        let edges =
            ["0", "0.0", "7.", "9223372036854775808.5", "9223372036854775808.50000000000000001"];
        let mut digits = |lens| -> String {
            (0..rng.random_range(lens)).map(|_| rng.random_range('0'..='9')).collect()
        };
        let random = (0..3000).map(|_| format!("{}.{}", digits(1..=20), digits(0..=DECIMALS)));
        for text in random.chain(edges.map(String::from)) {
            let bits = |value: Option<X87DoubleExtended>| value.unwrap().to_bits();
            assert_eq!(bits(parse_plain(text.as_bytes())), bits(parse_finite(&text)), "{text}");
        }
    }
}
