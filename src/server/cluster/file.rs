//! `cluster-config-file`, which keeps the slot map across restarts.
//!
//! It is a list of statements, of which later ones override earlier ones. A change is appended,
//! which outlives the process at once and is quick. When the changes pause, the file is written anew
//! and synced. No key depends on it: the keys are loaded by whatever layout it gives.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use log::{info, warn};
use proto::SLOT_COUNT;
use shard::{Layout, MAX_SHARDS};

use super::map::{Import, Marks, SlotMap};
use crate::base::files;
use crate::config::{parse_slots, printable_path, spell_slots};

const HEADING: &str = "# The layout of a slotcache cluster. The server writes this file.";
const SYNC_AFTER: Duration = Duration::from_secs(1);
const MAX_APPENDED_BYTES: usize = 1 << 20;

/// A map to keep.
pub struct Save {
    pub map: Arc<SlotMap>,
    pub must_sync: bool,
    pub then: Box<dyn FnOnce(io::Result<()>) + Send>,
}

/// The map in the file, unless the layout has never changed.
pub fn load(path: &Path) -> anyhow::Result<Option<SlotMap>> {
    let name = printable_path(path);
    let text = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.with_context(|| format!("cannot read {name}"))?,
    };
    let Some(statements) = after_heading(&text) else {
        warn!("passing over {name}, which slotcache did not write");
        return Ok(None);
    };
    let map = parse(&String::from_utf8_lossy(statements)).map_err(|line| {
        anyhow!(
            "{name} is damaged at line {line}; remove it to go by the config, which loses no key"
        )
    })?;
    Ok(Some(map))
}

/// An editor may have put a byte order mark before it.
fn after_heading(text: &[u8]) -> Option<&[u8]> {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).strip_prefix(HEADING.as_bytes())
}

/// An error is the number of a line.
fn parse(text: &str) -> Result<SlotMap, usize> {
    // A crash may have cut the last line short.
    let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    let mut lines = lines.map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
    let nodes = lines.next().and_then(|(line, _)| line.strip_prefix("nodes ")?.parse().ok());
    let nodes = nodes.filter(|nodes| (1..=MAX_SHARDS).contains(nodes)).ok_or(2_usize)?;
    let (mut map, mut owners) = (SlotMap::new(Layout::even(nodes, 1)), vec![None; SLOT_COUNT]);
    let mut end = 3;
    for (line, number) in lines {
        apply(line, &mut map, &mut owners).ok_or(number)?;
        end = number + 1;
    }
    if owners.contains(&None) {
        return Err(end);
    }
    for node in 0..nodes {
        let slots = (0..).zip(&owners).filter(|(_, owner)| **owner == Some(node));
        map.layout = Arc::new(map.layout.with_owner(slots.map(|(slot, _)| slot), node));
    }
    Ok(map)
}

fn apply(line: &str, map: &mut SlotMap, owners: &mut [Option<usize>]) -> Option<()> {
    let (mut words, nodes) = (line.split_ascii_whitespace(), map.nodes.len());
    let node = |word: Option<&str>| word?.parse().ok().filter(|&node: &usize| node < nodes);
    match words.next()? {
        "epoch" => {
            let node = node(words.next())?;
            map.nodes[node].epoch = words.next()?.parse().ok()?;
        }
        "slots" => {
            let (slots, owner) = (parse_slots(words.next()?.as_bytes())?, node(words.next())?);
            let mut marks = Marks::default();
            while let Some(word) = words.next() {
                match word {
                    "migrating" => marks.migrating_to = Some(node(words.next())?),
                    "importing" => {
                        let importer = node(words.next()).filter(|&node| node != owner)?;
                        let from = words.next()?.parse().ok().filter(|&from| from < MAX_SHARDS)?;
                        marks.import = Some(Import { node: importer, from });
                    }
                    "unassigned" => marks.is_unassigned = true,
                    _ => return None,
                }
            }
            for slot in slots {
                owners[slot] = Some(owner);
                map.mark(slot as u16, |old| *old = marks);
            }
        }
        _ => return None,
    }
    words.next().is_none().then_some(())
}

