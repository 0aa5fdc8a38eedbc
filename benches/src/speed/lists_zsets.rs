//! Lists, sorted sets, geo and `SORT`. Each `{key}` is small, and the named keys are large.
//! Loading a member of a large sorted set draws two ids, so half of all ids are members.

use super::cases::{Case, SHARED, Setup};

pub fn cases() -> Vec<Case> {
    let window = "ZADD {key} 9 {id} ; ZREMRANGEBYSCORE {key} 9 9";
    let nearby = "GEOSEARCH places FROMLONLAT {id}e-4 0 BYRADIUS 500 m ASC COUNT 10 WITHDIST";
    vec![
        LISTS.case("queue", "LPUSH {key} {value} ; RPOP {key}", 16),
        LISTS.case("queue-large", "LPUSH large {value} ; RPOP large", 16),
        LISTS.case("brpop", "LPUSH large {value} ; BRPOP large 1", 16),
        LISTS.case("capped", "LPUSH {key} {value} ; LTRIM {key} 0 4", 16),
        LISTS.case("lrange", "LRANGE {key} 0 -1", 16),
        LISTS.case("lrange-100", "LRANGE large 0 99", 16),
        LISTS.case("lindex-large", "LINDEX large 31415", 16),
        LISTS.case("sort", "SORT_RO {key} ALPHA", 16),
        LISTS.case("lmove", "LMOVE {key} {key} LEFT RIGHT", 16),
        ZSETS.case("zscore", "ZSCORE {key} c", 16),
        ZSETS.case("zincrby", "ZINCRBY {key} 0.5 c", 16),
        ZSETS.case("zrange", "ZRANGE {key} 0 -1 WITHSCORES", 16),
        ZSETS.case("window", window, 16),
        ZSETS.case("zunionstore", "ZUNIONSTORE to:{id} 2 {key} {key}", 16),
        ZSETS.case("zadd-large", "ZADD large {id} {id}", 16),
        ZSETS.case("zrank-large", "ZRANK large {id}", 16),
        ZSETS.case("zrange-large", "ZRANGE large {id} +inf BYSCORE LIMIT 0 10", 16),
        ZSETS.case("zpopmin-large", "ZADD large {id} new:{id} ; ZPOPMIN large", 16),
        PLACES.case("geosearch", nearby, 16),
        PLACES.case("geodist", "GEODIST places home {id}", 16),
        PLACES.case("geoadd", "GEOADD places {id}e-4 0 {id}", 16),
    ]
}

const LISTS: Setup = Setup {
    name: "lists",
    preload: &["RPUSH {key} {value} {value} {value} {value} {value}", "RPUSH large {id}{value}"],
    keys: 100_000,
    ..SHARED
};
const ZSETS: Setup = Setup {
    name: "zsets",
    preload: &["ZADD {key} 1 a 2 b 3 c 4 d 5 e", "ZADD large {id} {id}"],
    ..LISTS
};
const PLACES: Setup = Setup {
    name: "geo",
    preload: &["GEOADD places {id}e-4 0 {id}", "GEOADD places 0 1 home"],
    ..LISTS
};
