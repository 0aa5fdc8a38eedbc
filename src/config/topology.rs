//! Which keys and which port each shard has.

use std::ops::RangeInclusive;

use proto::{SLOT_COUNT, parse_i64};
use shard::{Claim, Layout, LayoutError};
use strum::{Display, VariantArray};

use super::values::words;
use super::{Config, Conflict, Key};

/// `cluster-preferred-endpoint-type`.
#[derive(Clone, Copy, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum EndpointType {
    Ip,
    Hostname,
    /// Clients keep the host that they already use.
    UnknownEndpoint,
}

/// A directive that exists only as `shard.N.<name>`. Its value is a list of words.
pub struct ClaimDirective {
    pub name: &'static str,
    pub value: &'static str,
    pub doc: &'static str,
    pub read: fn(&[u8]) -> Result<Claim, String>,
}

pub static CLAIMS: [&ClaimDirective; 4] = [&NAME, &PREFIXES, &DATABASES, &SLOTS];

const MAX_NAME_BYTES: usize = 32;

/// A name claims no keys. It goes into `INFO` lines and metrics, and must not look like a number.
static NAME: ClaimDirective = ClaimDirective {
    name: "name",
    value: "a letter, then letters, digits, `_`, `-` and `.`",
    doc: "What reports call the shard. It can stand for the number in `SHARD` commands.",
    read: |text| {
        if [&b"all"[..], b"total"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
            return Err("that name stands for all the shards".into());
        }
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
        let is_name = text.first().is_none_or(u8::is_ascii_alphabetic) && text.iter().all(is_plain);
        (is_name && text.len() <= MAX_NAME_BYTES).then_some(Claim::Share).ok_or_else(|| {
            format!(
                "argument must be a letter, then letters, digits, '_', '-' and '.', up to \
                 {MAX_NAME_BYTES} in all"
            )
        })
    },
};

static PREFIXES: ClaimDirective = ClaimDirective {
    name: "prefixes",
    value: "key prefixes",
    doc: "Reserve the shard for keys that start with any of these. A trailing * means the same.",
    read: |text| words(text).map(prefix).collect::<Result<_, _>>().map(Claim::Prefixes),
};

static DATABASES: ClaimDirective = ClaimDirective {
    name: "databases",
    value: "database numbers",
    doc: "Reserve the shard for all the keys of these databases.",
    read: |text| {
        let numbers =
            words(text).map(|word| parse_i64(word)?.try_into().ok()).collect::<Option<_>>();
        numbers.map(Claim::Databases).ok_or("argument must be numbers of databases".into())
    },
};

pub(super) static SLOTS: ClaimDirective = ClaimDirective {
    name: "slots",
    value: "slots and ranges, as in 0-99 500",
    doc: "The shard's hash slots, in place of an even share.",
    read: |text| {
        let ranges = words(text).map(parse_slots).collect::<Option<_>>();
        ranges.map(Claim::Slots).ok_or_else(|| {
            format!("argument must be slots from 0 to {} or ranges such as 0-99", SLOT_COUNT - 1)
        })
    },
};

fn prefix(word: &[u8]) -> Result<Vec<u8>, String> {
    match word.strip_suffix(b"*").unwrap_or(word) {
        [] => Err("'*' would reserve every key".into()),
        prefix => Ok(prefix.to_vec()),
    }
}

/// Such as `5` or `0-99`.
pub fn parse_slots(word: &[u8]) -> Option<RangeInclusive<usize>> {
    let slot = |text| usize::try_from(parse_i64(text)?).ok().filter(|&slot| slot < SLOT_COUNT);
    let mut ends = word.splitn(2, |&byte| byte == b'-');
    let first = slot(ends.next()?)?;
    Some(first..=ends.next().map_or(Some(first), slot)?).filter(|range| !range.is_empty())
}

impl Config {
    pub fn layout(&self) -> Layout {
        self.try_layout().unwrap_or_else(|_| unreachable!("checked when it was loaded"))
    }

    pub fn shard_name(&self, shard: usize) -> Option<&str> {
        str::from_utf8(self.own.get(&(shard, NAME.name))?).ok()
    }

    /// The shard with this number or name.
    pub fn find_shard(&self, word: &[u8]) -> Option<usize> {
        let named =
            || (0..self.shards).find(|&n| self.shard_name(n).map(str::as_bytes) == Some(word));
        let number = parse_i64(word).and_then(|number| usize::try_from(number).ok());
        number.filter(|&number| number < self.shards).or_else(named)
    }

    /// The prefixes that a shard is reserved for, separated by spaces.
    pub fn prefixes(&self, shard: usize) -> Option<&[u8]> {
        self.own.get(&(shard, PREFIXES.name)).map(Vec::as_slice)
    }

    /// The databases that a shard is reserved for, separated by spaces.
    pub fn reserved_databases(&self, shard: usize) -> Option<&[u8]> {
        self.own.get(&(shard, DATABASES.name)).map(Vec::as_slice)
    }

    /// Whether both give the same keys to the same shards.
    pub fn has_layout_of(&self, other: &Self) -> bool {
        self.shards == other.shards
            && (0..self.shards).all(|shard| self.claim(shard).ok() == other.claim(shard).ok())
    }

