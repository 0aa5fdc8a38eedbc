//! How far the import has got with one file or master.

use std::collections::VecDeque;
use std::fs::File;
use std::time::Instant;

use super::receiver::Receiver;
use super::spool::Chunk;
use super::survey::{Master, Origin};
use crate::log::Position;
use crate::replay::Framer;

pub struct Source {
    pub name: String,
    pub origin: Origin,
    pub stage: Stage,
    pub is_server: bool,
    /// Present while its writes are wanted.
    pub live: Option<Live>,
    /// The server may hold keys of an earlier snapshot of it.
    pub has_loaded: bool,
    pub has_unsupported_keys: bool,
}

pub enum Stage {
    AwaitingSnapshot,
    ToLoad(File),
    /// It has no stream. The file is kept in case the link to the server breaks.
    Loaded(File),
    Following(Box<Framer>),
    /// It has left its cluster, and the server may still have keys of it.
    Leaving,
    Gone,
}

pub struct Live {
    pub master: Master,
    pub receiver: Receiver,
    /// How many snapshots have come.
    pub snapshots: u32,
    /// The end of what the server has been sent.
    pub position: Position,
    pub unsent: VecDeque<Chunk>,
    /// It has agreed to have a replica at least once.
    pub was_accepted: bool,
    /// Since when there has been no link, and why.
    pub broken: Option<(Instant, String)>,
    /// Since when surveys have not had its position.
    unanswered: Option<Instant>,
}

impl Source {
    pub fn new(name: String, origin: Origin, stage: Stage, live: Option<Live>) -> Self {
        let is_server = live.is_some();
        Self {
            name,
            origin,
            stage,
            is_server,
            live,
            has_loaded: false,
            has_unsupported_keys: false,
        }
    }

    /// Has its keys loaded again, from a new snapshot if it is live.
    pub fn start_over(&mut self) {
        let stage = std::mem::replace(&mut self.stage, Stage::AwaitingSnapshot);
        self.stage = match (stage, &mut self.live) {
            (Stage::Following(_), Some(live)) => {
                live.receiver.start_over();
                live.unsent.clear();
                Stage::AwaitingSnapshot
            }
            (Stage::Loaded(file), _) => Stage::ToLoad(file),
            (Stage::Gone, _) => Stage::Leaving,
            (other, _) => other,
        };
    }

    /// Whether the server has been sent all that it had at a survey.
    pub fn has_reached(&self, masters: &[Master]) -> bool {
        match (&self.stage, &self.live) {
            (Stage::Following(_), Some(Live { master, position, .. })) => {
                let surveyed = masters.iter().find(|surveyed| surveyed.is_same(master));
                let wanted = surveyed.and_then(|surveyed| surveyed.position.as_ref().ok());
                wanted.is_some_and(|of| of.id == position.id && of.offset <= position.offset)
            }
            (stage, _) => matches!(stage, Stage::Loaded(_) | Stage::Gone),
        }
    }
}

impl Live {
    pub fn new(master: Master, receiver: Receiver) -> Self {
        let (position, unsent) = Default::default();
        let (was_accepted, broken, unanswered) = Default::default();
        Self { master, receiver, snapshots: 0, position, unsent, was_accepted, broken, unanswered }
    }

    pub fn note_survey(&mut self, master: Master) {
        let since = self.unanswered.unwrap_or_else(Instant::now);
        self.unanswered = master.position.is_err().then_some(since);
        self.master = master;
    }

    /// Since when it has been out of reach, and why.
    pub fn outage(&self) -> Option<(Instant, &str)> {
        let unanswered = self.unanswered.zip(self.master.position.as_ref().err());
        let broken = self.broken.as_ref().map(|(since, reason)| (*since, reason));
        broken.or(unanswered).map(|(since, reason)| (since, &**reason))
    }
}
