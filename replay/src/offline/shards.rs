//! The shards of one server, without the server. They may stand for the nodes of another.
//!
//! With a sample of the keys, the shards have the same share of their limits. Every figure that
//! leaves here is for all keys.

use shard::{
    Caller, Keyspace, Layout, Report, Settings, Shard, begin_move, configure_all, end_move,
    move_step,
};

use super::changes::Stage;
use super::quiet;
use crate::peer::{Node, Peer};
use crate::report::ShardOutcome;
use crate::request::Command;
use crate::traffic::Sample;
use crate::{Op, Request};

const KEYS_PER_SCAN: usize = 1024;

/// What has become of a shard's keys and writes.
#[derive(Clone, Copy, Default)]
pub struct Losses {
    pub evictions: u64,
    pub expiries: u64,
    pub refusals: u64,
}

pub struct Shards {
    stage: Stage,
    shards: Vec<Box<Shard>>,
    /// What is being modelled, and whether as a cluster.
    peer: Option<(Peer, bool)>,
    /// One for each shard if there is a `peer`, and then the shards have no limits.
    nodes: Vec<Node>,
    sample: Sample,
    start_ms: u64,
}

impl Shards {
    pub(super) fn new(
        stage: Stage,
        peer: Option<(Peer, bool)>,
        sample: Sample,
        start_ms: u64,
    ) -> Self {
        let mut new = Self { stage, shards: Vec::new(), peer, nodes: Vec::new(), sample, start_ms };
        new.add_missing(start_ms);
        let settings = new.own_settings();
        configure_all(&mut new.shards, &settings);
        new
    }

    pub fn len(&self) -> usize {
        self.shards.len()
    }

    pub fn layout(&self) -> &Layout {
        &self.stage.layout
    }

    pub fn lend(&self) -> bool {
        self.nodes.is_empty() && self.stage.shards.iter().any(|shard| shard.lends)
    }

    /// What this process has allocated for them, roughly.
    pub fn real_bytes(&self) -> u64 {
        let bytes: usize = self.shards.iter().map(|shard| shard.used_memory()).sum();
        bytes as u64 + self.nodes.iter().map(Node::real_bytes).sum::<u64>()
    }

    #[inline]
    pub fn used_memory(&self, number: usize) -> u64 {
        let own = || self.sample.whole_of(self.shards[number].used_memory() as u64);
        self.nodes.get(number).map_or_else(own, Node::used_memory)
    }

    /// A shard's losses among the keys of the sample.
    #[inline]
    pub fn losses(&self, number: usize) -> Losses {
        let stats = &self.shards[number].stats;
        let (evictions, expiries, refusals) =
            (stats.evicted_keys, stats.expired_keys, stats.oom_rejections);
        self.nodes.get(number).map_or(Losses { evictions, expiries, refusals }, |node| node.losses)
    }

