//! The kinds of value that directives take. Refusals use Redis's words and never repeat the value,
//! which may be a secret.

use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::values::Amount;

pub const KB: u64 = 1 << 10;
pub const MB: u64 = 1 << 20;
const GB: u64 = 1 << 30;

pub trait Syntax: Sync {
    /// What a value looks like, for the manual.
    fn describe(&self) -> String;

    /// Whether a value may be several words, which [`Kind::read`] gets joined by spaces.
    fn is_list(&self) -> bool {
        false
    }

    /// Whether the word at this index of a value is a number of bytes.
    fn is_size(&self, _word: usize) -> bool {
        false
    }

    fn completion(&self) -> Completion {
        Completion::Nothing
    }
}

/// What a shell can offer for a value.
pub enum Completion {
    Nothing,
    Words(Vec<String>),
    Path,
}

/// How a `T` is written. `read` takes whatever `show` gives.
pub trait Kind<T>: Syntax {
    fn read(&self, text: &[u8], value: &mut T) -> Result<(), String>;
    fn show(&self, value: &T) -> Vec<u8>;
}

pub fn display(value: impl Display) -> Vec<u8> {
    value.to_string().into_bytes()
}

/// Bytes, from a number with an optional unit: `k`, `m`, `g` and `t` count in thousands, and `kb`,
/// `ki`, `kib` and their kin in 1,024s. With a unit, it may have a fraction, which is rounded up.
pub fn parse_memory(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text).ok()?.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let unit = match unit.as_bytes() {
        [] | b"b" => 1,
        [prefix, rest @ ..] => {
            let base: u64 = match rest {
                b"" => 1000,
                b"b" | b"i" | b"ib" => KB,
                _ => return None,
            };
            base.pow(1 + b"kmgt".iter().position(|known| known == prefix)? as u32)
        }
    };
    let (whole, fraction) = number.split_once('.').filter(|_| unit > 1).unwrap_or((number, ""));
    let digits =
        Some([whole, fraction].concat()).filter(|all| all.bytes().all(|b| b.is_ascii_digit()))?;
    let scaled = digits.parse::<u128>().ok()?.checked_mul(unit.into())?;
    scaled.div_ceil(10_u128.checked_pow(fraction.len().try_into().ok()?)?).try_into().ok()
}

/// `bytes` in the largest unit that holds it exactly.
pub fn with_unit(bytes: u64) -> String {
    [(GB, "gb"), (MB, "mb"), (KB, "kb")]
        .into_iter()
        .find(|(unit, _)| bytes > 0 && bytes.is_multiple_of(*unit))
        .map_or_else(|| bytes.to_string(), |(unit, name)| format!("{}{name}", bytes / unit))
}

fn out_of_range(min: impl Display, max: impl Display) -> String {
    format!("argument must be between {min} and {max} inclusive")
}

pub struct YesNo;

impl Syntax for YesNo {
    fn describe(&self) -> String {
        "yes, no".into()
    }

    fn completion(&self) -> Completion {
        Completion::Words(vec!["yes".into(), "no".into()])
    }
}

impl Kind<bool> for YesNo {
    fn read(&self, text: &[u8], value: &mut bool) -> Result<(), String> {
        *value = match &text.to_ascii_lowercase()[..] {
            b"yes" => true,
            b"no" => false,
            _ => return Err("argument must be 'yes' or 'no'".into()),
        };
        Ok(())
    }

    fn show(&self, value: &bool) -> Vec<u8> {
        display(if *value { "yes" } else { "no" })
    }
}

/// An integer between two bounds, inclusive.
pub struct Integer(pub i64, pub i64);

impl Syntax for Integer {
    fn describe(&self) -> String {
        match *self {
            Self(min, max) if max >= i32::MAX.into() => format!("{min} or more"),
            Self(min, max) => format!("{min} to {max}"),
        }
    }
}

impl<T: TryFrom<i64> + Display> Kind<T> for Integer {
    fn read(&self, text: &[u8], value: &mut T) -> Result<(), String> {
        let Self(min, max) = *self;
        let number = proto::parse_i64(text).ok_or("argument couldn't be parsed into an integer")?;
        let fitting = T::try_from(number).ok().filter(|_| (min..=max).contains(&number));
        *value = fitting.ok_or_else(|| out_of_range(min, max))?;
        Ok(())
    }

