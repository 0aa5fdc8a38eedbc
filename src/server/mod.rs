//! What all threads share.

mod persistence;
mod placement;
mod reaper;
mod replication;
mod shutdown;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use mio::Poll;
use shard::{Shard, Trainer, configure_all};

use self::persistence::Persistence;
pub use self::persistence::{Job, Progress, RETRY_PAUSE, SaveWaiter, Stakes, Status};
use self::placement::Placement;
use self::reaper::Reaper;
use self::replication::Replication;
pub use self::replication::{Link, LinkState};
use self::shutdown::Shutdown;
pub use self::shutdown::ShutdownState;
use crate::acl;
use crate::base::{
    Counter, Executor, Locked, Mailbox, ServerStats, ThreadStats, allocator, clock, random_id,
};
use crate::clients::{Clients, Debtors, Pause, PauseMode, revocation};
use crate::config::{Config, SharedConfig, logging, oom_score};
use crate::handoff::{AllShards, Shards, Station};
use crate::log::Log;
use crate::scripting::Scripting;
use crate::telemetry::CommandStats;

pub struct Server {
    pub shards: Shards,
    pub config: &'static SharedConfig,
    /// For each shard's thread.
    pub thread_stats: Vec<CachePadded<ThreadStats>>,
    /// The CPU that each shard's thread is pinned to.
    pub cpus: Vec<Option<usize>>,
    pub acceptor: Mailbox<Control>,
    pub clients: &'static Clients,
    pub acl_log: acl::Log,
    pub scripting: Scripting,
    pub placement: Placement,
    pub stats: ServerStats,
    pub command_stats: CommandStats,
    pub pause: Pause,
    pub reaper: Reaper,
    /// Writes the config and ACL files.
    pub config_writer: Executor,
    /// Held from reading or writing those files until the outcome is in effect.
    config_files: Locked<()>,
    pub debtors: &'static Debtors,
    pub log: Log,
    pub persistence: Persistence,
    pub replication: Replication,
    pub shutdown: Shutdown,
    pub started: Instant,
    pub run_id: String,
    pub busy_commands: AtomicUsize,
}

impl Server {
    pub fn new(
        config: Config,
        cpus: Vec<Option<usize>>,
        shard_polls: &[Poll],
        acceptor_poll: &Poll,
    ) -> io::Result<Self> {
        allocator::follow(config.maxmemory());
        let now = clock::unix_ms();
        let settings = config.shard_settings();
        let shard = |number| Box::new(Shard::new(number, settings[number], rand::random(), now));
        let mut shards: Vec<_> = (0..config.shards).map(shard).collect();
        let executor = Executor::start("trainer");
        let trainer: Trainer = Arc::new(move |job| executor.run(job));
        shards.iter_mut().for_each(|shard| shard.set_trainer(trainer.clone()));
        configure_all(&mut shards, &settings);
        shards.iter_mut().for_each(|shard| shard.set_role(config.role()));
        let stations = shards.into_iter().map(Station::new).collect();
        // These parts are shared by other parts, and last as long as the process.
        let mailboxes =
            &*shard_polls.iter().map(Mailbox::new).collect::<io::Result<Vec<_>>>()?.leak();
        let shared_config = &*Box::leak(Box::new(SharedConfig::new(config.clone())));
        let clients = &*Box::leak(Box::new(Clients::new(mailboxes, shared_config)));
        let debtors = &*Box::leak(Box::default());
        Ok(Self {
            shards: Shards { layout: config.layout(), stations, mailboxes },
            config: shared_config,
            thread_stats: shard_polls.iter().map(|_| CachePadded::default()).collect(),
            cpus,
            acceptor: Mailbox::new(acceptor_poll)?,
            clients,
            placement: Placement::new(config.shards)?,
            acl_log: acl::Log::default(),
            scripting: Scripting::new(config.shards),
            stats: ServerStats::default(),
            command_stats: CommandStats::new(shared_config, clients),
            pause: Pause::new(mailboxes, debtors),
            reaper: Reaper::start(),
            config_writer: Executor::start("config-writer"),
            config_files: Locked::default(),
            debtors,
            log: Log::new(&config),
            persistence: Persistence::new(),
            replication: Replication::default(),
            shutdown: Shutdown::new(),
            started: Instant::now(),
            run_id: random_id(),
            busy_commands: AtomicUsize::new(0),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.get()
    }

    /// Puts a new config into effect. Holding every shard orders it among the commands.
    pub fn reconfigure(&self, config: Config, all: &mut AllShards) {
        configure_all(all.shards, &config.shard_settings());
        logging::follow(&config);
        oom_score::follow_or_warn(&config);
        allocator::follow(config.maxmemory());
        self.command_stats.configure(&config);
        let (old, new) = (self.config(), Arc::new(config));
        self.config.set(new.clone());
        self.log.configure(&new);
        self.persistence.wake_scheduler();
        if new.users != old.users {
            revocation::enforce(self.clients, &new.users);
        }
    }

    /// Puts into effect the config that `derive` makes from the running one and its files. The
    /// shards serve while it waits for the disk, so a change that comes meanwhile means another try.
    pub fn reconfigure_with_files<T, E>(
        &'static self,
        derive: impl Fn(&Config) -> Result<(Config, T), E>,
    ) -> Result<T, E> {
        let _files = self.config_files.lock();
        loop {
            let running = self.config();
            let (config, outcome) = derive(&running)?;
            let applied = self.shards.borrow_all(move |all| {
                let is_current = Arc::ptr_eq(&running, &self.config());
                if is_current {
                    self.reconfigure(config, all);
                }
                is_current
            });
            if applied.wait() {
                return Ok(outcome);
            }
        }
    }

    /// Whether a command has held its shards for so long that others are refused.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy_commands.load(Ordering::Relaxed) > 0
    }

    /// When a shard next wants a background batch, in Unix milliseconds. A pause puts that off.
    #[inline]
    pub fn background_due(&self, shard: usize) -> Option<u64> {
        self.shards.stations[shard].background_due().filter(|_| self.pause.mode() == PauseMode::Off)
    }

    /// A counter of the shard threads, summed.
    pub fn total(&self, counter: impl Fn(&ThreadStats) -> &Counter) -> u64 {
        self.thread_stats.iter().map(|stats| counter(stats).get()).sum()
    }
}

/// What other threads ask of the acceptor.
pub enum Control {
    Stop,
    /// The server cannot go on.
    Fail(anyhow::Error),
}

impl Control {
    pub fn outcome(self) -> anyhow::Result<()> {
        match self {
            Self::Stop => Ok(()),
            Self::Fail(error) => Err(error),
        }
    }
}
