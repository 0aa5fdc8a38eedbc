//! Turning what the sources have into commands for the server.

mod snapshot;
mod stream;

use std::time::Instant;

use ahash::AHashSet;
use anyhow::{Result, anyhow, bail};
use proto::{Value, key_slot};

pub use self::stream::Filter;
use super::findings::{Finding, Findings};
use super::ledger::{Fingerprint, Ledger, Parked, SERVER};
use super::libraries::Libraries;
use super::progress::Progress;
use super::source::{Source, Stage};
use super::survey::Master;
use super::target::{Purpose, Refusal, Target};
use super::{Skips, SourceId, quoted};
use crate::scripting::Functions;

/// The ledger forgets removed keys whenever it has doubled, and grown by this many.
const SWEEP_MARGIN: usize = 1 << 20;
/// Refusals that are about the server and not about the command.
const SERVER_TROUBLES: [&str; 7] =
    ["OOM", "READONLY", "NOPERM", "MISCONF", "NOREPLICAS", "LOADING", "BUSY"];

pub struct Merger {
    pub target: Target,
    pub sources: Vec<Source>,
    pub findings: Findings,
    pub progress: Progress,
    pub loaded_keys: u64,
    pub replayed_writes: u64,
    ledger: Ledger,
    swept_len: usize,
    libraries: Libraries,
}

impl Merger {
    pub fn new(target: Target, skips: Skips, progress: Progress) -> Self {
        Self {
            target,
            sources: Vec::new(),
            findings: Findings::new(skips, progress.clone()),
            progress,
            loaded_keys: 0,
            replayed_writes: 0,
            ledger: Ledger::new(),
            swept_len: 0,
            libraries: Libraries::default(),
        }
    }

    pub fn source(&mut self, id: SourceId) -> &mut Source {
        &mut self.sources[usize::from(id)]
    }

    /// Takes note of what the server has of its own, which no source may replace.
    pub fn list_server(&mut self) -> Result<()> {
        self.target.list(|db, key| {
            self.ledger.claim(self.ledger.fingerprint(db, key), SERVER);
        })?;
        for code in self.target.libraries()? {
            self.libraries.add(SERVER, Functions::library_name(&code)?, &code);
        }
        Ok(())
    }

    /// Waits for the server to run what was sent, and deals with the outcome.
    pub fn settle(&mut self) -> Result<()> {
        let mut copies = self.ledger.take_touched();
        copies.sort_by_key(|copy| copy.db);
        for copies in copies.chunk_by(|a, b| a.db == b.db).flat_map(|of| of.chunks(1024)) {
            let renames = copies.iter().map(|copy| [b"RENAMENX", &copy.name[..], &copy.key]);
            for (copy, reply) in copies.iter().zip(self.target.call_each(copies[0].db, renames)?) {
                match reply {
                    Value::Integer(0) => {}
                    Value::Error(error) if error != "ERR no such key" => {
                        self.target.refusals.push(Refusal { purpose: Purpose::Needed, error });
                    }
                    reply => self.ledger.unpark(copy, reply == Value::Integer(1)),
                }
            }
        }
        self.target.sync()?;
        self.heed_refusals()?;
        if self.ledger.len() > 2 * self.swept_len + SWEEP_MARGIN {
            self.sweep()?;
        }
        Ok(())
    }

    /// Names the keys that two unrelated sources have both had since before `time`. The server must
    /// have all writes up to then, and a little more.
    pub fn find_clashes(&mut self, time: Instant) {
        while let Some(copy) = self.ledger.next_parked_before(time) {
            self.note_if_clash(copy.db, &copy.key, copy.holder, copy.source);
        }
    }

    /// Leaves one copy of each key. In a cluster that is the one on the master of its slot.
    pub fn choose_copies(&mut self, masters: &[Master]) -> Result<()> {
        for copy in Vec::from_iter(self.ledger.all_parked()) {
            let Parked { db, key, name, source, holder } = &copy;
            self.note_if_clash(*db, key, *holder, *source);
            if self.are_related(*holder, *source) && self.owns(*source, key_slot(key), masters) {
                self.target.send(*db, &[b"RENAME", &name[..], key], Purpose::Needed)?;
            } else {
                self.target.send(*db, &[b"UNLINK", &name[..]], Purpose::Needed)?;
            }
        }
        self.ledger.forget_parked();
        self.settle()
    }

    /// Removes every parked copy, even if the ledger is wrong about them.
    pub fn remove_parked(&mut self) -> Result<()> {
        self.ledger.forget_parked();
        self.target.sift(None, |_, key| key.starts_with(self.ledger.prefix.as_bytes()))?;
        self.target.sync()
    }

    /// Removes the keys of a source that has left its cluster. Its libraries are the others' too.
    pub fn remove_source(&mut self, id: SourceId) -> Result<()> {
        self.remove_keys(id, None, |_, _| true)?;
        self.libraries.remove(id, |_| true);
        self.source(id).stage = Stage::Gone;
        Ok(())
    }

    /// Removes those of a source's keys, in one database or in all, that `is_doomed` picks.
    fn remove_keys(
        &mut self,
        id: SourceId,
        only: Option<usize>,
        is_doomed: impl Fn(&[u8], Fingerprint) -> bool,
    ) -> Result<()> {
        let is_concerned = |copy: &Parked| copy.source == id && only.is_none_or(|db| db == copy.db);
        for copy in Vec::from_iter(self.ledger.all_parked().filter(is_concerned)) {
            if is_doomed(&copy.key, self.ledger.fingerprint(copy.db, &copy.key)) {
                self.target.send(copy.db, &[b"UNLINK", &copy.name[..]], Purpose::Needed)?;
                self.ledger.unpark(&copy, false);
            }
        }
        self.target.sift(only, |db, key| {
            let print = self.ledger.fingerprint(db, key);
            let is_doomed = self.ledger.holder(print) == Some(id) && is_doomed(key, print);
            if is_doomed {
                self.ledger.touch(print);
            }
            is_doomed
        })
    }

