//! What clients on different threads see of each other's commands.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use crate::harness::{Client, KB, MB, Server, eventually};

const WRITERS: usize = 3;
const READERS: usize = 3;
const STEPS: usize = 200;

/// Runs `write` for each writer and step, while readers keep running `check`. The second shard
/// count is above the cores of most machines.
fn race(
    flags: &str,
    prepare: impl Fn(&mut Client),
    write: impl Fn(&mut Client, usize, usize) + Sync,
    check: impl Fn(&mut Client) + Sync,
) {
    struct Finish<'a>(&'a AtomicUsize);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    for shards in [2, 48] {
        let server = Server::start(&format!("--shards {shards} {flags}"));
        prepare(&mut server.client());
        let (finished, write, check) = (&AtomicUsize::new(0), &write, &check);
        thread::scope(|scope| {
            for writer in 0..WRITERS {
                let mut client = server.client();
                scope.spawn(move || {
                    let _even_on_a_panic = Finish(finished);
                    (0..STEPS).for_each(|step| write(&mut client, writer, step));
                });
            }
            for mut client in (0..READERS).map(|_| server.client()) {
                scope.spawn(move || {
                    while finished.load(Relaxed) < WRITERS {
                        check(&mut client);
                    }
                    check(&mut client);
                });
            }
        });
    }
}

#[test]
fn nobody_sees_half_an_mset() {
    // Without a limit `MSET` is split among the shards; with one it borrows them.
    for flags in ["", "--maxmemory 1gb"] {
        race(
            flags,
            |_| {},
            |client, writer, step| {
                let pairs = ["a", "b", "c", "d", "e"].map(|key| format!("{key} {writer}.{step}"));
                let mset = format!("MSET {}", pairs.join(" "));
                client.pipeline([&mset, "DEL e d c b a", &mset]);
            },
            |client| {
                for reply in client.pipeline(["MGET a b c d e"; 8]) {
                    let values: Vec<_> = reply.trim_matches(['[', ']']).split(", ").collect();
                    assert_eq!(values, [values[0]; 5]);
                }
            },
        );
    }
}

#[test]
fn a_renamed_key_always_has_exactly_one_name() {
    race(
        "",
        |client| client.talk("SET a token => OK"),
        |client, _, _| drop(client.pipeline(["RENAME a b", "RENAME b c", "RENAME c a"])),
        |client| assert_eq!(client.pipeline(["EXISTS a b c", "DBSIZE"]), ["1", "1"]),
    );
}

#[test]
fn a_pipeline_takes_effect_in_order_across_shards() {
    race(
        "",
        |client| client.talk("MSET a 0 b 0 => OK"),
        |client, _, _| drop(client.pipeline(["INCR a", "INCR b"].repeat(20))),
        |client| {
            let replies = client.pipeline(["INCRBY b 0", "INCRBY a 0"].repeat(20));
            for pair in replies.chunks(2) {
                let [later, earlier] = [0, 1].map(|at| pair[at].parse::<usize>().unwrap());
                assert!(earlier >= later, "b reached {later} while a was at {earlier}");
            }
        },
    );
}

#[test]
fn replies_keep_their_order_among_loans_and_splits() {
    race(
        "",
        |_| {},
        |client, writer, step| {
            let (from, to) = (format!("from{writer}.{step}"), format!("to{writer}.{step}"));
            let replies = client.pipeline([
                format!("SET {from} 1"),
                format!("ECHO {step}"),
                format!("RENAME {from} {to}"),
                format!("INCR {to}"),
                format!("MGET {from} {to}"),
                format!("DEL {from} {to}"),
            ]);
            assert_eq!(replies, ["OK", &format!("'{step}'"), "OK", "2", "[nil, '2']", "1"]);
        },
        |client| assert!(client.number("DBSIZE") <= WRITERS),
    );
}

#[test]
fn limits_and_policies_change_on_full_busy_shards() {
    race(
        "--maxmemory 12mb --maxmemory-policy allkeys-lru",
        |client| assert_eq!(client.fill("old", 0..3000, 4 * KB), 3000),
        |client, writer, step| {
            assert_eq!(client.fill(&format!("{writer}.{step}."), 0..5, 4 * KB), 5);
            let policy = ["lfu", "random", "lrm", "lru"][step % 4];
            let limit = 12 + step % 2;
            client.talk(&format!(
                "CONFIG SET maxmemory {limit}mb maxmemory-policy allkeys-{policy} => OK"
            ));
        },
        |client| eventually("the limit holds", || client.figure("used_memory") <= 13 * MB),
    );
}
