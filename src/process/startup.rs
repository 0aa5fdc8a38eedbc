//! From a config to a running server, and back down.

use std::ffi::OsString;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::Context;
use log::{error, info, warn};
use mio::Poll;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use rand::seq::IndexedRandom;
use shard::MAX_SHARDS;
use signal_hook::consts::{SIGHUP, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::acceptor::Acceptor;
use super::shard_threads::ShardThreads;
use super::{connection_balancer, daemon, metrics, rate_meter, reload, title, watchdog};
use crate::base::systemd::{self, State};
use crate::base::{Answer, VERSION, spawn};
use crate::config::{Config, logging, oom_score};
use crate::engine::Intake;
use crate::handoff::AllShards;
use crate::net::{self, Listeners};
use crate::overview::Overview;
use crate::persistence::{self, aof, scheduler};
use crate::replication;
use crate::server::{Cluster, Control, Server};

const QUICK_LOAD: Duration = Duration::from_millis(100);

const LOGO: &str = "\
┌─┬─┬─┬─┐
│█│ │█│█│  slotcache
└─┴─┴─┴─┘";

/// Runs the server until it is told to stop.
pub fn serve(args: &[OsString]) -> anyhow::Result<()> {
    abort_on_panic();
    let inherited =
        systemd::take_sockets().context("cannot take the sockets that were passed in")?;
    let mut config = Config::load(args)?;
    config.port = net::port_in_use(&config, &inherited);
    let titled = title::set(&config.process_title());
    config.renames.install();
    let parent = (config.daemonize && !systemd::is_listening()).then(daemon::detach).transpose()?;
    let hangups = Signals::new([SIGHUP])?;
    // A file that passes its size limit is then a failed write, like a full disk.
    let _oversize = Signals::new([SIGXFSZ])?;
    std::env::set_current_dir(&config.dir)
        .with_context(|| format!("cannot change to the dir {}", config.dir.display()))?;
    keep_to_cpu_list(&config)?;
    logging::start(&config)?;
    let cluster = Cluster::open(&mut config)?;
    if config.shows_logo {
        LOGO.lines().for_each(|line| info!("{line}"));
    }
    if let Err(error) = titled {
        info!("ps shows the command line as it was given: {error}");
    }
    config.log_warnings();
    oom_score::follow_or_warn(&config);
    let Listeners { clients: listeners, metrics: metrics_sockets } =
        net::listen(&config, inherited)?;
    let addresses = net::describe(&listeners);

    let acceptor_poll = Poll::new()?;
    let server = Server::new(config.clone(), cluster, choose_cpus(&config), &acceptor_poll)?;
    // It lives as long as the process, and exiting is faster than freeing every key.
    let server: &'static Server = Box::leak(Box::new(server));
    let intake = &*Box::leak(Box::new(Intake::new(server.shards.mailboxes)));
    let mut threads = ShardThreads::new(server, intake);
    threads.keep(config.shards)?;
    let configure = move |all: &mut AllShards| {
        let config = server.config();
        server.configure_shards(&config, all.shards);
        all.shards.iter_mut().for_each(|shard| shard.set_role(config.role()));
    };
    server.shards.borrow_all(configure).wait();
    let mut acceptor = Acceptor::new(server, intake, acceptor_poll, listeners)?;
    connection_balancer::start(server);
    rate_meter::start(server);
    metrics::start(server, metrics_sockets)?;
    if let Some(path) = &config.pidfile
        && let Err(error) = fs::write(path, format!("{}\n", std::process::id()))
    {
        warn!("cannot write the pidfile {}: {error}", path.display());
    }
    let (is_up, give) = Answer::new();
    spawn("start-up", move || {
        server.acceptor.send(
            come_up(server, &addresses, hangups).map_or_else(Control::Fail, |()| Control::Ready),
        );
        give(());
    });
    // Clients are spared a LOADING reply for a load that is over in a moment.
    if persistence::has_files(&config) {
        is_up.wait_until(Instant::now() + QUICK_LOAD);
    } else {
        is_up.wait();
    }

    let is_detached = parent.is_some();
    let stopped = acceptor.run(&mut threads, || parent.map_or(Ok(()), daemon::Parent::release));
    if let Err(error) = &stopped
        && is_detached
    {
        error!("{error:#}");
    }

    systemd::notify(&[State::Stopping]);
    drop(acceptor);
    server.scripting.overruns.stop_all();
    threads.stop();
    if let Some(path) = &config.pidfile {
        let _ = fs::remove_file(path);
    }
    stopped.inspect(|()| info!("stopped"))
}

/// Loads the keys, and then starts what must wait for them.
fn come_up(server: &'static Server, addresses: &str, hangups: Signals) -> anyhow::Result<()> {
    aof::start_syncing(server);
    persistence::restore(server)?;
    scheduler::start(server, replication::tick);
    server.shards.borrow_all(move |all| replication::follow_config(server, all));
    // Taking it shows that every shard serves.
    let overview = Overview::gather(server);
    watchdog::report_ready(server, &overview);
    reload::start(server, hangups);
    // Every standing thread has started by now.
    info!("slotcache {VERSION} is ready on {addresses} with {}", describe_shards(&overview.config));
    Ok(())
}

/// A lost shard must not leave a server that looks alive, whichever profile it was built with.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// The CPU of each shard, round-robin over those that the process may use. The first is picked at
/// random, so that several small instances on one machine do not all land on CPU 0.
fn choose_cpus(config: &Config) -> Vec<Option<usize>> {
    let mut allowed =
        core_affinity::get_core_ids().filter(|_| config.pin_shards).unwrap_or_default();
    // Under a quota the CPUs are shared with others, and only the kernel knows which are free.
    if thread::available_parallelism().is_ok_and(|quota| quota.get() < allowed.len()) {
        info!(
            "not pinning the shards, since the CPU quota is less than the {} allowed CPUs",
            allowed.len()
        );
        allowed.clear();
    }
    let first = allowed.choose(&mut rand::rng()).filter(|_| config.shards < allowed.len());
    let mut cpus =
        allowed.iter().cycle().skip_while(|cpu| first.is_some_and(|first| first != *cpu));
    (0..MAX_SHARDS).map(|_| cpus.next().map(|cpu| cpu.id)).collect()
}

/// Threads that start later inherit the CPUs, and the shards are pinned among them.
fn keep_to_cpu_list(config: &Config) -> anyhow::Result<()> {
    if config.cpu_list.is_empty() {
        return Ok(());
    }
    let mut cpus = CpuSet::new();
    config.cpu_list.iter().try_for_each(|&cpu| cpus.set(cpu))?;
    sched_setaffinity(Pid::this(), &cpus).context("cannot run on the CPUs of server-cpulist")
}

/// Such as `3 shards: 2 x (32.00M, allkeys-lru), 1 x (no limit, noeviction)`.
fn describe_shards(config: &Config) -> String {
    let shards = config.shard_settings().into_iter().map(|shard| {
        let limit = shard.maxmemory.map_or("no limit".into(), crate::base::human_bytes);
        format!("{limit}, {}{}", shard.policy, if shard.lends { ", lending" } else { "" })
    });
    let shards: Vec<_> = shards.collect();
    let runs: Vec<_> =
        shards.chunk_by(PartialEq::eq).map(|run| format!("{} x ({})", run.len(), run[0])).collect();
    format!(
        "{} shard{}: {}",
        shards.len(),
        if shards.len() == 1 { "" } else { "s" },
        runs.join(", ")
    )
}