/// What takes a reader from `old`, or from nothing, to `new`. Both have the same number of nodes.
fn statements(old: Option<&SlotMap>, new: &SlotMap) -> String {
    let mut text = String::new();
    for (number, node) in new.nodes.iter().enumerate() {
        if old.is_none_or(|old| old.nodes[number].epoch != node.epoch) {
            text += &format!("epoch {number} {}\n", node.epoch);
        }
    }
    let mut marked: Vec<_> = new.open.keys().copied().collect();
    match old {
        None => text.extend(
            (new.layout.slot_ranges())
                .map(|(slots, node)| format!("slots {} {node}\n", spell_slots(&slots))),
        ),
        Some(old) => {
            marked.extend(old.open.keys());
            marked.retain(|&slot| old.marks(slot) != new.marks(slot));
            marked.extend(old.reassigned(new));
            marked.sort_unstable();
            marked.dedup();
        }
    }
    for slot in marked {
        let Marks { migrating_to, import, is_unassigned, .. } = new.marks(slot);
        text += &format!("slots {slot} {}", new.owner_of(slot));
        text.extend(migrating_to.map(|to| format!(" migrating {to}")));
        text.extend(import.map(|Import { node, from }| format!(" importing {node} {from}")));
        text += if is_unassigned { " unassigned\n" } else { "\n" };
    }
    text
}

pub struct Writer {
    path: PathBuf,
    /// The open file and what it says, unless it must be written anew.
    written: Option<(File, Arc<SlotMap>)>,
    appended_bytes: usize,
    has_failed: bool,
}

impl Writer {
    pub fn new(path: PathBuf) -> Self {
        Self { path, written: None, appended_bytes: 0, has_failed: false }
    }

    pub fn run(mut self, saves: &Receiver<Save>) {
        let mut unsynced = None;
        loop {
            let patience = if unsynced.is_some() { SYNC_AFTER } else { Duration::MAX };
            match saves.recv_timeout(patience) {
                Ok(Save { map, must_sync, then }) => {
                    then(self.save(&map, must_sync));
                    unsynced = Some(map);
                }
                Err(RecvTimeoutError::Timeout) => {
                    unsynced.take_if(|map| self.save(map, true).is_ok());
                }
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn save(&mut self, map: &Arc<SlotMap>, must_sync: bool) -> io::Result<()> {
        let may_append = !must_sync && self.appended_bytes < MAX_APPENDED_BYTES;
        let file = match self.written.take() {
            Some((mut file, old)) if may_append && old.nodes.len() == map.nodes.len() => {
                let text = statements(Some(&old), map);
                self.appended_bytes += text.len();
                file.write_all(text.as_bytes()).map(|()| file)
            }
            _ => self.rewrite(map),
        };
        let name = printable_path(&self.path);
        match (&file, std::mem::replace(&mut self.has_failed, file.is_err())) {
            (Err(error), false) => {
                warn!("cannot save {name}, so a restart would lose the cluster's layout: {error}");
            }
            (Ok(_), true) => info!("saved {name} again"),
            _ => {}
        }
        self.written = Some((file?, map.clone()));
        Ok(())
    }

    fn rewrite(&mut self, map: &SlotMap) -> io::Result<File> {
        // Redis needs its own file if the operator goes back to it.
        if fs::read(&self.path).is_ok_and(|text| after_heading(&text).is_none()) {
            let aside = self.path.with_added_extension("redis");
            fs::rename(&self.path, &aside)?;
            info!("kept the earlier {} as {}", printable_path(&self.path), printable_path(&aside));
        }
        let text = format!("{HEADING}\nnodes {}\n{}", map.nodes.len(), statements(None, map));
        files::replace(&self.path, |mut file| file.write_all(text.as_bytes()))?;
        self.appended_bytes = 0;
        File::options().append(true).open(&self.path)
    }
}
