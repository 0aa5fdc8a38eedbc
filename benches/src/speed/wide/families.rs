//! The commands of the wide group: one row each.

use super::{Family, Size};

pub const ALL: &[Family] = &[
    STRINGS,
    KEYS,
    HASHES,
    LISTS,
    SETS,
    INTEGER_SETS,
    SORTED_SETS,
    STREAMS,
    BITMAPS,
    SKETCHES,
    PLACES,
    SERVER,
];

const SMALL: Size = Size { name: "small", keys: 9001, members: 7, value_bytes: 23 };
/// Near the most that any of the servers packs.
const MEDIUM: Size = Size { name: "medium", keys: 701, members: 90, value_bytes: 23 };
const LARGE: Size = Size { name: "large", keys: 89, members: 700, value_bytes: 90 };
const COLLECTIONS: &[Size] = &[SMALL, MEDIUM, LARGE];

const SHORT: Size = Size { keys: 70_001, members: 1, ..SMALL };
const LONGER: Size = Size { name: "medium", keys: 9001, value_bytes: 2300, ..SHORT };
const LONG: Size = Size { name: "large", keys: 1103, value_bytes: 19_000, ..SHORT };

const STRINGS: Family = Family {
    name: "string",
    sizes: &[SHORT, LONGER, LONG],
    preload: &["SET {key} {value}"],
    typical: Some("SET {key} {value} EX 7000 ; GET {same}"),
    commands: &[
        ("get", "GET {key}"),
        ("set", "SET {key} {value}"),
        ("set-get", "SET {key} {value} XX GET PX 700000"),
        ("getex", "GETEX {key} EX 7000"),
        ("getdel", "GETDEL {key} ; SETNX {same} {value}"),
        ("append", "SET {key} {value} ; APPEND {same} tail"),
        ("ranges", "SETRANGE {key} 11 patch ; GETRANGE {same} 3 17"),
        ("mget", "MGET {key} {key} {key}"),
        ("mset", "MSET {key} {value} {key} {value} {key} {value}"),
    ],
};

const KEYS: Family = Family {
    name: "generic",
    sizes: &[SMALL, LARGE],
    preload: &["HSET {key} {member} {value}"],
    typical: Some("EXPIRE {key} 7000 ; PTTL {same}"),
    commands: &[
        ("exists", "EXISTS {key} {key}"),
        ("persist", "PEXPIRE {key} 700000 ; PERSIST {same}"),
        ("type", "TYPE {key} ; OBJECT ENCODING {same}"),
        ("rename", "MULTI ; RENAME {key} to:{same} ; RENAME to:{same} {same} ; EXEC"),
        ("copy", "COPY {key} to:{same} ; DEL to:{same}"),
        ("dump", "DUMP {key}"),
        ("scan", "SCAN 0 MATCH key:*7 COUNT 37"),
        ("randomkey", "RANDOMKEY"),
        ("memory-usage", "MEMORY USAGE {key}"),
    ],
};

const HASHES: Family = Family {
    name: "hash",
    sizes: COLLECTIONS,
    preload: &["HSET {key} {member} {value}"],
    typical: Some("HSET {key} {member} {value} ; HGET {same} {other}"),
    commands: &[
        ("hget", "HGET {key} {member}"),
        ("hmget", "HMGET {key} {member} absent {other}"),
        ("hdel", "HDEL {key} {member} ; HSET {same} {member} {value}"),
        ("hgetall", "HGETALL {key}"),
        ("hkeys", "HKEYS {key}"),
        ("hrandfield", "HRANDFIELD {key} 3 WITHVALUES"),
        ("hscan", "HSCAN {key} 0 COUNT 37"),
        ("hincrby", "HINCRBY {key} count 3"),
        ("hincrbyfloat", "HINCRBYFLOAT {key} sum 0.37"),
        ("hexpire", "HEXPIRE {key} 7000 FIELDS 1 {member} ; HTTL {same} FIELDS 1 {other}"),
    ],
};

