//! Data of every type, traffic that changes it, and a way to compare what two servers hold.

use std::collections::BTreeMap;
use std::thread;

use proto::Value;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Client, Server, show};

const ACCOUNTS: usize = 16;

/// Small and large values of each type. The fixtures hold exactly this, so it must not change.
pub fn populate(client: &mut Client) {
    let many = |each: &dyn Fn(usize) -> String| Vec::from_iter((0..600).map(each)).join(" ");
    let replies = client.pipeline([
        "SET text hello PXAT 4102444800000",
        "SET number -70000",
        "SET \"\" \"\\x00\\xff\\r\\n\"",
        "SETRANGE large 17000 end",
        "RPUSH list a 1 b",
        "SADD integers 1 2 3",
        "SADD set a b",
        "ZADD zset 1.5 a inf b",
        "HSET hash a 1 b 2",
        "HPEXPIREAT hash 4102444800000 FIELDS 1 a",
        &format!("RPUSH long-list {}", many(&|n| format!("e{n}"))),
        &format!("SADD long-set {}", many(&|n| format!("m{n}"))),
        &format!("ZADD long-zset {}", many(&|n| format!("{n} m{n}"))),
        &format!("HSET long-hash {}", many(&|n| format!("f{n} {n}"))),
        "PFADD sketch a b c",
        "XADD stream 1-1 a 1",
        "XADD stream 2-1 b 2",
        "XGROUP CREATE stream group 0",
        "XREADGROUP GROUP group reader COUNT 1 STREAMS stream >",
        "FUNCTION LOAD \"#!lua name=lib\\nredis.register_function('one', function() return 1 end)\"",
        "SELECT 3",
        "SET text elsewhere",
        "SELECT 0",
    ]);
    assert!(replies.iter().all(|reply| !reply.starts_with('-')), "{replies:?}");
}

/// Every key of the first four databases with its deadline and value, and the libraries.
pub fn contents(client: &mut Client) -> BTreeMap<String, String> {
    let mut contents = BTreeMap::from([("libraries".into(), client.ask("FUNCTION LIST WITHCODE"))]);
    for db in (0..4).rev() {
        client.talk(&format!("SELECT {db} => OK"));
        for key in client.names("KEYS *") {
            let name = format!("'{key}'");
            let deadline = client.ask(&format!("PEXPIRETIME {name}"));
            contents.insert(format!("{db} {key}"), format!("{deadline} {}", value(client, &name)));
        }
    }
    contents
}

fn value(client: &mut Client, key: &str) -> String {
    match &client.ask(&format!("TYPE {key}"))[..] {
        "list" => client.ask(&format!("LRANGE {key} 0 -1")),
        "set" => client.names(&format!("SMEMBERS {key}")).join(" "),
        "zset" => client.ask(&format!("ZRANGE {key} 0 -1 WITHSCORES")),
        "hash" => {
            let names = client.names(&format!("HKEYS {key}"));
            let (count, names) = (names.len(), names.join(" "));
            let asked = [
                format!("HMGET {key} {names}"),
                format!("HPEXPIRETIME {key} FIELDS {count} {names}"),
            ];
            format!("{names} {:?}", client.pipeline(asked))
        }
        "stream" => {
            client.pipeline([format!("XRANGE {key} - +"), format!("XINFO GROUPS {key}")]).concat()
        }
        _ => match client.call(&format!("GET {key}")) {
            Value::Bulk(bytes) => {
                String::from_utf8(bytes).unwrap_or_else(|it| format!("{:?}", it.as_bytes()))
            }
            other => show(&other),
        },
    }
}

