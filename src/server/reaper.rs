//! The thread that frees large values, so that no shard waits for it.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use shard::Garbage;

use crate::threads::spawn;

/// How long freed memory is kept for reuse before the system gets it back.
const RELEASE_DELAY: Duration = Duration::from_millis(500);

pub struct Reaper(Sender<Garbage>);

impl Reaper {
    pub fn start() -> Self {
        let (sender, receiver) = unbounded();
        spawn("reaper", move || reap(&receiver));
        Self(sender)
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
