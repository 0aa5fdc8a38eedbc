//! The thread that frees large values, so that no shard waits for it.

use std::time::{Duration, Instant};
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender, unbounded};
use shard::Garbage;

/// How long freed memory is kept for reuse before the system gets it back.
const RELEASE_DELAY: Duration = Duration::from_millis(500);

pub struct Reaper(Sender<Garbage>);

impl Reaper {
    pub fn start() -> io::Result<Self> {
        let (sender, receiver) = unbounded();
        thread::Builder::new().name("reaper".into()).spawn(move || reap(&receiver))?;
        Ok(Self(sender))
    }

    pub fn pending(&self) -> usize {
        self.0.len()
    }

    pub fn discard(&self, garbage: Garbage) {
        self.0.send(garbage).expect("the reaper runs until the process ends");
    }
}

fn reap(receiver: &Receiver<Garbage>) {
    while receiver.recv().is_ok() {
        let release = Instant::now() + RELEASE_DELAY;
        while Instant::now() < release && receiver.recv_deadline(release).is_ok() {}
        // The allocator releases pages only while it is in use, which on an idle server is never.
        mimalloc::collect(true);
    }
}
