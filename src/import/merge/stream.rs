//! A source's writes. Most go to the server as they are. Those that mean "all keys" or "these slots"
//! must touch only the keys that came from that source.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use ahash::AHashSet;
use anyhow::{Context, Result};
use proto::{Args, key_slot, parse_i64};
use shard::command::{KeyAccess, KeySpec, has_word};
use shard::rdb::payload::digest;

use super::Merger;
use crate::import::source::Stage;
use crate::import::survey::Master;
use crate::import::target::Purpose;
use crate::import::{SourceId, quoted};
use crate::replay::Framed;
use crate::scripting::Functions;

/// Which writes are still wanted.
#[derive(Clone, Copy)]
pub enum Filter<'a> {
    All,
    /// All but a master's removal of slots that it had at the end, which their next master may be
    /// too late to send.
    Until(&'a [Master]),
    /// Only keys that arrive from another master, whose removal there the server may have had.
    Arrivals,
}

/// What a command calls for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Handling {
    /// Sending it on, with the names of this source's copies.
    Forward,
    Restore,
    /// A key that another master has migrated here.
    Arrival,
    Copy,
    Move,
    Swap,
    FlushAll,
    FlushDatabase,
    FlushSlot,
    TrimSlots,
    LoadLibrary,
    RestoreLibraries,
    DeleteLibrary,
    FlushLibraries,
    /// It changes no key.
    Ignore,
    /// It writes a type that slotcache lacks, to the key that is its first argument.
    Foreign,
    /// Only a new snapshot can tell what it did.
    StartOver,
}

/// By the command's first words.
const HANDLINGS: &[(&[&str], Handling)] = &[
    (&["restore"], Handling::Restore),
    (&["restore-asking"], Handling::Arrival),
    (&["copy"], Handling::Copy),
    (&["move"], Handling::Move),
    (&["swapdb"], Handling::Swap),
    (&["flushall"], Handling::FlushAll),
    (&["flushdb"], Handling::FlushDatabase),
    (&["cluster", "flushslot"], Handling::FlushSlot),
    (&["cluster", "syncslots"], Handling::Ignore),
    (&["trimslots", "ranges"], Handling::TrimSlots),
    (&["function", "load"], Handling::LoadLibrary),
    (&["function", "restore"], Handling::RestoreLibraries),
    (&["function", "delete"], Handling::DeleteLibrary),
    (&["function", "flush"], Handling::FlushLibraries),
    (&["script", "flush"], Handling::Ignore),
];

/// The writes of Redis's arrays and vector sets. Those of other modules have a dot in their name.
const FOREIGN_WRITES: &[&str] = &[
    "ardel",
    "ardelrange",
    "arinsert",
    "armset",
    "arring",
    "arseek",
    "arset",
    "vadd",
    "vrem",
    "vsetattr",
];

const FIRST_KEY: &[KeySpec] = &[KeySpec::one(1, "OW")];

impl Handling {
    fn of(Framed { info, args, .. }: &Framed) -> Self {
        let is = |index: usize, word: &str| {
            args.get(index).is_some_and(|arg| arg.eq_ignore_ascii_case(word.as_bytes()))
        };
        let starts_with = |words: &[&str]| words.iter().enumerate().all(|(at, word)| is(at, word));
        match HANDLINGS.iter().find(|(words, _)| starts_with(words)) {
            Some(&(_, handling)) => handling,
            None if info.is_some() => Self::Forward,
            None if args[0].contains(&b'.') || FOREIGN_WRITES.iter().any(|name| is(0, name)) => {
                Self::Foreign
            }
            None => Self::StartOver,
        }
    }

    /// Whether it sends the server one command at most, and so can be part of a transaction.
    fn is_plain(self) -> bool {
        use Handling::*;
        matches!(self, Forward | Restore | Arrival | Copy | Move | Ignore | Foreign)
    }
}

