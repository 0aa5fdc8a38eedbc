//! The latest bytes of the replication stream. All replicas read the one copy.

use std::collections::VecDeque;

use super::LogGuard;

const BLOCK_BYTES: usize = 16 << 10;

pub struct Backlog {
    /// All but the last are full.
    blocks: VecDeque<Vec<u8>>,
    /// How much of the stream came before the first.
    start: u64,
    _log_guard: LogGuard,
}

impl Backlog {
    pub fn new(offset: u64, log_guard: LogGuard) -> Self {
        Self { blocks: VecDeque::new(), start: offset, _log_guard: log_guard }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn bytes(&self) -> usize {
        self.blocks.len() * BLOCK_BYTES
    }

    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let open = self.blocks.pop_back_if(|last| last.len() < BLOCK_BYTES);
            let block =
                self.blocks.push_back_mut(open.unwrap_or_else(|| Vec::with_capacity(BLOCK_BYTES)));
            let (fitting, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - block.len()));
            block.extend_from_slice(fitting);
            bytes = rest;
        }
    }

    /// Frees the blocks that end at or before `offset`.
    pub fn forget_before(&mut self, offset: u64) {
        while self.start + BLOCK_BYTES as u64 <= offset {
            self.blocks.pop_front();
            self.start += BLOCK_BYTES as u64;
        }
    }

    /// Appends up to about `max_bytes` from `offset` on.
    pub fn read(&self, offset: u64, max_bytes: usize, out: &mut Vec<u8>) {
        let skipped = (offset - self.start) as usize;
        let blocks =
            self.blocks.range(skipped / BLOCK_BYTES..).take(max_bytes.div_ceil(BLOCK_BYTES));
        for (index, block) in blocks.enumerate() {
            out.extend_from_slice(&block[if index == 0 { skipped % BLOCK_BYTES } else { 0 }..]);
        }
    }
}
