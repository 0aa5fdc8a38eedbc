//! The list of an append-only file's parts: lines of `file NAME seq NUMBER type b|i|h`.

use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use log::{info, warn};
use proto::words;

use crate::base::files;
use crate::config::{Config, is_file_name, printable_path};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
pub enum Kind {
    #[strum(serialize = "b")]
    Base,
    #[strum(serialize = "i")]
    Increment,
    /// No longer needed, and yet to be deleted.
    #[strum(serialize = "h")]
    History,
}

impl Kind {
    fn suffix(self) -> &'static str {
        if self == Self::Base { "base.rdb" } else { "incr.aof" }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Part {
    pub kind: Kind,
    number: u64,
    name: String,
}

pub struct Manifest {
    pub directory: PathBuf,
    prefix: String,
    /// In the order of loading.
    pub parts: Vec<Part>,
}

impl Manifest {
    /// It has no parts if its file does not exist.
    pub fn read(config: &Config) -> anyhow::Result<Self> {
        let (directory, prefix) =
            (config.dir.join(&config.appenddirname), config.appendfilename.clone());
        let mut manifest = Self { directory, prefix, parts: Vec::new() };
        let path = manifest.own_path();
        let parts = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            text => text.map_err(Into::into).and_then(|text| parse(&text)),
        };
        manifest.parts = parts.with_context(|| format!("cannot load {}", printable_path(&path)))?;
        Ok(manifest)
    }

    pub fn write(&self) -> anyhow::Result<()> {
        let line = |Part { kind, number, name }: &Part| {
            let is_plain =
                name.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"'\\".contains(&byte));
            let name = if is_plain { name.clone() } else { words::quote(name.as_bytes()) };
            format!("file {name} seq {number} type {kind}\n")
        };
        let (path, text) = (self.own_path(), self.parts.iter().map(line).collect::<String>());
        files::replace(&path, |mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", printable_path(&path)))
    }

    pub fn path(&self, part: &Part) -> PathBuf {
        self.directory.join(&part.name)
    }

    /// The next part of a kind. A file that is there without being listed is never overwritten.
    pub fn name_next(&self, kind: Kind) -> Part {
        let suffix = kind.suffix();
        let numbers = self.parts.iter().filter(|part| part.kind == kind).map(|part| part.number);
        let mut parts = (numbers.max().unwrap_or(0) + 1..).map(|number| Part {
            kind,
            number,
            name: format!("{}.{number}.{suffix}", self.prefix),
        });
        parts.find(|part| !self.path(part).exists()).expect("there is no last number")
    }

    /// Opens a part to append to it, creating it if need be.
    pub fn open(&self, part: &Part) -> anyhow::Result<File> {
        let path = self.path(part);
        let failure = || format!("cannot append to {}", printable_path(&path));
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        let file = file.with_context(failure)?;
        if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            bail!("{}: another server is writing to it", failure());
        }
        Ok(file)
    }

    pub fn bytes(&self) -> u64 {
        let needed = self.parts.iter().filter(|part| part.kind != Kind::History);
        needed.flat_map(|part| fs::metadata(self.path(part))).map(|file| file.len()).sum()
    }

    /// Removes the parts that a killed rewrite left behind. But a base with no manifest at all may
    /// be the only copy of someone's data, so it is set aside with the files that continue it.
    pub fn remove_unlisted(&self) {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let unlisted: Vec<_> = names
            .filter(|name| self.parts.iter().all(|part| part.name != *name))
            .filter_map(|name| Some((self.kind_of(&name)?, self.directory.join(name))))
            .filter(|(_, path)| !files::is_in_use(path))
            .collect();
        // Until the directory is synced, a crash could bring back a manifest that lists them.
        if unlisted.is_empty() || files::sync_directory(&self.directory).is_err() {
            return;
        }
        let has_lost_its_manifest =
            self.parts.is_empty() && unlisted.iter().any(|(kind, _)| *kind == Kind::Base);
        for (_, path) in unlisted {
            let (name, aside) = (printable_path(&path), path.with_added_extension("orphan"));
            if !has_lost_its_manifest {
                if fs::remove_file(&path).is_ok() {
                    info!("removed {name}, which the manifest does not list");
                }
            } else if !aside.exists() && fs::rename(&path, &aside).is_ok() {
                warn!("there is no manifest for {name}, so it is kept as {name}.orphan");
            }
        }
    }

    /// `None` for a name that [`name_next`](Self::name_next) would never give.
    fn kind_of(&self, name: &str) -> Option<Kind> {
        let (number, suffix) =
            name.strip_prefix(&self.prefix)?.strip_prefix('.')?.split_once('.')?;
        number.parse::<u64>().ok()?;
        [Kind::Base, Kind::Increment].into_iter().find(|kind| kind.suffix() == suffix)
    }

    fn own_path(&self) -> PathBuf {
        self.directory.join(format!("{}.manifest", self.prefix))
    }
}

fn parse(text: &[u8]) -> anyhow::Result<Vec<Part>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1..);
    let mut parts = Vec::new();
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with(b"#")) {
        parts.push(parse_line(line).with_context(|| format!("line {number} is malformed"))?);
    }
    parts.sort_by_key(|part: &Part| (part.kind, part.number));
    let count = |kind| parts.iter().filter(|part| part.kind == kind).count();
    ensure!(count(Kind::Base) <= 1, "it lists two bases");
    ensure!(count(Kind::History) < parts.len(), "it lists no files");
    let is_repeated = |pair: &[Part]| {
        pair[0].kind == Kind::Increment
            && pair[0].number == pair[1].number
            && pair[1].kind == Kind::Increment
    };
    ensure!(!parts.windows(2).any(is_repeated), "two files have one number");
    Ok(parts)
}

/// Later versions of Redis add pairs of their own.
fn parse_line(line: &[u8]) -> Option<Part> {
    let words = words::split(line).ok()?;
    let value = |name: &str| {
        let pair =
            words.chunks_exact(2).find(|pair| pair[0].eq_ignore_ascii_case(name.as_bytes()))?;
        str::from_utf8(&pair[1]).ok()
    };
    let name = value("file").filter(|name| is_file_name(name))?.to_owned();
    let number = value("seq")?.parse::<i64>().ok()?.try_into().ok()?;
    Some(Part { kind: value("type")?.parse().ok()?, number, name })
}
