//! The types of settings that are more than a number or a string.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, Instant};

use log::LevelFilter;
use strum::{Display, VariantArray};

use super::kinds::{Kind, MB, Syntax, display, parse_memory};

/// An amount of memory, which may be relative to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Bytes(u64),
    /// At most 100.
    Percent(u8),
}

impl Amount {
    /// Rounds up, so that a small share does not become the 0 that means no limit.
    pub fn of(self, whole: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => {
                (u128::from(whole) * u128::from(percent)).div_ceil(100) as u64
            }
        }
    }
}

/// A `loglevel`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
    Nothing,
}

impl LogLevel {
    pub fn filter(self) -> LevelFilter {
        match self {
            Self::Debug => LevelFilter::Trace,
            Self::Verbose => LevelFilter::Debug,
            Self::Notice => LevelFilter::Info,
            Self::Warning => LevelFilter::Warn,
            Self::Nothing => LevelFilter::Off,
        }
    }
}

/// One address of `bind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BindAddress {
    pub ip: IpAddr,
    /// Whether the server starts even if the machine does not have this address.
    pub optional: bool,
}

impl BindAddress {
    pub(super) fn loopback() -> Vec<Self> {
        vec![
            Self { ip: Ipv4Addr::LOCALHOST.into(), optional: false },
            Self { ip: Ipv6Addr::LOCALHOST.into(), optional: true },
        ]
    }

    fn parse(word: &[u8]) -> Option<Self> {
        let address = word.strip_prefix(b"-");
        let ip = match &address.unwrap_or(word).to_ascii_lowercase()[..] {
            b"*" => Ipv4Addr::UNSPECIFIED.into(),
            b"::*" => Ipv6Addr::UNSPECIFIED.into(),
            b"localhost" => Ipv4Addr::LOCALHOST.into(),
            other => str::from_utf8(other).ok()?.parse().ok()?,
        };
        Some(Self { ip, optional: address.is_some() })
    }
}

impl fmt::Display for BindAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.optional { "-" } else { "" }, self.ip)
    }
}

pub struct Addresses;

impl Addresses {
    const MAX: usize = 16;
}

impl Syntax for Addresses {
    fn describe(&self) -> String {
        format!("up to {} IP addresses", Self::MAX)
    }

    fn is_list(&self) -> bool {
        true
    }
}

impl Kind<Vec<BindAddress>> for Addresses {
    fn read(&self, text: &[u8], addresses: &mut Vec<BindAddress>) -> Result<(), String> {
        addresses.clear();
        for (index, word) in words(text).enumerate() {
            if index == Self::MAX {
                return Err("Too many bind addresses specified.".into());
            }
            let address = BindAddress::parse(word).ok_or_else(|| {
                format!("address {} must be an IP address, *, ::* or localhost", index + 1)
            })?;
            match addresses.iter_mut().find(|earlier| earlier.ip == address.ip) {
                Some(earlier) => earlier.optional &= address.optional,
                None => addresses.push(address),
            }
        }
        Ok(())
    }

    fn show(&self, addresses: &Vec<BindAddress>) -> Vec<u8> {
        display(addresses.iter().map(BindAddress::to_string).collect::<Vec<_>>().join(" "))
    }
}

/// When a client that does not read its replies is closed. A limit of 0 is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimit {
    /// Unread bytes that close the client at once.
    pub hard: u64,
    /// Unread bytes that close it after `soft_seconds`.
    pub soft: u64,
    pub soft_seconds: u64,
}

/// Times how long a reader has been over the soft part of an [`OutputLimit`].
#[derive(Clone, Copy, Default)]
pub struct SoftLimitTimer(Option<Instant>);

impl SoftLimitTimer {
    /// Notes whether the reader is over the limit now, and if so returns for how long it has been.
    #[inline]
    pub fn time_over(&mut self, is_over: bool) -> Option<Duration> {
        self.0 = is_over.then(|| self.0.unwrap_or_else(Instant::now));
        self.0.map(|since| since.elapsed())
    }
}

