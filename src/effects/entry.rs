//! What one round adds to the log.

use shard::{Bond, Effect, Journal, Shard};

use super::Sinks;
use super::record::Record;
use crate::server::Answer;

type Action = Box<dyn FnOnce(&mut Sinks) + Send>;

#[derive(Default)]
pub struct LogEntry {
    /// The effects of the round's tail.
    pub journal: Journal,
    /// The round makes this server a master, so its effects begin a new history.
    pub promotes: bool,
    actions: Vec<Action>,
}

/// An entry as bytes. They are put together before the log is locked.
pub struct Sealed {
    promotes: bool,
    for_replicas: Record,
    /// Absent if it is the same.
    for_file: Option<Record>,
    actions: Vec<Action>,
}

impl LogEntry {
    /// Has `action` run right after this round's effects have reached the sinks.
    pub fn then<T: Send + 'static>(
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

    /// Takes what the held shards have recorded.
    #[inline]
    pub fn absorb(&mut self, shards: &mut [Box<Shard>]) {
        if self.journal.is_on {
            shards.iter_mut().for_each(|shard| self.journal.absorb(&mut shard.journal));
        }
    }

    /// Sets the [`Effect::order`] of what follows, here and in the held shards.
    #[inline]
    pub fn begin_command(&mut self, order: u32, shards: &mut [Box<Shard>]) {
        if self.journal.is_on {
            self.journal.order = order;
            shards.iter_mut().for_each(|shard| shard.journal.order = order);
        }
    }

    /// Merges in the effects of the round's batches, and leaves the entry empty.
    pub fn seal<'a>(&mut self, batches: impl Iterator<Item = &'a Journal>) -> Sealed {
        let mut effects: Vec<Effect> = batches.flat_map(Journal::effects).collect();
        effects.extend(self.journal.effects());
        effects.sort_by_key(|effect| effect.order);
        let (for_replicas, count) = (Record::of(&effects), effects.len());
        effects.retain(|effect| effect.bond != Bond::Transient);
        let for_file = (effects.len() < count).then(|| Record::of(&effects));
        self.journal.clear();
        let (promotes, actions) =
            (std::mem::take(&mut self.promotes), std::mem::take(&mut self.actions));
        Sealed { promotes, for_replicas, for_file, actions }
    }
}

impl Sealed {
    pub(super) fn has_written(&self) -> bool {
        !self.for_file().is_empty()
    }

    pub(super) fn apply(self, sinks: &mut Sinks) {
        if self.promotes {
            sinks.history.promote();
        }
        if let Some(aof) = &mut sinks.aof {
            self.for_file().write(&mut aof.db, |bytes| aof.unwritten.extend_from_slice(bytes));
        }
        if sinks.history.takes_effects() {
            let mut db = sinks.history.db;
            self.for_replicas.write(&mut db, |bytes| sinks.history.append(bytes));
            sinks.history.db = db;
        }
        self.actions.into_iter().for_each(|action| action(sinks));
    }

    fn for_file(&self) -> &Record {
        self.for_file.as_ref().unwrap_or(&self.for_replicas)
    }
}
