//! `rename-command`.

use proto::words;

use super::kinds::{Kind, Syntax};
use super::{Key, syntax};
use crate::catalog::Renames;

pub fn key() -> Key {
    Key::known("rename-command")
}

/// Pairs of a command and its new name. The words are quoted, since a name may be empty.
pub struct RenamePairs;

impl Syntax for RenamePairs {
    fn describe(&self) -> String {
        "command, new name".into()
    }

    fn is_list(&self) -> bool {
        true
    }
}

impl Kind<Renames> for RenamePairs {
    fn read(&self, text: &[u8], renames: &mut Renames) -> Result<(), String> {
        let words = words::split(text).map_err(|error| error.to_string())?;
        let (pairs, []) = words.as_chunks() else {
            return Err("takes a command and its new name, or \"\" to disable it".into());
        };
        *renames = Renames::default();
        Ok(pairs.iter().try_for_each(|[command, name]| renames.add(command, name))?)
    }

    fn show(&self, renames: &Renames) -> Vec<u8> {
        Vec::from_iter(pairs(renames)).join(" ").into_bytes()
    }
}

/// Each as it is written after the directive's name.
pub fn pairs(renames: &Renames) -> impl Iterator<Item = String> {
    renames.iter().map(|(command, name)| format!("{command} {}", syntax::word(name)))
}

/// The words of a statement, as [`RenamePairs`] reads them.
pub fn quoted(words: &[Vec<u8>]) -> Vec<u8> {
    match words {
        // One flag or variable may hold them all.
        [all] => all.clone(),
        _ => Vec::from_iter(words.iter().map(|word| syntax::word(word))).join(" ").into_bytes(),
    }
}
