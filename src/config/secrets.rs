//! Passwords, each of which is either given outright or read from a file.
//!
//! Of a password's two directives the later wins, so at most one of them is set. The password's own
//! field holds it in both cases.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use super::directive::Directive;
use super::error::printable_path;
use super::load::read_bounded;
use super::{Config, Conflict, Key, renames, syntax};
use crate::acl::Users;

const SECRETS: [Secret; 4] = [
    Secret { name: "requirepass", file: "requirepass-file" },
    Secret { name: "masterauth", file: "masterauth-file" },
    Secret { name: "tls-key-file-pass", file: "tls-key-file-pass-file" },
    Secret { name: "tls-client-key-file-pass", file: "tls-client-key-file-pass-file" },
];

/// The names of its two directives.
#[derive(Clone, Copy)]
pub struct Secret {
    name: &'static str,
    file: &'static str,
}

impl Secret {
    /// The password that `key` gives outright.
    pub fn given_by(key: Key) -> Option<Self> {
        let Key::Server(directive) = key else { return None };
        SECRETS.into_iter().find(|secret| secret.name == directive.name())
    }

    pub fn file_key(self) -> Key {
        Key::known(self.file)
    }

    fn key(self) -> Key {
        Key::known(self.name)
    }
}

impl Config {
    /// The password of the user `default`, unless rules give it others. Empty is none.
    pub fn password(&self) -> &[u8] {
        &self.requirepass
    }

    /// Sets a directive. If it is one of a password's two, that ends what the other one said.
    pub(super) fn set_server(&mut self, directive: &Directive, text: &[u8]) -> Result<(), String> {
        for secret in SECRETS {
            if directive.name() == secret.name {
                self.store(secret.file, b"");
            } else if directive.name() == secret.file && (self.has_file(secret) || text != b"") {
                self.store(secret.name, b"");
            }
        }
        (directive.field.set)(self, text)
    }

    pub(super) fn has_file(&self, secret: Secret) -> bool {
        !self.declared(secret.file_key()).is_empty()
    }

    pub(super) fn read_secret_files(&mut self) -> Result<(), Conflict> {
        for secret in SECRETS {
            if !self.has_file(secret) {
                continue;
            }
            let path = self.dir.join(OsStr::from_bytes(&self.declared(secret.file_key())));
            let text = File::open(&path).and_then(read_bounded).map_err(|error| error.to_string());
            let password = text.and_then(|text| only_line(&text).map_err(String::from));
            let password = password.map_err(|reason| Conflict {
                key: secret.file_key(),
                reason: format!("cannot use {}: {reason}", printable_path(&path)),
            })?;
            self.store(secret.name, &password);
        }
        Ok(())
    }

    /// Takes from `after` each password that differs in `before`, with its file. Returns their keys.
    pub(super) fn follow_secrets(&mut self, before: &Self, after: &Self) -> Vec<Key> {
        let mut changed = Vec::new();
        for secret in SECRETS {
            let state = |of: &Self| [secret.key(), secret.file_key()].map(|key| of.declared(key));
            if state(before) != state(after) && state(self) != state(after) {
                let [password, file] = state(after);
                self.store(secret.name, &password);
                self.store(secret.file, &file);
                changed.push(secret.key());
            }
        }
        changed
    }

    /// The passwords that are as the environment gave them.
    pub(super) fn secrets_from_variables(&self) -> impl Iterator<Item = (Key, Vec<u8>)> {
        let values = SECRETS.into_iter().map(|secret| (secret.key(), self.stated(secret.key())));
        values.filter(|(key, value)| self.invocation.environment.value_of(*key) == Some(value))
    }

    /// The users, to be saved. A `requirepass` from a file or a variable is left out of them, since
    /// its hash would keep the old password in force once that is changed.
    pub(super) fn users_to_save(&self) -> Users {
        let secret = SECRETS[0];
        let is_kept_apart = self.has_file(secret)
            || self.secrets_from_variables().any(|(key, _)| key == secret.key());
        match is_kept_apart {
            true => self.users.without_fallback_password(&self.requirepass),
            false => self.users.clone(),
        }
    }

    fn store(&mut self, name: &str, text: &[u8]) {
        let Key::Server(directive) = Key::known(name) else { unreachable!("it is in the table") };
        (directive.field.set)(self, text).expect("a password or a path is any text");
    }
}

/// Whether what follows a directive's name must not be shown. The new name of a command is as good as
/// a password.
pub fn is_secret_directive(name: &[u8]) -> bool {
    let others = [renames::key(), Key::known("masteruser")];
    name.eq_ignore_ascii_case(b"user")
        || Key::find(name)
            .is_some_and(|key| Secret::given_by(key).is_some() || others.contains(&key))
}

/// Whether `key` is one of a password's two directives.
pub fn concerns_secret(key: Key) -> bool {
    SECRETS.iter().any(|secret| key == secret.key() || key == secret.file_key())
}

/// Editors and `echo` end the line, which is no part of the password. Anything else around it may
/// or may not be, and a wrong guess would lock every client out.
fn only_line(file: &[u8]) -> Result<Vec<u8>, &'static str> {
    let lines = syntax::lines(syntax::split_bom(file).1).map(|line| line.text);
    match Vec::from_iter(lines.filter(|line| !line.trim_ascii().is_empty()))[..] {
        _ if file.contains(&0) => Err("it has a NUL byte; save it as UTF-8"),
        [] => Err("it is empty"),
        [line] if line != line.trim_ascii() => Err("the password starts or ends with white space"),
        [line] => Ok(line.to_vec()),
        _ => Err("it must have the password alone, on one line"),
    }
}
