//! `slotcache replay`.

mod options;
mod trials;

use std::cell::Cell;
use std::ffi::OsString;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::Path;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use replay::inventory::Inventory;
use replay::live::{self, Credentials};
use replay::offline::{self, Plan, Replayer, Trial};
use replay::report::{self, Outcome};
use replay::snapshot::{ForeignKeys, SavedKey, Snapshot};
use replay::trace::TraceFile;
use replay::traffic::{Assumptions, DEFAULT_VALUE_BYTES, Sample, Traffic};
use replay::workload::{Generator, Workload};
use replay::{Progress, Source, doubt, plot, sizing};

use self::options::Moment;
pub use self::options::Options;
use self::trials::Setup;
use super::print;
use crate::persistence::scan::{Found, Parts, scan_all};

const PROGRESS_STEPS: u64 = 1000;

pub fn run(args: &[OsString]) -> Result<()> {
    let mut options = Options::parse_from(args);
    options.take_traces_from_snapshots();
    let setups = Setup::all(&options)?;
    let allowance = setups[0].config.system_memory() / 2;
    if !options.has_traffic() {
        return print(with_progress_bar(|progress| {
            options.take_inventory(&setups, allowance, progress)
        })?);
    }
    let mut traffic = options.traffic(&setups, allowance)?;
    let plan = options.plan(&mut traffic)?;
    let outcomes = with_progress_bar(|progress| match &options.server {
        Some(address) => Ok(vec![live::replay(&traffic, &plan, &options.live(address), progress)?]),
        None => options.replay_offline(&setups, &mut traffic, &plan, allowance, progress),
    })?;

    let reading = traffic.reading();
    reading.remarks(&traffic.assumptions).iter().for_each(|remark| eprintln!("note: {remark}"));
    print(match (options.json, options.per_shard) {
        (true, _) => report::json::outcomes(&outcomes, &reading, options.timeline.is_some()),
        (false, true) => report::text::summary(&outcomes) + &report::text::shards(&outcomes),
        (false, false) => report::text::summary(&outcomes),
    })?;
    let save = |path: &Path, svg| {
        fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))
    };
    if let Some(path) = &options.plot {
        save(path, plot::against_memory(&options.title(), &outcomes)?)?;
    }
    if let Some(path) = &options.timeline {
        save(path, plot::against_time(&options.title(), &outcomes, &plan.changes)?)?;
    }
    Ok(())
}

impl Options {
    /// `--snapshot` takes every file after it, and so it does in `--snapshot dump.rdb trace.csv`.
    fn take_traces_from_snapshots(&mut self) {
        if !self.has_traffic() {
            let last = self.snapshot.iter().rposition(|path| Snapshot::is_at(path));
            self.traces = self.snapshot.split_off(last.unwrap_or(0) + 1);
        }
    }

    fn has_traffic(&self) -> bool {
        !self.traces.is_empty() || self.workload.is_some()
    }

    fn snapshots(&self) -> Result<Vec<Snapshot>> {
        self.snapshot.iter().map(|path| Snapshot::open(path, read_snapshot)).collect()
    }

    fn take_inventory(
        &self,
        setups: &[Setup],
        allowance: u64,
        progress: Progress,
    ) -> Result<String> {
        let for_traffic = [
            ("--target-hit-ratio", self.target_hit_ratio.is_some()),
            ("--warmup", self.warmup.is_some()),
            ("--at", !self.at.is_empty()),
            ("--plot", self.plot.is_some()),
            ("--timeline", self.timeline.is_some()),
            ("--server", self.server.is_some()),
        ];
        for (option, is_given) in for_traffic {
            ensure!(!is_given, "{option} needs a trace or a workload as well as the snapshot");
        }
        let snapshots = self.snapshots()?;
        let take = |setup: &Setup| {
            let trials =
                setup.trials(if setup.totals.is_empty() { &[None] } else { &setup.totals })?;
            Ok((Inventory::take(&snapshots, &trials[0], self.sample, allowance, progress)?, trials))
        };
        let all = setups.iter().map(take).collect::<Result<Vec<_>>>()?;
        let texts =
            all.iter().map(|(inventory, trials)| report::inventory::text(inventory, trials));
        Ok(if self.json {
            report::inventory::json(&all)
        } else {
            texts.collect::<Vec<_>>().join("\n")
        })
    }

    fn traffic(&self, setups: &[Setup], allowance: u64) -> Result<Traffic> {
        let Self { keys, requests, skew, seed, .. } = *self;
        let mut sources: Vec<Box<dyn Source>> = Vec::new();
        if let Some(pattern) = self.workload {
            sources.push(Box::new(Generator::from(Workload {
                pattern,
                keys,
                requests,
                skew,
                seed,
            })));
        }
        ensure!(
            self.traces.iter().filter(|path| *path == "-").count() < 2,
            "standard input can be read only once"
        );
        for path in &self.traces {
            sources.push(Box::new(
                TraceFile::new(path, self.format)?.with_titles(self.columns.clone()),
            ));
        }
        let assumptions = Assumptions {
            value_bytes: self.value_size.or(self.workload.map(|_| DEFAULT_VALUE_BYTES)),
            ttl_ms: u64::from(self.ttl.unwrap_or(0)) * 1000,
            rate: self.rate,
            fills: !self.no_fill,
            keeps_strings: setups[0].config.shard_settings().iter().any(|shard| shard.compresses),
        };
        let mut traffic = Traffic::new(sources, assumptions);
        (traffic.sample, traffic.allowance) = (self.sample.unwrap_or(Sample::ALL), allowance / 2);
        self.snapshots()?.into_iter().try_for_each(|snapshot| traffic.start_from(snapshot))?;
        Ok(traffic)
    }