    fn show(&self, value: &T) -> Vec<u8> {
        display(value)
    }
}

/// A count that is moved between two bounds instead of being refused.
pub struct Clamped(pub u32, pub u32);

impl Syntax for Clamped {
    fn describe(&self) -> String {
        Integer(self.0.into(), self.1.into()).describe()
    }
}

impl Kind<u32> for Clamped {
    fn read(&self, text: &[u8], value: &mut u32) -> Result<(), String> {
        Integer(0, i32::MAX.into()).read(text, value)?;
        *value = (*value).clamp(self.0, self.1);
        Ok(())
    }

    fn show(&self, value: &u32) -> Vec<u8> {
        display(value)
    }
}

/// A size with a lower bound.
pub struct Bytes(pub u64);

impl Syntax for Bytes {
    fn describe(&self) -> String {
        match self.0 {
            0 => "size".into(),
            min => format!("size, {} or more", with_unit(min)),
        }
    }

    fn is_size(&self, _word: usize) -> bool {
        true
    }
}

impl Kind<u64> for Bytes {
    fn read(&self, text: &[u8], value: &mut u64) -> Result<(), String> {
        let bytes = parse_memory(text).ok_or("argument must be a memory value")?;
        if !(self.0..=i64::MAX as u64).contains(&bytes) {
            return Err(out_of_range(self.0, i64::MAX));
        }
        *value = bytes;
        Ok(())
    }

    fn show(&self, value: &u64) -> Vec<u8> {
        display(value)
    }
}

pub struct MemoryOrPercent;

impl Syntax for MemoryOrPercent {
    fn describe(&self) -> String {
        "size, percentage".into()
    }

    fn is_size(&self, _word: usize) -> bool {
        true
    }
}

impl Kind<Amount> for MemoryOrPercent {
    fn read(&self, text: &[u8], value: &mut Amount) -> Result<(), String> {
        let percent = text.strip_suffix(b"%").and_then(proto::parse_i64);
        *value = match percent {
            Some(percent @ 0..=100) => Amount::Percent(percent as u8),
            Some(101..) => return Err("percentage argument must be less or equal to 100".into()),
            _ => Amount::Bytes(parse_memory(text).ok_or("argument must be a memory value")?),
        };
        Ok(())
    }

    fn show(&self, value: &Amount) -> Vec<u8> {
        match value {
            Amount::Bytes(bytes) => display(bytes),
            Amount::Percent(percent) => display(format_args!("{percent}%")),
        }
    }
}

/// An amount, or `auto` for `None`.
pub struct OrAuto(pub MemoryOrPercent);

impl Syntax for OrAuto {
    fn describe(&self) -> String {
        format!("{}, auto", self.0.describe())
    }

    fn is_size(&self, _word: usize) -> bool {
        true
    }
}

impl Kind<Option<Amount>> for OrAuto {
    fn read(&self, text: &[u8], value: &mut Option<Amount>) -> Result<(), String> {
        if text.eq_ignore_ascii_case(b"auto") {
            *value = None;
            return Ok(());
        }
        let read = self.0.read(text, value.insert(Amount::Bytes(0)));
        read.map_err(|reason| reason.replace("memory value", "memory or percent value"))
    }

    fn show(&self, value: &Option<Amount>) -> Vec<u8> {
        value.map_or_else(|| display("auto"), |amount| self.0.show(&amount))
    }
}

/// A limit where 0 means that there is none.
pub struct ZeroIsNone(pub Bytes);

impl Syntax for ZeroIsNone {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn is_size(&self, _word: usize) -> bool {
        true
    }
}

impl Kind<Option<u64>> for ZeroIsNone {
    fn read(&self, text: &[u8], value: &mut Option<u64>) -> Result<(), String> {
        let mut bytes = 0;
        self.0.read(text, &mut bytes)?;
        *value = (bytes > 0).then_some(bytes);
        Ok(())
    }

    fn show(&self, value: &Option<u64>) -> Vec<u8> {
        display(value.unwrap_or(0))
    }
}

/// One of a list of values, by the name that it displays as.
pub struct Choice<T: 'static>(pub &'static [T]);

impl<T: Display + Sync> Syntax for Choice<T> {
    fn describe(&self) -> String {
        self.0.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
    }

