//! Calls, times and errors, kept by each thread and summed when someone asks.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hdrhistogram::Histogram;
use shard::command::Error;

use crate::base::{Counter, Locked, PerThread};
use crate::catalog::{self, CommandInfo};

/// A sampled command is timed at least this often, and more often while it has had few calls.
const MAX_CALLS_PER_SAMPLE: u64 = 256;
/// Scripts can make up error codes. Those past this many count only in the total.
const MAX_ERROR_CODES: usize = 128;
const MAX_ERROR_CODE_BYTES: usize = 32;

/// One command's figures.
#[derive(Clone, Default)]
pub struct Totals {
    pub calls: u64,
    /// Refused before they ran. They are not among the `calls`.
    pub rejected: u64,
    pub failed: u64,
    /// The calls that the samples stand for, and their time.
    timed_calls: u64,
    timed_nanos: u128,
    /// In nanoseconds, to within about 6%. Absent without `latency-tracking`.
    pub histogram: Option<Histogram<u64>>,
}

impl Totals {
    pub fn mean_micros(&self) -> f64 {
        self.timed_nanos as f64 / 1e3 / self.timed_calls.max(1) as f64
    }

    pub fn micros(&self) -> f64 {
        self.mean_micros() * self.calls as f64
    }

    /// The time of the calls up to the last sample. Unlike the estimate for all, it never falls.
    pub fn timed_seconds(&self) -> f64 {
        self.timed_nanos as f64 / 1e9
    }

    fn add(&mut self, other: &Self) {
        self.rejected += other.rejected;
        self.failed += other.failed;
        self.timed_calls += other.timed_calls;
        self.timed_nanos += other.timed_nanos;
        if let Some(times) = &other.histogram {
            self.histogram.get_or_insert_with(new_histogram).add(times).expect("it can grow");
        }
    }
}

#[derive(Clone, Default)]
pub struct Errors {
    pub total: u64,
    pub by_code: BTreeMap<String, u64>,
}

/// One thread's figures. Only a reader ever contends for the locks.
pub struct Tally {
    /// By [`CommandInfo::id`].
    commands: Box<[CommandTally]>,
    errors: Locked<Errors>,
}

#[derive(Default)]
struct CommandTally {
    started: Counter,
    /// The value of `started.ever()` from which a call is timed.
    next_sample: AtomicU64,
    rest: Locked<Option<Box<Rest>>>,
}

#[derive(Default)]
struct Rest {
    totals: Totals,
    /// Calls that started and then turned out not to count.
    withdrawn: u64,
}

impl Tally {
    pub fn new() -> Self {
        let commands = catalog::every_command().map(|_| CommandTally::default()).collect();
        Self { commands, errors: Locked::default() }
    }

    /// Counts a call, and says whether it is due to be timed.
    #[inline(always)]
    pub fn start(&self, command: &CommandInfo) -> bool {
        let tally = &self.commands[command.id];
        tally.started.add(1);
        tally.started.ever() >= tally.next_sample.load(Relaxed)
    }

    /// Counts a call that cannot be timed, unless it is due to be. Timing it is costly, so that is
    /// rarer than for [`start`](Self::start).
    pub fn start_untimed(&self, command: &CommandInfo) -> bool {
        let tally = &self.commands[command.id];
        let call = tally.started.get() + 1;
        let is_due = call.is_multiple_of(1024) || (call >= 16 && call.is_power_of_two());
        if is_due {
            tally.next_sample.store(0, Relaxed)
        } else {
            tally.started.add(1)
        }
        !is_due
    }

    pub fn time(&self, command: &CommandInfo, elapsed: Duration, with_histogram: bool) {
        let tally = &self.commands[command.id];
        let (started, nanos) = (tally.started.get(), elapsed.as_nanos() as u64);
        if command.is_sampled {
            tally
                .next_sample
                .store(tally.started.ever() + (started / 16).min(MAX_CALLS_PER_SAMPLE), Relaxed);
        }
        let mut rest = tally.rest.lock();
        let Rest { totals, withdrawn } = &mut **rest.get_or_insert_default();
        let calls = started.saturating_sub(*withdrawn + totals.timed_calls);
        totals.timed_calls += calls;
        totals.timed_nanos += u128::from(nanos) * u128::from(calls);
        if with_histogram && calls > 0 {
            let histogram = totals.histogram.get_or_insert_with(new_histogram);
            histogram.record_n(nanos, calls).expect("it can grow");
        }
    }

    /// Counts a call that started and ended in an error.
    #[cold]
    pub fn fail(&self, command: &CommandInfo, error: &Error) {
        // Here it is the handler that finds a shard full; in Redis that comes before the call.
        if error.is_oom() {
            self.change(command, |rest| rest.withdrawn += 1);
            return self.reject(Some(command), error);
        }
        self.change(command, |rest| rest.totals.failed += 1);
        self.count_error(error);
    }

    /// Counts a call that was refused before it started.
    #[cold]
    pub fn reject(&self, command: Option<&CommandInfo>, error: &Error) {
        command.inspect(|command| self.change(command, |rest| rest.totals.rejected += 1));
        self.count_error(error);
    }

    pub fn reset(&self) {
        for tally in &self.commands {
            let mut rest = tally.rest.lock();
            tally.started.reset();
            tally.next_sample.store(0, Relaxed);
            *rest = None;
        }
        *self.errors.lock() = Errors::default();
    }

    fn change(&self, command: &CommandInfo, change: impl FnOnce(&mut Rest)) {
        change(self.commands[command.id].rest.lock().get_or_insert_default());
    }

    fn count_error(&self, error: &Error) {
        let code = error.text().bytes().take_while(|byte| *byte != b' ').take(MAX_ERROR_CODE_BYTES);
        let code = code.map(|byte| if byte.is_ascii_alphanumeric() { byte.into() } else { '_' });
        let mut errors = self.errors.lock();
        errors.total += 1;
        errors.add(code.collect(), 1);
    }
}

impl Errors {
    fn add(&mut self, code: String, count: u64) {
        if self.by_code.len() < MAX_ERROR_CODES || self.by_code.contains_key(&code) {
            *self.by_code.entry(code).or_default() += count;
        }
    }
}

/// The commands that have been used, by name.
pub fn commands(tallies: &PerThread<Tally>) -> Vec<(&'static CommandInfo, Totals)> {
    let totals = catalog::every_command().map(|command| {
        let mut sum = Totals::default();
        for tally in tallies.iter().map(|tally| &tally.commands[command.id]) {
            let rest = tally.rest.lock();
            let withdrawn = rest.as_ref().map_or(0, |rest| rest.withdrawn);
            sum.calls += tally.started.get().saturating_sub(withdrawn);
            rest.iter().for_each(|rest| sum.add(&rest.totals));
        }
        (command, sum)
    });
    totals.filter(|(_, totals)| totals.calls + totals.rejected > 0).collect()
}

pub fn errors(tallies: &PerThread<Tally>) -> Errors {
    let mut sum = Errors::default();
    for errors in tallies.iter().map(|tally| tally.errors.lock()) {
        sum.total += errors.total;
        errors.by_code.iter().for_each(|(code, count)| sum.add(code.clone(), *count));
    }
    sum
}

fn new_histogram() -> Histogram<u64> {
    Histogram::new(1).expect("a valid precision")
}
