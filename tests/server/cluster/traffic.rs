//! Slots that move to and fro under traffic, among snapshots, rewrites and new nodes.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use proto::key_slot;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{FLAGS, cluster, move_slot};
use crate::harness::{Client, Server, eventually};

/// Both start on node 0.
const TAGS: [&str; 2] = ["{b}", "{f}"];
const KEYS_PER_TAG: usize = 40;
const MOVES: usize = 30;

/// A cluster client that knows no layout, and stays with the node that it was last sent to.
struct Follower<'a> {
    server: &'a Server,
    nodes: BTreeMap<u16, Client>,
    present: u16,
}

impl<'a> Follower<'a> {
    fn new(server: &'a Server) -> Self {
        Self { server, nodes: BTreeMap::new(), present: 0 }
    }

    /// The reply to the last of `lines`, which are one command or one transaction.
    fn run(&mut self, lines: &[String]) -> String {
        let mut asked = None;
        loop {
            let node = asked.unwrap_or(self.present);
            let client = self.nodes.entry(node).or_insert_with(|| self.server.client_at(node));
            let asking = asked.take().map(|_| "ASKING");
            let mut replies =
                client.pipeline(asking.into_iter().chain(lines.iter().map(|it| &**it)));
            let Some(error) = replies.iter().find(|reply| reply.starts_with('-')) else {
                return replies.pop().unwrap();
            };
            let named =
                || error.rsplit(':').next().unwrap().parse::<u16>().unwrap() - self.server.port;
            match error.split(' ').next().unwrap() {
                "-MOVED" => self.present = named(),
                "-ASK" => asked = Some(named()),
                _ => panic!("{lines:?}: {error}"),
            }
        }
    }

    fn counters(&mut self) -> BTreeMap<String, usize> {
        let keys =
            TAGS.iter().flat_map(|tag| (0..KEYS_PER_TAG).map(move |id| format!("{tag}{id}")));
        let count = |key: String| {
            Some((key.clone(), self.run(&[format!("GET {key}")]).trim_matches('\'').parse().ok()?))
        };
        keys.filter_map(count).collect()
    }
}

/// Adds one to random counters until it is told to stop, and returns how often to each.
fn count(server: &Server, seed: u64, is_over: &AtomicBool) -> BTreeMap<String, usize> {
    let (mut client, mut rng) = (Follower::new(server), SmallRng::seed_from_u64(seed));
    let mut added = BTreeMap::new();
    while !is_over.load(Relaxed) {
        let key =
            format!("{}{}", TAGS.choose(&mut rng).unwrap(), rng.random_range(0..KEYS_PER_TAG));
        let lines = match rng.random_range(0..4) {
            0 => vec![
                "MULTI".into(),
                format!("INCRBY {key} 2"),
                format!("DECR {key}"),
                "EXEC".into(),
            ],
            1 => {
                let renew = "redis.call('set', KEYS[1], (redis.call('getdel', KEYS[1]) or 0) + 1)";
                vec![format!("EVAL \"{renew}\" 1 {key}")]
            }
            _ => vec![format!("INCR {key}")],
        };
        client.run(&lines);
        *added.entry(key).or_default() += 1;
    }
    added
}

#[test]
fn counters_stay_exact_on_the_nodes_in_the_log_and_on_a_replica() {
    let (mut server, nodes) = cluster("--appendonly yes");
    let replica = Server::start(&format!("--shards 2 --replicaof 127.0.0.1 {}", server.port));
    let (mut nodes, mut rng) = (Vec::from(nodes), SmallRng::seed_from_u64(1));
    let (is_over, mut owners, mut expected) = (AtomicBool::new(false), [0; 2], BTreeMap::new());
    thread::scope(|scope| {
        let (server, is_over) = (&server, &is_over);
        let counters = [1, 2, 3].map(|seed| scope.spawn(move || count(server, seed, is_over)));
        let resharder = scope.spawn(|| {
            for step in 0..MOVES {
                if step == MOVES / 3 {
                    nodes[0].talk("CONFIG SET shards 4 => OK");
                    nodes.push(server.client_at(3));
                }
                let (tag, ahead) = (rng.random_range(0..2), rng.random_range(1..nodes.len()));
                let (slot, to) =
                    (key_slot(TAGS[tag].as_bytes()), (owners[tag] + ahead) % nodes.len());
                let [giver, taker] = nodes.get_disjoint_mut([owners[tag], to]).unwrap();
                match step % 5 {
                    0 => _ = giver.call("BGSAVE SCHEDULE"),
                    1 => _ = giver.call("BGREWRITEAOF"),
                    _ => {}
                }
                if step % 4 == 0 {
                    let id = taker.text("CLUSTER MYID");
                    taker.talk(&format!("CLUSTER SETSLOT {slot} NODE {id} => OK"));
                } else {
                    move_slot(slot, giver, taker, server.port + to as u16);
                }
                owners[tag] = to;
            }
        });
        let resharded = resharder.join();
        is_over.store(true, Relaxed);
        resharded.unwrap();
        for (key, added) in counters.into_iter().flat_map(|counter| counter.join().unwrap()) {
            *expected.entry(key).or_default() += added;
        }
    });
    assert_eq!(Follower::new(&server).counters(), expected);
    assert_eq!(nodes.iter_mut().map(|node| node.number("DBSIZE")).sum::<usize>(), expected.len());
    eventually("the replica has it all", || {
        replica.client().info("")["master_link_status"] == "up"
            && Follower::new(&replica).counters() == expected
    });
    server.restart(&format!("{FLAGS} --appendonly yes"));
    assert_eq!(Follower::new(&server).counters(), expected);
}
