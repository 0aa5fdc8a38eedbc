//! Reading through an RDB file, and cutting out its keys without building their values.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Read;

use anyhow::{anyhow, bail, ensure};
use shard::MAX_SHARDS;
use shard::rdb::file::{Item, read_header, read_item};
use shard::rdb::payload::digest;
use shard::rdb::{self, Foreign, Form, History, Lesson, Reader};

use crate::log::Position;

const BLOCK_BYTES: usize = 256 << 10;
/// Earlier versions end without a checksum.
const FIRST_SUMMED_VERSION: u16 = 5;

/// What a file holds apart from its keys.
#[derive(Default)]
pub struct Contents {
    /// Its length. In an append-only file, commands may follow.
    pub bytes: u64,
    pub libraries: Vec<Vec<u8>>,
    pub position: Position,
    pub lessons: Vec<Lesson>,
    /// The modules whose settings were passed over.
    pub modules: BTreeSet<String>,
}

pub struct Key<'a> {
    pub version: u16,
    pub db: usize,
    pub name: &'a [u8],
    /// All of its item, for [`Shard::load`](shard::Shard::load).
    pub item: &'a [u8],
}

/// What a key's item holds besides its name.
pub struct Parts<'a> {
    pub form: Form,
    /// Still encoded, for [`rdb::decode`].
    pub value: &'a [u8],
    pub deadline: Option<u64>,
    pub history: History,
}

impl<'a> Key<'a> {
    pub fn parts(&self) -> Parts<'a> {
        let mut input = Reader::new(self.item);
        let Ok(Item::Key { form, deadline, history, .. }) = read_item(&mut input, self.version)
        else {
            unreachable!("it has been read as a key before")
        };
        Parts { form, value: &self.item[self.item.len() - input.remaining()..], deadline, history }
    }
}

pub enum Found<'a> {
    Key(Key<'a>),
    /// A key of a type that slotcache lacks.
    Foreign {
        db: usize,
        name: &'a [u8],
        kind: &'a Foreign,
    },
}

/// Shows `visit` every key, and tells `advance` of each block's length. Fails on whatever could not
/// be loaded, short of damage inside a value.
pub fn scan(
    source: impl Read,
    databases: usize,
    mut visit: impl FnMut(Key) -> anyhow::Result<()>,
    advance: impl FnMut(usize) -> anyhow::Result<()>,
) -> anyhow::Result<Contents> {
    let visit = |found: Found| match found {
        Found::Key(key) => visit(key),
        Found::Foreign { name, kind, .. } => Err(lacking(name, kind)),
    };
    scan_all(source, databases, visit, advance)
}

/// [`scan`], for a caller that may do without keys of foreign types. It can be shown one of those
/// more than once.
pub fn scan_all(
    mut source: impl Read,
    databases: usize,
    mut visit: impl FnMut(Found) -> anyhow::Result<()>,
    mut advance: impl FnMut(usize) -> anyhow::Result<()>,
) -> anyhow::Result<Contents> {
    let mut scan = Scan { contents: Contents::default(), version: None, db: 0, databases };
    let (mut window, mut checksum) = (Vec::new(), digest());
    loop {
        // An item that is cut off is read again, so the window doubles to keep that linear.
        let wanted = window.len().max(BLOCK_BYTES);
        window.reserve(wanted);
        let is_at_end = source.by_ref().take(wanted as u64).read_to_end(&mut window)? < wanted;
        let mut used = 0;
        loop {
            let (rest, offset) = (&window[used..], scan.contents.bytes + used as u64);
            let mut input = Reader::new(rest);
            match scan.step(rest, &mut input, &mut visit) {
                Ok(Step::Item) => used = window.len() - input.remaining(),
                Ok(Step::End { claimed }) => {
                    checksum.update(&window[..=used]);
                    // Zero says that the writer had checksums turned off.
                    ensure!([0, checksum.finalize()].contains(&claimed), "its checksum is wrong");
                    scan.contents.bytes += (window.len() - input.remaining()) as u64;
                    return Ok(scan.contents);
                }
                Err(_) if input.ran_out() && !is_at_end => break,
                Err(_) if input.ran_out() => bail!("it ends inside the item at offset {offset}"),
                Err(error) if error.is::<shard::LoadError>() => return Err(error),
                Err(error) => return Err(error.context(format!("at offset {offset}"))),
            }
        }
        checksum.update(&window[..used]);
        window.drain(..used);
        scan.contents.bytes += used as u64;
        advance(used)?;
    }
}

fn shown(key: &[u8]) -> impl Display {
    key[..key.len().min(128)].escape_ascii()
}

fn lacking(key: &[u8], kind: &Foreign) -> anyhow::Error {
    anyhow!("the key '{}' has the type {kind}, which slotcache does not have", shown(key))
}

struct Scan {
    contents: Contents,
    version: Option<u16>,
    db: usize,
    databases: usize,
}

enum Step {
    Item,
    End { claimed: u64 },
}

impl Scan {
    /// Reads the item at the start of `bytes`, which `input` reads. If that runs out, nothing has changed.
    #[inline]
    fn step(
        &mut self,
        bytes: &[u8],
        input: &mut Reader,
        visit: &mut impl FnMut(Found) -> anyhow::Result<()>,
    ) -> anyhow::Result<Step> {
        let Some(version) = self.version else {
            self.version = Some(read_header(input)?);
            return Ok(Step::Item);
        };
        match read_item(input, version)? {
            Item::Key { key, form, .. } => {
                rdb::skip(form, input)
                    .map_err(|error| anyhow!("the key '{}': {error}", shown(&key)))?;
                let item = &bytes[..bytes.len() - input.remaining()];
                visit(Found::Key(Key { version, db: self.db, name: &key, item }))?;
            }
            Item::ForeignKey { key, kind } => {
                visit(Found::Foreign { db: self.db, name: &key, kind: &kind })?;
                kind.skip(input)
                    .map_err(|_| lacking(&key, &kind).context("cannot pass over a key"))?;
            }
            Item::Select(db) => self.db = self.existing(db as usize)?,
            Item::Aux { name, value } => {
                let lessons = &mut self.contents.lessons;
                lessons.extend(Lesson::read(&name, &value).filter(|_| lessons.len() < MAX_SHARDS));
                self.contents.position.read(&name, &value);
                self.existing(self.contents.position.db)?;
            }
            Item::Library(code) => self.contents.libraries.push(code.into()),
            Item::ModuleSettings(name) => _ = self.contents.modules.insert(name),
            Item::Hint => {}
            Item::End if bytes.len() - input.remaining() > 1 => bail!("a deadline has no key"),
            Item::End if version < FIRST_SUMMED_VERSION => return Ok(Step::End { claimed: 0 }),
            Item::End => return Ok(Step::End { claimed: u64::from_le_bytes(input.array()?) }),
        }
        Ok(Step::Item)
    }

    fn existing(&self, db: usize) -> anyhow::Result<usize> {
        ensure!(
            db < self.databases,
            "it has database {db}, and this server has only {}",
            self.databases
        );
        Ok(db)
    }
}
