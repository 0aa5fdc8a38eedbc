//! Putting a new config into effect from a thread that may wait: for its files, or for a new layout.
//!
//! A new layout is first only planned, so that commands start to hold what they will need. When no
//! older command is left, one round that holds every shard switches the config and the layout
//! together. The [mover] then moves the keys in the background.

mod mover;

use std::sync::Arc;

use log::info;
use shard::{Layout, Misfit, Sizing};

use crate::base::{Answer, human_bytes};
use crate::config::Config;
use crate::handoff::AllShards;
use crate::server::Server;

/// Why the layout stays as it is.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the last change of layout is still moving keys; see layout_changing in INFO shards")]
    Moving,
    #[error("the layout cannot change while keys are being loaded")]
    Loading,
    #[error("{} would have {} of keys that may not be evicted, and a limit of {}",
        name_shards(&.0.shards), human_bytes(.0.bytes), human_bytes(.0.limit))]
    Misfit(Misfit),
    #[error("node {0} still has slots; move them away first")]
    HasSlots(usize),
    #[error("every node that would be left is down; bring one up first")]
    AllDown,
    /// Threads or ports cannot be had.
    #[error("{0:#}")]
    Resources(anyhow::Error),
}

impl Refusal {
    /// Whether the same change may succeed in a while.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Moving | Self::Loading)
    }
}

pub enum Failure<E> {
    Config(E),
    Layout(Refusal),
}

/// Puts into effect the config that `derive` makes from the running one. The shards serve while it
/// works, so a change that comes meanwhile means another try.
pub fn apply<T, E>(
    server: &'static Server,
    derive: impl Fn(&Config) -> Result<(Config, T), E>,
) -> Result<T, Failure<E>> {
    let _alone = server.reconfiguring.lock();
    loop {
        let running = server.config();
        let (config, outcome) = derive(&running).map_err(Failure::Config)?;
        let is_applied = if config.has_layout_of(&running) {
            check_move(&server.shards.layout.get(), &running, &config).map_err(Failure::Layout)?;
            let apply = move |all: &mut AllShards| server.reconfigure(config, all);
            if_still_running(server, running, apply).is_some()
        } else {
            change_layout(server, running, config).map_err(Failure::Layout)?
        };
        if is_applied {
            return Ok(outcome);
        }
    }
}

/// Values are expanded as they move, and were found to fit only if they are compressed again.
pub fn check_move(layout: &Layout, running: &Config, next: &Config) -> Result<(), Refusal> {
    let stops_compressing = || {
        let mut shards = running.shard_settings().into_iter().zip(next.shard_settings());
        shards.any(|(old, new)| old.compresses && !new.compresses)
    };
    if layout.is_changing() && stops_compressing() { Err(Refusal::Moving) } else { Ok(()) }
}

/// Runs `work` with every shard, unless the config is no longer `running`.
fn if_still_running<T: Send + 'static>(
    server: &'static Server,
    running: Arc<Config>,
    work: impl FnOnce(&mut AllShards) -> T + Send + 'static,
) -> Option<T> {
    let is_current = move || Arc::ptr_eq(&running, &server.config());
    server.shards.borrow_all(move |all| is_current().then(|| work(all))).wait()
}

/// Returns false if the config has changed meanwhile.
fn change_layout(
    server: &'static Server,
    running: Arc<Config>,
    config: Config,
) -> Result<bool, Refusal> {
    let present = server.shards.layout.get();
    if present.is_changing() {
        return Err(Refusal::Moving);
    }
    if server.persistence.is_loading() {
        return Err(Refusal::Loading);
    }
    if (0..config.shards).all(|node| server.cluster.is_node_down(node)) {
        return Err(Refusal::AllDown);
    }
    let next = match config.cluster_enabled {
        true => present.with_shards(config.shards).map_err(Refusal::HasSlots)?,
        false => config.layout(),
    };
    let planned = Arc::new(present.planning(&next));
    let compressed = server.shards.ask_shards(|shard| shard.report().compression.keys).wait();
    let (settings, has_compressed) =
        (running.shard_settings(), compressed.iter().any(|&it| it > 0));
    check_fit(server, Sizing::new(&planned, &settings, config.shard_settings(), has_compressed))?;

    let switched = server.equip(&config).map_err(Refusal::Resources).and_then(|()| {
        server.shards.layout.set(planned.clone());
        server.shards.quiesce().wait();
        if_still_running(server, running, move |all| switch(server, config, all)).transpose()
    });
    if !matches!(switched, Ok(Some(()))) {
        server.shards.layout.set(present);
        server.equip(&server.config()).map_err(Refusal::Resources)?;
    } else if server.config().cluster_enabled {
        await_nodes(server);
    }
    switched.map(|switched| switched.is_some())
}

/// No key moves in a cluster, so the caller can wait until the change is over and in the file.
fn await_nodes(server: &'static Server) {
    let (is_saved, give) = Answer::new();
    server.mover.run(move || {
        server.shards.borrow_all(move |all| server.cluster.save(all, false, |_| give(())));
    });
    is_saved.wait();
}

/// Begins the change that is planned.
fn switch(server: &'static Server, config: Config, all: &mut AllShards) -> Result<(), Refusal> {
    // A load deals keys out by the layout that it finds when it starts.
    if server.persistence.is_loading() {
        return Err(Refusal::Loading);
    }
    let moving = Arc::new(all.layout.moving());
    // A watch that ends from now on is looked for on its new shard, and one that has ended is dropped.
    server.shards.layout.set(moving.clone());
    shard::begin_move(all.shards, &moving, all.layout.shards());
    info!("changing the layout from {} to {} shards", all.layout.shards(), config.shards);
    server.reconfigure(config, all);
    mover::start(server, moving, all);
    Ok(())
}

fn check_fit(server: &Server, mut sizing: Sizing) -> Result<(), Refusal> {
    let layout: Arc<Layout> = server.shards.layout.get();
    for number in sizing.shards().into_iter().filter(|&number| number < layout.shards()) {
        let mut walk = Some(server.shards.ask_shard(number, |shard| shard.begin_walk()).wait());
        while let Some(mut rest) = walk {
            let count = move |shard: &mut shard::Shard| {
                let has_more = mover::slice(|| sizing.count_step(shard, &mut rest));
                (sizing, has_more.then_some(rest))
            };
            (sizing, walk) = server.shards.ask_shard(number, count).wait();
        }
    }
    sizing.misfit().map_or(Ok(()), |misfit| Err(Refusal::Misfit(misfit)))
}

fn name_shards(shards: &[usize]) -> String {
    match shards {
        [only] => format!("shard {only}"),
        _ => format!("the {} shards that lend memory", shards.len()),
    }
}