impl Merger {
    /// Sends on the next chunk of a source's stream. Returns whether there was one.
    pub fn replay(&mut self, id: SourceId, filter: Filter) -> Result<bool> {
        let source = self.source(id);
        let (Stage::Following(framer), Some(live)) = (&mut source.stage, &mut source.live) else {
            return Ok(false);
        };
        let Some(chunk) = live.unsent.pop_front() else { return Ok(false) };
        let (bytes, mut runs) = (chunk.read().context("cannot read a temporary file")?, Vec::new());
        let (mut bytes, name) = (&bytes[..], &source.name);
        while let Some(run) =
            framer.next(&mut bytes).with_context(|| format!("cannot follow {name}"))?
        {
            live.position.offset = run.end;
            runs.push(run);
        }
        for run in &runs {
            let commands = run.commands().map(|command| (Handling::of(&command), command));
            let is_wanted = |(handling, _): &(_, _)| {
                *handling == Handling::Arrival || !matches!(filter, Filter::Arrivals)
            };
            let commands = Vec::from_iter(commands.filter(is_wanted));
            for atom in commands.chunk_by(|(_, first), (_, next)| first.order == next.order) {
                self.replay_atom(id, atom, filter)?;
                if !matches!(self.source(id).stage, Stage::Following(_)) {
                    return Ok(true);
                }
            }
        }
        Ok(true)
    }

    /// One command, or those of a transaction.
    fn replay_atom(
        &mut self,
        id: SourceId,
        commands: &[(Handling, Framed)],
        filter: Filter,
    ) -> Result<()> {
        let is_wrapped = commands.len() > 1 && commands.iter().all(|(of, _)| of.is_plain());
        if is_wrapped {
            self.target.send(commands[0].1.db, &["MULTI"], Purpose::Needed)?;
        }
        for (handling, command) in commands {
            self.replay_command(id, *handling, command, filter)?;
        }
        if is_wrapped {
            let db = commands[commands.len() - 1].1.db;
            self.target.send(db, &["EXEC"], Purpose::Replay(id, "EXEC".into()))?;
        }
        self.replayed_writes += commands.len() as u64;
        Ok(())
    }

    fn replay_command(
        &mut self,
        id: SourceId,
        handling: Handling,
        command: &Framed,
        filter: Filter,
    ) -> Result<()> {
        let Framed { info, args, db, .. } = *command;
        let (keys, last) = (info.map_or(FIRST_KEY, |info| info.spec.keys), args.at(args.len() - 1));
        match handling {
            Handling::Forward => {
                let words = self.with_own_names(id, args, keys, |_| db);
                return self.forward(id, command, &words);
            }
            Handling::Restore | Handling::Arrival => {
                let mut words = self.with_own_names(id, args, FIRST_KEY, |_| db);
                if let Some(payload) = words.get_mut(3) {
                    fill_in_checksum(payload);
                }
                words[0] = b"RESTORE".into();
                words.push(b"REPLACE".into());
                return self.forward(id, command, &words);
            }
            Handling::Copy => {
                let option = (4..args.len()).find(|&at| args[at - 1].eq_ignore_ascii_case(b"db"));
                let other = option.and_then(|at| number(args, at)).unwrap_or(db);
                let words =
                    self.with_own_names(id, args, keys, |at| if at == 1 { db } else { other });
                return self.forward(id, command, &words);
            }
            Handling::Move => {
                let words = self.with_own_names(id, args, keys, |_| db);
                let other = number(args, 2).unwrap_or(db);
                if self.with_own_names(id, args, keys, |_| other) == words {
                    return self.forward(id, command, &words);
                }
                self.start_over(id, "it has moved a key that another source has had");
            }
            Handling::Swap => self.swap(id, command)?,
            Handling::FlushAll => self.remove_keys(id, None, |_, _| true)?,
            Handling::FlushDatabase => self.remove_keys(id, Some(db), |_, _| true)?,
            Handling::FlushSlot => self.remove_slots(id, slot_range(args, 2, 2), filter)?,
            Handling::TrimSlots => {
                let ranges =
                    (3..args.len()).step_by(2).filter_map(|at| slot_range(args, at, at + 1));
                self.remove_slots(id, ranges, filter)?;
            }
            Handling::LoadLibrary => self.load_library(id, last)?,
            Handling::RestoreLibraries => {
                if has_word(args, 3, "flush") {
                    self.remove_libraries(id, |_| true)?;
                }
                let codes = Functions::unpack(args.get(2).unwrap_or_default(), u64::MAX);
                let codes = codes.ok().context("cannot read the payload of FUNCTION RESTORE")?;
                codes.iter().try_for_each(|code| self.load_library(id, code))?;
            }
            Handling::DeleteLibrary => self.remove_libraries(id, |name| name.as_bytes() == last)?,
            Handling::FlushLibraries => self.remove_libraries(id, |_| true)?,
            Handling::Ignore => {}
            Handling::Foreign => {
                let reason = format!("is written by {}", quoted(&args[0]));
                self.note_unsupported(id, db, args.get(1).unwrap_or_default(), &reason);
            }
            Handling::StartOver => self.start_over(id, &format!("it has run {}", quoted(&args[0]))),
        }
        Ok(())
    }

