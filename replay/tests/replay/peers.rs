//! The models of Redis and Valkey. The figures to match were measured on Redis 8.8 and Valkey 9.1.

use shard::Policy;
use slotcache_replay::offline::Trial;
use slotcache_replay::peer::Server;
use slotcache_replay::workload::Pattern;

use crate::{MB, assert_near, capture, lru, run, trial, used_memory, workload};

const PEERS: [Server; 2] = [Server::Redis, Server::Valkey];

#[test]
fn keys_take_what_they_were_measured_to() {
    let members = |count: usize, len: usize, prefix: fn(usize) -> String| {
        (0..count)
            .map(|at| format!(" {}{:x<len$}", prefix(at), format!("m{at}")))
            .collect::<String>()
    };
    let none = |_| String::new();
    let field = |at| format!("{:x<8} ", format!("m{at}"));
    let score = |at| format!("{at} ");
    // A command for each of so many keys, and then what each key took in the two.
    for (command, keys, measured) in [
        (format!("SET #{}", members(1, 50, none)), 9000, [106.2, 95.9]),
        (format!("SET #{} EX 99", members(1, 50, none)), 12_000, [127.1, 123.3]),
        (format!("HSET #{}", members(10, 20, field)), 1000, [432.0, 433.0]),
        (format!("HSET #{}", members(1000, 20, field)), 20, [53_997.0, 57_360.0]),
        (format!("SADD #{}", members(40, 100, none)), 300, [5514.0, 5165.0]),
        (format!("ZADD #{}", members(1000, 50, score)), 20, [116_316.0, 119_556.0]),
        (format!("RPUSH #{}", members(1000, 20, none)), 20, [22_748.0, 22_736.0]),
        (format!("XADD # * f{}", members(1, 20, none)), 250, [4382.0, 4306.0]),
    ] {
        let traffic =
            |keys| capture((0..keys).map(|id| (0, command.replace('#', &format!("k:{id:08}")))));
        for (server, measured) in PEERS.into_iter().zip(measured) {
            let used =
                |keys| used_memory(&run(&traffic(keys), Trial { server, ..lru(1, 100 * MB) }));
            let each = (used(keys + 1) - used(1)) as f64 / f64::from(keys);
            assert!((each / measured - 1.0).abs() < 0.05, "{server} {command:.30}: {each}");
        }
    }
}

#[test]
fn every_policy_keeps_to_the_limit() {
    let mut traffic = workload(Pattern::Zipf, 30_000, 60_000, 0.8);
    (traffic.assumptions.rate, traffic.assumptions.ttl_ms) = (1000, 1_000_000);
    let of =
        |policy| run(&traffic, Trial { server: Server::Redis, ..trial(1, 3 * MB / 2, policy) });
    let policies = [
        Policy::AllkeysRandom,
        Policy::AllkeysLru,
        Policy::VolatileLfu,
        Policy::VolatileTtl,
        Policy::Noeviction,
    ];
    let outcomes = policies.map(of);
    for (outcome, policy) in outcomes.iter().zip(policies) {
        assert_near(used_memory(outcome) as f64, 1.5 * MB as f64, 500.0);
        assert_eq!(outcome.refused_writes > 0, policy == Policy::Noeviction);
        assert_eq!(
            outcome.reads.misses,
            outcome.keys() + outcome.evictions + outcome.refused_writes
        );
    }
    assert!(outcomes[..3].is_sorted_by_key(|outcome| outcome.reads.hits));
}

#[test]
fn expired_keys_go_without_being_read() {
    let writes = (0..2000).map(|id| (0, format!("SET k:{id} x EX 1")));
    let outcome = run(
        &capture(writes.chain([(5000, "SET last x".into())])),
        Trial { server: Server::Valkey, ..lru(1, 9 * MB) },
    );
    assert_eq!((outcome.keys(), outcome.expiries), (1, 2000));
}
