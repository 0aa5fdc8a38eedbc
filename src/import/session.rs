//! The course of an import: check everything, load it, follow the streams, and end at a known point.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::{Sender, unbounded};

use super::merge::{Filter, Merger};
use super::progress::Progress;
use super::roster::Roster;
use super::source::{Live, Source, Stage};
use super::survey::{Master, Survey, Surveyor};
use super::target::{Lost, Target};
use super::{Event, Plan, SourceId};
use crate::base::{human_bytes, try_spawn};

const SURVEY_PERIOD: Duration = Duration::from_millis(200);
/// How long a server may be out of reach before an import that is not to go on for ever gives up.
const PATIENCE: Duration = Duration::from_secs(30);
/// A key that is being migrated is on both servers for less than this.
const MIGRATION_TIME: Duration = Duration::from_secs(1);
/// How often it starts over without getting anywhere, with the server or with a source at the end.
const RETRIES: u32 = 3;

enum Phase {
    Following,
    /// Until the server has every write from before `since`. `end` is the first survey after that.
    Ending {
        since: Instant,
        end: Option<Vec<Master>>,
    },
    /// A key is stored on its new master before it leaves the old one. So the keys that the server has
    /// seen leave are in their new masters' streams by `since`.
    Collecting {
        since: Instant,
        end: Vec<Master>,
    },
}

struct Session {
    merger: Merger,
    roster: Roster,
    events: crossbeam_channel::Receiver<Event>,
    follows: bool,
    phase: Phase,
    /// How many sources there were when all were checked together.
    checked: usize,
    /// Those that the server has yet to catch up with.
    surveys: VecDeque<Survey>,
    /// The server has every write from before this.
    complete_until: Option<Instant>,
    /// For each source, how many snapshots it had sent when the import began to end.
    snapshots_at_end: Vec<u32>,
}

pub fn run(plan: Plan) -> Result<()> {
    let (started, progress) = (Instant::now(), Progress::new(plan.follows)?);
    let server = format!("cannot import into {}", plan.server);
    let mut target = Target::connect(plan.server.clone()).context(server.clone())?;
    if !plan.is_dry_run {
        target.begin_import().context(server)?;
    }
    let mut session = Session::open(&plan, Merger::new(target, plan.skips, progress.clone()))?;
    let keys = session.check().context("nothing was imported")?;
    if plan.is_dry_run {
        let skipped = session.merger.findings.describe_skipped();
        progress.say(format!("would import {keys} keys{skipped}"));
        return Ok(());
    }
    if let Err(error) = session.import() {
        let _ = session.merger.remove_parked().and_then(|()| session.merger.target.end_import());
        return Err(error.context("the import is incomplete"));
    }
    let Merger { target, findings, loaded_keys, replayed_writes, .. } = &mut session.merger;
    let held: u64 = target.sizes()?.iter().map(|(_, keys)| keys).sum();
    target.end_import()?;
    progress.say(format!(
        "imported {loaded_keys} keys and {replayed_writes} writes in {:.1?}{}; {} has {held} keys",
        started.elapsed(),
        findings.describe_skipped(),
        target.endpoint
    ));
    let refused = findings.refused;
    ensure!(
        refused == 0,
        "the server refused {refused} of the writes, for what their keys held there"
    );
    Ok(())
}

impl Session {
    fn open(plan: &Plan, mut merger: Merger) -> Result<Self> {
        let ((sender, events), mut surveyor) = (unbounded(), Surveyor::default());
        let roster = Roster { events: sender.clone(), follows: plan.follows };
        roster.fill(&mut merger, &plan.sources, &mut surveyor)?;
        try_spawn("surveyor", move || keep_surveying(surveyor, &sender))?;
        Ok(Self {
            merger,
            roster,
            events,
            follows: plan.follows,
            phase: Phase::Following,
            checked: 0,
            surveys: VecDeque::new(),
            complete_until: None,
            snapshots_at_end: Vec::new(),
        })
    }

