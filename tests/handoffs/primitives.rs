//! What `src/base/primitives.rs` names, made of parts that loom can schedule.
//!
//! The channel and the poll promise no more ordering than the real ones do, so that they hide no
//! missing fence. A poll has no sockets, and waits for ever unless its timeout is zero.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{self, Acquire, Release};
use std::time::Duration;

use loom::sync::atomic::AtomicUsize;
pub use loom::sync::{Mutex, MutexGuard};
use loom::thread::{self, Thread};
use mio::Token;

use crate::Fault;

pub fn fence(ordering: Ordering) {
    if !Fault::NoFence.is_present() {
        loom::sync::atomic::fence(ordering);
    }
}

#[derive(Default)]
pub struct AtomicBool(loom::sync::atomic::AtomicBool);

impl AtomicBool {
    pub fn load(&self, ordering: Ordering) -> bool {
        self.0.load(ordering)
    }

    pub fn swap(&self, value: bool, ordering: Ordering) -> bool {
        self.0.swap(value, ordering)
    }

    /// Loom lets a plain store fall between another thread's swap and the value which that swap
    /// read. No machine does, and it would show as a lost wake-up.
    pub fn store(&self, value: bool, ordering: Ordering) {
        self.swap(value, ordering);
    }
}

pub struct Channel<T> {
    /// All that loom sees of the channel. A thread may read a count that is out of date.
    sent: AtomicUsize,
    /// A place for every message so far, which is empty once the message is received.
    places: std::sync::Mutex<Vec<Option<T>>>,
}

pub type Sender<T> = Arc<Channel<T>>;
pub type Receiver<T> = Arc<Channel<T>>;

pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    let channel = Arc::new(Channel { sent: AtomicUsize::new(0), places: Default::default() });
    (channel.clone(), channel)
}

impl<T> Channel<T> {
    pub fn send(&self, message: T) -> Result<(), T> {
        self.sent.fetch_add(1, Release);
        self.places.lock().unwrap().push(Some(message));
        Ok(())
    }

    pub fn try_recv(&self) -> Result<T, ()> {
        let visible = self.sent.load(Acquire);
        self.places.lock().unwrap()[..visible].iter_mut().find_map(Option::take).ok_or(())
    }

    pub fn is_empty(&self) -> bool {
        let visible = self.sent.load(Acquire);
        Fault::QueuesLookEmpty(std::any::type_name::<T>()).is_present()
            || self.places.lock().unwrap()[..visible].iter().all(Option::is_none)
    }
}

pub struct Events;

/// An event descriptor. A poll holds no lock while it waits, since loom cannot unwind past one.
#[derive(Default)]
pub struct Signal {
    is_raised: bool,
    sleeper: Option<Thread>,
}

#[derive(Default)]
pub struct Poll(Arc<Mutex<Signal>>);

impl Poll {
    pub fn registry(&self) -> &Arc<Mutex<Signal>> {
        &self.0
    }

    pub fn poll(&mut self, _: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        loop {
            let mut signal = self.0.lock().unwrap();
            if std::mem::take(&mut signal.is_raised) || timeout == Some(Duration::ZERO) {
                return Ok(());
            }
            signal.sleeper = Some(thread::current());
            drop(signal);
            thread::park();
        }
    }
}

pub struct Waker(Arc<Mutex<Signal>>);

impl Waker {
    pub fn new(signal: &Arc<Mutex<Signal>>, _: Token) -> io::Result<Self> {
        Ok(Self(signal.clone()))
    }

    pub fn wake(&self) -> io::Result<()> {
        let mut signal = self.0.lock().unwrap();
        signal.is_raised = true;
        signal.sleeper.take().inspect(|sleeper| sleeper.unpark());
        Ok(())
    }
}
