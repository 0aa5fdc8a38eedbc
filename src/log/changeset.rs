//! What one round adds to the log.

use std::fs::File;

use shard::{Atomicity, Effect, Journal};

use super::appender::Appender;
use super::record::Record;
use super::stream::ReplicationStream;
use super::wait::{Copies, Wait};
use super::{LogGuard, Sinks};
use crate::base::Answer;

type Action = Box<dyn FnOnce(&mut Sinks) + Send>;

#[derive(Default)]
pub struct Changeset {
    /// The effects of the round's tail.
    pub journal: Journal,
    /// The round makes this server a master, so its effects begin a new history.
    pub promotes: bool,
    actions: Vec<Action>,
}

/// A changeset as bytes. They are put together before the log is locked.
pub struct Sealed {
    promotes: bool,
    for_replicas: Record,
    /// Absent if the file gets the same bytes as the replicas.
    for_file: Option<Record>,
    actions: Vec<Action>,
}

impl Changeset {
    /// Has `action` run right after this round's effects have reached the replication stream.
    pub fn then<T: Send + 'static>(
        &mut self,
        action: impl FnOnce(&mut ReplicationStream) -> T + Send + 'static,
    ) -> Answer<T> {
        self.add_action(|sinks| action(&mut sinks.stream))
    }

    /// Has later effects go to `file`. If that must continue the present file, the answer says
    /// whether it does.
    pub fn switch_aof(&mut self, file: File, must_continue: bool, guard: LogGuard) -> Answer<bool> {
        self.add_action(move |sinks| match &mut sinks.aof {
            Some(aof) => aof.switch(file),
            None if must_continue => false,
            None => {
                sinks.aof = Some(Appender::new(file, guard));
                true
            }
        })
    }

    /// Has later effects go to no file.
    pub fn stop_aof(&mut self) {
        self.add_action(|sinks| sinks.aof = None);
    }

    /// Waits for copies of all that is in the log, with this changeset. See [`Wait::begin`].
    pub fn await_copies(
        &mut self,
        wanted: Copies,
        report: impl FnMut(Copies, bool) -> bool + Send + 'static,
    ) {
        self.add_action(move |Sinks { aof, stream, waits, due }| {
            waits.push(Wait::begin(wanted, aof.as_mut(), stream, *due + 1, report));
        });
    }

    fn add_action<T: Send + 'static>(
        &mut self,
        action: impl FnOnce(&mut Sinks) -> T + Send + 'static,
    ) -> Answer<T> {
        let (answer, give) = Answer::new();
        self.actions.push(Box::new(move |sinks| give(action(sinks))));
        answer
    }

    #[inline]
    pub fn has_actions(&self) -> bool {
        self.promotes || !self.actions.is_empty()
    }

    /// Merges in the effects of the round's batches, and leaves the changeset empty.
    pub fn seal<'a>(&mut self, batches: impl Iterator<Item = &'a Journal>) -> Sealed {
        let mut effects: Vec<Effect> = batches.flat_map(Journal::effects).collect();
        effects.extend(self.journal.effects());
        effects.sort_by_key(|effect| effect.order);
        let (for_replicas, count) = (Record::of(&effects), effects.len());
        effects.retain(|effect| effect.atomicity != Atomicity::Transient);
        let for_file = (effects.len() < count).then(|| Record::of(&effects));
        self.journal.clear();
        let (promotes, actions) =
            (std::mem::take(&mut self.promotes), std::mem::take(&mut self.actions));
        Sealed { promotes, for_replicas, for_file, actions }
    }
}

impl Sealed {
    pub(super) fn len(&self) -> usize {
        self.for_replicas.len()
    }

    pub fn has_written(&self) -> bool {
        !self.for_file().is_empty()
    }

    pub(super) fn apply(self, sinks: &mut Sinks) {
        if self.promotes {
            sinks.stream.promote();
        }
        if let Some(aof) = &mut sinks.aof {
            aof.append(self.for_file());
        }
        sinks.stream.append_own(&self.for_replicas);
        self.actions.into_iter().for_each(|action| action(sinks));
    }

    fn for_file(&self) -> &Record {
        self.for_file.as_ref().unwrap_or(&self.for_replicas)
    }
}