    fn plan(&self, traffic: &mut Traffic) -> Result<Plan> {
        let mut moments = self.warmup.iter().chain(self.at.iter().map(|(moment, _)| moment));
        let span_ms = match moments.any(|moment| matches!(moment, Moment::Share(_))) {
            true => traffic.make_repeatable().and_then(|()| traffic.span_ms())?,
            false => 0,
        };
        let ms = |moment| match moment {
            Moment::AfterMs(ms) => ms,
            Moment::Share(share) => (share * span_ms as f64) as u64,
        };
        let mut changes: Vec<_> =
            self.at.iter().map(|&(moment, change)| (ms(moment), change)).collect();
        changes.sort_by_key(|&(at_ms, _)| at_ms);
        Ok(Plan { warmup_ms: self.warmup.map_or(0, ms), changes })
    }

    fn live(&self, address: &str) -> live::Options {
        let credentials = |password| Credentials { user: self.user.clone(), password };
        live::Options {
            address: address.into(),
            credentials: self.password.clone().map(credentials),
            pace: self.pace,
            overwrite: self.overwrite,
        }
    }

    fn replay_offline(
        &self,
        setups: &[Setup],
        traffic: &mut Traffic,
        plan: &Plan,
        allowance: u64,
        progress: Progress,
    ) -> Result<Vec<Outcome>> {
        let given = setups.iter().map(|setup| setup.trials(&setup.totals));
        let mut trials = given.collect::<Result<Vec<_>>>()?.concat();
        let has_sizes = traffic.assumptions.value_bytes.is_some();
        let at_once =
            [trials.clone(), if has_sizes { Vec::new() } else { doubt::leaning(&trials) }].concat();
        if self.target_hit_ratio.is_some()
            || offline::passes(&at_once, traffic.sample, allowance).count() != 1
        {
            traffic.make_repeatable()?;
        }
        let threads = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let replayer = Replayer { traffic, plan, threads, allowance, progress };
        if let Some(target) = self.target_hit_ratio {
            return search(setups, &replayer, target);
        }
        if trials.is_empty() {
            trials = self.trials_over_a_range(setups, &replayer)?;
        }
        doubt::run(&replayer, &trials, has_sizes)
    }

    fn trials_over_a_range(&self, setups: &[Setup], replayer: &Replayer) -> Result<Vec<Trial>> {
        let most_shards = setups.iter().map(|setup| setup.config.layout().shards()).max();
        let range = sizing::range(replayer, self.model, most_shards.unwrap_or(1))?;
        let mut all = Vec::new();
        for setup in setups {
            // A config's own limits rule some totals out, and may rule them all out.
            let possible = range.iter().filter_map(|&total| setup.trials(&[Some(total)]).ok());
            let trials: Vec<_> = possible.flatten().collect();
            all.extend(if trials.is_empty() { setup.trials(&[None])? } else { trials });
        }
        Ok(all)
    }

    fn title(&self) -> String {
        let names =
            self.traces.iter().filter_map(|path| path.file_name()).filter(|name| *name != "-");
        match (self.workload, &names.collect::<Vec<_>>()[..]) {
            (Some(pattern), _) => format!("Hit ratio of the {pattern} workload"),
            (None, [name]) => format!("Hit ratio of {}", name.display()),
            (None, _) => "Hit ratio".into(),
        }
    }
}

/// For each number of shards and each policy, the smallest total that reaches `target`.
fn search(setups: &[Setup], replayer: &Replayer, target: f64) -> Result<Vec<Outcome>> {
    let (mut trials, mut outcomes) = (Vec::new(), Vec::new());
    for setup in setups {
        for &policy in &setup.policies {
            let trial = |total| setup.trial(Some(total), policy);
            let found = sizing::smallest_total(replayer, target, trial)?;
            trials.push(trial(found.maxmemory)?);
            outcomes.push(found);
        }
    }
    doubt::assess(replayer, &trials, &mut outcomes, None)?;
    Ok(outcomes)
}

fn read_snapshot(
    file: &mut dyn Read,
    visit: &mut dyn FnMut(SavedKey) -> Result<()>,
) -> Result<ForeignKeys> {
    let (mut foreign, mut last_foreign) = (ForeignKeys::new(), None);
    let visit = |found: Found| match found {
        Found::Key(key) => {
            let Parts { form, value, deadline, history } = key.parts();
            visit(SavedKey { db: key.db, name: key.name, form, value, deadline, history })
        }
        Found::Foreign { db, name, kind } => {
            let key = Some((db, name.to_vec()));
            *foreign.entry(kind.to_string()).or_default() += u64::from(key != last_foreign);
            last_foreign = key;
            Ok(())
        }
    };
    scan_all(file, 1 << u16::BITS, visit, |_| Ok(()))?;
    Ok(foreign)
}

/// The bar is drawn on standard error, if that is a terminal.
fn with_progress_bar<T>(work: impl FnOnce(Progress) -> T) -> T {
    let style = |template| ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(PROGRESS_STEPS).with_finish(ProgressFinish::AndClear);
    let (with_bar, without) =
        (style("{msg} {wide_bar} {percent:>3}% {elapsed}"), style("{msg} {spinner} {elapsed}"));
    let (pass, last_share) = (Cell::new(1), Cell::new(None));
    work(&|share| {
        pass.set(pass.get() + u32::from(share < last_share.replace(share)));
        bar.set_style(if share.is_some() { &with_bar } else { &without }.clone());
        bar.set_position((share.unwrap_or(0.0) * PROGRESS_STEPS as f64) as u64);
        bar.set_message(format!("pass {}", pass.get()));
    })
}
