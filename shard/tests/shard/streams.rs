//! Streams, their groups, and readers that wait.

use std::collections::BTreeMap;
use std::sync::Arc;

use proto::{Reply, Requests, Value};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::observe::{Waiter, serve_waiters};
use slotcache_shard::{Keyspace, Policy};

use crate::cache::{COMMANDS, Cache, KB, OOM, converse, show};

const THREE_ENTRIES: &str = r#"
    XADD s 1 f a -> "1-0"
    XADD s 2 f b -> "2-0"
    XADD s 3 f c -> "3-0"
    XGROUP CREATE s g 0 -> OK
"#;

fn with_three_entries() -> Cache {
    let mut cache = Cache::new(3);
    cache.check(THREE_ENTRIES);
    cache
}

#[test]
fn ids_only_rise() {
    converse(
        r#"
        XADD s NOMKSTREAM * f v -> nil
        XADD s 0 f v -> ERR The ID specified in XADD must be greater than 0-0
        XADD s * f v f -> ERR wrong number of arguments for 'xadd' command
        XGROUP CREATE s g 0 MKSTREAM ENTRIESREAD 1 MKSTREAM -> ERR unknown subcommand or wrong number of arguments for 'CREATE'. Try XGROUP HELP.
        XGROUP CREATE s g x MKSTREAM -> ERR Invalid stream ID specified as stream command argument
        EXISTS s -> 0
        XADD s 0-* f v -> "0-1"
        XADD s 5-* f v -> "5-0"
        XADD s 5 f v -> ERR The ID specified in XADD is equal or smaller than the target stream top item
        XADD s * f v -> "1800000000000-0"
        XADD s * f v -> "1800000000000-1"
        XSETID s 6 -> ERR The ID specified in XSETID is smaller than the target stream top item
        XSETID s 1900000000000-18446744073709551615 -> OK
        XADD s * f v -> "1900000000001-0"
        XADD s MAXLEN 1 18446744073709551615-18446744073709551615 f v -> "18446744073709551615-18446744073709551615"
        XREAD STREAMS s 18446744073709551615-18446744073709551615 -> nil
        XTRIM s MAXLEN 0 -> 1
        TYPE s -> stream
        XADD s * f v -> ERR The stream has exhausted the last possible ID, unable to add more items
        "#,
    );
}

