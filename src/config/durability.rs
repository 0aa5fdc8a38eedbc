//! The types of the settings for persistence and replication.

use std::fmt;

use shard::Role;
use shard::rdb::payload::is_newer_than_known;
use strum::{Display, VariantArray};

use super::Config;
use super::kinds::{Kind, Syntax, display, parse_host};
use super::values::words;

impl Config {
    /// Of every shard, while nothing is being loaded.
    pub fn role(&self) -> Role {
        if self.master.is_some() { Role::Replica } else { Role::Master }
    }

    /// An AOF makes a restart warm already.
    pub fn saves_at_stop(&self) -> bool {
        !self.save_rules.is_empty() || (self.warm_restart && !self.appendonly)
    }

    pub fn loads_rdb_version(&self, version: u16) -> bool {
        self.version_check == VersionCheck::Relaxed || !is_newer_than_known(version)
    }

    /// The port that a master lists this replica under.
    pub fn port_for_master(&self) -> u16 {
        match self.replica_announce_port {
            0 if self.tls_replication && self.tls_port != 0 => self.tls_port,
            0 => self.port,
            announced => announced,
        }
    }
}

/// `appendfsync`.
#[derive(Clone, Copy, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum SyncPolicy {
    Everysec,
    Always,
    No,
}

/// `rdb-version-check`.
#[derive(Clone, Copy, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum VersionCheck {
    Strict,
    Relaxed,
}

/// `repl-diskless-load`.
#[derive(Clone, Copy, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum DisklessLoad {
    Disabled,
    OnEmptyDb,
    Swapdb,
    Flushdb,
    /// Valkey's name for `flushdb`.
    FlushBeforeLoad,
}

/// How to stop: the options of `SHUTDOWN`, or those that the config gives a signal.
#[derive(Clone, Copy, Default)]
pub struct ShutdownTerms {
    /// Whether to save a snapshot. Otherwise [`Config::saves_at_stop`] decides.
    pub saves: Option<bool>,
    /// Without waiting for replicas.
    pub now: bool,
    /// Even if the files cannot be finished.
    pub force: bool,
}

pub struct ShutdownWords;

const SHUTDOWN_WORDS: &str = "default, save, nosave, now, force";

impl Syntax for ShutdownWords {
    fn describe(&self) -> String {
        format!("any of {SHUTDOWN_WORDS}")
    }

    fn is_list(&self) -> bool {
        true
    }
}

impl Kind<ShutdownTerms> for ShutdownWords {
    fn read(&self, text: &[u8], value: &mut ShutdownTerms) -> Result<(), String> {
        let unknown = || format!("argument(s) must be one of the following: {SHUTDOWN_WORDS}");
        let (text, mut terms) = (text.to_ascii_lowercase(), ShutdownTerms::default());
        words(&text).next().ok_or_else(unknown)?;
        for word in words(&text) {
            match (word, terms.saves) {
                (b"save", Some(false)) | (b"nosave", Some(true)) => {
                    return Err(
                        "shutdown options SAVE and NOSAVE can't be used simultaneously".into()
                    );
                }
                (b"save" | b"nosave", _) => terms.saves = Some(word == b"save"),
                (b"now", _) => terms.now = true,
                (b"force", _) => terms.force = true,
                (b"default", _) => {}
                _ => return Err(unknown()),
            }
        }
        *value = terms;
        Ok(())
    }

    fn show(&self, terms: &ShutdownTerms) -> Vec<u8> {
        let saves = terms.saves.map(|saves| if saves { "save" } else { "nosave" });
        let words = [saves, terms.now.then_some("now"), terms.force.then_some("force")];
        let words = Vec::from_iter(words.into_iter().flatten());
        if words.is_empty() { display("default") } else { display(words.join(" ")) }
    }
}

#[derive(Clone, Copy)]
pub struct SaveRule {
    pub seconds: u64,
    pub changes: u64,
}

impl SaveRule {
    pub(super) fn defaults() -> Vec<Self> {
        [(3600, 1), (300, 100), (60, 10_000)]
            .map(|(seconds, changes)| Self { seconds, changes })
            .into()
    }
}

pub struct SaveRules;

impl Syntax for SaveRules {
    fn describe(&self) -> String {
        "pairs of seconds and changes".into()
    }

    fn is_list(&self) -> bool {
        true
    }
}

impl Kind<Vec<SaveRule>> for SaveRules {
    fn read(&self, text: &[u8], rules: &mut Vec<SaveRule>) -> Result<(), String> {
        let number = |word: &[u8]| u64::try_from(proto::parse_i64(word)?).ok();
        let rule = |pair: &[&[u8]]| {
            let seconds = number(pair[0]).filter(|&seconds| seconds > 0)?;
            Some(SaveRule { seconds, changes: number(pair.get(1)?)? })
        };
        let read: Option<_> = Vec::from_iter(words(text)).chunks(2).map(rule).collect();
        *rules = read.ok_or("Invalid save parameters")?;
        Ok(())
    }

    fn show(&self, rules: &Vec<SaveRule>) -> Vec<u8> {
        let pairs = rules.iter().map(|rule| format!("{} {}", rule.seconds, rule.changes));
        display(Vec::from_iter(pairs).join(" "))
    }
}

/// The name of something directly in `dir`.
pub struct FileName;

impl Syntax for FileName {
    fn describe(&self) -> String {
        "file name".into()
    }
}

impl Kind<String> for FileName {
    fn read(&self, text: &[u8], value: &mut String) -> Result<(), String> {
        let name = str::from_utf8(text).ok().filter(|name| is_file_name(name));
        *value = name.ok_or("argument can't be a path, just a filename")?.into();
        Ok(())
    }

    fn show(&self, value: &String) -> Vec<u8> {
        display(value)
    }
}

pub fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(|c: char| c == '/' || c.is_control())
}

#[derive(Clone, PartialEq, Eq)]
pub struct Master {
    pub host: String,
    pub port: u16,
}

impl Master {
    /// `None` for `NO ONE`.
    pub fn parse(host: &[u8], port: &[u8]) -> Result<Option<Self>, String> {
        if host.eq_ignore_ascii_case(b"no") && port.eq_ignore_ascii_case(b"one") {
            return Ok(None);
        }
        let port = proto::parse_i64(port).and_then(|port| port.try_into().ok());
        let port = port.ok_or("Invalid master port")?;
        let host = parse_host(host).filter(|host| !host.is_empty()).ok_or("Invalid master host")?;
        Ok(Some(Self { host, port }))
    }
}

impl fmt::Display for Master {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub struct HostAndPort;

impl Syntax for HostAndPort {
    fn describe(&self) -> String {
        "host and port, no one".into()
    }

    fn is_list(&self) -> bool {
        true
    }
}

impl Kind<Option<Master>> for HostAndPort {
    fn read(&self, text: &[u8], master: &mut Option<Master>) -> Result<(), String> {
        *master = match Vec::from_iter(words(text))[..] {
            [] => None,
            [host, port] => Master::parse(host, port)?,
            _ => return Err("takes a host and a port".into()),
        };
        Ok(())
    }

    fn show(&self, master: &Option<Master>) -> Vec<u8> {
        master
            .iter()
            .flat_map(|master| display(format!("{} {}", master.host, master.port)))
            .collect()
    }
}
