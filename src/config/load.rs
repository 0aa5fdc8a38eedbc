//! Builds a [`Config`] from a file, the files it includes, standard input, the environment and the
//! flags.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::{Origin, printable_name, printable_path};
use super::flags::Flags;
use super::key::Key;
use super::kinds::{MB, with_unit};
use super::machine::{Machine, default_shards};
use super::syntax::{self, Statement};
use super::users::Declaration;
use super::{Config, Conflict, Environment, Error, advice, ignored, include, renames};

const MAX_FILE_BYTES: u64 = 16 * MB;
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_INCLUDES: usize = 1024;

/// How the server was started, which every reload repeats.
#[derive(Default)]
pub struct Invocation {
    pub args: Vec<OsString>,
    pub environment: Environment,
    /// What standard input held, if it was read.
    pub input: Vec<u8>,
}

impl Config {
    /// Reads `[FILE] [--directive value ...]`, the arguments after the program's name. A `-` first
    /// or last reads standard input as well. Later settings win: the file, the input, the
    /// environment, the flags.
    pub fn load(args: &[OsString]) -> Result<Self, Error> {
        let machine = Machine::detect().map_err(|error| {
            Origin::CommandLine
                .error(format_args!("cannot read the memory size or working directory: {error}"))
        })?;
        Self::load_on(machine, args, &Environment::of_process(), io::stdin())
    }

    pub(super) fn load_on(
        machine: Machine,
        args: &[OsString],
        environment: &Environment,
        stdin: impl Read,
    ) -> Result<Self, Error> {
        let origin = Origin::CommandLine;
        let flags = Flags::parse(args).map_err(|reason| origin.error(reason))?;
        let file_origin =
            if flags.file.is_some() { origin.clone() } else { Environment::file_origin() };
        let file = flags.file.or_else(|| environment.file());
        let file = file.map(|file| machine.working_dir.join(file).components().collect());
        let mut loader = Loader::new(Self { file: file.clone(), ..Self::defaults(machine) });
        if let Some(file) = &file {
            loader.read_file(file, &file_origin)?;
        }
        let mut input = Vec::new();
        if flags.read_stdin {
            let name = Path::new("standard input");
            input = read_bounded(stdin).map_err(|error| unreadable(name, &origin, error))?;
            loader.read_text(name, &input)?;
        }
        for statement in environment.statements() {
            let (statement, origin) = statement?;
            // A variable is the whole of its setting, where a line or a flag may add to it.
            loader.origins.remove(&*String::from_utf8_lossy(&statement.name));
            loader.apply(&statement, &origin)?;
        }
        for statement in &flags.statements {
            loader.apply(statement, &origin)?;
        }
        let mut config = loader.finish()?;
        if config.users.default_user().is_open() {
            environment.refuse_misnamed_password()?;
        }
        let environment = environment.clone();
        config.invocation = Arc::new(Invocation { args: args.to_vec(), environment, input });
        config.remember(config.clone());
        Ok(config)
    }
}

pub struct Loader {
    /// The settings so far, not yet checked as a whole.
    pub config: Config,
    /// Where each key was last set, by name.
    origins: HashMap<String, Origin>,
    /// The files being read, outermost first.
    open_files: Vec<PathBuf>,
    includes: usize,
    users: Vec<Declaration>,
}

