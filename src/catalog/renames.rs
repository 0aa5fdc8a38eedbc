//! The names that `rename-command` gives commands, and takes from them.
//!
//! They hold only where a client or a script names a command. The request is then put under the
//! command's own name, so the log replays on any server, and a secret name shows nowhere.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use proto::{Args, Requests};

use super::absent::is_absent;
use super::registry::{CommandInfo, named};

static IN_EFFECT: OnceLock<Renames> = OnceLock::new();

/// New names in lower case, by their commands' own. An empty one disables its command.
#[derive(Clone, Default)]
pub struct Renames(BTreeMap<String, Vec<u8>>);

impl Renames {
    /// `command` may have been renamed before, and may be one of Redis's that is absent here.
    pub fn add(&mut self, command: &[u8], name: &[u8]) -> Result<(), &'static str> {
        let own_name = self.own_name(command).map(String::from);
        let own_name = own_name.unwrap_or_else(|| String::from_utf8_lossy(command).to_lowercase());
        if own_name.contains('|') || !(named(own_name.as_bytes()).is_some() || is_absent(&own_name))
        {
            return Err("No such command");
        }
        if name.eq_ignore_ascii_case(own_name.as_bytes()) {
            self.0.remove(&own_name);
            return Ok(());
        }
        // Even a name that was given up stays taken, since it is its command's in the log.
        if named(name).is_some() || self.own_name(name).is_some_and(|other| other != own_name) {
            return Err("Target command name already exists");
        }
        self.0.insert(own_name, name.to_ascii_lowercase());
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(command, name)| (command.as_str(), name.as_slice()))
    }

    /// Puts them into effect for good. That must happen before any request is looked up.
    pub fn install(&self) {
        if !self.0.is_empty() {
            IN_EFFECT.get_or_init(|| self.clone());
        }
    }

    fn own_name(&self, new_name: &[u8]) -> Option<&str> {
        let mut offered = self.iter().filter(|(_, name)| !name.is_empty());
        offered.find(|(_, name)| name.eq_ignore_ascii_case(new_name)).map(|(command, _)| command)
    }
}

/// The top-level command that clients call by this name.
pub fn offered_as(name: &[u8]) -> Option<&'static CommandInfo> {
    named(name).filter(|command| !is_renamed(command)).or_else(|| renamed_to(name))
}

pub(super) fn renamed_to(name: &[u8]) -> Option<&'static CommandInfo> {
    named(IN_EFFECT.get()?.own_name(name)?.as_bytes())
}

/// Whether clients cannot call it by its own name.
pub(super) fn is_renamed(command: &CommandInfo) -> bool {
    new_name(command).is_some()
}

pub fn is_disabled(command: &CommandInfo) -> bool {
    new_name(command).is_some_and(<[u8]>::is_empty)
}

fn new_name(command: &CommandInfo) -> Option<&'static [u8]> {
    IN_EFFECT.get()?.0.get(command.container_name()).map(Vec::as_slice)
}

/// A call of `command` as it would be without renaming. A copy, if it takes one, goes in `scratch`.
#[inline]
pub fn under_own_name<'a>(
    command: &CommandInfo,
    args: Args<'a>,
    scratch: &'a mut Option<Requests>,
) -> Args<'a> {
    if !is_renamed(command) {
        return args;
    }
    let (name, requests) =
        (command.container_name().to_uppercase(), scratch.insert(Requests::default()));
    let request = requests.push_words([name.as_bytes()].into_iter().chain(args.iter_from(1)));
    requests.get(request)
}
