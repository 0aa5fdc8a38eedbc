//! Replies that a connection's socket has not taken yet. An idle connection holds none.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use proto::{Mark, Reply};

use super::Stream;
use crate::base::ThreadStats;

const MAX_SLICES: usize = 64;
/// Small replies are joined up to this size, so that the queue's own overhead stays small.
const JOINED_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Outbox {
    queue: VecDeque<Reply>,
    /// How much of the first buffer has been sent.
    sent: usize,
    len: usize,
    copied_bytes: usize,
    pinned_bytes: usize,
    newly_attached_bytes: usize,
}

impl Outbox {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn buffer_count(&self) -> usize {
        self.queue.len()
    }

    /// The memory that is the outbox's alone, without the values that it points at.
    #[inline]
    pub fn copied_bytes(&self) -> usize {
        self.copied_bytes
    }

    /// Its share of the values that only replies keep alive, as of the last recount.
    #[inline]
    pub fn pinned_bytes(&self) -> usize {
        self.pinned_bytes
    }

    /// Returns whether the figure changed.
    pub fn recount_pinned_bytes(&mut self) -> bool {
        let pinned = self.queue.iter().map(Reply::pinned_bytes).sum();
        std::mem::replace(&mut self.pinned_bytes, pinned) != pinned
    }

    #[inline]
    pub fn take_newly_attached_bytes(&mut self) -> usize {
        std::mem::take(&mut self.newly_attached_bytes)
    }

    /// Sends `replies` after whatever is waiting, and keeps what the socket does not take. The
    /// caller clears `replies` before using it again.
    #[inline]
    pub fn send(
        &mut self,
        replies: &mut Reply,
        stream: &mut Stream,
        stats: &ThreadStats,
    ) -> io::Result<()> {
        let sent = if self.queue.is_empty() { send_from(replies, 0, stream, stats)? } else { 0 };
        if sent < replies.len() {
            self.keep(replies, sent);
        }
        Ok(())
    }

    /// Queues `replies`, of which the first `sent` bytes have gone already.
    pub fn keep(&mut self, replies: &mut Reply, sent: usize) {
        self.sent += sent;
        self.len += replies.len() - sent;
        self.copied_bytes += replies.copied_len();
        self.newly_attached_bytes += replies.len() - replies.copied_len();
        if replies.copied_len() > JOINED_BYTES {
            self.queue.push_back(std::mem::take(replies));
        } else {
            let open = self.queue.pop_back_if(|last| last.len() < JOINED_BYTES);
            self.queue
                .push_back_mut(open.unwrap_or_default())
                .append(replies, Mark::default()..replies.mark());
        }
    }

    /// Sends until the socket is full or nothing is left.
    pub fn flush(&mut self, stream: &mut Stream, stats: &ThreadStats) -> io::Result<()> {
        stream.flush()?;
        while let Some(first) = self.queue.front() {
            let sent = send_from(first, self.sent, stream, stats)?;
            self.sent += sent;
            self.len -= sent;
            if self.sent < first.len() {
                return Ok(());
            }
            self.sent = 0;
            self.copied_bytes -= first.copied_len();
            self.pinned_bytes = self.pinned_bytes.saturating_sub(first.pinned_bytes());
            self.queue.pop_front();
        }
        self.pinned_bytes = 0;
        self.queue.shrink_to_fit();
        Ok(())
    }
}

/// Sends `replies` from `offset` on, for as long as the socket takes all it is offered.
#[inline]
fn send_from(
    replies: &Reply,
    offset: usize,
    stream: &mut Stream,
    stats: &ThreadStats,
) -> io::Result<usize> {
    if let Some(bytes) = replies.as_contiguous() {
        return stream.send(&[IoSlice::new(&bytes[offset..])], stats);
    }
    let mut to_skip = offset;
    let mut slices = replies.slices().filter_map(|slice| {
        let skipped = to_skip.min(slice.len());
        to_skip -= skipped;
        (skipped < slice.len()).then(|| IoSlice::new(&slice[skipped..]))
    });
    let mut total = 0;
    loop {
        let group: Vec<_> = slices.by_ref().take(MAX_SLICES).collect();
        let offered: usize = group.iter().map(|slice| slice.len()).sum();
        let sent = if offered > 0 { stream.send(&group, stats)? } else { 0 };
        total += sent;
        if sent < offered || offered == 0 {
            return Ok(total);
        }
    }
}
