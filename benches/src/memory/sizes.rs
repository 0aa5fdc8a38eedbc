//! What a collection costs at each size, packed and large: memory, and the server's CPU time.

use std::time::Duration;

use super::{Figure, Figures};
use crate::load::{self, Generator, Ids, Template, Until};
use crate::scenario::Scenario;
use crate::server::{Contender, Launch};

/// Small collections are many, so that they have this many members together.
const MIN_MEMBERS: u32 = 200_000;
const VALUE_BYTES: usize = 16;
const RUN: Duration = Duration::from_millis(150);
const RUNS: usize = 3;

/// For each type: what adds a member, the sizes to try, and operations that leave the size alone.
type Kind = (&'static str, &'static str, &'static [u32], &'static [&'static str]);

const KINDS: [Kind; 6] = [
    (
        "set",
        "SADD {key} {member}",
        &[4, 32, 128, 129, 1000, 100_000, 5_000_000],
        &[
            "SISMEMBER {key} {member}",
            "SISMEMBER {key} x{member}",
            "SREM {key} {member} ; SADD {same} {member}",
            "SRANDMEMBER {key}",
            "SRANDMEMBER {key} 20",
            "SSCAN {key} 1{member} COUNT 100",
            "SPOP {key} ; SADD {same} {id}{id}",
        ],
    ),
    (
        "integers",
        "SADD {key} 1{member}",
        &[4, 64, 512],
        &["SISMEMBER {key} 1{member}", "SREM {key} 1{member} ; SADD {same} 1{member}"],
    ),
    (
        "hash",
        "HSET {key} {member} {value}",
        &[4, 32, 128, 512, 513, 1000, 100_000, 5_000_000],
        &[
            "HGET {key} {member}",
            "HSET {key} {member} {value}",
            "HDEL {key} {member} ; HSET {same} {member} {value}",
            "HRANDFIELD {key}",
            "HSCAN {key} 1{member} COUNT 100",
            "HSET {key} {member} {value}{value} ; HSET {same} {other} {value}",
            "HEXPIRE {key} 3600 FIELDS 1 {member}",
        ],
    ),
    (
        "sorted-set",
        "ZADD {key} {other} {member}",
        &[4, 32, 128, 129, 1000, 100_000, 5_000_000],
        &[
            "ZSCORE {key} {member}",
            "ZRANK {key} {member}",
            "ZRANGE {key} {member} +inf BYSCORE LIMIT 0 10",
            "ZRANDMEMBER {key}",
            "ZREM {key} {member} ; ZADD {same} {other} {member}",
            "ZINCRBY {key} {other} {member}",
            "ZADD {key} {member} x{id} ; ZPOPMIN {same}",
        ],
    ),
    (
        "list",
        "RPUSH {key} {value}",
        &[4, 32, 400, 1000, 100_000, 5_000_000],
        &[
            "LPUSH {key} {value} ; RPOP {same}",
            "RPUSH {key} {value} ; LPOP {same}",
            "LRANGE {key} 0 9",
            "LINDEX {key} 333",
        ],
    ),
    (
        "stream",
        "XADD {key} * field {value}",
        &[4, 1000, 100_000, 5_000_000],
        &["XRANGE {key} - + COUNT 10", "XADD {key} MAXLEN ~ 5000000 * field {value}"],
    ),
];

pub fn scenarios() -> impl Iterator<Item = Scenario> {
    KINDS.into_iter().flat_map(|(name, add, sizes, operations)| {
        sizes.iter().map(move |&members| {
            Scenario::new(&format!("by-size/{name}/{members}"), move |contender| {
                measure(contender, add, members, operations)
            })
        })
    })
}

fn measure(contender: &Contender, add: &str, members: u32, operations: &[&'static str]) -> Figures {
    let server = contender.start(Launch::ONE_CORE)?;
    let template = |text| anyhow::Ok(Template::parse(text, VALUE_BYTES)?.with_members(members));
    let total = MIN_MEMBERS.next_multiple_of(members);
    let nanos_each = |since: Duration, count: usize| {
        anyhow::Ok((server.cpu_time()? - since).as_secs_f64() * 1e9 / count as f64)
    };
    let (empty, started) = (server.rss_bytes()?, server.cpu_time()?);
    let added = load::sweep(server.port, template(add)?, 0..total)?.without_errors()?.operations;
    let mut figures = vec![
        Figure::new("RSS per member, B", (server.rss_bytes()? - empty) / f64::from(total)),
        Figure::new("CPU time to add one, ns", nanos_each(started, added)?.round()),
    ];
    for &operation in operations {
        let ids = Ids::uniform(total);
        let mut load = Generator::connect(server.port, template(operation)?, ids, 1, 256)?;
        let mut least = f64::INFINITY;
        for _ in 0..RUNS {
            let started = server.cpu_time()?;
            let count = load.run(Until::Elapsed(RUN))?.without_errors()?.operations;
            least = least.min(nanos_each(started, count)?);
        }
        figures.push(Figure::new(operation, least.round()));
    }
    Ok(figures.into_iter().map(Figure::at_most_the_peers).collect())
}
