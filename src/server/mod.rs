//! What all threads share.

mod cluster;
mod persistence;
mod placement;
mod reaper;
mod replication;
mod shutdown;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use ahash::AHashSet;
use crossbeam_utils::CachePadded;
use mio::Poll;
use shard::{Settings, Shard, Trainer, configure_all};

pub use self::cluster::{
    Cluster, Import, Node, Redirect, SlotMap, announced_ip, endpoint, hostname, takes_channels,
};
use self::persistence::Persistence;
pub use self::persistence::{Job, Progress, RETRY_PAUSE, SaveWaiter, Stakes, Status};
pub use self::placement::Placement;
use self::reaper::Reaper;
use self::replication::Replication;
pub use self::replication::{Link, LinkState};
use self::shutdown::Shutdown;
pub use self::shutdown::ShutdownState;
use crate::acl;
use crate::base::{
    Answer, Counter, Executor, Locked, Mailbox, PerThread, Published, ServerStats, ThreadStats,
    allocator, clock, random_id,
};
use crate::clients::{Clients, Debtors, Pause, PauseMode, revocation};
use crate::config::{Config, SharedConfig, logging, oom_score};
use crate::handoff::{AllShards, Message, Shards, Station};
use crate::log::Log;
use crate::net::Peers;
use crate::scripting::Scripting;
use crate::telemetry::CommandStats;

pub struct Server {
    pub shards: Shards,
    pub config: &'static SharedConfig,
    /// For each shard's thread.
    pub thread_stats: PerThread<CachePadded<ThreadStats>>,
    /// The CPU that each shard's thread is pinned to, or will be if it starts.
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
    /// Held from reading or writing those files, or planning a layout, until that is in effect.
    pub reconfiguring: Locked<()>,
    /// Moves keys when the layout changes.
    pub mover: Executor,
    pub moving: Locked<Move>,
    trainer: Trainer,
    pub debtors: &'static Debtors,
    pub log: Log,
    pub persistence: Persistence,
    pub replication: Replication,
    pub cluster: Cluster,
    /// The connections that `MIGRATE` keeps.
    pub peers: Peers,
    /// The keys that `MIGRATE` is sending. It goes by names, since `MOVE` or `SWAPDB` may come between.
    pub migrating: Locked<AHashSet<Vec<u8>>>,
    pub shutdown: Shutdown,
    pub started: Instant,
    pub run_id: String,
    pub busy_commands: AtomicUsize,
}

impl Server {
    /// It has no shards until they are [added](Self::add_shard) and configured.
    pub fn new(
        config: Config,
        cluster: Cluster,
        cpus: Vec<Option<usize>>,
        acceptor_poll: &Poll,
    ) -> io::Result<Self> {
        allocator::follow(config.maxmemory());
        let executor = Executor::start("trainer");
        // These parts are shared by other parts, and last as long as the process.
        let mailboxes = &*Box::leak(Box::default());
        let shared_config = &*Box::leak(Box::new(SharedConfig::new(config.clone())));
        let clients = &*Box::leak(Box::new(Clients::new(mailboxes, shared_config)));
        let debtors = &*Box::leak(Box::default());
        Ok(Self {
            shards: Shards {
                layout: Published::new(config.layout()),
                stations: PerThread::default(),
                mailboxes,
            },
            config: shared_config,
            thread_stats: PerThread::default(),
            cpus,
            acceptor: Mailbox::new(acceptor_poll)?,
            clients,
            placement: Placement::new()?,
            acl_log: acl::Log::default(),
            scripting: Scripting::default(),
            stats: ServerStats::default(),
            command_stats: CommandStats::new(shared_config, clients),
            pause: Pause::new(mailboxes, debtors),
            reaper: Reaper::start(),
            config_writer: Executor::start("config-writer"),
            reconfiguring: Locked::default(),
            mover: Executor::start("mover"),
            moving: Locked::default(),
            trainer: Arc::new(move |job| executor.run(job)),
            debtors,
            log: Log::new(&config),
            persistence: Persistence::new(),
            replication: Replication::default(),
            cluster,
            peers: Peers::default(),
            migrating: Locked::default(),
            shutdown: Shutdown::new(),
            started: Instant::now(),
            run_id: random_id(),
            busy_commands: AtomicUsize::new(0),
        })
    }

    /// Adds an empty shard, and all that its thread needs.
    pub fn add_shard(&self, mailbox: Mailbox<Message>) {
        let number = self.shards.stations.len();
        let mut shard = Shard::new(number, Settings::default(), rand::random(), clock::unix_ms());
        shard.set_trainer(self.trainer.clone());
        self.shards.stations.push(Station::new(Box::new(shard)));
        self.thread_stats.push(CachePadded::default());
        self.command_stats.add_thread();
        self.scripting.script_heap_bytes.push(CachePadded::default());
        self.shards.mailboxes.push(mailbox);
    }

    /// Has the threads and ports follow the shards of `config`.
    pub fn equip(&self, config: &Config) -> anyhow::Result<()> {
        let (answer, give) = Answer::new();
        self.acceptor.send(Control::Equip(Box::new(config.clone()), Box::new(give)));
        answer.wait()
    }

    /// Opens the port of a node that is down. Its clients are turned away until it is up.
    pub fn open_port(&self, node: usize) -> anyhow::Result<()> {
        let (answer, give) = Answer::new();
        self.acceptor.send(Control::OpenPort(node, Box::new(give)));
        answer.wait()
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.get()
    }

    /// Puts a new config into effect. Holding every shard orders it among the commands.
    pub fn reconfigure(&'static self, mut config: Config, all: &mut AllShards) {
        if config.cluster_enabled {
            self.configure_cluster(&mut config, all);
        }
        self.configure_shards(&config, all.shards);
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

    pub fn configure_shards(&self, config: &Config, all: &mut [Box<Shard>]) {
        let settings = self.shards.layout.get().settings(&config.shard_settings(), all.len());
        configure_all(all, &settings);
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

/// How far the last change of layout has come.
#[derive(Clone, Copy, Default)]
pub struct Move {
    /// What the shards that give keys had at its start.
    pub keys_to_check: u64,
    pub keys_checked: u64,
}

/// What other threads ask of the acceptor.
pub enum Control {
    /// The keys are loaded.
    Ready,
    Stop,
    /// The server cannot go on.
    Fail(anyhow::Error),
    /// See [`Server::equip`].
    Equip(Box<Config>, Box<dyn FnOnce(anyhow::Result<()>) + Send>),
    /// See [`Server::open_port`].
    OpenPort(usize, Box<dyn FnOnce(anyhow::Result<()>) + Send>),
}