    /// The port that is a shard's own, if shards have ports.
    pub fn shard_port(&self, shard: usize) -> Option<u16> {
        let first = if self.cluster_enabled { self.port } else { self.shard_base_port };
        (first != 0).then(|| first + shard as u16)
    }

    /// The port that cluster clients are sent to for a shard.
    pub fn announced_port(&self, shard: usize) -> u16 {
        let first = self.cluster_announce_port;
        (if first == 0 { self.port } else { first }) + shard as u16
    }

    /// As `HELLO` and `INFO` name it.
    pub fn mode(&self) -> &'static str {
        if self.cluster_enabled { "cluster" } else { "standalone" }
    }

    pub(super) fn set_claim(
        &mut self,
        shard: usize,
        directive: &ClaimDirective,
        text: &[u8],
    ) -> Result<(), String> {
        (directive.read)(text)?;
        match words(text).collect::<Vec<_>>().join(&b' ') {
            text if text.is_empty() => self.own.remove(&(shard, directive.name)),
            text => self.own.insert((shard, directive.name), text),
        };
        Ok(())
    }

    pub(super) fn check_topology(&self) -> Result<(), Conflict> {
        self.check_ports()?;
        for (shard, name) in (0..self.shards).filter_map(|n| Some((n, self.shard_name(n)?))) {
            if let Some(first) = self.find_shard(name.as_bytes()).filter(|&first| first != shard) {
                let reason = format!("shard {first} has that name already");
                return Err(Conflict { key: Key::Claim(shard, &NAME), reason });
            }
        }
        self.try_layout().map(drop)
    }

    fn check_ports(&self) -> Result<(), Conflict> {
        let refuse = |name, reason| Err(Conflict { key: Key::known(name), reason });
        let (port, base, shards) = (self.port, self.shard_base_port, self.shards);
        let runs = match self.cluster_enabled {
            true if port == 0 => return refuse("port", "cluster mode needs a TCP port".into()),
            true if base != 0 => {
                let reason = "in cluster mode the shards' ports start at 'port'";
                return refuse("shard-base-port", reason.into());
            }
            true => &[("port", port), ("cluster-announce-port", self.cluster_announce_port)][..],
            false => &[("shard-base-port", base)],
        };
        for &(name, first) in runs {
            let last = usize::from(first) + shards - 1;
            if last > u16::MAX.into() {
                return refuse(name, format!("{shards} shards would need ports up to {last}"));
            }
        }
        let mut taken = (0..shards).filter_map(|shard| self.shard_port(shard)).chain([port]);
        if self.metrics_port != 0 && taken.any(|port| port == self.metrics_port) {
            return refuse("metrics-port", format!("clients already use {}", self.metrics_port));
        }
        match port.checked_sub(base).map(usize::from) {
            Some(shard) if base != 0 && shard < shards => refuse(
                "shard-base-port",
                format!("shard {shard} would get {port}, which is 'port'; move one, or set port 0"),
            ),
            _ => Ok(()),
        }
    }

    fn try_layout(&self) -> Result<Layout, Conflict> {
        let claims = (0..self.shards).map(|shard| self.claim(shard));
        let mut claims = claims.collect::<Result<Vec<_>, _>>()?;
        // A node of a cluster may have no slots.
        if self.cluster_enabled && claims.iter().any(|claim| *claim != Claim::Share) {
            let unnamed = claims.iter_mut().filter(|claim| **claim == Claim::Share);
            unnamed.for_each(|claim| *claim = Claim::Slots(Vec::new()));
        }
        let databases = if self.cluster_enabled { 1 } else { self.databases };
        Layout::new(&claims, databases).map_err(|error| {
            let last_with_slots =
                (0..self.shards).rfind(|&n| self.own.contains_key(&(n, SLOTS.name)));
            let key = match error {
                LayoutError::AllReserved => Key::Claim(self.shards - 1, &PREFIXES),
                LayoutError::Overlap { second, .. } => Key::Claim(second.into(), &SLOTS),
                LayoutError::NoDatabase { shard, .. } => Key::Claim(shard, &DATABASES),
                _ => Key::Claim(last_with_slots.unwrap_or_default(), &SLOTS),
            };
            Conflict { key, reason: error.to_string() }
        })
    }

    fn claim(&self, shard: usize) -> Result<Claim, Conflict> {
        let read = |of: &'static ClaimDirective| {
            Some((of, (of.read)(self.own.get(&(shard, of.name))?).ok()?))
        };
        let mut given = CLAIMS.into_iter().filter_map(read).filter(|(_, it)| *it != Claim::Share);
        let Some((first, claim)) = given.next() else { return Ok(Claim::Share) };
        let reason = match given.next() {
            _ if self.cluster_enabled && !matches!(claim, Claim::Slots(_)) => {
                "cluster clients route by slot alone; use hash tags and shard.N.slots instead"
                    .into()
            }
            Some((second, _)) => {
                format!("a shard that is reserved by {} takes no {}", first.name, second.name)
            }
            None => return Ok(claim),
        };
        Err(Conflict { key: Key::Claim(shard, first), reason })
    }
}
