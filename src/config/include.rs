//! Finds the files that an `include` names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use proto::glob;

/// The files that match `pattern`, sorted. A relative pattern starts from `dir`, as in Redis, or,
/// if it finds nothing there, from the directory of the file that holds the `include`.
///
/// Wildcards may match nothing. A plain path is returned even if it is missing, for the caller to
/// fail on.
pub fn find(pattern: &Path, dir: &Path, including: Option<&Path>) -> io::Result<Vec<PathBuf>> {
    for base in [Some(dir), including.and_then(Path::parent)].into_iter().flatten() {
        let found = expand(base, pattern)?;
        if !found.is_empty() {
            return Ok(found);
        }
    }
    Ok(if has_wildcard(pattern.as_os_str()) { Vec::new() } else { vec![dir.join(pattern)] })
}

fn expand(base: &Path, pattern: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = vec![base.to_owned()];
    for part in pattern {
        if has_wildcard(part) {
            let directories = paths.iter().filter(|path| path.is_dir());
            let children = directories.map(|directory| matching_children(directory, part));
            paths = children.collect::<io::Result<Vec<_>>>()?.concat();
        } else {
            paths.iter_mut().for_each(|path| path.push(part));
        }
    }
    paths.retain(|path| path.exists() && !path.is_dir());
    paths.sort();
    Ok(paths)
}

/// As in a shell, hidden files match only a pattern that starts with a dot.
fn matching_children(directory: &Path, pattern: &OsStr) -> io::Result<Vec<PathBuf>> {
    let is_hidden = |name: &OsStr| name.as_bytes().starts_with(b".");
    let mut children = Vec::new();
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        if is_hidden(&name) == is_hidden(pattern)
            && glob::matches(pattern.as_bytes(), name.as_bytes())
        {
            children.push(directory.join(name));
        }
    }
    Ok(children)
}

fn has_wildcard(text: &OsStr) -> bool {
    text.as_bytes().iter().any(|byte| b"*?[".contains(byte))
}
