//! RDB files, as the keys that a replay starts with.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, anyhow, ensure};
use shard::rdb::file::{Item, has_magic, read_header, read_item};
use shard::rdb::{self, Form, History, Reader};

use crate::request::value_bytes;
use crate::trace::{decompressed, shown};
use crate::{Op, Payload, Progress, Request};

/// The fields that describe a file come first, and end long before this.
const OPENING_BYTES: u64 = 4 << 10;
const KEYS_PER_PROGRESS: u64 = 1 << 14;

/// A key as a file has it.
pub struct SavedKey<'a> {
    pub db: usize,
    pub name: &'a [u8],
    pub form: Form,
    /// Still encoded.
    pub value: &'a [u8],
    pub deadline: Option<u64>,
    pub history: History,
}

/// For each type that slotcache lacks, how many keys have it.
pub type ForeignKeys = BTreeMap<String, u64>;

/// Shows a function every other key of an RDB file. The server has the one reader of those.
pub type Scan = fn(&mut dyn Read, &mut dyn FnMut(SavedKey) -> Result<()>) -> Result<ForeignKeys>;

pub struct Snapshot {
    path: PathBuf,
    scan: Scan,
    pub file_bytes: u64,
    /// In Unix milliseconds, but only to the second.
    pub taken_at_ms: u64,
}

impl Snapshot {
    pub fn open(path: &Path, scan: Scan) -> Result<Self> {
        let open = || {
            let metadata = path.metadata()?;
            ensure!(metadata.is_file(), "it is read more than once, so it must be a regular file");
            let opening = opening(path)?;
            let mut input = Reader::new(&opening);
            ensure!(has_magic(&opening), rdb::Error::NotRdb);
            let version = read_header(&mut input)?;
            let modified = metadata.modified()?.duration_since(UNIX_EPOCH)?.as_secs();
            let taken_at_ms = 1000 * creation_time(input, version).map_or(modified, u64::from);
            Ok(Self { path: path.into(), scan, file_bytes: metadata.len(), taken_at_ms })
        };
        open().with_context(|| format!("cannot use the snapshot {}", path.display()))
    }

    pub fn is_at(path: &Path) -> bool {
        path.is_file() && opening(path).is_ok_and(|opening| has_magic(&opening))
    }

    pub(crate) fn read(
        &self,
        progress: Progress,
        mut visit: impl FnMut(SavedKey) -> Result<()>,
    ) -> Result<ForeignKeys> {
        let name = || format!("cannot use the snapshot {}", self.path.display());
        let file = File::open(&self.path).with_context(name)?;
        let (mut keys, mut own_error) = (0, None);
        let scanned = (self.scan)(&mut decompressed(&file)?, &mut |key| {
            keys += 1;
            if keys % KEYS_PER_PROGRESS == 0 {
                progress(Some((&file).stream_position()? as f64 / self.file_bytes as f64));
            }
            visit(key).map_err(|error| anyhow!("{}", own_error.insert(error)))
        });
        // What stopped the visitor is no fault at some offset of the file.
        own_error.map_or(scanned.with_context(name), Err)
    }
}

impl SavedKey<'_> {
    /// The request that stores it at the time `now_ms`, unless it has expired by then.
    pub(crate) fn to_request(&self, now_ms: u64) -> Result<Option<Request>> {
        if self.deadline.is_some_and(|deadline| deadline <= now_ms) {
            return Ok(None);
        }
        let cannot_load = || format!("cannot load the key {}", shown(self.name));
        let value = rdb::decode(self.form, &mut Reader::new(self.value));
        let value = value.with_context(cannot_load)?.into_owned();
        Ok(Some(Request {
            value_bytes: value_bytes(value.as_value()),
            ttl_ms: self.deadline.map_or(0, |deadline| deadline - now_ms),
            payload: Payload::Value(Arc::new(value)),
            history: (self.history != History::default()).then(|| self.history.into()),
            ..Request::new(Op::Load, self.db.try_into().with_context(cannot_load)?, 0)
        }))
    }
}

fn opening(path: &Path) -> Result<Vec<u8>> {
    let mut opening = Vec::new();
    decompressed(File::open(path)?)?.take(OPENING_BYTES).read_to_end(&mut opening)?;
    Ok(opening)
}

fn creation_time(mut input: Reader, version: u16) -> Option<u32> {
    while let Ok(Item::Aux { name, value }) = read_item(&mut input, version) {
        if *name == *b"ctime" {
            return str::from_utf8(&value).ok()?.parse().ok();
        }
    }
    None
}