const LISTS: Family = Family {
    name: "list",
    sizes: COLLECTIONS,
    preload: &["RPUSH {key} {member}{value}"],
    typical: Some("LPUSH {key} {member}{value} ; RPOP {same}"),
    commands: &[
        ("lrange", "LRANGE {key} 0 -1"),
        ("lrange-tail", "LRANGE {key} -5 -1"),
        ("lindex", "LINDEX {key} -4"),
        ("lpos", "LPOS {key} {member}{value}"),
        ("linsert", "LINSERT {key} AFTER {member}{value} new ; LREM {same} -1 new"),
        ("sort", "SORT_RO {key} ALPHA DESC LIMIT 0 5"),
        ("lmove", "LMOVE {key} {same} LEFT RIGHT"),
        ("lset", "LSET {key} 3 {member}{value}"),
        ("ltrim", "RPUSH {key} {member}{value} ; LTRIM {same} 1 -1"),
        ("blpop", "RPUSH {key} {member}{value} ; BLPOP absent {same} 1"),
        ("lmpop", "RPUSH {key} {value} {value} {value} ; LMPOP 1 {same} LEFT COUNT 3"),
    ],
};

const SETS: Family = Family {
    name: "set",
    sizes: COLLECTIONS,
    preload: &["SADD {key} {member}{value}"],
    typical: Some("SADD {key} {member}{value} ; SISMEMBER {same} {other}{value}"),
    commands: &[
        ("smismember", "SMISMEMBER {key} {member}{value} absent {other}{value}"),
        ("srem", "SREM {key} {member}{value} ; SADD {same} {member}{value}"),
        ("smembers", "SMEMBERS {key}"),
        ("srandmember", "SRANDMEMBER {key} 3"),
        ("sscan", "SSCAN {key} 0 COUNT 37"),
        ("sintercard", "SINTERCARD 2 {key} {key}"),
        ("sdiff", "SDIFF {key} {key}"),
        ("sunionstore", "SUNIONSTORE to:{id} {key} {key}"),
        ("spop", "SADD to:{key} a b {member}{value} ; SPOP to:{same} 3"),
    ],
};

const INTEGER_SETS: Family = Family {
    name: "integer-set",
    sizes: &[MEDIUM, LARGE],
    preload: &["SADD {key} 1{member}"],
    typical: None,
    commands: &[
        ("srem", "SREM {key} 1{member} ; SADD {same} 1{member}"),
        ("smembers", "SMEMBERS {key}"),
        ("sinter", "SINTER {key} {key}"),
        ("sunion", "SUNION {key} {key}"),
        ("sort", "SORT {key} LIMIT 0 5"),
    ],
};

const SORTED_SETS: Family = Family {
    name: "sorted-set",
    sizes: COLLECTIONS,
    preload: &["ZADD {key} {member}.37 {member}{value}"],
    typical: Some("ZADD {key} {other}.5 {member}{value} ; ZREVRANK {same} {member}{value}"),
    commands: &[
        ("zmscore", "ZMSCORE {key} {member}{value} {other}{value}"),
        ("zrange", "ZRANGE {key} 0 -1 WITHSCORES"),
        ("zrevrange", "ZREVRANGE {key} 0 4"),
        ("zrange-byscore", "ZRANGE {key} {member} +inf BYSCORE LIMIT 1 5"),
        ("zcount", "ZCOUNT {key} 2 {member}"),
        ("zrandmember", "ZRANDMEMBER {key} 3 WITHSCORES"),
        ("zscan", "ZSCAN {key} 0 COUNT 37"),
        ("zrem", "ZREM {key} {member}{value} ; ZADD {same} {member}.37 {member}{value}"),
        ("zpopmax", "ZADD {key} 1e9 last ; ZPOPMAX {same}"),
        ("zincrby", "ZINCRBY {key} 0.37 {member}{value}"),
        ("zinter", "ZINTER 2 {key} {key} WEIGHTS 2 3"),
        ("zunionstore", "ZUNIONSTORE to:{id} 2 {key} {key} AGGREGATE MAX"),
        ("zrangestore", "ZRANGESTORE to:{id} {key} 1 -2"),
    ],
};

