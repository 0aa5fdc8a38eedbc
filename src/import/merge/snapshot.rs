//! A source's snapshot, which is read twice: to find what is wrong with it, and then to send it.

use std::cell::Cell;
use std::fs::File;
use std::io::Seek;

use ahash::AHashSet;
use anyhow::{Context, Result, ensure};
use shard::rdb::{Writer, payload};

use super::Merger;
use crate::base::{clock, percent};
use crate::import::ledger::Fingerprint;
use crate::import::source::Stage;
use crate::import::target::{Lost, Purpose};
use crate::import::{SourceId, quoted};
use crate::persistence::scan::{Contents, Found, Key, Parts, scan_all};
use crate::replay::{Framer, Source};
use crate::scripting::Functions;

/// What a payload has besides the value: its type, version and checksum.
const PAYLOAD_FRAME_BYTES: usize = 11;

impl Merger {
    /// Notes a source's first snapshot in the ledger, and returns how many keys it has.
    pub fn check(&mut self, id: SourceId) -> Result<u64> {
        let mut keys = 0;
        let contents = self.inspect(id, |merger, key, print| {
            let holder = merger.ledger.claim(print, id);
            merger.note_if_clash(key.db, key.name, holder, id);
            keys += u64::from(holder == id);
        })?;
        contents.libraries.iter().try_for_each(|code| self.add_library(id, code).map(drop))?;
        self.swept_len = self.ledger.len();
        Ok(keys)
    }

    /// Makes the server's keys of a source those of its snapshot. None of them is absent meanwhile.
    pub fn load(&mut self, id: SourceId, is_checked: bool) -> Result<()> {
        if !is_checked || self.source(id).has_loaded {
            let mut kept = AHashSet::new();
            let contents = self.inspect(id, |_, _, print| _ = kept.insert(print))?;
            self.findings.check()?;
            self.remove_keys(id, None, |_, print| !kept.contains(&print))?;
            let names = contents.libraries.iter().map(|code| Functions::library_name(code));
            let names = names.collect::<Result<Vec<_>, _>>()?;
            self.remove_libraries(id, |name| names.iter().all(|kept| kept != name))?;
        }
        self.source(id).has_loaded = true;
        let contents = self.read(id, "loading", |merger, found| match found {
            Found::Key(key) => merger.load_key(id, key),
            Found::Foreign { .. } => Ok(()),
        })?;
        contents.libraries.iter().try_for_each(|code| self.load_library(id, code))?;
        let (databases, source) = (self.target.facts.databases, self.source(id));
        let Stage::ToLoad(file) = std::mem::replace(&mut source.stage, Stage::Gone) else {
            unreachable!("it has just been read")
        };
        source.stage = match &source.live {
            Some(live) => {
                let (offset, db) = (live.position.offset, contents.position.db);
                Stage::Following(Framer::new(Source::Import, offset, db, databases).into())
            }
            None => Stage::Loaded(file),
        };
        Ok(())
    }

    fn load_key(&mut self, id: SourceId, key: Key) -> Result<()> {
        let (Key { version, db, name, .. }, Parts { form, value, deadline, history }) =
            (&key, key.parts());
        let (version, db) = (*version, *db);
        let print = self.ledger.fingerprint(db, name);
        // With no stream to follow, a copy that has lost a clash is of no use.
        if self.source(id).live.is_none() && self.ledger.claim(print, id) != id {
            return Ok(());
        }
        let mut body = Writer::default();
        body.byte(form as u8);
        body.bytes(value);
        let (payload, own_name) =
            (payload::seal(body, version), self.ledger.name_for(db, name, id));
        let deadline = deadline.map_or(0, |deadline| deadline.max(1)).to_string();
        let mut words =
            vec![b"RESTORE", &*own_name, deadline.as_bytes(), &payload, b"ABSTTL", b"REPLACE"];
        let idle = history.idle_ms.map(|ms| ("IDLETIME", (ms / 1000).to_string()));
        let usage = idle.or(history.frequency.map(|counter| ("FREQ", counter.to_string())));
        words
            .extend(usage.iter().flat_map(|(option, value)| [option.as_bytes(), value.as_bytes()]));
        self.target.send(db, &words, Purpose::Load(id, name.to_vec()))?;
        self.loaded_keys += 1;
        if self.target.refusals.is_empty() { Ok(()) } else { self.heed_refusals() }
    }

    /// Names the keys that cannot be imported, and shows `visit` the others.
    fn inspect(
        &mut self,
        id: SourceId,
        mut visit: impl FnMut(&mut Self, &Key, Fingerprint),
    ) -> Result<Contents> {
        self.read(id, "checking", |merger, found| {
            match found {
                Found::Key(key) => {
                    let bytes = key.parts().value.len();
                    ensure!(
                        bytes + PAYLOAD_FRAME_BYTES <= merger.target.facts.max_value_bytes,
                        "the key {} has {} bytes: raise the server's proto-max-bulk-len and \
                         client-query-buffer-limit",
                        quoted(key.name),
                        bytes
                    );
                    let print = merger.ledger.fingerprint(key.db, key.name);
                    visit(merger, &key, print);
                }
                Found::Foreign { db, name, kind } => {
                    merger.note_unsupported(id, db, name, &format!("has the type {kind}"));
                }
            }
            Ok(())
        })
    }

    /// Passes over keys that have expired, unless a stream follows that may yet extend them.
    fn read(
        &mut self,
        id: SourceId,
        activity: &str,
        mut visit: impl FnMut(&mut Self, Found) -> Result<()>,
    ) -> Result<Contents> {
        let (progress, databases) = (self.progress.clone(), self.target.facts.databases);
        let source = self.source(id);
        let Stage::ToLoad(file) = &source.stage else { unreachable!("it has no snapshot") };
        let (mut file, name): (File, _) = (file.try_clone()?, source.name.clone());
        let horizon = if source.live.is_some() { 0 } else { clock::unix_ms() };
        file.rewind().with_context(|| format!("cannot read {name} twice"))?;
        let (len, mut done, keys) = (file.metadata()?.len(), 0, Cell::new(0_u64));
        let visit = |found: Found| match found {
            Found::Key(key) if key.parts().deadline.is_some_and(|at| at < horizon) => Ok(()),
            found => {
                keys.update(|keys| keys + 1);
                visit(self, found)
            }
        };
        let advance = |bytes| {
            done += bytes;
            let share = percent(done as f64 / len as f64);
            progress.show(|| format!("{activity} {name}: {share}, {} keys", keys.get()))
        };
        let contents = scan_all(file, databases, visit, advance).map_err(|error| {
            if error.is::<Lost>() { error } else { error.context(format!("cannot import {name}")) }
        })?;
        // A master's snapshot may be followed by the mark of its end.
        ensure!(
            contents.bytes == len || self.source(id).is_server,
            "cannot import {name}: commands follow its snapshot; start a server on it and import that"
        );
        Ok(contents)
    }
}
