//! Scripts that have run past `busy-reply-threshold`. Until then nothing shared knows of a script.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::Instant;

use shard::command::{Error, Result};

use crate::base::Locked;

const KILLABLE: u8 = 0;
const HAS_WRITTEN: u8 = 1;
const KILLED: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Script,
    Function,
}

impl Kind {
    pub fn kill_command(self) -> &'static str {
        match self {
            Self::Script => "SCRIPT KILL",
            Self::Function => "FUNCTION KILL",
        }
    }

    fn refusal(self) -> Error {
        Error::new(format!(
            "BUSY Redis is busy running a script. You can only call {} or SHUTDOWN NOSAVE.",
            self.kill_command()
        ))
    }
}

pub struct Overrun {
    pub kind: Kind,
    pub name: String,
    pub command: Vec<Vec<u8>>,
    pub started: Instant,
    /// The first write and a kill race to change it, so a killed script has changed nothing.
    fate: AtomicU8,
}

impl Overrun {
    pub fn new(kind: Kind, name: String, command: Vec<Vec<u8>>, started: Instant) -> Self {
        Self { kind, name, command, started, fate: AtomicU8::new(KILLABLE) }
    }

    pub fn is_killed(&self) -> bool {
        self.fate.load(SeqCst) == KILLED
    }

    /// Says whether the script may write, after which it cannot be killed.
    pub fn begin_writing(&self) -> bool {
        self.decide(HAS_WRITTEN)
    }

    fn decide(&self, fate: u8) -> bool {
        self.fate
            .compare_exchange(KILLABLE, fate, SeqCst, SeqCst)
            .err()
            .is_none_or(|was| was == fate)
    }
}

#[derive(Default)]
pub struct Overruns {
    /// Scripts on different shards can overrun together.
    running: Locked<Vec<Arc<Overrun>>>,
    is_stopping: AtomicBool,
}

impl Overruns {
    pub fn add(&self, overrun: Arc<Overrun>) {
        self.running.lock().push(overrun);
    }

    pub fn remove(&self, overrun: &Arc<Overrun>) {
        self.running.lock().retain(|other| !Arc::ptr_eq(other, overrun));
    }

    /// What other commands are told meanwhile.
    pub fn refusal(&self) -> Error {
        self.running.lock().first().map_or(Kind::Script, |overrun| overrun.kind).refusal()
    }

    /// The overruns of `kind`, or an error if only the other kind is running.
    pub fn find(&self, kind: Kind) -> Result<Vec<Arc<Overrun>>> {
        let all = self.running.lock().clone().into_iter();
        let (found, others): (Vec<_>, Vec<_>) = all.partition(|overrun| overrun.kind == kind);
        match others.first() {
            Some(other) if found.is_empty() => Err(other.kind.refusal()),
            _ => Ok(found),
        }
    }

    pub fn kill(&self, kind: Kind) -> Result {
        let found = self.find(kind)?;
        if found.is_empty() {
            return Err(Error::fixed("NOTBUSY No scripts in execution right now."));
        }
        if found.iter().filter(|overrun| overrun.decide(KILLED)).count() == 0 {
            return Err(Error::fixed(
                "UNKILLABLE Sorry the script already executed write commands against the dataset. \
                 You can either wait the script termination or kill the server in a hard way \
                 using the SHUTDOWN NOSAVE command.",
            ));
        }
        Ok(())
    }

    /// Ends every script, overrun or not, because the server is stopping.
    pub fn stop_all(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }
}
