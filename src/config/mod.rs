//! The server's settings: the config file, the environment, the flags and `CONFIG`.
//!
//! `table` declares every directive once, and everything else reads that table. A [`Config`] is a
//! plain value that has passed every check; a change makes a new one, which is why `CONFIG SET` is
//! all or nothing.
//!
//! Whatever its source, a setting is a [`Key`] and a value as text. Settings are applied in order,
//! and rules that span several of them are checked only on the result.

mod advice;
mod budget;
mod cgroup;
mod cluster;
mod command;
mod directive;
mod durability;
mod environment;
mod error;
mod flags;
mod ignored;
mod include;
mod key;
mod kinds;
mod load;
pub mod logging;
mod machine;
mod notifications;
pub mod oom_score;
mod open_files;
mod process;
mod reference;
mod reload;
mod renames;
mod rewrite;
mod secrets;
mod shared;
mod surroundings;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod title;
mod tls;
mod topology;
mod users;
mod values;
mod warnings;

pub use self::shared::{ConfigView, SharedConfig};
pub use self::values::SoftLimitTimer;
pub use cluster::{SlotMetrics, spell_slots};
pub use durability::{DisklessLoad, Master, ShutdownTerms, SyncPolicy, is_file_name};
pub use environment::{Environment, is_secret_variable};
pub use error::{Error, printable_path};
use key::Key;
pub use kinds::{Completion, parse_host, parse_memory};
pub use process::OomAdjustment;
pub use reference::{Flag, flags, help};
pub use reload::Reloaded;
use secrets::Secret;
pub use secrets::is_secret_directive;
pub use table::Config;
pub use topology::{EndpointType, parse_slots};
pub use values::{BindAddress, LogLevel, OutputLimit, OutputLimits};

/// The value that takes away a shard's own setting.
const INHERIT: &[u8] = b"default";

/// Settings that are valid one by one but cannot be run, and the one to blame.
struct Conflict {
    key: Key,
    reason: String,
}

impl Config {
    /// The Redis directives that were given and have no effect, in alphabetical order.
    pub fn ignored(&self) -> Vec<&str> {
        let has_no_effect =
            |name: &&str| matches!(Key::known(name), Key::Ignored(row) if row.takes_any_value());
        self.ignored.keys().copied().filter(has_no_effect).collect()
    }

    fn set(&mut self, key: Key, text: &[u8]) -> Result<(), String> {
        match key {
            Key::Server(directive) => self.set_server(directive, text)?,
            Key::Shard(shard, directive, _) if text.eq_ignore_ascii_case(INHERIT) => {
                self.own.remove(&(shard, directive.name()));
            }
            Key::Shard(shard, directive, field) => {
                let mut settings = self.inherited;
                (field.set)(&mut settings, text)?;
                self.own.insert((shard, directive.name()), (field.get)(&settings));
            }
            Key::Claim(shard, directive) => self.set_claim(shard, directive, text)?,
            Key::Ignored(ignored) => {
                self.ignored.insert(ignored.name(), ignored.read(text)?);
            }
        }
        Ok(())
    }

    /// The text that [`Self::set`] takes to give `key` its present value.
    fn declared(&self, key: Key) -> Vec<u8> {
        match key {
            Key::Server(directive) => (directive.field.get)(self),
            Key::Shard(shard, directive, _) => {
                self.own.get(&(shard, directive.name())).map_or(INHERIT, Vec::as_slice).to_vec()
            }
            Key::Claim(shard, directive) => {
                self.own.get(&(shard, directive.name)).cloned().unwrap_or_default()
            }
            Key::Ignored(ignored) => {
                self.ignored.get(ignored.name()).cloned().unwrap_or_else(|| ignored.default.into())
            }
        }
    }

    /// What a config file has to say for that. A password from a file of its own is not repeated.
    fn stated(&self, key: Key) -> Vec<u8> {
        match Secret::given_by(key) {
            Some(secret) if self.has_file(secret) => Vec::new(),
            _ => self.declared(key),
        }
    }

    /// The keys that are set differently in `other`.
    fn differences(&self, other: &Self) -> Vec<Key> {
        Key::all().filter(|key| self.stated(*key) != other.stated(*key)).collect()
    }

    /// Whether `key` is a shard's and that shard has no value of its own.
    fn inherits(&self, key: Key) -> bool {
        let (shard, names) = key.identity();
        shard.is_some_and(|shard| !self.own.contains_key(&(shard, directive::first_name(names))))
    }

    /// Each shard's settings before the total is shared out: only own limits are filled in.
    fn own_settings(&self) -> Vec<shard::Settings> {
        let mut shards = vec![self.inherited; self.shards];
        if self.own.is_empty() {
            return shards;
        }
        for key in Key::per_shard(0..self.shards) {
            if let Key::Shard(shard, directive, field) = key
                && let Some(text) = self.own.get(&(shard, directive.name()))
            {
                (field.set)(&mut shards[shard], text).expect("checked when it was set");
            }
        }
        shards
    }

    fn check(&self) -> Result<(), Conflict> {
        if let Some(((shard, name), _)) = self.own.range((self.shards, "")..).next() {
            let key = Key::known(&format!("shard.{shard}.{name}"));
            return Err(Conflict { key, reason: self.no_such_shard(*shard) });
        }
        if self.cluster_enabled && self.master.is_some() {
            let reason = "a cluster cannot be a replica".into();
            return Err(Conflict { key: Key::known("replicaof"), reason });
        }
        self.check_topology()?;
        self.check_budgets()
    }

    fn no_such_shard(&self, shard: usize) -> String {
        format!("there is no shard {shard}: the shards are numbered 0 to {}", self.shards - 1)
    }
}
