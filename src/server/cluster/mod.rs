//! The state of cluster mode.
//!
//! A command is routed by the layout alone, which may be out of date by the time it runs. So while
//! the [`SlotMap`] is not steady, and until the commands from before its last change have run, the
//! cluster is *guarded*: each command is checked against the map once its shard is held.

mod file;
mod handover;
mod map;
mod redirect;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use anyhow::anyhow;
use crossbeam_channel::{SendError, Sender, unbounded};
use log::{info, warn};

use self::file::{Save, Writer};
use self::map::Rules;
pub use self::map::{Import, Node, SlotMap};
pub use self::redirect::{Redirect, announced_ip, endpoint, hostname, takes_channels};
use super::Server;
use crate::base::{Published, spawn};
use crate::config::{Config, printable_path};
use crate::handoff::AllShards;

pub struct Cluster {
    /// It changes only while every shard is held.
    map: Published<SlotMap>,
    /// Zero unless the cluster is guarded, and otherwise the number of the change that called for it.
    guard: AtomicU64,
    changes: AtomicU64,
    saves: Sender<Save>,
}

impl Cluster {
    /// In cluster mode, `config` takes on the layout that was saved, if one was.
    pub fn open(config: &mut Config) -> anyhow::Result<Self> {
        let (mut map, (saves, requests)) = (SlotMap::new(config.layout()), unbounded());
        let file = config.cluster_config_file.as_ref().filter(|_| config.cluster_enabled);
        if let Some(path) = file.map(|file| config.dir.join(file)) {
            if let Some(saved) = file::load(&path)? {
                let (name, nodes) = (printable_path(&path), saved.nodes.len());
                *config = (config.with_nodes(&saved.layout))
                    .map_err(|reason| anyhow!("the layout in {name} does not fit: {reason}"))?;
                if nodes == map.nodes.len() {
                    info!("the cluster's slots are as {name} says");
                } else {
                    warn!("the cluster has {nodes} nodes as {name} says, whatever 'shards' does");
                }
                map = saved;
            }
            spawn("cluster-file", move || Writer::new(path).run(&requests));
        }
        map.rules = Rules::of(config);
        map.review();
        let guard = u64::from(config.cluster_enabled && !map.is_steady());
        Ok(Self { map: Published::new(map), guard: guard.into(), changes: 1.into(), saves })
    }

    pub fn map(&self) -> Arc<SlotMap> {
        self.map.get()
    }

    pub fn is_node_down(&self, node: usize) -> bool {
        self.map().nodes.get(node).is_some_and(|node| node.is_down)
    }

    /// For a caller that holds a shard, this cannot turn true until it lets go.
    #[inline(always)]
    pub fn is_guarded(&self) -> bool {
        self.guard.load(Relaxed) != 0
    }

    /// Calls `then` once the present map is in the file, and with `must_sync` on the disk. The
    /// caller holds every shard, which keeps the maps in order.
    pub fn save(
        &self,
        _: &AllShards,
        must_sync: bool,
        then: impl FnOnce(io::Result<()>) + Send + 'static,
    ) {
        let save = Save { map: self.map(), must_sync, then: Box::new(then) };
        if let Err(SendError(save)) = self.saves.send(save) {
            (save.then)(Err(io::Error::other("cluster-config-file is empty")));
        }
    }
}

impl Server {
    /// Puts a new map into effect, with its layout. Keys follow their slots.
    pub fn set_slot_map(&'static self, mut map: SlotMap, all: &mut AllShards) {
        let cluster = &self.cluster;
        map.review();
        cluster.guard.store(cluster.changes.fetch_add(1, SeqCst) + 1, SeqCst);
        let old = cluster.map();
        if map.nodes.len() == old.nodes.len() && !Arc::ptr_eq(&map.layout, &old.layout) {
            let mut config = Config::clone(&self.config());
            config.describe_nodes(&map.layout);
            self.config.set(Arc::new(config));
            self.shards.layout.set(map.layout.clone());
        }
        match (old.is_down(), map.is_down()) {
            (false, true) => warn!("the cluster is down"),
            (true, false) => info!("the cluster is up again"),
            _ => {}
        }
        let losses = old.losses(&map);
        handover::move_keys(&losses, &old, &map, all);
        let map = Arc::new(map);
        cluster.map.set(map.clone());
        if !losses.is_empty() || map.is_down() || map.open.values().any(|it| it.is_unassigned) {
            self.redirect_clients(&map);
        }
    }

    /// Stops guarding a cluster that is steady again, once no command from before that is left. It is
    /// called now and then, so that the slots of one reshard do not each wake every thread.
    pub fn relax_guard(&'static self) {
        let (cluster, change) = (&self.cluster, self.cluster.guard.load(SeqCst));
        let relax = move || {
            if cluster.map().is_steady() {
                _ = cluster.guard.compare_exchange(change, 0, SeqCst, SeqCst);
            }
        };
        if change != 0 && cluster.map().is_steady() {
            // The first pass waits for that change to end, and the second for the older commands.
            self.shards.after_quiescing(move || self.shards.after_quiescing(relax));
        }
    }

    /// Has the map follow the rules and the number of nodes in a new `config`.
    pub(super) fn configure_cluster(&'static self, config: &mut Config, all: &mut AllShards) {
        let mut map = SlotMap::clone(&self.cluster.map());
        let is_resized = config.shards != map.nodes.len();
        if is_resized {
            map.layout = Arc::new(self.shards.layout.get().settled());
            config.describe_nodes(&map.layout);
        }
        // An import writes to each slot's owner, which must therefore have all its keys.
        let ends_moves = config.is_importing() && map.open.values().any(|marks| marks.is_moving());
        if ends_moves {
            map.open
                .values_mut()
                .for_each(|marks| (marks.migrating_to, marks.import) = (None, None));
        }
        if is_resized || ends_moves || map.rules != Rules::of(config) {
            map.rules = Rules::of(config);
            self.set_slot_map(map, all);
        }
        if is_resized || ends_moves {
            self.cluster.save(all, false, drop);
        }
    }
}