impl Loader {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            origins: HashMap::new(),
            open_files: Vec::new(),
            includes: 0,
            users: Vec::new(),
        }
    }

    /// Applies `text` as the contents of `file`.
    pub fn read_text(&mut self, file: &Path, text: &[u8]) -> Result<(), Error> {
        self.open_files.push(identity(file));
        for (line, number) in syntax::lines(text).zip(1..) {
            let origin = Origin::Line(file.to_owned(), number);
            if line.text.contains(&0) {
                return Err(origin.error("found a NUL byte; save the file as UTF-8"));
            }
            if let (Some(statement), _) = line.parse().map_err(|error| origin.error(error))? {
                self.apply(&statement, &origin)?;
            }
        }
        self.open_files.pop();
        Ok(())
    }

    fn read_file(&mut self, file: &Path, origin: &Origin) -> Result<(), Error> {
        let text = File::open(file).and_then(read_bounded);
        self.read_text(file, &text.map_err(|error| unreadable(file, origin, error))?)
    }

    fn apply(&mut self, statement: &Statement, origin: &Origin) -> Result<(), Error> {
        let Statement { name, words } = statement;
        let refuse = |reason| origin.error(format_args!("{}: {reason}", printable_name(name)));
        if name == b"include" {
            return self.include(&value(statement, false).map_err(refuse)?, origin);
        }
        if name == b"user" {
            // A flag may give all of its words as one.
            let words = words.iter().flat_map(|word| word.split(|&byte| byte == b' '));
            self.users.push((origin.clone(), words.map(Vec::from).collect()));
            return Ok(());
        }
        if let Some(reason) = ignored::refused_line(name) {
            return Err(refuse(reason));
        }
        let key = Key::find(name).ok_or_else(|| origin.error(unknown(name)))?;
        let refuse = |reason| match is_size(key) {
            true => refuse(format!("{reason}; write a size as in 512mb, 1.5gb or 2Gi")),
            false => refuse(reason),
        };
        let mut text = value(statement, key.is_list()).map_err(refuse)?;
        // The first `save` replaces the default rules, and later ones add to it.
        if name == b"save" && !text.is_empty() && self.origins.contains_key("save") {
            text = [self.config.declared(key), text].join(&b' ');
        }
        if key == renames::key() {
            text = [self.config.declared(key), renames::quoted(words)].join(&b' ');
        }
        self.config.set(key, &text).map_err(refuse)?;
        let cpus = self.config.cpu_list.len();
        if cpus > 0 && key == Key::known("server-cpulist") && !self.origins.contains_key("shards") {
            self.config.shards = default_shards(cpus.min(self.config.machine.cpus));
        }
        self.origins.insert(key.to_string(), origin.clone());
        Ok(())
    }

    fn include(&mut self, pattern: &[u8], origin: &Origin) -> Result<(), Error> {
        let pattern = Path::new(OsStr::from_bytes(pattern));
        let including = match origin {
            Origin::Line(file, _) => Some(file.as_path()),
            Origin::CommandLine | Origin::Variable(_) => None,
        };
        let files = include::find(pattern, &self.config.dir, including);
        for file in files.map_err(|error| unreadable(pattern, origin, error))? {
            self.includes += 1;
            let problem = if self.open_files.contains(&identity(&file)) {
                format!("{} includes itself", printable_path(&file))
            } else if self.open_files.len() > MAX_INCLUDE_DEPTH {
                format!("includes are nested more than {MAX_INCLUDE_DEPTH} deep")
            } else if self.includes > MAX_INCLUDES {
                format!("more than {MAX_INCLUDES} files are included")
            } else {
                self.read_file(&file, origin)?;
                continue;
            };
            return Err(origin.error(problem));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Config, Error> {
        let checked = self.config.check().and_then(|()| self.config.check_open_files());
        let checked = checked.and_then(|()| self.config.read_secret_files());
        let tls = checked.and_then(|()| self.config.load_tls());
        (self.config.tls, self.config.tls_client) = tls.map_err(|Conflict { key, reason }| {
            let origin = self.origins.get(&key.to_string()).unwrap_or(&Origin::CommandLine);
            origin.error(format_args!("{key}: {reason}"))
        })?;
        self.config.load_users(&self.users)?;
        Ok(self.config)
    }
}

pub fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {}", with_unit(MAX_FILE_BYTES))));
    }
    Ok(text)
}

/// The same for every path to one file. Pipes have no real path and stand for themselves.
fn identity(file: &Path) -> PathBuf {
    file.canonicalize().unwrap_or_else(|_| file.to_owned())
}

fn value(Statement { name, words }: &Statement, is_list: bool) -> Result<Vec<u8>, String> {
    match &words[..] {
        [] if name == b"save" => Ok(Vec::new()),
        [] => Err("the value is missing".into()),
        // It has taken the next flag for its value.
        [flag, _, ..] if !is_list && flag.starts_with(b"--") => Err("the value is missing".into()),
        [_, _, ..] if !is_list => Err(format!("takes one value, not {}", words.len())),
        _ => Ok(words.join(&b' ')),
    }
}

fn is_size(key: Key) -> bool {
    match key {
        Key::Server(directive) | Key::Shard(_, directive, _) => directive.field.syntax.is_size(0),
        _ => false,
    }
}

pub fn unreadable(file: &Path, origin: &Origin, error: io::Error) -> Error {
    origin.error(format_args!("cannot read {}: {error}", printable_path(file)))
}

fn unknown(name: &[u8]) -> String {
    // Whatever follows the name may be a secret, as in `requirepass=secret`.
    let length =
        name.iter().take_while(|b| b.is_ascii_alphanumeric() || b"-_.".contains(b)).count();
    let (typo, rest) = name.split_at(length);
    let shown = printable_name(typo);
    match rest.first().map(|byte| byte.escape_ascii()) {
        Some(byte) if typo.is_empty() => format!("expected a directive, found '{byte}'"),
        Some(byte) => format!("expected a space after '{shown}', found '{byte}'"),
        None => {
            format!("unknown directive '{shown}'; {}", advice::about(&shown))
        }
    }
}
