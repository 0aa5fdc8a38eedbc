//! The sending half of a connection: its unsent replies, and the limits on them.
//!
//! It needs nothing of the session, so the event loop may use it while a script has that on loan.

use std::io;

use proto::Reply;

use super::connection::{Context, Fault};
use crate::config::{OutputLimit, SoftLimitTimer};
use crate::net::{Outbox, Stream};

/// A client's commands wait while this much of its replies is unread.
const PAUSE_AT_BYTES: usize = 1 << 20;
/// Replies up to this size wait for those of the commands that have already arrived.
const CORKED_BYTES: usize = 16 << 10;
/// Under any limit, a client can still get the replies that it needs to raise it.
const MIN_LIMIT_BYTES: u64 = 16 << 10;
/// A client that has read nothing for this long also pays for the stored values that it points at.
const STALLED_AFTER_MS: u64 = 1000;

#[derive(Default)]
pub struct Output {
    outbox: Outbox,
    /// The outbox has replies that the socket has not been offered yet.
    is_corked: bool,
    /// The peer takes no more replies. The commands that it sent still run.
    is_discarded: bool,
    /// Which of the output limits applies.
    pub is_subscriber: bool,
    /// When the socket last took bytes that had to wait, or when they began to.
    last_sent_ms: u64,
    soft_limit: SoftLimitTimer,
}

impl Output {
    /// The bytes that wait to be sent.
    #[inline]
    pub fn len(&self) -> usize {
        self.outbox.len()
    }

    #[inline]
    pub fn buffer_count(&self) -> usize {
        self.outbox.buffer_count()
    }

    #[inline]
    pub fn is_backed_up(&self) -> bool {
        self.outbox.len() >= PAUSE_AT_BYTES
    }

    #[inline]
    pub fn is_corked(&self) -> bool {
        self.is_corked
    }

    /// Whether it waits for room in the socket, or in its own cork.
    #[inline]
    pub fn has_unsent(&self, stream: &Stream) -> bool {
        !self.is_discarded && (!self.outbox.is_empty() || stream.has_unsent())
    }

    /// With `more_will_follow`, short replies are kept to share a system call with the next.
    #[inline]
    pub fn send(
        &mut self,
        replies: &mut Reply,
        more_will_follow: bool,
        stream: &mut Stream,
        context: &Context,
    ) -> Result<(), Fault> {
        if replies.overflowed() {
            return Err(Fault::OutputLimit);
        }
        if replies.is_empty() || self.is_discarded {
            return Ok(());
        }
        let hard_limit = self.limit(context).hard;
        let pending = (self.outbox.len() + replies.len()) as u64;
        if hard_limit > 0 && pending >= hard_limit.max(MIN_LIMIT_BYTES) {
            return Err(Fault::OutputLimit);
        }
        if self.outbox.is_empty() {
            self.last_sent_ms = context.now;
        }
        if self.is_corked
            || (more_will_follow && self.outbox.is_empty() && replies.len() < CORKED_BYTES / 4)
        {
            self.is_corked = true;
            self.outbox.keep(replies, 0);
            if self.outbox.len() >= CORKED_BYTES {
                return self.flush(stream, context);
            }
        } else {
            let sent = self.outbox.send(replies, stream, context.stats);
            self.discard_if_failed(sent, stream);
        }
        self.check_soft_limit(context)
    }

    pub fn flush(&mut self, stream: &mut Stream, context: &Context) -> Result<(), Fault> {
        self.is_corked = false;
        if !self.is_discarded {
            let before = self.outbox.len();
            let flushed = self.outbox.flush(stream, context.stats);
            self.discard_if_failed(flushed, stream);
            if self.outbox.len() < before {
                self.last_sent_ms = context.now;
            }
        }
        self.check_soft_limit(context)
    }

    /// What its buffers count against `maxmemory-clients`, and what the values that it pins do.
    #[inline]
    pub fn memory(&self, now_ms: u64) -> (usize, usize) {
        let (copied, pinned) = (self.outbox.copied_bytes(), self.outbox.pinned_bytes());
        let is_stalled = now_ms.saturating_sub(self.last_sent_ms) > STALLED_AFTER_MS;
        let unread = if is_stalled { self.outbox.len().saturating_sub(pinned) } else { 0 };
        (copied.max(unread), pinned)
    }

    /// How many bytes of values its replies have come to point at since the last call.
    #[inline]
    pub fn take_newly_attached_bytes(&mut self) -> usize {
        self.outbox.take_newly_attached_bytes()
    }

    /// Returns whether the figure changed.
    pub fn recount_pinned_bytes(&mut self) -> bool {
        self.outbox.recount_pinned_bytes()
    }

    #[inline]
    pub fn check_soft_limit(&mut self, context: &Context) -> Result<(), Fault> {
        let limit = self.limit(context);
        let is_over = limit.soft > 0 && self.outbox.len() as u64 >= limit.soft;
        match self.soft_limit.time_over(is_over) {
            Some(time) if time.as_millis() > u128::from(limit.soft_seconds) * 1000 => {
                Err(Fault::OutputLimit)
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn limit(&self, context: &Context) -> OutputLimit {
        let limits = &context.config.output_limits;
        if self.is_subscriber { limits.pubsub } else { limits.normal }
    }

    /// The connection stays open until the end of its input.
    #[inline]
    fn discard_if_failed(&mut self, sent: io::Result<()>, stream: &Stream) {
        if sent.is_err() {
            stream.stop_sending();
            self.is_discarded = true;
            self.outbox = Outbox::default();
        }
    }
}
