//! What operators can see of the commands that run: their statistics, the slow log, latency
//! spikes and `MONITOR`.
//!
//! Reading the clock twice would add a quarter to the cost of a `GET`. So every call is counted, in
//! a counter of the thread's own, but a command that takes constant time is timed only now and
//! then, and that sample stands for the calls since the last one. Everything else happens on the
//! timed path. While someone wants to see every command, all of them take that path.

mod audit;
mod latency;
mod monitor;
mod peaks;
pub mod rates;
mod slowlog;
mod tally;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use proto::Args;
use shard::Caller;
use shard::command::{Error, Flags, Result, Traits};

pub use self::latency::{Cause, Series};
use self::latency::{Spike, Spikes};
use self::monitor::Monitors;
use self::peaks::MemoryPeaks;
pub use self::peaks::Peak;
use self::rates::Rates;
pub use self::slowlog::SlowTotals;
use self::slowlog::{SlowCall, Slowlog};
pub use self::tally::Totals;
use self::tally::{Errors, Tally};
use crate::base::{Locked, PerThread, clock};
use crate::catalog::CommandInfo;
use crate::clients::Clients;
use crate::config::{Config, SharedConfig};

/// A threshold under this is one that even a constant-time command may pass.
const FINE_THRESHOLD: Duration = Duration::from_millis(1);
/// With this many arguments, a command that could be split may be slow enough to matter.
const MANY_ARGS: usize = 1024;

pub struct CommandStats {
    config: &'static SharedConfig,
    clients: &'static Clients,
    /// One for each shard thread.
    tallies: PerThread<Tally>,
    limits: Limits,
    pub monitors: Monitors,
    pub slowlog: Locked<Slowlog>,
    pub spikes: Locked<Spikes>,
    pub rates: Locked<Rates>,
    pub memory_peaks: MemoryPeaks,
}

/// The part of the config that every timed call reads.
#[derive(Default)]
struct Limits {
    /// A call that is quicker than this is neither slow nor a spike.
    notable_nanos: AtomicU64,
    keeps_histograms: AtomicBool,
}

impl CommandStats {
    pub fn new(shared: &'static SharedConfig, clients: &'static Clients) -> Self {
        let config = &shared.get();
        let command_stats = Self {
            config: shared,
            clients,
            tallies: PerThread::default(),
            limits: Limits::default(),
            monitors: Monitors::default(),
            slowlog: Locked::default(),
            spikes: Locked::default(),
            rates: Locked::default(),
            memory_peaks: MemoryPeaks::new(),
        };
        command_stats.configure(config);
        command_stats
    }

    pub fn add_thread(&self) {
        self.tallies.push(Tally::new());
    }

    pub fn configure(&self, config: &Config) {
        let notable = slow_threshold(config).min(spike_threshold(config));
        self.limits.notable_nanos.store(notable.as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
        self.limits.keeps_histograms.store(config.latency_tracking, Relaxed);
        self.slowlog.lock().calls.truncate(config.slowlog_max_len);
    }

    /// The commands that have been used, by name.
    pub fn commands(&self) -> Vec<(&'static CommandInfo, Totals)> {
        tally::commands(&self.tallies)
    }

    pub fn errors(&self) -> Errors {
        tally::errors(&self.tallies)
    }

    pub fn reset_tallies(&self) {
        self.slowlog.lock().totals = Default::default();
        self.tallies.iter().for_each(Tally::reset);
    }

    /// Notes how long a slice of a shard's background work took.
    pub fn note_background(&self, elapsed: Duration) {
        if self.is_notable(elapsed) {
            self.note_pause(Cause::ExpireCycle, elapsed, &self.config.get());
        }
    }

    fn note_pause(&self, cause: Cause, elapsed: Duration, config: &Config) {
        if elapsed >= spike_threshold(config) {
            let (unix_seconds, millis) =
                (clock::since_epoch().as_secs(), elapsed.as_millis() as u64);
            self.spikes.lock().entry(cause).or_default().add(Spike { unix_seconds, millis });
        }
    }

    /// Whether something that took this long may be a slow call or a spike.
    #[inline]
    fn is_notable(&self, elapsed: Duration) -> bool {
        elapsed.as_nanos() >= self.limits.notable_nanos.load(Relaxed).into()
    }
}

/// Counts and times one thread's commands, for the length of a batch or a command.
#[derive(Clone, Copy)]
pub struct CommandTimer {
    command_stats: &'static CommandStats,
    tally: &'static Tally,
    times_all: bool,
}

impl CommandTimer {
    #[inline]
    pub fn new(command_stats: &'static CommandStats, thread: usize) -> Self {
        let times_all = command_stats.monitors.any()
            || command_stats.is_notable(FINE_THRESHOLD - Duration::from_nanos(1));
        Self { command_stats, tally: &command_stats.tallies[thread], times_all }
    }

