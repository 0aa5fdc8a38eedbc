//! The thread that frees large values, so that no shard waits for it.

use std::{io, thread};

use crossbeam_channel::{Sender, unbounded};
use shard::Garbage;

pub struct Reaper(Sender<Garbage>);

impl Reaper {
    pub fn start() -> io::Result<Self> {
        let (sender, receiver) = unbounded();
        thread::Builder::new()
            .name("reaper".into())
            .spawn(|| receiver.into_iter().for_each(drop))?;
        Ok(Self(sender))
    }

    pub fn discard(&self, garbage: Garbage) {
        self.0.send(garbage).expect("the reaper runs until the process ends");
    }
}
