//! What a connection has received and not yet run. An idle connection holds no buffer.

use std::collections::VecDeque;
use std::io;

use proto::RequestReader;

use super::Stream;
use crate::base::ThreadStats;

const CHUNK_BYTES: usize = 64 << 10;
const KEPT_READER_BYTES: usize = 128 << 10;

/// A thread's spare reader, lent to whichever connection is being served.
#[derive(Default)]
pub struct SpareReader(Option<Box<RequestReader>>);

#[derive(Default)]
pub struct Input {
    reader: Option<Box<RequestReader>>,
    /// What arrived while the connection was paused. Chunks, unlike one vector, are never copied
    /// to grow and are freed as they are used.
    backlog: VecDeque<Vec<u8>>,
    /// How much of the backlog's first chunk has gone to the reader.
    taken: usize,
}

impl Input {
    #[inline]
    pub fn reader(&mut self, spare: &mut SpareReader) -> &mut RequestReader {
        self.reader.get_or_insert_with(|| spare.0.take().unwrap_or_default())
    }

    /// Ends a spell of reading: an empty reader becomes the thread's spare.
    #[inline]
    pub fn release(&mut self, spare: &mut SpareReader) {
        match self.reader.take_if(|reader| reader.is_empty()) {
            Some(mut reader) => {
                reader.shrink(KEPT_READER_BYTES);
                spare.0 = Some(reader);
            }
            None => self.reader.iter_mut().for_each(|reader| reader.shrink(0)),
        }
    }

    /// Gives the reader more bytes, and says how many.
    #[inline]
    pub fn fill(&mut self, stream: &mut Stream, stats: &ThreadStats) -> io::Result<usize> {
        let Some(reader) = &mut self.reader else { return Ok(0) };
        let Some(chunk) = self.backlog.front() else {
            return if stream.is_readable() { stream.receive(reader.room(), stats) } else { Ok(0) };
        };
        let room = reader.room();
        let len = (room.capacity() - room.len()).min(chunk.len() - self.taken);
        room.extend_from_slice(&chunk[self.taken..][..len]);
        self.taken += len;
        if self.taken == chunk.len() {
            self.taken = 0;
            self.backlog.pop_front();
            self.backlog.shrink_to(self.backlog.len() * 4);
        }
        Ok(len)
    }

    /// Reads once without parsing. Many clients write a whole pipeline before they read a reply,
    /// so a connection whose replies are backed up must still be read.
    pub fn stash(&mut self, stream: &mut Stream, stats: &ThreadStats) -> io::Result<usize> {
        let open = self.backlog.pop_back_if(|chunk| chunk.len() < chunk.capacity());
        let mut chunk = open.unwrap_or_else(|| Vec::with_capacity(CHUNK_BYTES));
        let received = stream.receive(&mut chunk, stats);
        if !chunk.is_empty() {
            self.backlog.push_back(chunk);
        }
        received
    }

    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        self.reader.as_ref().map_or(0, |reader| reader.held_bytes())
            + self.backlog.len() * CHUNK_BYTES
    }
}
