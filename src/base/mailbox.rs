//! Messages for a thread that sleeps in a poll. Only a sleeping thread costs a system call.

use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use mio::Token;

use super::primitives::{AtomicBool, Events, Poll, Receiver, Sender, Waker, fence, unbounded};

/// No connection has this token.
const WAKER: Token = Token(usize::MAX);

pub struct Mailbox<T> {
    sender: Sender<T>,
    receiver: Receiver<T>,
    asleep: CachePadded<AtomicBool>,
    waker: Waker,
}

impl<T> Mailbox<T> {
    pub fn new(poll: &Poll) -> io::Result<Self> {
        let (sender, receiver) = unbounded();
        let waker = Waker::new(poll.registry(), WAKER)?;
        Ok(Self { sender, receiver, asleep: CachePadded::default(), waker })
    }

    pub fn send(&self, message: T) {
        self.sender.send(message).unwrap_or_else(|_| unreachable!("the mailbox owns its receiver"));
        self.wake();
    }

    /// Ends the thread's wait, or has its next one see what the caller has just written.
    pub fn wake(&self) {
        // With the fence in `wait`: either the sleeper sees the write or this sees the sleeper.
        fence(Ordering::SeqCst);
        if self.asleep.load(Ordering::Relaxed) && self.asleep.swap(false, Ordering::Relaxed) {
            self.waker.wake().expect("an event descriptor can always be written");
        }
    }

    /// A hint: it may be out of date at once.
    #[inline]
    pub fn is_asleep(&self) -> bool {
        self.asleep.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn receive(&self) -> Option<T> {
        self.receiver.try_recv().ok()
    }

    /// Polls for events until there is one, or a message, or `timeout` has passed.
    #[inline]
    pub fn wait(
        &self,
        poll: &mut Poll,
        events: &mut Events,
        timeout: impl FnOnce() -> Option<Duration>,
    ) -> io::Result<()> {
        self.asleep.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        let timeout = if self.receiver.is_empty() { timeout() } else { Some(Duration::ZERO) };
        if timeout == Some(Duration::ZERO) {
            self.asleep.store(false, Ordering::Relaxed);
        }
        let polled = poll.poll(events, timeout);
        self.asleep.store(false, Ordering::Relaxed);
        match polled {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
            other => other,
        }
    }
}
