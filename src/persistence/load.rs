//! Loading an RDB file. One thread reads it and deals out its keys, and every shard builds its own.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{anyhow, ensure};
use log::warn;
use shard::{Layout, LoadError, Loaded, Pool, Role};

use super::scan::Key;
use super::{Contents, JobGuard, scan};
use crate::base::Answer;
use crate::handoff::AllShards;
use crate::replay::wait_for_repayment;
use crate::scripting::Policy;
use crate::server::{Progress, Server};

const PARCEL_BYTES: usize = 64 << 10;
/// Enough to keep every shard busy while the next block is read.
const PARCELS_PER_SHARD: usize = 16;

/// While this lives, clients get `LOADING`.
pub struct Loading {
    pub guard: JobGuard,
}

impl Loading {
    pub fn begin(guard: JobGuard) -> Self {
        let mut status = guard.server.persistence.status.lock();
        status.loaded = Loaded::default();
        status.has_loaded_all = false;
        drop(status);
        guard.server.persistence.is_loading.store(true, SeqCst);
        guard.server.shards.quiesce().wait();
        Self { guard }
    }

    pub fn expect(&self, total_bytes: u64) {
        let mut progress = Progress::new(total_bytes);
        progress.advance(0);
        self.guard.server.persistence.status.lock().loading = Some(progress);
    }

    pub fn advance(&self, bytes: usize) {
        let mut status = self.guard.server.persistence.status.lock();
        status.loading.iter_mut().for_each(|progress| progress.advance(bytes));
    }

    /// Keeps every key as it is loaded, because a log follows that may need it.
    pub fn keep_everything(&self) {
        let replay = |shard: &mut shard::Shard| shard.set_role(Role::Replaying);
        self.guard.server.shards.ask_shards(replay).wait();
    }
}

impl Drop for Loading {
    fn drop(&mut self) {
        let server = self.guard.server;
        let resume = server.shards.borrow_all(move |all| {
            let role = server.config().role();
            for shard in all.shards.iter_mut() {
                if shard.role() == Role::Replaying {
                    shard.forget_past();
                }
                shard.set_role(role);
            }
        });
        resume.wait();
        server.persistence.status.lock().loading = None;
        server.persistence.is_loading.store(false, SeqCst);
    }
}

/// Adds the keys and libraries of `source` to the server. `heartbeat` is called now and then.
pub fn load(
    loading: &Loading,
    source: impl Read,
    mut heartbeat: impl FnMut(),
) -> anyhow::Result<Contents> {
    let server = loading.guard.server;
    let mut distributor = Distributor::new(server);
    let advance = |bytes| {
        loading.advance(bytes);
        heartbeat();
        Ok(())
    };
    let config = server.config();
    let distribute = |key: Key| {
        let version = key.version;
        ensure!(
            config.loads_rdb_version(version),
            "its RDB version {version} is new, and rdb-version-check is strict"
        );
        distributor.distribute(key)
    };
    let scanned = scan(source, server.shards.layout.get().databases(), distribute, advance);
    // The parcels are awaited even after an error, so that none arrives late.
    let distributed = distributor.finish();
    let mut contents = scanned.and_then(|contents| distributed.map(|()| contents))?;
    let lessons = std::mem::take(&mut contents.lessons);
    let relearn =
        move |all: &mut AllShards| all.shards.iter_mut().for_each(|of| of.relearn(&lessons));
    server.shards.borrow_all(relearn).wait();
    for module in &contents.modules {
        warn!("passing over the settings of the module {module}");
    }
    let libraries = std::mem::take(&mut contents.libraries);
    if !libraries.is_empty() {
        let added = server.shards.borrow_all(move |all| {
            let max_bytes = server.config().lua_memory_limit;
            server.scripting.functions(all).add(&libraries, Policy::Flush, max_bytes)
        });
        added.wait().map_err(|error| anyhow!("cannot load its functions: {error}"))?;
    }
    Ok(contents)
}

struct Distributor {
    server: &'static Server,
    layout: Arc<Layout>,
    /// For each shard.
    parcels: Vec<Parcel>,
    in_flight: VecDeque<Answer<Result<Delivered, LoadError>>>,
}

/// What a shard made of a parcel, and the pool that it took the room from.
type Delivered = (Loaded, Option<Arc<Pool>>);

/// Keys of one database.
#[derive(Clone, Default)]
struct Parcel {
    version: u16,
    db: usize,
    items: Vec<u8>,
}

impl Distributor {
    fn new(server: &'static Server) -> Self {
        let layout = server.shards.layout.get();
        let parcels = vec![Parcel::default(); layout.shards()];
        Self { server, layout, parcels, in_flight: VecDeque::new() }
    }

    #[inline]
    fn distribute(&mut self, Key { version, db, name, item }: Key) -> anyhow::Result<()> {
        let shard = self.layout.shard_of(db, name);
        let open = &self.parcels[shard];
        if open.db != db || open.items.len() + item.len() > open.items.capacity() {
            self.send(shard)?;
            let items = Vec::with_capacity(item.len().max(PARCEL_BYTES));
            self.parcels[shard] = Parcel { version, db, items };
        }
        self.parcels[shard].items.extend_from_slice(item);
        // A very large value is not kept waiting, nor are several of them under way.
        if item.len() > PARCEL_BYTES * PARCELS_PER_SHARD {
            self.send(shard)?;
            self.wait_until(self.parcels.len())?;
        }
        Ok(())
    }

    fn send(&mut self, shard: usize) -> anyhow::Result<()> {
        let Parcel { version, db, items } = std::mem::take(&mut self.parcels[shard]);
        if !items.is_empty() {
            let load = move |shard: &mut shard::Shard| {
                let loaded = shard.load(db, &items, version)?;
                Ok((loaded, shard.pool().cloned().or_else(|| shard.pool_awaiting_dictionary())))
            };
            self.in_flight.push_back(self.server.shards.ask_shard(shard, load));
        }
        self.wait_until(PARCELS_PER_SHARD * self.parcels.len())
    }

    fn wait_until(&mut self, in_flight: usize) -> anyhow::Result<()> {
        while self.in_flight.len() > in_flight
            && let Some(answer) = self.in_flight.pop_front()
        {
            let (Loaded { keys, expired }, pool) = answer.wait()?;
            if let Some(pool) = pool {
                wait_for_repayment(&pool);
            }
            let total = &mut self.server.persistence.status.lock().loaded;
            (total.keys, total.expired) = (total.keys + keys, total.expired + expired);
        }
        Ok(())
    }

    fn finish(mut self) -> anyhow::Result<()> {
        let sent = (0..self.parcels.len()).try_for_each(|shard| self.send(shard));
        let loaded = sent.and_then(|()| self.wait_until(0));
        self.in_flight.iter().for_each(|answer| drop(answer.wait()));
        loaded
    }
}
