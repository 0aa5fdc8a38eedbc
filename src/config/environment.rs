//! Directives from the environment: `SLOTCACHE_MAXMEMORY_POLICY` is `maxmemory-policy`.
//!
//! Other programs set variables with that prefix too, so one that names no directive is only
//! warned of.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use proto::words;

use super::error::{Origin, printable_name};
use super::secrets::{Secret, concerns_secret, is_secret_directive};
use super::syntax::Statement;
use super::{Error, Key, advice};

const PREFIX: &str = "SLOTCACHE_";
/// Names the config file, for a command line that does not.
const FILE_VARIABLE: &str = "SLOTCACHE_CONFIG";

/// The variables that have the prefix, by name.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, Vec<u8>>);

impl Environment {
    pub fn of_process() -> Self {
        Self::new(env::vars_os())
    }

    pub fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let variables = variables
            .into_iter()
            .map(|(name, value)| (printable_name(&name.into_vec()), value.into_vec()));
        Self(variables.filter(|(name, value)| is_ours(name, value)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn file(&self) -> Option<PathBuf> {
        let path = self.0.get(FILE_VARIABLE).map(|path| path.trim_ascii().to_vec());
        path.filter(|path| !path.is_empty()).map(|path| OsString::from_vec(path).into())
    }

    pub(super) fn file_origin() -> Origin {
        Origin::Variable(FILE_VARIABLE.into())
    }

    pub(super) fn value_of(&self, wanted: Key) -> Option<&Vec<u8>> {
        self.settings().find(|(_, key, _)| *key == wanted).map(|(_, _, value)| value)
    }

    pub(super) fn statements(&self) -> impl Iterator<Item = Result<(Statement, Origin), Error>> {
        self.settings().map(|(name, key, value)| {
            let origin = Origin::Variable(name.to_owned());
            let words = self.words(key, value).map_err(|reason| origin.error(reason))?;
            Ok((Statement { words, ..Statement::new(key.to_string().as_bytes()) }, origin))
        })
    }

    /// Fails if a variable looks like a try at setting a password, for a server that has none.
    pub(super) fn refuse_misnamed_password(&self) -> Result<(), Error> {
        let is_password = |meant: &str| meant.starts_with("requirepass");
        match self.unknown().find(|(_, meant)| meant.as_deref().is_some_and(is_password)) {
            Some((name, meant)) => Err(Origin::Variable(name.to_owned())
                .error(format_args!("it is not a directive{}", suggestion(meant)))),
            None => Ok(()),
        }
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let unknown = self.unknown().map(|(name, meant)| {
            format!("ignoring {name}, which is not a directive{}", suggestion(meant))
        });
        let odd = self.settings().filter(|(_, key, value)| {
            let is_wrapped = matches!(value[..], [b'"', .., b'"'] | [b'\'', .., b'\'']);
            Secret::given_by(*key).is_some() && (is_wrapped || value.trim_ascii() != *value)
        });
        unknown.chain(odd.map(|(name, ..)| {
            format!("the quotes or white space around {name} are part of the password")
        }))
    }

    fn settings(&self) -> impl Iterator<Item = (&str, Key, &Vec<u8>)> {
        self.0.iter().filter_map(|(name, value)| Some((name.as_str(), key_of(name)?, value)))
    }

    /// Each with the directive that may have been meant.
    fn unknown(&self) -> impl Iterator<Item = (&str, Option<String>)> {
        let names = self.0.keys().filter(|name| *name != FILE_VARIABLE && key_of(name).is_none());
        // `user` and `include` are statements that no variable can make.
        let is_settable = |meant: &String| Key::find(meant.as_bytes()).is_some();
        names.map(move |name| {
            (name.as_str(), advice::meant(&directive_of(name)).filter(is_settable))
        })
    }

    /// Clients get a password from the same variable, so that is taken byte for byte. Other values
    /// may have the quotes and line endings that files of variables leave on them.
    fn words(&self, key: Key, value: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        let text = value.trim_ascii();
        match Secret::given_by(key) {
            // An unset variable that a template passed on must not take the password away.
            Some(_) if text.is_empty() => Err("it is empty; unset it to have no password".into()),
            Some(secret) if self.value_of(secret.file_key()).is_some() => {
                Err(format!("{} is set as well", variable_of(&secret.file_key().to_string())))
            }
            Some(_) => Ok(vec![value.to_vec()]),
            None if text.is_empty() && concerns_secret(key) => {
                Err("it is empty; unset it to have no such file".into())
            }
            None if matches!(text, [b'"' | b'\'', ..]) || (key.is_list() && !text.is_empty()) => {
                words::split(text).map_err(|error| error.to_string())
            }
            None => Ok(vec![text.to_vec()]),
        }
    }
}

/// Whether a variable's value may be a password, or something else to keep out of `ps`.
pub fn is_secret_variable(name: &str) -> bool {
    name.starts_with(PREFIX) && is_secret_directive(directive_of(name).as_bytes())
}

/// For a service named `slotcache`, Kubernetes and Docker set `SLOTCACHE_PORT=tcp://10.0.0.1:6379`,
/// `SLOTCACHE_PORT_6379_TCP_ADDR`, `SLOTCACHE_SERVICE_HOST` and more of the kind.
fn is_ours(name: &str, value: &[u8]) -> bool {
    let is_link = (name.ends_with("_PORT") && value.starts_with(b"tcp://"))
        || ["_SERVICE_HOST", "_SERVICE_PORT"].iter().any(|part| name.contains(part))
        || name.split("_PORT_").skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    name.starts_with(PREFIX) && !is_link
}

fn key_of(variable: &str) -> Option<Key> {
    Key::find(directive_of(variable).as_bytes())
}

fn directive_of(variable: &str) -> String {
    let name = variable[PREFIX.len()..].to_ascii_lowercase().replace('_', "-");
    match name.strip_prefix("shard-").and_then(|rest| rest.split_once('-')) {
        Some((shard, name)) if shard.parse::<usize>().is_ok() => format!("shard.{shard}.{name}"),
        _ => name,
    }
}

fn variable_of(directive: &str) -> String {
    format!("{PREFIX}{}", directive.to_ascii_uppercase().replace(['-', '.'], "_"))
}

fn suggestion(meant: Option<String>) -> String {
    meant.map(|name| format!("; did you mean {}?", variable_of(&name))).unwrap_or_default()
}
