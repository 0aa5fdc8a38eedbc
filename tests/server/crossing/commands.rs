//! What the actors send, beside [`random_commands`](crate::harness::data::random_commands), whose
//! keys these share. `#` is a digit, `%` a value of any size up to 256 KB, and `; ` parts commands.
//! Deadlines are either moments away or far off, so that servers at rest can be compared.

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::stage::lines;

pub const LARGE_WRITES: &[&str] = &[
    "SET bulk1## %",
    "SET bulk2## % EX 9000",
    "SET bulk3## % PX #",
    "MSET bulk1## % bulk2## %",
    "SET big# % GET",
    "APPEND big# %",
    "SETRANGE big# ###### %",
    "SETBIT big# ####### 1",
    "BITOP OR big# big# bulk1##",
    "COPY big# bulk1## REPLACE",
    "COPY l# l# DB 1 REPLACE",
    "RENAME bulk2## big#",
    "RPUSH l# % %",
    "LTRIM l# # -1",
    "SORT l# ALPHA LIMIT 0 # STORE l#",
    "HSET h# f# % g## %",
    "HEXPIRE h# 9000 FIELDS 1 f#",
    "HGETDEL h# FIELDS 2 f# g##",
    "SADD e# %",
    "SDIFFSTORE e# long-set e#",
    "ZADD z# # %",
    "ZUNIONSTORE z# 2 z# long-zset",
    "ZREMRANGEBYRANK z# 0 ##",
    "XADD x# MAXLEN # * a %",
    "XAUTOCLAIM x# g c# 0 0 COUNT #",
    "PFADD p# ### ###",
    "PFMERGE p# p# sketch",
    "GEOADD g# #.# #.# m#",
    "EXPIRE big# 9000",
    "DEL big# bulk1## bulk2## h#",
    "UNLINK big# bulk1## bulk2## e# z#",
    "UNLINK bulk1## bulk1## bulk2## bulk2## bulk3## l#",
    "WATCH big#; MULTI; SET big# %; RPUSH l# %; DEL bulk1##; EXEC",
    "EVAL \"for n = 1, # do redis.call('set', KEYS[1], ARGV[1] .. n) end\" 1 big# %",
    "EVAL \"redis.call('restore', KEYS[2], 0, redis.call('dump', KEYS[1]), 'replace')\" 2 h# h#",
    "PUBLISH news# %",
];

pub const LARGE_READS: &[&str] = &[
    "GET big#",
    "GETRANGE big# 0 #####",
    "MGET big# bulk1## bulk2## bulk2##",
    "LRANGE l# 0 -1",
    "HGETALL h#",
    "SUNION e# e# long-set",
    "ZRANGE z# 0 -1 WITHSCORES",
    "XRANGE x# - +",
    "DUMP h#",
    "SCAN 0 COUNT ###",
    "SHARD HOTKEYS; SHARD BIGKEYS COUNT 1##; SHARD PREFIXES #; SHARD WHY bulk1##",
    "FCALL_RO one 0",
    "MULTI; GET big#; LRANGE l# 0 -1; EXEC",
];

/// Each ends by itself.
pub const WAITS: &[&str] = &[
    "BLPOP l# l# queue# 0.0#",
    "BLMOVE queue# l# LEFT RIGHT 0.0#",
    "BLMPOP 0.0# 2 l# queue# RIGHT COUNT #",
    "BZPOPMIN z# z# 0.0#",
    "XREAD BLOCK #0 STREAMS x# x# $ $",
    "XREADGROUP GROUP g c# BLOCK #0 STREAMS x# >",
    "RPUSH queue# %; WAIT 1 #0",
    "RPUSH queue# #; WAITAOF 1 0 #0",
];

pub const ENDLESS_WAITS: &[&str] = &[
    "BLPOP never# never## 0",
    "BLMOVE queue# l# LEFT LEFT 0",
    "XREAD BLOCK 0 STREAMS x# $",
    "WAIT 2 0",
];

/// What leaves something behind in the server for as long as its connection lasts.
pub const REGISTRATIONS: &[&str] = &[
    "SUBSCRIBE news# news# news#",
    "PSUBSCRIBE *",
    "HELLO 3; CLIENT TRACKING ON; MGET big# s# s# bulk1##",
    "HELLO 3; CLIENT TRACKING ON BCAST PREFIX b",
    "WATCH big# s# l#; MULTI; SET big# %",
    "MONITOR",
];

pub fn draw(forms: &[&str], count: usize, rng: &mut SmallRng) -> Vec<String> {
    (0..count).flat_map(|_| fill_in(forms.choose(rng).unwrap(), rng)).collect()
}

pub fn fill_in(form: &str, rng: &mut SmallRng) -> Vec<String> {
    let mut fill_line = |form: &String| {
        let mut line = String::new();
        for character in form.chars() {
            match character {
                '#' => line.push(rng.random_range('1'..='9')),
                '%' => {
                    let most = 1 << rng.random_range(8..=18);
                    let letter = rng.random_range('a'..='z').to_string();
                    line += &letter.repeat(rng.random_range(1..=most));
                }
                _ => line.push(character),
            }
        }
        line
    };
    lines(form).iter().map(&mut fill_line).collect()
}
