//! A directory with a file `KIND.bin` for each kind of value. A file is a run of values, each after
//! its length as a little-endian `u32`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

pub const ROWS: &str = "rows-json";
pub const SESSIONS: &str = "sessions";
pub const DOCUMENTS: &str = "docs-json";
pub const PAGES: &str = "html-pages";
pub const INCOMPRESSIBLE: [&str; 2] = ["random", "precompressed"];

pub struct Corpus(PathBuf);

pub struct Values(pub Vec<Vec<u8>>);

impl Corpus {
    pub fn new(directory: PathBuf) -> Self {
        Self(directory)
    }

    pub fn read(&self, kind: &str) -> Result<Values> {
        let path = self.0.join(format!("{kind}.bin"));
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let (mut rest, mut values) = (&bytes[..], Vec::new());
        while let Some((len, after)) = rest.split_first_chunk() {
            let value;
            (value, rest) = (after.split_at_checked(u32::from_le_bytes(*len) as usize))
                .with_context(|| format!("{} ends within a value", path.display()))?;
            values.push(value.to_vec());
        }
        ensure!(values.iter().any(|value| !value.is_empty()), "{} has no values", path.display());
        Ok(Values(values))
    }
}

impl Values {
    /// That of the key with this number. Values repeat once there are more keys than values.
    pub fn of(&self, id: usize) -> &[u8] {
        &self.0[id % self.0.len()]
    }

    /// How many of them come to about `bytes`.
    pub fn count_in(&self, bytes: usize) -> usize {
        bytes * self.0.len() / self.0.iter().map(Vec::len).sum::<usize>()
    }
}

pub fn key(id: usize) -> String {
    format!("key:{id:08}")
}
