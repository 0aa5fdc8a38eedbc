//! One user: passwords and selectors.

use proto::Args;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::clearance::Clearance;
use super::request::Denial;
use super::selector::{SYNTAX, Selector};
use crate::catalog::CommandInfo;

#[derive(Clone, PartialEq)]
pub struct User {
    enabled: bool,
    no_password: bool,
    /// SHA-256 hashes, in lower-case hex.
    passwords: Vec<String>,
    /// Payloads are always checked; the flag is only kept to be shown.
    skips_sanitizing: bool,
    /// Never empty. The first holds the rules that are not in parentheses.
    selectors: Vec<Selector>,
}

impl User {
    pub(super) fn new(all_channels: bool) -> Self {
        Self {
            enabled: false,
            no_password: false,
            passwords: Vec::new(),
            skips_sanitizing: false,
            selectors: vec![Selector::new(all_channels)],
        }
    }

    pub(super) fn all_powerful() -> Self {
        Self {
            enabled: true,
            no_password: true,
            selectors: vec![Selector::everything()],
            ..Self::new(true)
        }
    }

    /// Whether a connection is this user without having to say so.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.enabled && self.no_password
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub fn has_no_password(&self) -> bool {
        self.no_password
    }

    #[inline]
    pub fn is_unrestricted(&self) -> bool {
        self.selectors[0].allows_everything()
    }

    /// Hashes are compared, in constant time, so nothing about a password shows in the timing.
    pub fn accepts(&self, password: &[u8]) -> bool {
        let guess = hash(password);
        let matches = self.passwords.iter().map(|known| known.as_bytes().ct_eq(guess.as_bytes()));
        self.enabled
            && (self.no_password || matches.fold(Choice::from(0), |any, this| any | this).into())
    }

