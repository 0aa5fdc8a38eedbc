//! `CONFIG GET` and `CONFIG SET`. For a client of a shard's own port, a directive with a per-shard
//! form means that of `own_shard`.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use proto::glob;

use super::budget::total_key;
use super::error::printable_name;
use super::kinds::display;
use super::open_files::maxclients_key;
use super::{Config, Conflict, Error, Key, renames};

impl Config {
    /// The names that match any of `patterns`, each once, with the values in effect.
    ///
    /// A shard's inherited settings match only patterns that start with `shard.`, so that `*`
    /// stays short and setting what it returns changes nothing.
    pub fn get(&self, patterns: &[&[u8]], own_shard: Option<usize>) -> Vec<(String, Vec<u8>)> {
        let keys = Key::global().chain(Key::per_shard(0..self.shards));
        let plain = |pattern: &&[u8]| Key::find(pattern).filter(|key| key.identity().0.is_none());
        // Clients mostly ask by name, which spares spelling out all the others.
        let keys = patterns
            .iter()
            .map(plain)
            .collect::<Option<Vec<_>>>()
            .unwrap_or_else(|| keys.collect());
        // The new names of commands are secrets, even from those who may run `CONFIG`.
        let hidden = renames::key();
        let names: Vec<_> = keys
            .into_iter()
            .filter(|key| *key != hidden)
            .flat_map(|key| key.names().map(move |name| (name, key)))
            .collect();
        let mut found = BTreeMap::new();
        for typed in patterns {
            let pattern = typed.to_ascii_lowercase();
            let wants_shards = pattern.starts_with(b"shard.");
            for (name, key) in &names {
                if (wants_shards || !self.inherits(*key))
                    && glob::matches(&pattern, name.as_bytes())
                {
                    // Clients look the answer up under the name they asked for.
                    let exact = pattern == name.as_bytes();
                    let spelling = || if exact { printable_name(typed) } else { name.clone() };
                    found.entry(name).or_insert_with(|| (spelling(), *key));
                }
            }
        }
        let shards = LazyCell::new(|| self.shard_settings());
        let value = |key| match key {
            Key::Shard(shard, _, field) => (field.get)(&shards[shard]),
            _ if key == total_key() => display(self.maxmemory()),
            _ if key == maxclients_key() => display(self.maxclients()),
            _ => self.declared(key),
        };
        found.into_values().map(|(name, key)| (name, value(key.seen_from(own_shard)))).collect()
    }

    /// This config with all of `changes`, which are pairs of a name and a value.
    pub fn with(
        &self,
        changes: &[(&[u8], &[u8])],
        own_shard: Option<usize>,
    ) -> Result<Self, Error> {
        let mut resolved: Vec<(Key, &[u8])> = Vec::new();
        for &(name, text) in changes {
            let key = Key::find(name).ok_or_else(|| Error::UnknownOption(printable_name(name)))?;
            let key = key.seen_from(own_shard);
            let refusal = match key {
                _ if let Some(reason) = self.refusal(key) => Some(reason.into()),
                _ if resolved.iter().any(|change| change.0 == key) => {
                    Some("duplicate parameter".into())
                }
                _ => None,
            };
            if let Some(reason) = refusal {
                return Err(Error::Set { name: printable_name(name), reason });
            }
            resolved.push((key, text));
        }
        self.changed(&resolved)
            .map_err(|Conflict { key, reason }| Error::Set { name: key.to_string(), reason })
    }

    fn changed(&self, changes: &[(Key, &[u8])]) -> Result<Self, Conflict> {
        let mut config = self.clone();
        for &(key, text) in changes {
            config.set(key, text).map_err(|reason| Conflict { key, reason })?;
        }
        if config.shards == self.shards {
            config.follow_shard_limits(self, changes)?;
        } else {
            config.check_open_files()?;
            config.check_leaving_nodes()?;
            if !changes.iter().any(|(key, _)| *key == total_key()) {
                config.keep_node_limits(self);
            }
        }
        config.check()?;
        let sets =
            |prefix: &str| changes.iter().any(|(key, _)| key.to_string().starts_with(prefix));
        if sets("requirepass") {
            config.users.require_password(&config.requirepass);
        }
        if sets("maxclients") {
            config.make_room_for_clients()?;
        }
        if sets("tls-") {
            (config.tls, config.tls_client) = config.load_tls()?;
        }
        Ok(config)
    }
}
