//! Moving keys to their new shards in slices, and ending the change of layout.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use log::info;
use shard::{Layout, Pool, Shard};

use crate::base::Locked;
use crate::handoff::AllShards;
use crate::server::{Move, Server};

/// How long commands wait for one slice.
const SLICE: Duration = Duration::from_micros(300);
/// How soon to look again at a shard that cannot give keys at present.
const RETRY_AFTER: Duration = Duration::from_millis(1);

enum Sliced {
    /// With the pools that the takers draw on.
    Unfinished(Vec<Arc<Pool>>),
    Finished,
    /// A snapshot would have to keep a copy of every key that moves.
    AwaitsSnapshot,
}

pub fn start(server: &'static Server, layout: Arc<Layout>, all: &AllShards) {
    let givers: BTreeSet<_> = layout.routes().map(|(giver, _)| giver).collect();
    let keys = givers.iter().map(|&giver| all.shards[giver].key_count() as u64).sum();
    *server.moving.lock() = Move { keys_to_check: keys, keys_checked: 0 };
    server.mover.run(move || {
        let started = Instant::now();
        move_keys(server, &layout, givers);
        while !end(server, &layout) {
            thread::sleep(RETRY_AFTER);
        }
        info!("the layout has changed, in {:.1} s", started.elapsed().as_secs_f64());
    });
}

/// Runs `step` for one slice. Returns false if it ran out of work.
pub fn slice(mut step: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    std::iter::repeat_with(&mut step)
        .take_while(|&has_more| has_more)
        .any(|_| started.elapsed() >= SLICE)
}

/// The givers take turns, so that none of them is held for long at a time.
fn move_keys(server: &'static Server, layout: &Arc<Layout>, mut givers: BTreeSet<usize>) {
    while !givers.is_empty() {
        givers.retain(|&giver| {
            let takers = layout.routes().filter(|route| route.0 == giver).map(|(_, taker)| taker);
            let (needed, layout) = (takers.chain([giver]).collect(), layout.clone());
            let work = move |held: &mut [Box<Shard>]| give(held, &layout, giver, &server.moving);
            match server.shards.borrow(thread_for(server, giver), needed, work).wait() {
                Sliced::Finished => return false,
                Sliced::AwaitsSnapshot => thread::sleep(RETRY_AFTER),
                // Values arrive uncompressed, and must not outrun the work that makes room for them.
                Sliced::Unfinished(pools) => {
                    while pools.iter().any(|pool| pool.is_in_arrears()) {
                        thread::sleep(RETRY_AFTER);
                    }
                }
            }
            true
        });
    }
}

/// A thread that serves no connections may have to wait for its CPU while it holds the shards.
fn thread_for(server: &Server, giver: usize) -> usize {
    server.placement.serving().min_by_key(|&thread| thread != giver).unwrap_or(giver)
}

fn give(held: &mut [Box<Shard>], layout: &Layout, giver: usize, progress: &Locked<Move>) -> Sliced {
    if held.iter().any(|shard| shard.number() == giver && shard.is_saving()) {
        return Sliced::AwaitsSnapshot;
    }
    let mut checked = 0;
    let has_more = slice(|| shard::move_step(held, layout, giver, &mut checked));
    progress.lock().keys_checked += checked;
    match has_more {
        true => Sliced::Unfinished(held.iter().filter_map(|shard| shard.pool().cloned()).collect()),
        false => Sliced::Finished,
    }
}

/// Returns false if a shard that is to leave still has its part in a snapshot.
fn end(server: &'static Server, layout: &Arc<Layout>) -> bool {
    let layout = layout.clone();
    let end = move |all: &mut AllShards| {
        let settled = Arc::new(layout.settled());
        let may_end = !all.shards[settled.shards()..].iter().any(|shard| shard.is_saving());
        if may_end {
            shard::end_move(all.shards, &layout, settled.shards());
            server.shards.layout.set(settled);
            server.configure_shards(&server.config(), all.shards);
        }
        may_end
    };
    server.shards.borrow_all(end).wait()
}
