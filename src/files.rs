//! Replacing a file so that a crash or a full disk leaves either the old one or the new one.

use std::fs::{self, File};
use std::io;
use std::path::Path;

const TEMPORARY_PREFIX: &str = "temp-slotcache-";

/// `fill` writes the new file, which only its owner can read unless `fill` says otherwise.
pub fn replace(target: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let directory = target.parent().unwrap_or(target);
    let new = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(directory)?;
    // Where there are no locks, nothing is taken for abandoned either.
    let _ = new.as_file().try_lock();
    fill(new.as_file())?;
    new.as_file().sync_all()?;
    new.persist(target)?;
    File::open(directory)?.sync_all()
}

/// Removes what a process that was killed in [`replace`] has left in `directory`.
pub fn remove_abandoned(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX)
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