    /// One selector must allow the command whole. If none does, the one that came closest says why.
    /// `db` is the database that is selected.
    pub fn check<'a>(
        &self,
        command: &CommandInfo,
        args: Args<'a>,
        db: usize,
    ) -> Result<(), Denial<'a>> {
        let mut closest = Denial::Command;
        for selector in &self.selectors {
            match selector.check(command, args, db) {
                Ok(()) => return Ok(()),
                Err(denial) => closest = closest.max(denial),
            }
        }
        Err(closest)
    }

    /// For a command that looks in every database, so that the selected one makes no difference.
    pub fn clearance(&self, command: &CommandInfo, args: Args) -> Clearance<'_> {
        Clearance(self.selectors.iter().filter(|it| it.check(command, args, 0).is_ok()).collect())
    }

    pub fn may_listen(&self, name: &[u8], is_pattern: bool) -> bool {
        self.selectors.iter().any(|selector| selector.allows_channel(name, is_pattern))
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let state = if self.enabled { "on" } else { "off" };
        let sanitizing =
            if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" };
        [Some(state), self.no_password.then_some("nopass"), Some(sanitizing)]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn password_hashes(&self) -> &[String] {
        &self.passwords
    }

    pub fn selectors(&self) -> &[Selector] {
        &self.selectors
    }

    /// Rules that make this user from a new one.
    pub fn describe(&self) -> Vec<u8> {
        let flags = self.flags().into_iter().map(Vec::from);
        let passwords = self.passwords.iter().map(|hash| format!("#{hash}").into_bytes());
        let others = self.selectors[1..]
            .iter()
            .map(|selector| [b"(", &selector.describe()[..], b")"].concat());
        let words: Vec<_> =
            flags.chain(passwords).chain([self.selectors[0].describe()]).chain(others).collect();
        words.join(&b' ')
    }

    pub(super) fn set_only_password(&mut self, password: &[u8]) {
        self.no_password = password.is_empty();
        self.passwords = Vec::from_iter((!self.no_password).then(|| hash(password)));
    }

    /// Takes from `after` each part that differs in `before`. So an edit of a user's permissions
    /// neither switches on one that was switched off nor brings back a password that was replaced.
    pub(super) fn follow_edit(&mut self, before: &Self, after: &Self) {
        if before.enabled != after.enabled {
            self.enabled = after.enabled;
        }
        if before.no_password != after.no_password || before.passwords != after.passwords {
            self.no_password = after.no_password;
            self.passwords = after.passwords.clone();
        }
        if before.skips_sanitizing != after.skips_sanitizing {
            self.skips_sanitizing = after.skips_sanitizing;
        }
        if before.selectors != after.selectors {
            self.selectors = after.selectors.clone();
        }
    }

    /// A selector may come as one rule or as several, from its `(` to its `)`.
    pub(super) fn apply_all(
        &mut self,
        mut rules: &[&[u8]],
        all_channels: bool,
    ) -> Result<(), String> {
        while let Some(first) = rules.first() {
            let last = if first.starts_with(b"(") {
                rules.iter().position(|rule| rule.ends_with(b")"))
            } else {
                Some(0)
            };
            let unmatched =
                || format!("Unmatched parenthesis in acl selector starting at '{}'.", shown(first));
            let parts;
            (parts, rules) = rules.split_at(last.ok_or_else(unmatched)? + 1);
            let rule = parts.join(&b' ');
            self.apply(&rule, all_channels).map_err(|reason| {
                format!("Error in ACL SETUSER modifier '{}': {reason}", shown(&rule))
            })?;
        }
        Ok(())
    }

    fn apply(&mut self, rule: &[u8], all_channels: bool) -> Result<(), &'static str> {
        match (&rule.to_ascii_lowercase()[..], rule) {
            (b"", _) => {}
            (b"on", _) => self.enabled = true,
            (b"off", _) => self.enabled = false,
            (b"sanitize-payload", _) => self.skips_sanitizing = false,
            (b"skip-sanitize-payload", _) => self.skips_sanitizing = true,
            (b"nopass", _) => self.set_only_password(b""),
            (b"resetpass", _) => (self.no_password, self.passwords) = (false, Vec::new()),
            (b"clearselectors", _) => self.selectors.truncate(1),
            (b"reset", _) => *self = Self::new(all_channels),
            (_, [b'>', password @ ..]) => self.add_password(hash(password)),
            (_, [b'#', digits @ ..]) => self.add_password(given_hash(digits)?),
            (_, [b'<', password @ ..]) => self.remove_password(&hash(password))?,
            (_, [b'!', digits @ ..]) => self.remove_password(&given_hash(digits)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = Selector::new(all_channels);
                rules
                    .split(|&byte| byte == b' ')
                    .filter(|rule| !rule.is_empty())
                    .try_for_each(|rule| selector.apply(rule))?;
                self.selectors.push(selector);
            }
            (_, [b'(', ..]) => return Err(SYNTAX),
            _ => self.selectors[0].apply(rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: String) {
        self.no_password = false;
        if !self.passwords.contains(&hash) {
            self.passwords.push(hash);
        }
    }

    fn remove_password(&mut self, hash: &str) -> Result<(), &'static str> {
        let at = self.passwords.iter().position(|known| known == hash);
        self.passwords.remove(
            at.ok_or("The password you are trying to remove from the user does not exist")?,
        );
        Ok(())
    }
}

fn hash(password: &[u8]) -> String {
    Sha256::digest(password).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn given_hash(digits: &[u8]) -> Result<String, &'static str> {
    let is_hash =
        digits.len() == 64 && digits.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    is_hash.then(|| String::from_utf8_lossy(digits).into_owned()).ok_or(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters",
    )
}

/// A rule for an error message, which may end up in a log: without any password in it.
fn shown(rule: &[u8]) -> String {
    let public = rule.split_inclusive(|byte| b"<>#!".contains(byte)).next().unwrap_or_default();
    let ending = if public.len() < rule.len() { "..." } else { "" };
    format!("{}{ending}", public[..public.len().min(256)].escape_ascii())
}
