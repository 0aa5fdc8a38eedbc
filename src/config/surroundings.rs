//! Whether this machine has the directories and addresses that a config names.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::Path;

use anyhow::{Context, ensure};
use nix::unistd::{AccessFlags, Group, access};

use super::{Config, printable_path};

impl Config {
    /// Fails on what would stop start-up, without creating anything.
    pub fn check_surroundings(&self) -> anyhow::Result<()> {
        require_directory(&self.dir).context("dir")?;
        for (name, file) in [("logfile", &self.logfile), ("unixsocket", &self.unixsocket)] {
            let Some(path) = file.as_ref().map(|file| self.dir.join(file)) else { continue };
            ensure!(!path.is_dir(), "{name}: {} is a directory", printable_path(&path));
            path.parent().map(require_directory).transpose().context(name)?;
        }
        let group = String::from_utf8_lossy(&self.unixsocket_group);
        ensure!(
            self.unixsocket.is_none() || group.is_empty() || Group::from_name(&group)?.is_some(),
            "unixsocketgroup: there is no group '{}'",
            group.escape_debug()
        );
        Ok(())
    }

    /// These need not stop a server: a socket unit may take their place.
    pub fn address_warnings(&self) -> impl Iterator<Item = String> {
        let is_foreign = |ip| {
            TcpListener::bind((ip, 0))
                .is_err_and(|error| error.kind() == ErrorKind::AddrNotAvailable)
        };
        let foreign = self.bind.iter().filter(move |bind| !bind.optional && is_foreign(bind.ip));
        foreign.map(|bind| format!("bind: this machine does not have the address {bind}"))
    }

    /// Otherwise that would come out only at the first save, as with a container's read-only root.
    pub(super) fn unwritable_dir_warning(&self) -> Option<String> {
        let error = access(&self.dir, AccessFlags::W_OK).err().filter(|_| self.dir.exists())?;
        (self.saves_at_stop() || self.appendonly).then(|| {
            let (dir, reason) = (printable_path(&self.dir), error.desc());
            format!("the keys cannot be saved in the dir {dir}: {reason}")
        })
    }
}

fn require_directory(path: &Path) -> anyhow::Result<()> {
    let shown = printable_path(path);
    let metadata = path.metadata().with_context(|| format!("cannot use {shown}"))?;
    ensure!(metadata.is_dir(), "{shown} is not a directory");
    Ok(())
}