    /// Every command runs through here.
    #[inline(always)]
    pub fn run(
        &self,
        command: &CommandInfo,
        caller: &Caller,
        args: Args,
        execute: impl FnOnce() -> Result,
    ) -> Result {
        self.run_maybe_part(false, command, caller, args, execute)
    }

    /// A part of a split command runs unobserved, since the whole was counted when it was split.
    #[inline(always)]
    pub fn run_maybe_part(
        &self,
        is_part: bool,
        command: &CommandInfo,
        caller: &Caller,
        args: Args,
        execute: impl FnOnce() -> Result,
    ) -> Result {
        let is_timed = !is_part && (self.tally.start(command) || self.times_all);
        let started = is_timed.then(|| self.begin(command, caller, args));
        let result = execute();
        if let Some(started) = started {
            self.end(command, caller, args, started.elapsed());
            if command.spec.is(Traits::AUDITED) && result.is_ok() {
                audit::log(self.command_stats.clients, command, caller, args);
            }
        }
        if let Err(error) = &result {
            self.tally.fail(command, error);
        }
        result
    }

    /// Counts a command that is about to be split, or says that this call should run whole. Only
    /// then can it be timed and shown.
    pub fn allows_split(&self, command: &CommandInfo, args: Args) -> bool {
        !self.times_all && args.len() < MANY_ARGS && self.tally.start_untimed(command)
    }

    /// Counts a command that is refused without being run.
    pub fn reject(&self, command: Option<&CommandInfo>, error: &Error) {
        self.tally.reject(command, error);
    }

    #[inline(never)]
    fn begin(&self, command: &CommandInfo, caller: &Caller, args: Args) -> Instant {
        // A script is shown before the commands that it runs, and anything else once it has run.
        if self.times_all && command.spec.is(Traits::RUNS_SCRIPT) {
            self.command_stats.monitors.show(self.command_stats.clients, command, caller, args);
        }
        Instant::now()
    }

    #[inline(never)]
    fn end(&self, command: &CommandInfo, caller: &Caller, args: Args, elapsed: Duration) {
        let (command_stats, flags) = (self.command_stats, command.spec.flags);
        self.tally.time(command, elapsed, command_stats.limits.keeps_histograms.load(Relaxed));
        if self.times_all && !flags.intersects(Flags::ADMIN | Flags::SKIP_MONITOR) {
            command_stats.monitors.show(command_stats.clients, command, caller, args);
        }
        if !command_stats.is_notable(elapsed) {
            return;
        }
        let config = command_stats.config.get();
        let cause = if flags.contains(Flags::FAST) { Cause::FastCommand } else { Cause::Command };
        command_stats.note_pause(cause, elapsed, &config);
        if elapsed >= slow_threshold(&config) && !flags.contains(Flags::SKIP_SLOWLOG) {
            let client = command_stats.clients.get(caller.client);
            let call = SlowCall::new(command, args, client.as_deref(), elapsed, &config);
            command_stats.slowlog.lock().add(call, config.slowlog_max_len);
        }
    }
}

fn slow_threshold(config: &Config) -> Duration {
    config.slowlog_threshold_us.try_into().map_or(Duration::MAX, Duration::from_micros)
}

fn spike_threshold(config: &Config) -> Duration {
    match config.latency_threshold_ms {
        0 => Duration::MAX,
        millis => Duration::from_millis(millis),
    }
}