const STREAMS: Family = Family {
    name: "stream",
    sizes: &[SMALL, LARGE],
    preload: &["XADD {key} * id {member} body {value}", "XGROUP CREATE jobs g $ MKSTREAM"],
    typical: Some("XADD {key} MAXLEN ~ 700 * id {member} body {value} ; XLEN {same}"),
    commands: &[
        ("xrange", "XRANGE {key} - + COUNT 37"),
        ("xrevrange", "XREVRANGE {key} + - COUNT 3"),
        ("xread", "XREAD COUNT 3 STREAMS {key} {key} 0 0"),
        ("xinfo", "XINFO STREAM {key}"),
        ("xreadgroup", "XADD jobs MAXLEN 70 * f {value} ; XREADGROUP GROUP g c STREAMS jobs >"),
        ("xpending", "XPENDING jobs g - + 7"),
        ("xclaim", "XAUTOCLAIM jobs g other 0 0 COUNT 7"),
    ],
};

const BITMAPS: Family = Family {
    name: "bitmap",
    sizes: &[SHORT, LONG],
    preload: &["SET {key} {value}"],
    typical: Some("SETBIT {key} 93 1 ; GETBIT {same} 37"),
    commands: &[
        ("bitcount", "BITCOUNT {key} 3 -5 BIT"),
        ("bitpos", "BITPOS {key} 0 7"),
        ("bitfield", "BITFIELD {key} OVERFLOW SAT INCRBY i13 37 3 GET u5 #7"),
        ("bitop-and", "BITOP AND to:{id} {key} {key} {key}"),
        ("bitop-not", "BITOP NOT to:{id} {key}"),
    ],
};

const SKETCHES: Family = Family {
    name: "hyperloglog",
    sizes: &[SMALL, Size { name: "medium", ..LARGE }, Size { keys: 23, members: 3700, ..LARGE }],
    preload: &["PFADD {key} {same}{member}"],
    typical: Some("PFADD {key} {same}{member} ; PFCOUNT {same}"),
    commands: &[
        ("pfadd", "PFADD {key} {same}{member} {same}{other}"),
        ("pfcount-union", "PFCOUNT {key} {key} {key}"),
        ("pfmerge", "PFMERGE to:{key} {same}"),
    ],
};

const PLACES: Family = Family {
    name: "geo",
    sizes: &[SMALL, LARGE],
    preload: &["GEOADD {key} {member}e-3 {other}e-3 {member}"],
    typical: Some("GEOADD {key} {member}e-3 {other}e-3 {member} ; GEODIST {same} {member} {other}"),
    commands: &[
        ("geopos", "GEOPOS {key} {member} {other}"),
        ("geohash", "GEOHASH {key} {member}"),
        ("by-radius", "GEOSEARCH {key} FROMMEMBER {member} BYRADIUS 3 km WITHCOORD"),
        ("by-box", "GEOSEARCH {key} FROMLONLAT 0 0 BYBOX 7 9 km DESC COUNT 5 WITHDIST"),
    ],
};

const SERVER: Family = Family {
    name: "server",
    sizes: &[SHORT],
    preload: &["SET {key} {value}"],
    typical: None,
    commands: &[
        ("ping", "PING"),
        ("echo", "ECHO {value}"),
        ("select", "SELECT 3 ; SELECT 0"),
        ("client", "CLIENT SETNAME {key} ; CLIENT ID"),
        ("time", "TIME"),
        ("dbsize", "DBSIZE"),
        ("info", "INFO"),
        ("config-get", "CONFIG GET maxmemory"),
        ("publish", "PUBLISH {key} {value}"),
        ("watch", "WATCH {key} ; MULTI ; SET {same} {value} ; EXEC"),
        ("eval", "EVAL 'return cjson.encode({KEYS[1], cjson.decode(ARGV[1])})' 1 {key} [1,2.5]"),
        ("counters", "INCRBY count:{id} 3"),
        ("incrbyfloat", "INCRBYFLOAT sum:{id} 0.37"),
    ],
};