    /// Returns whether it may be loaded, which it may unless it clashes.
    fn add_library(&mut self, id: SourceId, code: &[u8]) -> Result<bool> {
        let name = Functions::library_name(code)?;
        let rival = self.libraries.rivals(&name, code).find(|&other| !self.are_related(other, id));
        let Some(rival) = rival else {
            self.libraries.add(id, name, code);
            return Ok(true);
        };
        let (first, second) = (self.name_of(rival), self.name_of(id));
        let text = format!("the library '{name}' has other code on {first} than on {second}");
        let print = self.ledger.fingerprint(usize::MAX, name.as_bytes());
        self.findings.add(Finding::Clash, print, || text);
        Ok(false)
    }

    fn load_library(&mut self, id: SourceId, code: &[u8]) -> Result<()> {
        if self.add_library(id, code)? {
            let purpose = Purpose::Load(id, Functions::library_name(code)?.into());
            self.target.send(0, &[b"FUNCTION", &b"LOAD"[..], b"REPLACE", code], purpose)?;
        }
        Ok(())
    }

    fn remove_libraries(&mut self, id: SourceId, gone: impl Fn(&str) -> bool) -> Result<()> {
        let unused = self.libraries.remove(id, gone);
        // One that was never loaded, or that a client has deleted, is as good as deleted.
        self.target.call_each(0, unused.iter().map(|name| ["FUNCTION", "DELETE", name])).map(drop)
    }

    fn heed_refusals(&mut self) -> Result<()> {
        for Refusal { purpose, error } in std::mem::take(&mut self.target.refusals) {
            let code = error.split(' ').next().unwrap_or_default();
            let answer = anyhow!("the server answered: {}", error.escape_debug());
            match purpose {
                _ if code == "OOM" => bail!("the keys do not fit: raise the server's maxmemory"),
                _ if SERVER_TROUBLES.contains(&code) => return Err(answer),
                Purpose::Needed => return Err(answer),
                Purpose::Load(id, name) => {
                    let (name, source) = (quoted(&name), self.name_of(id));
                    return Err(answer.context(format!("cannot import {name} from {source}")));
                }
                Purpose::Replay(id, command) => self.heed_failed_write(id, &command, &error),
            }
        }
        Ok(())
    }

    /// A write fails because the server does not understand it, which a snapshot makes up for. Or it
    /// fails because a client has changed its key there, which a snapshot would undo.
    fn heed_failed_write(&mut self, id: SourceId, command: &[u8], error: &str) {
        const STATE_ERRORS: [&str; 8] = [
            "WRONGTYPE",
            "NOGROUP",
            "BUSYGROUP",
            "no such key",
            "out of range",
            "not an integer",
            "equal or smaller",
            "requires the key to exist",
        ];
        let (command, source) = (quoted(command), self.source(id));
        let (name, error) = (source.name.clone(), error.escape_debug().to_string());
        if source.has_unsupported_keys || !STATE_ERRORS.iter().any(|text| error.contains(text)) {
            self.start_over(id, &format!("the server answered {command} with '{error}'"));
        } else {
            self.findings.add_refusal(|| format!("{command} from {name}: {error}"));
        }
    }

    fn start_over(&mut self, id: SourceId, reason: &str) {
        if matches!(self.source(id).stage, Stage::Following(_)) {
            self.progress.say(format!("{} needs a new snapshot: {reason}", self.name_of(id)));
            self.source(id).start_over();
        }
    }

    fn sweep(&mut self) -> Result<()> {
        let mut present = AHashSet::new();
        if self.sources.iter().any(|source| source.live.is_some()) {
            self.target.sift(None, |db, key| {
                present.insert(self.ledger.fingerprint(db, key));
                false
            })?;
            self.ledger.keep_only(&present);
        }
        self.swept_len = self.ledger.len();
        Ok(())
    }

    fn note_if_clash(&mut self, db: usize, key: &[u8], holder: SourceId, other: SourceId) {
        if !self.are_related(holder, other) {
            let (key_name, first, second) =
                (quoted(key), self.name_of(holder), self.name_of(other));
            let text = format!("{key_name} in db {db} is on {first} and on {second}");
            self.findings.add(Finding::Clash, self.ledger.fingerprint(db, key), || text);
        }
    }

    fn note_unsupported(&mut self, id: SourceId, db: usize, key: &[u8], reason: &str) {
        self.source(id).has_unsupported_keys = true;
        let text = format!("{} in db {db} of {} {reason}", quoted(key), self.name_of(id));
        self.findings.add(Finding::Unsupported, self.ledger.fingerprint(db, key), || text);
    }

    /// Whether they are the same, or of one cluster.
    fn are_related(&self, first: SourceId, second: SourceId) -> bool {
        let origin = |id| self.sources.get(usize::from(id)).map(|source| source.origin);
        origin(first) == origin(second)
    }

    fn owns(&self, id: SourceId, slot: u16, masters: &[Master]) -> bool {
        let Some(live) = &self.sources[usize::from(id)].live else { return false };
        masters.iter().any(|master| master.is_same(&live.master) && master.owns(slot))
    }

    fn name_of(&self, id: SourceId) -> &str {
        self.sources.get(usize::from(id)).map_or("the server", |source| &source.name)
    }
}
