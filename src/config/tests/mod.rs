mod budget;
mod command;
mod environment;
mod load;
mod manual;
mod reload;
mod rewrite;
mod topology;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::kinds::MB;
use super::machine::Machine;
use super::{Config, Environment, Error};

/// A machine with 4 CPUs, 1,000 MB and an empty working directory.
struct Host(TempDir);

impl Host {
    fn new() -> Self {
        crate::install_commands();
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn machine(&self) -> Machine {
        Machine {
            memory: 1000 * MB,
            cpus: 4,
            open_files: 1 << 20,
            working_dir: self.0.path().to_owned(),
        }
    }

    fn start(&self, command_line: &str) -> Result<Config, Error> {
        self.start_with_input(command_line, "")
    }

    fn start_with_input(&self, command_line: &str, input: &str) -> Result<Config, Error> {
        Config::load_on(
            self.machine(),
            &args(command_line),
            &Environment::default(),
            input.as_bytes(),
        )
    }

    /// Each variable is `NAME=value`, without the prefix.
    fn start_with_variables(
        &self,
        variables: &[&str],
        command_line: &str,
    ) -> Result<Config, Error> {
        let variables = variables.iter().map(|variable| variable.split_once('=').unwrap());
        let variables =
            variables.map(|(name, value)| (format!("SLOTCACHE_{name}").into(), value.into()));
        Config::load_on(self.machine(), &args(command_line), &Environment::new(variables), &b""[..])
    }

    /// The error's text, with paths relative to the working directory.
    fn refusal(&self, command_line: &str) -> String {
        refusal(self.start(command_line)).replace(self.path("").to_str().unwrap(), "")
    }
}

fn args(line: &str) -> Vec<OsString> {
    split(line).into_iter().map(|word| String::from_utf8(word).unwrap().into()).collect()
}

fn split(line: &str) -> Vec<Vec<u8>> {
    proto::words::split(line.as_bytes()).unwrap()
}

fn from_flags(command_line: &str) -> Config {
    Host::new().start(command_line).unwrap()
}

fn from_file(text: impl AsRef<[u8]>) -> Config {
    let host = Host::new();
    host.write("a.conf", text);
    host.start("a.conf").unwrap()
}

fn file_refusal(text: impl AsRef<[u8]>) -> String {
    let host = Host::new();
    host.write("a.conf", text);
    host.refusal("a.conf")
}

fn refusal(result: Result<Config, Error>) -> String {
    result.err().expect("a refusal").to_string()
}

/// `CONFIG SET`.
fn set(config: &Config, arguments: &str) -> Result<Config, Error> {
    let words = split(arguments);
    config.with(&words.chunks(2).map(|pair| (&pair[0][..], &pair[1][..])).collect::<Vec<_>>(), None)
}

/// `CONFIG GET`, as `name=value`.
fn get(config: &Config, patterns: &str) -> Vec<String> {
    let found = config.get(&patterns.split(' ').map(str::as_bytes).collect::<Vec<_>>(), None);
    found.iter().map(|(name, value)| format!("{name}={}", value.escape_ascii())).collect()
}

fn limits(config: &Config) -> Vec<Option<u64>> {
    config.shard_settings().iter().map(|shard| shard.maxmemory).collect()
}