impl OutputLimit {
    fn parse(hard: &[u8], soft: &[u8], seconds: &[u8]) -> Option<Self> {
        let soft_seconds = u32::try_from(proto::parse_i64(seconds)?).ok()?.into();
        Some(Self { hard: parse_memory(hard)?, soft: parse_memory(soft)?, soft_seconds })
    }
}

impl fmt::Display for OutputLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.hard, self.soft, self.soft_seconds)
    }
}

/// `client-output-buffer-limit`, for each class of client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

impl Default for OutputLimits {
    fn default() -> Self {
        Self {
            normal: OutputLimit { hard: 0, soft: 0, soft_seconds: 0 },
            replica: OutputLimit { hard: 256 * MB, soft: 64 * MB, soft_seconds: 60 },
            pubsub: OutputLimit { hard: 32 * MB, soft: 8 * MB, soft_seconds: 60 },
        }
    }
}

/// Output limits. Classes that a value does not name keep theirs.
pub struct PerClientClass;

impl Syntax for PerClientClass {
    fn describe(&self) -> String {
        "normal, replica or pubsub, then hard size, soft size, seconds".into()
    }

    fn is_list(&self) -> bool {
        true
    }

    fn is_size(&self, word: usize) -> bool {
        matches!(word % 4, 1 | 2)
    }
}

impl Kind<OutputLimits> for PerClientClass {
    fn read(&self, text: &[u8], limits: &mut OutputLimits) -> Result<(), String> {
        let mut words = words(text);
        while let Some(class) = words.next() {
            let (Some(hard), Some(soft), Some(seconds)) =
                (words.next(), words.next(), words.next())
            else {
                return Err("Wrong number of arguments in buffer limit configuration.".into());
            };
            let limit = match &class.to_ascii_lowercase()[..] {
                b"normal" => &mut limits.normal,
                b"replica" | b"slave" => &mut limits.replica,
                b"pubsub" => &mut limits.pubsub,
                _ => {
                    return Err(
                        "Invalid client class specified in buffer limit configuration.".into()
                    );
                }
            };
            *limit = OutputLimit::parse(hard, soft, seconds).ok_or(
                "Error in hard, soft or soft_seconds setting in buffer limit configuration.",
            )?;
        }
        Ok(())
    }

    fn show(&self, OutputLimits { normal, replica, pubsub }: &OutputLimits) -> Vec<u8> {
        display(format_args!("normal {normal} slave {replica} pubsub {pubsub}"))
    }
}

pub struct Percentiles;

impl Percentiles {
    const MAX: usize = 100;
}

impl Syntax for Percentiles {
    fn describe(&self) -> String {
        format!("up to {} numbers from 0 to 100", Self::MAX)
    }

    fn is_list(&self) -> bool {
        true
    }
}

impl Kind<Vec<f64>> for Percentiles {
    fn read(&self, text: &[u8], percentiles: &mut Vec<f64>) -> Result<(), String> {
        let numbers = words(text).map(|word| str::from_utf8(word).ok()?.parse().ok());
        *percentiles = (numbers.take(Self::MAX + 1).collect::<Option<Vec<_>>>())
            .filter(|numbers| numbers.len() <= Self::MAX)
            .ok_or("Invalid latency-tracking-info-percentiles parameters")?;
        if !percentiles.iter().all(|percentile| (0.0..=100.0).contains(percentile)) {
            return Err(
                "latency-tracking-info-percentiles parameters should sit between [0.0,100.0]"
                    .into(),
            );
        }
        Ok(())
    }

    fn show(&self, percentiles: &Vec<f64>) -> Vec<u8> {
        display(percentiles.iter().map(f64::to_string).collect::<Vec<_>>().join(" "))
    }
}

pub(super) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}
