//! Finding the sources, and keeping them up to date with what their receivers and the surveyor report.

use std::fs::File;
use std::time::Instant;

use anyhow::{Context, Result};
use crossbeam_channel::Sender;

use super::ledger::SERVER;
use super::merge::Merger;
use super::receiver::{Received, Receiver};
use super::source::{Live, Source, Stage};
use super::survey::{Master, Surveyor};
use super::{Event, Location, SourceId};
use crate::config::printable_path;

pub struct Roster {
    pub events: Sender<Event>,
    pub follows: bool,
}

impl Roster {
    /// No master is asked for a snapshot until all sources have been found.
    pub fn fill(
        &self,
        merger: &mut Merger,
        locations: &[Location],
        surveyor: &mut Surveyor,
    ) -> Result<()> {
        enum Found {
            File(String, File),
            Masters(Vec<Master>),
        }
        let find = |(origin, location): (_, &Location)| match location {
            Location::File(path) => {
                let name = printable_path(path);
                let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
                Ok(Found::File(name, file))
            }
            Location::Server(seed) => {
                let masters = surveyor.add(origin, seed, &merger.target.facts.replication_id);
                masters.map(Found::Masters).with_context(|| format!("cannot import {seed}"))
            }
        };
        let found = locations.iter().enumerate().map(find).collect::<Result<Vec<_>>>()?;
        for (origin, found) in found.into_iter().enumerate() {
            match found {
                Found::File(name, file) => {
                    merger.sources.push(Source::new(name, origin, Stage::ToLoad(file), None));
                }
                Found::Masters(masters) => {
                    if masters.len() > 1 {
                        let names =
                            Vec::from_iter(masters.iter().map(|of| of.endpoint.to_string()));
                        merger
                            .progress
                            .say(format!("the cluster's masters are {}", names.join(", ")));
                    }
                    masters.into_iter().try_for_each(|master| self.add(merger, master))?;
                }
            }
        }
        Ok(())
    }

    fn add(&self, merger: &mut Merger, master: Master) -> Result<()> {
        let id = SourceId::try_from(merger.sources.len()).ok().filter(|&id| id != SERVER);
        let id = id.context("there are too many sources")?;
        let receiver = Receiver::start(id, master.endpoint.clone(), self.events.clone())?;
        let (name, origin) = (master.endpoint.to_string(), master.origin);
        let live = Some(Live::new(master, receiver));
        merger.sources.push(Source::new(name, origin, Stage::AwaitingSnapshot, live));
        Ok(())
    }

    /// While the import `is_starting`, a source that refuses a replica ends it.
    pub fn receive(
        &self,
        merger: &mut Merger,
        id: SourceId,
        received: Received,
        is_starting: bool,
    ) -> Result<()> {
        let progress = merger.progress.clone();
        let Source { name, stage, live: slot, .. } = merger.source(id);
        let Some(live) = slot else { return Ok(()) };
        match received {
            Received::Snapshot(file, position) => {
                if live.broken.take().is_some() {
                    progress.say(format!("{name} is back, with a new snapshot"));
                }
                (live.position, live.was_accepted) = (position, true);
                live.snapshots += 1;
                live.unsent.clear();
                *stage = Stage::ToLoad(file);
                // A cluster's snapshots are of different moments, so only its streams make them fit.
                if !self.follows && live.master.node.is_none() {
                    *slot = None;
                }
            }
            Received::Resumed { id } => {
                live.position.id = id;
                if live.broken.take().is_some() {
                    progress.say(format!("{name} is back, and goes on where it broke off"));
                }
            }
            Received::Stream(_) if matches!(stage, Stage::AwaitingSnapshot) => {}
            Received::Stream(chunk) => {
                if !live.unsent.back_mut().is_some_and(|last| last.absorb(&chunk)) {
                    live.unsent.push_back(chunk);
                }
            }
            Received::Broken { error, was_accepted } => {
                live.was_accepted |= was_accepted;
                if is_starting && !live.was_accepted {
                    return Err(error.context(format!("cannot be a replica of {name}")));
                }
                if live.broken.is_none() {
                    progress.say(format!("lost the link to {name}: {error:#}"));
                }
                let since = live.broken.as_ref().filter(|_| !was_accepted).map(|(since, _)| *since);
                live.broken = Some((since.unwrap_or_else(Instant::now), format!("{error:#}")));
            }
            Received::Failed(error) => return Err(error),
        }
        Ok(())
    }

    /// Follows the clusters' masters as they come, go and are replaced.
    pub fn update(&self, merger: &mut Merger, masters: &[Master]) -> Result<()> {
        let is_listed = |live: &Live| masters.iter().any(|master| master.is_same(&live.master));
        for master in masters {
            let lives = merger.sources.iter().map(|source| source.live.as_ref());
            let find =
                |is_it: &dyn Fn(&Live) -> bool| lives.clone().position(|of| of.is_some_and(is_it));
            let known = find(&|live| live.master.is_same(master))
                .or_else(|| find(&|live| !is_listed(live) && live.master.has_swapped_with(master)));
            let name = master.endpoint.to_string();
            match known.map(|id| &mut merger.sources[id]) {
                Some(Source { name: old_name, live: Some(live), .. }) => {
                    if *old_name != name {
                        if !live.master.is_same(master) {
                            merger.progress.say(format!("{name} has taken over from {old_name}"));
                        }
                        live.receiver.move_to(master.endpoint.clone());
                        *old_name = name;
                    }
                    live.note_survey(master.clone());
                }
                _ if master.node.is_some() => {
                    merger.progress.say(format!("{name} is a new master"));
                    self.add(merger, master.clone())?;
                }
                _ => {}
            }
        }
        for source in &mut merger.sources {
            if source.live.take_if(|live| !is_listed(live)).is_some() {
                merger.progress.say(format!("{} is no longer a master", source.name));
                source.stage = Stage::Leaving;
            }
        }
        Ok(())
    }
}
