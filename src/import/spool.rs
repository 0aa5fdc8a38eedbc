//! What a source has sent and the server has yet to get.
//!
//! It waits in unnamed files, so that a slow server costs neither the import's memory nor the
//! source's, which would drop a replica that falls behind.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// A file goes once all of its chunks have.
const FILE_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct Spool {
    file: Option<Arc<File>>,
    len: u64,
}

pub struct Chunk {
    file: Arc<File>,
    start: u64,
    len: usize,
}

impl Spool {
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<Chunk> {
        let file = match self.file.take().filter(|_| self.len < FILE_BYTES) {
            Some(file) => file,
            None => {
                self.len = 0;
                Arc::new(tempfile::tempfile()?)
            }
        };
        (&*file).write_all(bytes)?;
        let chunk = Chunk { file: file.clone(), start: self.len, len: bytes.len() };
        self.len += bytes.len() as u64;
        self.file = Some(file);
        Ok(chunk)
    }
}

impl Chunk {
    /// Takes in the chunk that follows, if it lies next to this one and the two are not large.
    pub fn absorb(&mut self, next: &Self) -> bool {
        const MAX_BYTES: usize = 256 << 10;
        let fits = Arc::ptr_eq(&self.file, &next.file) && self.len + next.len <= MAX_BYTES;
        self.len += if fits { next.len } else { 0 };
        fits
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len];
        self.file.read_exact_at(&mut bytes, self.start).map(|()| bytes)
    }
}