#[test]
fn reads_span_shards() {
    converse(&format!(
        r#"{THREE_ENTRIES}
        XADD streams 7 x 1 y -2 -> "7-0"
        XREAD COUNT 1 STREAMS s none streams 1 0 0 -> [["s", [["2-0", ["f", "b"]]]], ["streams", [["7-0", ["x", "1", "y", "-2"]]]]]
        XREAD STREAMS s streams + $ -> [["s", [["3-0", ["f", "c"]]]]]
        XREVRANGE s (3-0 - COUNT 1 -> [["2-0", ["f", "b"]]]
        XREADGROUP GROUP g streams STREAMS s none > > -> NOGROUP No such key 'none' or consumer group 'g' in XREADGROUP with GROUP option
        XREADGROUP GROUP g streams COUNT 1 STREAMS s > -> [["s", [["1-0", ["f", "a"]]]]]
        "#
    ));
}

#[test]
fn approximate_trimming_drops_whole_nodes() {
    let mut cache = Cache::new(1);
    for ms in 1..=1000 {
        cache.call(format!("XADD s {ms} f v"));
    }
    cache.check(
        "
        XTRIM s MAXLEN ~ 901 -> 0
        XTRIM s MAXLEN ~ 750 -> 200
        XTRIM s MINID ~ 450 -> 200
        XTRIM s MAXLEN ~ 0 LIMIT 199 -> 100
        XTRIM s MINID 550 -> 49
        XTRIM s MAXLEN 0 LIMIT 1 -> ERR syntax error, LIMIT cannot be used without the special ~ option
        XLEN s -> 451
        ",
    );
}

#[test]
fn entries_are_pending_until_acknowledged() {
    let mut cache = with_three_entries();
    cache.call("XREADGROUP GROUP g ann COUNT 2 STREAMS s >");
    cache.advance(50);
    cache.call("XREADGROUP GROUP g bob STREAMS s >");
    cache.check(
        r#"
        XPENDING s g -> [3, "1-0", "3-0", [["ann", "2"], ["bob", "1"]]]
        XPENDING s g IDLE 50 (1 + 10 -> [["2-0", "ann", 50, 1]]
        XDEL s 1 -> 1
        XREADGROUP GROUP g ann STREAMS s 0 -> [["s", [["1-0", nil], ["2-0", ["f", "b"]]]]]
        XPENDING s g - + 10 ann -> [["1-0", "ann", 50, 1], ["2-0", "ann", 0, 2]]
        XACK s g 2 x -> ERR Invalid stream ID specified as stream command argument
        XACK s g 2 2 9 -> 1
        XGROUP DELCONSUMER s g ann -> 1
        XINFO CONSUMERS s g -> [["name", "bob", "pending", 1, "idle", 0, "inactive", 0]]
        XPENDING s g -> [1, "3-0", "3-0", [["bob", "1"]]]
        "#,
    );
}

#[test]
fn idle_entries_can_be_claimed() {
    let mut cache = with_three_entries();
    cache.call("XREADGROUP GROUP g ann STREAMS s >");
    cache.advance(100);
    cache.check(
        r#"
        XCLAIM s g bob 101 1 -> []
        XCLAIM s g bob 100 1 IDLE 7 -> [["1-0", ["f", "a"]]]
        XDEL s 2 -> 1
        XAUTOCLAIM s g cy 100 - COUNT 1 -> ["3-0", [], ["2-0"]]
        XAUTOCLAIM s g cy 100 3-0 JUSTID -> ["0-0", ["3-0"], []]
        XPENDING s g - + 10 -> [["1-0", "bob", 7, 2], ["3-0", "cy", 0, 1]]
        XPENDING s g - + 10 ann -> []
        XACK s g 1 -> 1
        XCLAIM s g bob 0 1 2 FORCE RETRYCOUNT 9 JUSTID -> ["1-0"]
        XPENDING s g - + 10 bob -> [["1-0", "bob", 0, 9]]
        XAUTOCLAIM s g cy 0 - COUNT 9223372036854775807 -> ERR COUNT must be > 0
        "#,
    );
}

#[test]
fn lag_is_unknown_while_a_deleted_entry_lies_ahead() {
    let mut cache = with_three_entries();
    for (command, (id, read, lag)) in [
        ("XLEN s", (0, "nil", "3")),
        ("XREADGROUP GROUP g c NOACK COUNT 1 STREAMS s >", (1, "1", "2")),
        ("XDEL s 2", (1, "1", "nil")),
        ("XREADGROUP GROUP g c NOACK STREAMS s >", (3, "3", "0")),
    ] {
        cache.call(command);
        let end = format!(r#""{id}-0", "entries-read", {read}, "lag", {lag}]]"#);
        let groups = show(&cache.call("XINFO GROUPS s"));
        assert!(groups.ends_with(&end), "{command}: {groups}");
    }
}

#[test]
fn random_edits_match_an_ordered_map() {
    let (mut rng, mut cache) = (SmallRng::seed_from_u64(1), Cache::new(1));
    let mut model = BTreeMap::new();
    for top in 1..4000_u64 {
        let name = ["f", "f", "7"][rng.random_range(0..3)];
        let value = "9".repeat([1, 5, 30, 200, 5000][rng.random_range(0..41) / 10]);
        cache.call(format!("XADD s {top}-{} {name} {value}", top % 3));
        model.insert(top, format!(r#"["{top}-{}", ["{name}", "{value}"]]"#, top % 3));
        let ms = top.saturating_sub(rng.random_range(0..200));
        let deleted = cache.integer(format!("XDEL s {ms}-{}", ms % 3));
        assert_eq!(deleted, i64::from(model.remove(&ms).is_some()));
        if top % 50 == 0 {
            let min = top.saturating_sub(rng.random_range(100..1000));
            cache.call(format!("XTRIM s MINID {min}"));
            model = model.split_off(&min);
            let (first, last) = (ms.saturating_sub(60), ms + 20);
            let mut expected: Vec<_> = model.range(first..=last).map(|(_, e)| &e[..]).collect();
            cache.check(&format!("XRANGE s {first} {last} -> [{}]", expected.join(", ")));
            expected.reverse();
            cache.check(&format!("XREVRANGE s {last} {first} -> [{}]", expected.join(", ")));
            cache.check(&format!("XLEN s -> {}", model.len()));
        }
    }
    cache.settle();
}

#[test]
fn memory_follows_entries_and_deliveries() {
    let mut cache = with_three_entries();
    let small = cache.used_memory();
    for _ in 0..10_000 {
        cache.call("XADD s * field 0123456789");
    }
    let full = cache.used_memory();
    assert!((110_000..180_000).contains(&(full - small)), "{} bytes", full - small);
    cache.call("XREADGROUP GROUP g c STREAMS s >");
    assert!(cache.used_memory() > full + 10_000 * 32);
    cache.check("COPY s {s}copy -> 1");
    let mut emptied = [0; 2];
    for (key, usage) in ["s", "{s}copy"].into_iter().zip(&mut emptied) {
        cache.check(&format!("XGROUP DELCONSUMER {key} g c -> 10003"));
        cache.check(&format!("XTRIM {key} MAXLEN 0 -> 10003"));
        *usage = cache.integer(format!("MEMORY USAGE {key}"));
    }
    assert!(emptied.iter().all(|&bytes| bytes < 1000), "{emptied:?}");
    cache.settle();
}

#[test]
fn a_full_shard_takes_no_entries_but_can_be_drained() {
    let mut cache = Cache::limited(256 * KB, Policy::Noeviction);
    cache.check(THREE_ENTRIES);
    cache.fill("filler", 10, "");
    cache.limit(128 * KB, Policy::Noeviction);
    cache.check(&format!(
        r#"
        XADD s * f v -> {OOM}
        XSETID s 9 -> {OOM}
        XGROUP CREATE s other 0 -> {OOM}
        XGROUP CREATECONSUMER s g c -> {OOM}
        XREADGROUP GROUP g c COUNT 1 STREAMS s > -> [["s", [["1-0", ["f", "a"]]]]]
        XACK s g 1 -> 1
        XTRIM s MAXLEN 0 -> 3
        "#
    ));
}

/// Runs a command that must block.
fn block(cache: &mut Cache, line: &str) -> Arc<Waiter> {
    let mut requests = Requests::default();
    let id = requests.push_words(line.split(' '));
    let args = requests.get(id);
    let command = COMMANDS[&args[0].to_ascii_lowercase()[..]];
    let mut keys = Keyspace::new(&mut cache.shards, &cache.layout, cache.caller);
    keys.execute(&command.spec, command.handler, args, &mut Reply::default()).unwrap();
    let wait = keys.take_wait().expect("it did not block");
    Waiter::enqueue(
        &mut keys,
        (&command.spec, command.handler),
        args,
        Reply::default(),
        wait,
        |_| true,
    )
}

/// The waiter's reply, if `line` leads to one.
fn reply_after(cache: &mut Cache, line: &str, waiter: &Waiter) -> Option<String> {
    cache.call(line);
    serve_waiters(&mut cache.shards, &cache.layout);
    let reply = waiter.take_reply()?;
    Some(show(&Value::read(&mut reply.as_contiguous()?).unwrap()))
}

#[test]
fn a_blocked_reader_gets_what_was_added_after_it_asked() {
    let mut cache = with_three_entries();
    let reader = block(&mut cache, "XREAD BLOCK 0 STREAMS other s $ $");
    assert_eq!(reply_after(&mut cache, "DEL s", &reader), None);
    assert_eq!(reply_after(&mut cache, "XADD s 3 f old", &reader), None);
    let reply = reply_after(&mut cache, "XADD s 4 f new", &reader);
    assert_eq!(reply.unwrap(), r#"[["s", [["4-0", ["f", "new"]]]]]"#);
}

#[test]
fn blocked_consumers_take_turns_and_learn_of_a_lost_group() {
    for loss in ["DEL s", "XGROUP DESTROY s g"] {
        let mut cache = with_three_entries();
        cache.check("XGROUP SETID s g $ -> OK");
        let ann = block(&mut cache, "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >");
        let bob = block(&mut cache, "XREADGROUP GROUP g bob BLOCK 0 STREAMS s >");
        let reply = reply_after(&mut cache, "XADD s 4 f d", &ann);
        assert_eq!(reply.unwrap(), r#"[["s", [["4-0", ["f", "d"]]]]]"#);
        assert_eq!(reply_after(&mut cache, "XACK s g 4", &bob), None);
        assert!(reply_after(&mut cache, loss, &bob).unwrap().starts_with("NOGROUP"));
    }
}