    /// `db_of` gives the database of the key at an index.
    fn with_own_names<'a>(
        &mut self,
        id: SourceId,
        args: Args<'a>,
        keys: &[KeySpec],
        db_of: impl Fn(usize) -> usize,
    ) -> Vec<Cow<'a, [u8]>> {
        let mut words = Vec::from_iter(args.iter_from(0).map(Cow::from));
        let keys = keys.iter().filter(|keys| !keys.access.contains(KeyAccess::NOT_KEY));
        for at in keys.flat_map(|keys| keys.indexes(args)) {
            words[at] = self.ledger.name_for(db_of(at), args.at(at), id);
        }
        words
    }

    fn forward(&mut self, id: SourceId, command: &Framed, words: &[Cow<[u8]>]) -> Result<()> {
        let label = [&command.args[0], command.args.get(1).unwrap_or_default()].join(&b' ');
        self.target.send(command.db, words, Purpose::Replay(id, label))
    }

    /// The server can swap two databases only if all that they hold is this source's.
    fn swap(&mut self, id: SourceId, command: &Framed) -> Result<()> {
        let pair = [1, 2].map(|at| number(command.args, at).unwrap_or(command.db));
        let mut is_shared = self.ledger.all_parked().any(|copy| pair.contains(&copy.db));
        for db in pair {
            self.target.sift(Some(db), |db, key| {
                is_shared |= self.ledger.holder(self.ledger.fingerprint(db, key)) != Some(id);
                false
            })?;
        }
        if is_shared {
            self.start_over(id, "it has swapped databases that others have keys in");
            return Ok(());
        }
        self.forward(id, command, &Vec::from_iter(command.args.iter_from(0).map(Cow::from)))?;
        pair.into_iter().try_for_each(|db| {
            self.target.sift(Some(db), |db, key| {
                self.ledger.assign(self.ledger.fingerprint(db, key), id);
                false
            })
        })
    }

    fn remove_slots(
        &mut self,
        id: SourceId,
        ranges: impl IntoIterator<Item = RangeInclusive<u16>>,
        filter: Filter,
    ) -> Result<()> {
        let is_spared =
            |&slot: &u16| matches!(filter, Filter::Until(end) if self.owns(id, slot, end));
        let slots: AHashSet<_> =
            ranges.into_iter().flatten().filter(|slot| !is_spared(slot)).collect();
        self.remove_keys(id, None, |key, _| slots.contains(&key_slot(key)))
    }
}

/// Redis leaves it at zero for the keys of slots that it migrates atomically.
fn fill_in_checksum(payload: &mut Cow<[u8]>) {
    if let Some(summed) = payload.strip_suffix(&[0; size_of::<u64>()]) {
        let mut checksum = digest();
        checksum.update(summed);
        *payload = [summed, &checksum.finalize().to_le_bytes()].concat().into();
    }
}

fn number<T: TryFrom<i64>>(args: Args, index: usize) -> Option<T> {
    parse_i64(args.get(index)?)?.try_into().ok()
}

fn slot_range(args: Args, first: usize, last: usize) -> Option<RangeInclusive<u16>> {
    Some(number(args, first)?..=number(args, last)?)
}
