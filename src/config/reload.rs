//! Loading the settings again while the server runs.

use std::ffi::OsString;
use std::io;

use super::flags::Flags;
use super::machine::Machine;
use super::{Config, Conflict, Error, Key};

/// The outcome of a reload. It names directives and never their values, which may be secret.
pub struct Reloaded {
    pub config: Config,
    pub changed: Vec<String>,
    /// These differ in the file, and have kept their values.
    pub need_restart: Vec<String>,
}

impl Config {
    /// Reads `args`, which the server was started with, and their files afresh.
    pub fn load_again(&self, args: &[OsString]) -> Result<Self, Error> {
        if Flags::parse(args).is_ok_and(|flags| flags.read_stdin || flags.file.is_none()) {
            return Err(Error::NothingToReload);
        }
        // The cgroup's limit may have moved. The process has changed directory.
        let memory = Machine::detect().map_or(self.machine.memory, |machine| machine.memory);
        Self::load_on(Machine { memory, ..self.machine.clone() }, args, io::empty())
    }

    /// `wanted`, except in what cannot change while the server runs.
    pub fn reloaded(&self, mut wanted: Self) -> Result<Reloaded, Error> {
        let (fixed, changed): (Vec<_>, _) =
            self.differences(&wanted).into_iter().partition(|key| key.refusal().is_some());
        let kept = fixed.iter().try_for_each(|&key| {
            wanted.set(key, &self.declared(key)).map_err(|reason| Conflict { key, reason })
        });
        kept.and_then(|()| wanted.check()).map_err(|Conflict { key, reason }| {
            Error::NeedsRestart { name: key.to_string(), reason }
        })?;
        let names = |keys: Vec<Key>| keys.iter().map(Key::to_string).collect();
        Ok(Reloaded { config: wanted, changed: names(changed), need_restart: names(fixed) })
    }
}
