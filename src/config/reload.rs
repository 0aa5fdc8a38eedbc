//! Following the files while the server runs.
//!
//! A config remembers what its files said when they were last read or written. A reload applies the
//! difference between that and what they say now, so whatever `CONFIG SET` and `ACL SETUSER` did to
//! other settings stands.

use std::path::PathBuf;
use std::sync::Arc;

use super::machine::Machine;
use super::secrets::concerns_secret;
use super::{Config, Conflict, Error, Key, printable_path};

/// The outcome of a reload. It names directives and never their values, which may be secret.
pub struct Reloaded {
    pub config: Config,
    pub changed: Vec<String>,
    /// These have changed in the file, and have kept their values.
    pub need_restart: Vec<String>,
}

impl Config {
    /// This config with what has changed in its files. Certificates are read again in any case.
    pub fn reloaded(&self) -> Result<Reloaded, Error> {
        let (before, mut after) = (self.on_disk(), self.load_again()?);
        let edited = before.differences(&after);
        if !edited.is_empty() {
            refuse_if_empty(self.file.clone())?;
        }
        if self.declared_users != after.declared_users {
            refuse_if_empty(
                self.aclfile.as_ref().map_or(self.file.clone(), |file| Some(self.dir.join(file))),
            )?;
        }
        let (fixed, mut live): (Vec<_>, Vec<_>) = edited
            .into_iter()
            .filter(|&key| self.declared(key) != after.declared(key) && !concerns_secret(key))
            .partition(|&key| self.refusal(key).is_some());

        let mut config = Self { machine: after.machine.clone(), ..self.clone() };
        let users_before = self.declared_users.with_fallback_password(&before.requirepass);
        config.users.follow_edit(&users_before, &after.users);
        config.declared_users = after.declared_users.clone();
        config.copy(&live, &after).map_err(misfit)?;
        live.extend(config.follow_secrets(before, &after));
        config.check().map_err(misfit)?;
        (config.tls, config.tls_client) = config.load_tls().map_err(misfit)?;
        // What was not applied stays a difference, which the next reload names again.
        after.copy(&fixed, before).map_err(misfit)?;
        config.remember(after);

        let names = |keys: Vec<Key>| Vec::from_iter(keys.iter().map(Key::to_string));
        let mut changed = names(Key::all().filter(|key| live.contains(key)).collect());
        changed.extend((config.users != self.users).then(|| "users".to_owned()));
        Ok(Reloaded { config, changed, need_restart: names(fixed) })
    }

    /// This config once it has been written to its file, which no reload must take for an edit.
    pub(super) fn rewritten(&self) -> Self {
        // The flags still override the file, and may no longer fit it.
        let written = self.load_again().unwrap_or_else(|_| self.clone());
        let mut config = self.clone();
        if self.aclfile.is_none() {
            config.declared_users = written.declared_users.clone();
        }
        config.remember(written);
        config
    }

    pub(super) fn remember(&mut self, on_disk: Self) {
        self.on_disk = Some(Arc::new(Self { on_disk: None, ..on_disk }));
    }

    fn on_disk(&self) -> &Self {
        self.on_disk.as_deref().unwrap_or(self)
    }

    fn load_again(&self) -> Result<Self, Error> {
        // A pipe would now read as empty, which is an edit that removes every setting.
        if self.file.as_ref().is_some_and(|file| file.exists() && !file.is_file()) {
            return Err(Error::NothingToReload);
        }
        // The limits may have moved. The process has changed directory, and this thread its CPUs.
        let now = Machine::detect().unwrap_or_else(|_| self.machine.clone());
        let machine =
            Machine { memory: now.memory, open_files: now.open_files, ..self.machine.clone() };
        Self::load_on(
            machine,
            &self.invocation.args,
            &self.invocation.environment,
            &self.invocation.input[..],
        )
    }

    fn copy(&mut self, keys: &[Key], from: &Self) -> Result<(), Conflict> {
        keys.iter().try_for_each(|&key| {
            self.set(key, &from.declared(key)).map_err(|reason| Conflict { key, reason })
        })
    }
}

/// A file that is being written, or whose disk was full, is not a wish to drop every password.
fn refuse_if_empty(file: Option<PathBuf>) -> Result<(), Error> {
    let empty = file.filter(|file| file.metadata().is_ok_and(|metadata| metadata.len() == 0));
    empty.map_or(Ok(()), |file| Err(Error::Emptied(printable_path(&file))))
}

fn misfit(Conflict { key, reason }: Conflict) -> Error {
    Error::Reload { name: key.to_string(), reason }
}