/// Writes of every kind on a few keys. Deadlines are either moments away or far off.
pub fn random_commands(seed: u64, count: usize) -> Vec<String> {
    const FORMS: &[&str] = &[
        "SET s# v# PX 3",
        "SET s# # EX 9000",
        "SET filler#-# %",
        "SET filler#-#-# %",
        "INCRBYFLOAT s# 0.#",
        "APPEND s# #",
        "MSET s# a s# b s# c",
        "DEL s# l# z#",
        "RENAME s# s#",
        "PEXPIRE l# #",
        "EXPIRE e# 9000",
        "RPUSH l# # #",
        "BLMOVE l# l# LEFT RIGHT 0.001",
        "SADD e# # # #",
        "SPOP e#",
        "SUNIONSTORE e# e# e#",
        "ZADD z# # m#",
        "ZPOPMIN z#",
        "HSET h# f# #",
        "HPEXPIRE h# 2 FIELDS 1 f#",
        "HINCRBYFLOAT h# f# 1.5",
        "XADD x# MAXLEN ~ 3 * a #",
        "XGROUP CREATE x# g 0 MKSTREAM",
        "XREADGROUP GROUP g c# COUNT 1 STREAMS x# >",
        "EVAL \"redis.call('set', 's#', redis.call('time')[2]) return redis.call('spop', 'e#')\" 0",
        "MULTI; INCR n#; SELECT 1; LPUSH l# #; SELECT 0; EXEC",
        "MOVE s# 2",
        "SWAPDB 1 2",
    ];
    let (mut rng, filler) = (SmallRng::seed_from_u64(seed), "f".repeat(2000));
    let command = |_| {
        let form = FORMS.choose(&mut rng).unwrap().chars();
        let form = form.map(|c| if c == '#' { rng.random_range('1'..='9') } else { c });
        Vec::from_iter(String::from_iter(form).replace('%', &filler).split("; ").map(String::from))
    };
    (0..count).flat_map(command).collect()
}

/// Sends [`random_commands`] over several connections at once.
pub fn churn(server: &Server, seed: u64) {
    thread::scope(|scope| {
        for own in 0..3 {
            let mut client = server.client();
            scope.spawn(move || {
                random_commands(3 * seed + own, 600)
                    .chunks(25)
                    .for_each(|chunk| _ = client.pipeline(chunk));
            });
        }
    });
    // Whatever had moments left is gone after this.
    thread::sleep(std::time::Duration::from_millis(20));
}

/// The `number`th change of a writer. Each is atomic across shards and keeps [`check_books`] true.
pub fn transfer(writer: usize, number: usize) -> Vec<String> {
    let (from, to) = (number % ACCOUNTS, (number * 7 + writer + 1) % ACCOUNTS);
    let moves = match number % 3 {
        0 => format!("MULTI; DECRBY account{from} 5; INCRBY account{to} 5; EXEC"),
        1 => format!(
            "EVAL \"redis.call('decr', KEYS[1]) redis.call('incr', KEYS[2])\" 2 account{from} account{to}"
        ),
        _ => {
            format!("MSET twin0 {writer}:{number} twin1 {writer}:{number} twin2 {writer}:{number}")
        }
    };
    let marks = format!("; SET first{writer} {number}; SET second{writer} {number}");
    (moves + &marks).split("; ").map(String::from).collect()
}

/// Runs transfers until `is_over` or the server dies. Returns how many were acknowledged.
pub fn transfer_until(mut client: Client, writer: usize, is_over: impl Fn() -> bool) -> usize {
    (0..).take_while(|&n| !is_over() && client.try_ask(&transfer(writer, n)).is_some()).count()
}

/// No transfer is half done, and none has overtaken an earlier one. Returns each writer's count.
#[track_caller]
pub fn check_books(client: &mut Client, writers: usize) -> Vec<usize> {
    let mut keys = Vec::from_iter((0..ACCOUNTS).map(|n| format!("account{n}")));
    keys.extend((0..writers).flat_map(|n| [format!("first{n}"), format!("second{n}")]));
    let reply = client.call(&format!("MGET twin0 twin1 twin2 {}", keys.join(" ")));
    let (twins, numbers) = reply.as_slice().unwrap().split_at(3);
    assert!(twins.iter().all(|twin| *twin == twins[0]), "{}", show(&reply));
    let numbers =
        Vec::from_iter(numbers.iter().map(|n| n.as_str().map(|n| n.parse::<i64>().unwrap())));
    let (accounts, marks) = numbers.split_at(ACCOUNTS);
    assert_eq!(accounts.iter().flatten().sum::<i64>(), 0, "{}", show(&reply));
    assert!(marks.chunks(2).all(|pair| pair[0] >= pair[1]), "{}", show(&reply));
    marks.chunks(2).map(|pair| pair[1].map_or(0, |last| last as usize + 1)).collect()
}

/// A word of `len` bytes that is unlike that of any other `id`, and compresses to about a fifth.
pub fn document(id: usize, len: usize) -> String {
    let field = |number: usize| {
        let name = (number as u64 % 16 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        format!("{name:x}-{name:o}={},", (id + 1) * (number + 7) % 99_991)
    };
    let mut text: String = (0..len / 32 + 1).map(field).collect();
    text.truncate(len);
    text
}