    fn completion(&self) -> Completion {
        Completion::Words(self.0.iter().map(T::to_string).collect())
    }
}

impl<T: Copy + Display + Sync> Kind<T> for Choice<T> {
    fn read(&self, text: &[u8], value: &mut T) -> Result<(), String> {
        let chosen = self.0.iter().find(|choice| text.eq_ignore_ascii_case(&display(choice)));
        *value = *chosen.ok_or_else(|| {
            format!("argument(s) must be one of the following: {}", self.describe())
        })?;
        Ok(())
    }

    fn show(&self, value: &T) -> Vec<u8> {
        display(value)
    }
}

/// Any bytes.
pub struct Text;

impl Syntax for Text {
    fn describe(&self) -> String {
        "text".into()
    }
}

impl Kind<Vec<u8>> for Text {
    fn read(&self, text: &[u8], value: &mut Vec<u8>) -> Result<(), String> {
        *value = text.to_vec();
        Ok(())
    }

    fn show(&self, value: &Vec<u8>) -> Vec<u8> {
        value.clone()
    }
}

/// Text that may also be written as several words, without quotes.
pub struct Phrase;

impl Syntax for Phrase {
    fn describe(&self) -> String {
        Text.describe()
    }

    fn is_list(&self) -> bool {
        true
    }
}

impl Kind<Vec<u8>> for Phrase {
    fn read(&self, text: &[u8], value: &mut Vec<u8>) -> Result<(), String> {
        Text.read(text, value)
    }

    fn show(&self, value: &Vec<u8>) -> Vec<u8> {
        Text.show(value)
    }
}

/// An IP address or a host name, or nothing. It goes into replies that clients split into words.
pub struct Host;

pub fn parse_host(text: &[u8]) -> Option<String> {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b".:-_".contains(byte);
    let is_host = text.len() <= 255 && text.iter().all(is_allowed);
    is_host.then(|| String::from_utf8_lossy(text).into_owned())
}

impl Syntax for Host {
    fn describe(&self) -> String {
        "IP address, host name".into()
    }
}

impl Kind<String> for Host {
    fn read(&self, text: &[u8], value: &mut String) -> Result<(), String> {
        *value = parse_host(text).ok_or("argument must be an IP address or a host name")?;
        Ok(())
    }

    fn show(&self, value: &String) -> Vec<u8> {
        display(value)
    }
}

/// A file's permissions.
pub struct Mode;

impl Syntax for Mode {
    fn describe(&self) -> String {
        "0 to 777, in octal".into()
    }
}

impl Kind<u32> for Mode {
    fn read(&self, text: &[u8], value: &mut u32) -> Result<(), String> {
        let mode = str::from_utf8(text).ok().and_then(|text| u32::from_str_radix(text, 8).ok());
        *value = mode.filter(|&mode| mode <= 0o777).ok_or("argument must be 0 to 777, in octal")?;
        Ok(())
    }

    fn show(&self, value: &u32) -> Vec<u8> {
        display(format_args!("{value:o}"))
    }
}

/// A path as it was written, or the empty string for `None`.
pub struct File;

impl Syntax for File {
    fn describe(&self) -> String {
        "path".into()
    }

    fn completion(&self) -> Completion {
        Completion::Path
    }
}

impl Kind<Option<PathBuf>> for File {
    fn read(&self, text: &[u8], value: &mut Option<PathBuf>) -> Result<(), String> {
        *value = (!text.is_empty()).then(|| OsStr::from_bytes(text).into());
        Ok(())
    }

    fn show(&self, value: &Option<PathBuf>) -> Vec<u8> {
        value.as_ref().map(|path| Directory.show(path)).unwrap_or_default()
    }
}

/// An absolute path. A relative one starts from the previous value, as `cd` does.
pub struct Directory;

impl Syntax for Directory {
    fn describe(&self) -> String {
        "path".into()
    }

    fn completion(&self) -> Completion {
        Completion::Path
    }
}

impl Kind<PathBuf> for Directory {
    fn read(&self, text: &[u8], value: &mut PathBuf) -> Result<(), String> {
        *value = value.join(OsStr::from_bytes(text)).components().collect();
        Ok(())
    }

    fn show(&self, value: &PathBuf) -> Vec<u8> {
        value.as_os_str().as_bytes().to_vec()
    }
}
