//! Concurrent clients must get the replies of a server that runs one request at a time.
//!
//! `HISTORIES` sets how many histories each server is checked with.

mod model;
mod record;
mod search;
mod workload;

use std::{env, slice, thread};

use self::model::Request;
use self::record::{Answer, Exchange, Link, answer, history};
use crate::harness::{Server, eventually};

fn is_strictly_serializable(flags: &str) {
    check_histories(&Server::start(flags));
}

fn check_histories(server: &Server) {
    for seed in 0..env::var("HISTORIES").map_or(18, |count| count.parse().unwrap()) {
        if let Err(why) = search::check(&history(server, seed, Link::exchange)) {
            panic!("in history {seed}, {why}");
        }
    }
}

#[test]
fn on_1_shard() {
    is_strictly_serializable("--shards 1");
}

#[test]
fn on_2_shards() {
    is_strictly_serializable("--shards 2");
}

#[test]
fn on_7_shards() {
    is_strictly_serializable("--shards 7");
}

#[test]
fn on_32_shards() {
    is_strictly_serializable("--shards 32");
}

/// With a limit, `MSET` takes a loan instead of being split. With a log, replies wait for it.
#[test]
fn on_7_shards_with_a_limit_and_a_log() {
    is_strictly_serializable("--shards 7 --maxmemory 1gb --appendonly yes");
}

#[test]
fn while_the_layout_changes() {
    let server = Server::start("--shards 4 --appendonly yes");
    let mut operator = server.client();
    // Keys to move make each change last.
    operator.talk("SELECT 9 => OK");
    thread::scope(|scope| {
        let checker = scope.spawn(|| check_histories(&server));
        for shards in [7, 2, 16, 1, 5].into_iter().cycle().take_while(|_| !checker.is_finished()) {
            operator.fill("ballast:", 0..300, 1);
            assert_eq!(operator.ask(&format!("CONFIG SET shards {shards}")), "OK");
            while operator.figure("layout_changing") == 1 {}
        }
    });
}

fn is_caught(faulty: Exchange) {
    let (server, mut seeds) = (Server::start("--shards 2"), 0..);
    eventually("the fault shows", || {
        search::check(&history(&server, seeds.next().unwrap(), faulty)).is_err()
    });
    println!("caught in history {}", seeds.start - 1);
}

fn alone(link: &mut Link, request: &Request) -> Answer {
    link.exchange(slice::from_ref(request)).remove(0)
}

#[test]
fn a_client_that_splits_mset_is_caught() {
    is_caught(|link, pipeline| {
        let send = |request: &Request| match request {
            Request::Command(words) if words[0] == "MSET" => {
                for pair in words[1..].chunks(2) {
                    alone(link, &Request::Command([&words[..1], pair].concat()));
                }
                answer("OK".into())
            }
            _ => alone(link, request),
        };
        pipeline.iter().map(send).collect()
    });
}

#[test]
fn a_client_that_serves_stale_reads_is_caught() {
    is_caught(|link, pipeline| {
        let send = |request: &Request| match request {
            Request::Command(words) if words[0] == "GET" => {
                let (fresh, _) = alone(link, request);
                answer(link.cache.insert(words.clone(), fresh.clone()).unwrap_or(fresh))
            }
            _ => alone(link, request),
        };
        pipeline.iter().map(send).collect()
    });
}

#[test]
fn a_client_that_drops_watch_is_caught() {
    is_caught(|link, pipeline| {
        let send = |request: &Request| match request {
            Request::Watch(_) => answer("OK".into()),
            _ => alone(link, request),
        };
        pipeline.iter().map(send).collect()
    });
}

#[test]
fn a_client_that_reorders_its_pipeline_is_caught() {
    is_caught(|link, pipeline| {
        let reversed: Vec<_> = pipeline.iter().rev().cloned().collect();
        link.exchange(&reversed).into_iter().rev().map(|(reply, _)| answer(reply)).collect()
    });
}