    #[inline]
    pub fn prefetch<'k>(&mut self, number: usize, keys: impl Iterator<Item = (usize, &'k [u8])>) {
        self.shards[number].prefetch(keys);
    }

    /// Runs a request whose only key is on shard `number`. A made-up value has `len` bytes. For a
    /// read, it returns whether that hit.
    #[inline]
    pub fn serve(
        &mut self,
        number: usize,
        key: &[u8],
        request: &Request,
        len: usize,
    ) -> Option<bool> {
        let (shard, now_ms) = (&mut self.shards[number], self.start_ms + request.time_ms);
        shard.set_time(now_ms);
        let caller = Caller { db: request.db.into(), ..Caller::default() };
        let mut keys = Keyspace::new(std::slice::from_mut(shard), &self.stage.layout, caller);
        let is_hit = request.op.is_read().then(|| keys.read(key).is_some());
        let changes = request.op != Op::Read && is_hit != Some(true);
        match self.nodes.get_mut(number) {
            None if changes => request.change(&mut keys, key, len),
            None => {}
            Some(node) => {
                if let Some(is_hit) = is_hit {
                    node.note_read(request.db, key, is_hit, now_ms);
                }
                if node.admit(&mut keys, changes && request.may_grow()) && changes {
                    request.change(&mut keys, key, len);
                    node.note_command(request.command_name());
                    for _ in 0..=request.extra_writes {
                        node.note_change(request.db, key, keys.peek(key), now_ms);
                    }
                    if let Some(history) = &request.history {
                        node.set_history(request.db, key, history);
                    }
                }
            }
        }
        is_hit
    }

    /// Runs a command that may need any shard.
    pub fn serve_across(&mut self, key: &[u8], request: &Request, command: &Command) {
        let (db, now_ms) = (request.db.into(), self.start_ms + request.time_ms);
        self.shards.iter_mut().for_each(|shard| shard.set_time(now_ms));
        let layout = &self.stage.layout;
        let mut keys = Keyspace::new(&mut self.shards, layout, Caller { db, ..Caller::default() });
        let first = self.nodes.get_mut(layout.shard_of(db, key));
        if first.is_none_or(|node| node.admit(&mut keys, request.may_grow())) {
            request.change(&mut keys, key, 0);
        }
        for key in command.keys() {
            if let Some(node) = self.nodes.get_mut(layout.shard_of(db, key)) {
                node.note_change(request.db, key, keys.peek(key), now_ms);
            }
        }
        if command.keys().next().is_none() {
            self.recount_nodes();
        }
    }

    /// To be called after a few requests to one shard.
    #[inline]
    pub fn balance(&mut self, number: usize) {
        self.shards[number].balance();
        drop(self.shards[number].take_garbage());
    }

    /// Does all the background work that is due by a time.
    pub fn settle(&mut self, time_ms: u64) {
        let now_ms = self.start_ms + time_ms;
        self.shards.iter_mut().for_each(|shard| shard.set_time(now_ms));
        for (shard, node) in self.shards.iter_mut().zip(&mut self.nodes) {
            let held = std::slice::from_mut(shard);
            node.admit(&mut Keyspace::new(held, &self.stage.layout, Caller::default()), false);
        }
        // One shard's work may summon another.
        while self.nodes.is_empty()
            && self.shards.iter_mut().fold(false, |any, shard| shard.background_step() | any)
        {
        }
        for shard in &mut self.shards {
            drop((shard.take_summons(), shard.take_garbage()));
        }
    }

    /// Keys move at once, by the code that moves them in a server.
    pub(super) fn enter(&mut self, next: Stage, time_ms: u64) {
        self.settle(time_ms);
        if let Some(number) = next.emptied {
            self.shards[number].flush(None, Some(false));
        }
        let (moving, in_use) = (self.stage.layout.planning(&next.layout).moving(), self.len());
        self.stage = next;
        self.add_missing(self.start_ms + time_ms);
        let (settings, count) = (self.own_settings(), self.len());
        begin_move(&mut self.shards, &moving, in_use);
        configure_all(&mut self.shards, &moving.settings(&settings, count));
        for giver in 0..count {
            while move_step(&mut self.shards, &moving, giver, &mut 0) {}
        }
        end_move(&mut self.shards, &moving, count);
        configure_all(&mut self.shards, &settings);
        for (node, &settings) in self.nodes.iter_mut().zip(&self.stage.shards) {
            node.settings = settings;
        }
        self.recount_nodes();
        self.settle(time_ms);
    }

    /// A key's type, and the memory that it takes apart from the tables.
    pub fn measure(&mut self, number: usize, db: u16, key: &[u8]) -> Option<(&'static str, u64)> {
        let held = std::slice::from_mut(&mut self.shards[number]);
        let caller = Caller { db: db.into(), ..Caller::default() };
        let mut keys = Keyspace::new(held, &self.stage.layout, caller);
        let entry = keys.peek(key)?;
        let bytes = self.peer.map_or(entry.bytes as u64, |(peer, _)| peer.key_bytes(entry));
        Some((entry.value.type_name(), bytes))
    }

    /// The ratio and the bytes that `MEMORY DOCTOR` would promise.
    pub fn estimate_compression(&mut self) -> Option<(f64, u64)> {
        let mut shards: Vec<_> = self.shards.iter_mut().map(Box::as_mut).collect();
        let estimate = Shard::prepare_estimate(&mut shards).filter(|_| self.peer.is_none())?()?;
        Some((estimate.ratio, self.sample.whole_of(estimate.saved_bytes as u64)))
    }

    /// The limit, memory and keys of each.
    pub fn outcomes(&self) -> Vec<ShardOutcome> {
        let outcome = |(number, report): (usize, &Report)| {
            let settings = self.stage.shards[number];
            let lent = report.settings.maxmemory.filter(|_| report.settings.lends);
            let keys: usize = report.databases.iter().map(|database| database.keys).sum();
            let is_gone = self.stage.gone.contains(&number);
            ShardOutcome {
                maxmemory: lent
                    .map(|it| self.sample.whole_of(it))
                    .or(settings.maxmemory)
                    .unwrap_or(0),
                used_memory: if is_gone { 0 } else { self.used_memory(number) },
                keys: self.sample.whole_of(keys as u64),
                is_gone,
                ..ShardOutcome::default()
            }
        };
        Report::of_all(&self.shards).iter().enumerate().map(outcome).collect()
    }

    fn own_settings(&self) -> Vec<Settings> {
        let own = |&settings: &Settings| match self.peer {
            Some(_) => Settings::default(),
            None => Settings {
                maxmemory: settings.maxmemory.map(|it| self.sample.part_of(it)),
                ..settings
            },
        };
        self.stage.shards.iter().map(own).map(quiet).collect()
    }

    fn add_missing(&mut self, now_ms: u64) {
        for (number, settings) in self.own_settings().into_iter().enumerate().skip(self.len()) {
            self.shards.push(Box::new(Shard::new(number, settings, number as u64, now_ms)));
            let node = |(peer, is_cluster)| {
                Node::new(peer, self.stage.shards[number], is_cluster, self.sample, now_ms)
            };
            self.nodes.extend(self.peer.map(node));
        }
    }

    /// Brings the nodes up to date with keys that have come and gone in bulk.
    fn recount_nodes(&mut self) {
        for (shard, node) in self.shards.iter_mut().zip(&mut self.nodes) {
            let (databases, now_ms) = (shard.report().databases, shard.now());
            let mut keys =
                Keyspace::new(std::slice::from_mut(shard), &self.stage.layout, Caller::default());
            node.forget_missing(&mut keys);
            for database in databases {
                keys.caller.db = database.number;
                let (db, mut cursor) = (database.number as u16, Some(0));
                while let Some(at) = cursor {
                    let next = keys.scan(at, KEYS_PER_SCAN, |entry| {
                        if !node.has(db, entry.key) {
                            node.note_change(db, entry.key, Some(entry), now_ms);
                        }
                    });
                    cursor = Some(next).filter(|&next| next != 0);
                }
            }
        }
    }
}
