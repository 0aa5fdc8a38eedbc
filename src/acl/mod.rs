//! Users, and what each may do.
//!
//! The users are part of the [`Config`](crate::config::Config), so a change to them reaches every
//! thread the way any setting does, and checking a command takes no lock.

mod clearance;
mod databases;
mod log;
mod request;
mod selector;
mod user;

use std::collections::BTreeMap;

pub use self::clearance::Clearance;
pub use self::log::{Log, Refusal};
pub use self::request::{Denial, key_accesses};
pub use self::selector::Selector;
pub use self::user::User;

pub const DEFAULT_USER: &str = "default";

#[derive(Clone, PartialEq)]
pub struct Users {
    /// Apart from the others, since most connections are this one's.
    default: User,
    named: BTreeMap<String, User>,
}

impl Default for Users {
    fn default() -> Self {
        Self { default: User::all_powerful(), named: BTreeMap::new() }
    }
}

impl Users {
    #[inline]
    pub fn default_user(&self) -> &User {
        &self.default
    }

    #[inline]
    pub fn get(&self, name: &str) -> Option<&User> {
        if name == DEFAULT_USER { Some(&self.default) } else { self.named.get(name) }
    }

    /// The user that a client names, and that name as text.
    pub fn find<'a>(&self, name: &'a [u8]) -> Option<(&'a str, &User)> {
        let name = str::from_utf8(name).ok()?;
        Some((name, self.get(name)?))
    }

    /// In order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &User)> {
        let named = self.named.iter().map(|(name, user)| (name.as_str(), user));
        named.chain([(DEFAULT_USER, &self.default)]).collect::<BTreeMap<_, _>>().into_iter()
    }

    /// The lines of an ACL file that holds these users.
    pub fn lines(&self) -> impl ExactSizeIterator<Item = Vec<u8>> {
        self.iter().map(|(name, user)| [b"user ", name.as_bytes(), b" ", &user.describe()].concat())
    }

    /// Applies all of `rules` or none, to a user who is created if need be or if `afresh`. A new
    /// user or selector starts with `all_channels` or with none.
    pub fn set(
        &mut self,
        name: &[u8],
        rules: &[&[u8]],
        all_channels: bool,
        afresh: bool,
    ) -> Result<(), String> {
        let name =
            str::from_utf8(name).ok().filter(|name| !name.is_empty() && !has_gap(name.as_bytes()));
        let name = name.ok_or("Usernames can't contain spaces or null characters")?;
        let existing = self.get(name).filter(|_| !afresh).cloned();
        let mut user = existing.unwrap_or_else(|| User::new(all_channels));
        user.apply_all(rules, all_channels)?;
        match name {
            DEFAULT_USER => self.default = user,
            _ => drop(self.named.insert(name.to_owned(), user)),
        }
        Ok(())
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        str::from_utf8(name).is_ok_and(|name| self.named.remove(name).is_some())
    }

    /// `requirepass`.
    pub fn require_password(&mut self, password: &[u8]) {
        self.default.set_only_password(password);
    }

    /// These users with `requirepass`, unless they give the default user a password themselves.
    /// Redis lets a `nopass` line cancel it, which nobody who set a password wants.
    pub fn with_fallback_password(&self, password: &[u8]) -> Self {
        let mut users = self.clone();
        if users.default.has_no_password() {
            users.require_password(password);
        }
        users
    }

    /// The users that [`with_fallback_password`](Self::with_fallback_password) turns into these.
    pub fn without_fallback_password(&self, password: &[u8]) -> Self {
        let mut users = self.clone();
        users.require_password(b"");
        if users.with_fallback_password(password) == *self { users } else { self.clone() }
    }

    /// Makes the changes that lead from `before` to `after`, and no others.
    pub fn follow_edit(&mut self, before: &Self, after: &Self) {
        self.default.follow_edit(&before.default, &after.default);
        self.named
            .retain(|name, _| after.named.contains_key(name) || !before.named.contains_key(name));
        for (name, new) in &after.named {
            match (before.named.get(name), self.named.get_mut(name)) {
                (Some(old), Some(user)) => user.follow_edit(old, new),
                (Some(old), None) if old == new => {}
                _ => drop(self.named.insert(name.clone(), new.clone())),
            }
        }
    }
}

/// Whether text could not be written as one word of an ACL file.
fn has_gap(text: &[u8]) -> bool {
    text.iter().any(|byte| byte.is_ascii_whitespace() || matches!(byte, 0 | 0x0b))
}