    /// Reads through every snapshot before anything is written. Returns how many keys they have.
    fn check(&mut self) -> Result<u64> {
        while self.any_source(|stage| matches!(stage, Stage::AwaitingSnapshot)) {
            self.take_events(SURVEY_PERIOD)?;
            let live = self.merger.sources.iter().flat_map(|source| &source.live);
            let bytes = human_bytes(live.map(|live| live.receiver.received_bytes()).sum());
            self.merger.progress.show(|| format!("receiving snapshots: {bytes}"))?;
            ensure!(!self.merger.progress.is_asked_to_stop(), "called off by a signal");
            self.give_up_on_outages()?;
            self.merger.target.keep_alive()?;
        }
        self.merger.list_server()?;
        self.checked = self.merger.sources.len();
        let mut keys = 0;
        for id in self.ids() {
            if matches!(self.merger.source(id).stage, Stage::ToLoad(_)) {
                keys += self.merger.check(id)?;
            }
        }
        self.merger.findings.check().map(|()| keys)
    }

    fn import(&mut self) -> Result<()> {
        let (mut reached, mut losses) = (None, 0);
        loop {
            match self.step() {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error) if error.is::<Lost>() => {
                    losses = if reached == self.complete_until { losses + 1 } else { 1 };
                    reached = self.complete_until;
                    if losses > RETRIES {
                        return Err(error);
                    }
                    self.recover(&error)?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns whether the import is done.
    fn step(&mut self) -> Result<bool> {
        let mut was_busy = false;
        for id in self.ids() {
            let filter = match &self.phase {
                Phase::Ending { end: Some(end), .. } => Filter::Until(end),
                Phase::Collecting { .. } => Filter::Arrivals,
                _ => Filter::All,
            };
            let source = self.merger.source(id);
            let is_first = source.live.as_ref().is_none_or(|live| live.snapshots == 1);
            match source.stage {
                Stage::ToLoad(_) => {
                    self.merger.load(id, is_first && usize::from(id) < self.checked)?
                }
                Stage::Leaving => self.merger.remove_source(id)?,
                _ => was_busy |= self.merger.replay(id, filter)?,
            }
        }
        if !was_busy {
            self.merger.target.keep_alive()?;
        }
        self.merger.settle()?;
        self.note_progress()?;
        if self.advance_phase()? {
            return Ok(true);
        }
        self.take_events(if was_busy { Duration::ZERO } else { SURVEY_PERIOD }).map(|()| false)
    }

    fn take_events(&mut self, patience: Duration) -> Result<()> {
        let first = self.events.recv_timeout(patience).ok();
        let ready = Vec::from_iter(self.events.try_iter().take(self.events.len()));
        for event in first.into_iter().chain(ready) {
            match event {
                Event::Received(id, received) => {
                    self.roster.receive(&mut self.merger, id, received, self.checked == 0)?;
                }
                Event::Surveyed(survey) => {
                    self.roster.update(&mut self.merger, &survey.masters)?;
                    if let Phase::Ending { since, end: end @ None } = &mut self.phase
                        && survey.started > *since
                    {
                        *end = Some(survey.masters.clone());
                    }
                    self.keep(survey);
                }
            }
        }
        Ok(())
    }

    /// Far behind the sources, every other survey is enough.
    fn keep(&mut self, survey: Survey) {
        const MOST: usize = 1024;
        if self.surveys.len() == MOST {
            self.surveys = self.surveys.drain(..).step_by(2).collect();
        }
        self.surveys.push_back(survey);
    }

    /// Follows [`Merger::settle`], so that what was sent has been applied.
    fn note_progress(&mut self) -> Result<()> {
        let sources = &self.merger.sources;
        for source in sources.iter().filter(|_| !matches!(self.phase, Phase::Collecting { .. })) {
            if let (Stage::Following(_), Some(live)) = (&source.stage, &source.live) {
                live.receiver.acknowledge(live.snapshots, live.position.offset);
            }
        }
        let is_reached = |of: &Survey| sources.iter().all(|source| source.has_reached(&of.masters));
        if let Some(latest) = self.surveys.iter().rposition(is_reached) {
            let started = self.surveys[latest].started;
            self.surveys.drain(..=latest);
            self.merger.find_clashes(started - MIGRATION_TIME);
            if self.complete_until.replace(started).is_none() && self.follows {
                let keys = self.merger.loaded_keys;
                self.merger.progress.say(format!(
                    "caught up, after {keys} keys; following until it is stopped with Ctrl-C or SIGTERM"
                ));
            }
        }
        self.merger.findings.check()?;
        self.merger.progress.show(|| {
            let writes = self.merger.replayed_writes;
            match self.complete_until.map(|until| until.elapsed().as_secs()) {
                None => format!("catching up: {writes} writes"),
                Some(0) => format!("following: {writes} writes, less than 1 s behind"),
                Some(lag) => format!("following: {writes} writes, {lag} s behind"),
            }
        })
    }

    /// Returns whether the import is done.
    fn advance_phase(&mut self) -> Result<bool> {
        let is_complete = |since: &Instant| self.complete_until.is_some_and(|until| until > *since);
        let has_cluster = self.live().any(|live| live.master.node.is_some());
        let is_static = self.live().next().is_none();
        match &mut self.phase {
            Phase::Following if is_static => return self.finish(&[]),
            Phase::Following if self.follows && !self.merger.progress.is_asked_to_stop() => {
                return Ok(false);
            }
            Phase::Following => {
                if self.follows {
                    self.merger.progress.say("applying the last writes; another signal gives up");
                }
                self.phase = Phase::Ending { since: Instant::now(), end: None };
                self.snapshots_at_end = self.merger.sources.iter().map(snapshots).collect();
            }
            Phase::Ending { since, end: Some(end) } if has_cluster && is_complete(since) => {
                self.phase = Phase::Collecting { since: Instant::now(), end: std::mem::take(end) };
            }
            Phase::Ending { since, end: Some(end) } | Phase::Collecting { since, end }
                if is_complete(since) =>
            {
                let end = end.clone();
                return self.finish(&end);
            }
            _ => {}
        }
        for (source, before) in self.merger.sources.iter().zip(&self.snapshots_at_end) {
            ensure!(
                snapshots(source) <= before + RETRIES,
                "{} keeps needing new snapshots; pause its writes and try again",
                source.name
            );
        }
        self.give_up_on_outages().map(|()| false)
    }

    fn finish(&mut self, end: &[Master]) -> Result<bool> {
        self.merger.choose_copies(end)?;
        self.merger.findings.check().map(|()| true)
    }

    fn give_up_on_outages(&self) -> Result<()> {
        for source in &self.merger.sources {
            let outage = source.live.as_ref().and_then(|live| live.outage());
            if let Some((_, reason)) = outage.filter(|(since, _)| since.elapsed() > PATIENCE) {
                bail!("cannot reach {}: {reason}", source.name);
            }
        }
        Ok(())
    }

    /// Connects to the server again, and has every source's keys loaded anew.
    fn recover(&mut self, cause: &anyhow::Error) -> Result<()> {
        let (merger, started) = (&mut self.merger, Instant::now());
        merger.progress.say(format!("{cause:#}; all keys will be loaded again"));
        loop {
            thread::sleep(SURVEY_PERIOD);
            merger.progress.show(|| "connecting to the server".into())?;
            let old = &merger.target;
            let reconnected = match Target::connect(old.endpoint.clone()) {
                Ok(new) if new.facts.run_id != old.facts.run_id => {
                    bail!("the server has restarted; empty it and import again")
                }
                connected => connected.and_then(|mut new| new.take_over_from(old).map(|()| new)),
            };
            let cleared = reconnected.and_then(|target| {
                merger.target = target;
                merger.remove_parked()
            });
            match cleared {
                Ok(()) => break,
                Err(error) if started.elapsed() > PATIENCE => return Err(error.context(Lost)),
                Err(_) => {}
            }
        }
        merger.sources.iter_mut().for_each(Source::start_over);
        if !matches!(self.phase, Phase::Following) {
            self.phase = Phase::Ending { since: Instant::now(), end: None };
        }
        Ok(())
    }

    fn ids(&self) -> std::ops::Range<SourceId> {
        0..self.merger.sources.len() as SourceId
    }

    fn any_source(&self, is_so: impl Fn(&Stage) -> bool) -> bool {
        self.merger.sources.iter().any(|source| is_so(&source.stage))
    }

    fn live(&self) -> impl Iterator<Item = &Live> {
        self.merger.sources.iter().flat_map(|source| &source.live)
    }
}

fn snapshots(source: &Source) -> u32 {
    source.live.as_ref().map_or(0, |live| live.snapshots)
}

fn keep_surveying(mut surveyor: Surveyor, events: &Sender<Event>) {
    while events.send(Event::Surveyed(surveyor.survey())).is_ok() {
        thread::sleep(SURVEY_PERIOD);
    }
}
