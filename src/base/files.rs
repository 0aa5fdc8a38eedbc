//! Changing files so that a crash or a full disk leaves either the old state or the new one.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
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
    sync_directory(directory)
}

/// Removes a file so that no crash brings it back.
pub fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)?;
    sync_directory(path.parent().unwrap_or(path))
}

/// Creates a directory, unless it is there, so that no crash takes it away with its files.
pub fn create_directory(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    sync_directory(path.parent().unwrap_or(path))
}

/// Removes what a process that was killed in [`replace`] has left in `directory`.
pub fn remove_abandoned(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX)
            && !is_in_use(&entry.path())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Whether a server has locked the file to write to it. If that cannot be told, one may have.
pub fn is_in_use(path: &Path) -> bool {
    !File::open(path).is_ok_and(|file| file.try_lock().is_ok())
}

/// Some network and FUSE file systems cannot sync a directory, and then there is no more to do.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    match File::open(directory)?.sync_all() {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}
