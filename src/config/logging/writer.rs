//! Writes the log on a thread of its own, so that a stalled disk or console holds up no shard.
//!
//! Whoever logs still waits a moment for its line, which is thus out before an exit or a reply.
//! Once that wait has been in vain, nobody waits until the thread has caught up.

use std::fs::File;
use std::io::{self, Write};
use std::mem::take;
use std::time::Duration;

use log::warn;

use crate::base::{Locked, try_spawn};

const PATIENCE: Duration = Duration::from_millis(100);
const MAX_QUEUED_BYTES: usize = 1 << 20;

/// Without one, lines go to standard error.
pub static LOGFILE: Locked<Option<File>> = Locked::new(None);
static QUEUE: Locked<Queue> =
    Locked::new(Queue { text: Vec::new(), queued: 0, written: 0, dropped: 0, is_stalled: false });

struct Queue {
    text: Vec<u8>,
    /// Lines since the start.
    queued: u64,
    written: u64,
    /// Lines that found the queue full, and have yet to be reported.
    dropped: u64,
    is_stalled: bool,
}

/// Takes a whole line at a time.
pub struct Writer(());

impl Writer {
    pub fn start() -> io::Result<Self> {
        try_spawn("logger", write_for_ever).map(Self)
    }
}

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let number = QUEUE.change(|queue| {
            if queue.text.len() < MAX_QUEUED_BYTES {
                queue.text.extend_from_slice(line);
                queue.queued += 1;
            } else {
                queue.dropped += 1;
            }
            queue.queued
        });
        let mut queue = QUEUE.lock_when(PATIENCE, |it| it.is_stalled || it.written >= number);
        queue.is_stalled |= queue.written < number;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_for_ever() {
    loop {
        let mut queue = QUEUE.lock_when(Duration::MAX, |queue| !queue.text.is_empty());
        let (text, last, dropped) = (take(&mut queue.text), queue.queued, take(&mut queue.dropped));
        drop(queue);
        if dropped > 0 {
            warn!("{dropped} lines were dropped while the log could not be written");
        }
        // There is nowhere to report a failure.
        let _ = match &mut *LOGFILE.lock() {
            Some(file) => file.write_all(&text),
            None => io::stderr().write_all(&text),
        };
        QUEUE.change(|queue| {
            queue.written = last;
            queue.is_stalled &= queue.written < queue.queued;
        });
    }
}
