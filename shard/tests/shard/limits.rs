//! Commands that would take more than there is.

use slotcache_shard::Role;

use crate::cache::{Cache, KB, converse};
use proto::Value;
use slotcache_shard::{Policy, Settings};

#[test]
fn sort_copies_no_more_than_a_request_could_bring() {
    const REFUSAL: &str = "ERR Insufficient memory, what SORT copies exceeds proto-max-bulk-len";
    let mut cache = Cache::new(2);
    cache.configure(|settings| settings.max_string_bytes = 64 * KB as u64);
    cache.check(&format!(
        "RPUSH l{} -> 100
         HSET h:1 f {} -> 1
         SORT l GET h:*->f STORE out -> {REFUSAL}
         SORT l BY h:*->f ALPHA -> {REFUSAL}
         SORT l{} STORE out -> {REFUSAL}
         EXISTS out -> 0
         SORT l LIMIT 0 50 GET h:*->f STORE out -> 50
         SORT out ALPHA GET # GET # STORE out -> {REFUSAL}
         RPUSH out{} -> 100
         SORT out ALPHA STORE out -> 100",
        " 1".repeat(100),
        "v".repeat(KB),
        " GET nothing".repeat(100),
        format!(" {}", "v".repeat(KB)).repeat(50),
    ));
    cache.shards.iter_mut().for_each(|shard| shard.set_role(Role::Replaying));
    cache.check("SORT l GET h:*->f STORE out -> 100");
}

#[test]
fn a_replayed_offset_cannot_ask_for_more_than_the_machine_has() {
    let mut cache = Cache::new(1);
    cache.shards[0].set_role(Role::Replaying);
    cache.check(
        "SETRANGE a 9000000000000000000 x -> ERR string exceeds maximum allowed size (proto-max-bulk-len)
         SETBIT a 9000000000000000000 1 -> ERR bit offset is not an integer or out of range",
    );
}

#[test]
fn a_collection_stops_growing_before_its_positions_run_out() {
    const REFUSAL: &str = "ERR the collection has reached its maximum size";
    let mut cache = Cache::new(1);
    cache.configure(|settings| settings.max_collection_bytes = KB);
    let large = "v".repeat(KB);
    cache.check(&format!(
        "SADD s {large} -> 1
         SADD s a -> {REFUSAL}
         SADD other a -> 1
         SMOVE other s a -> {REFUSAL}
         HSET h a {large} -> 1
         HINCRBY h b 1 -> {REFUSAL}
         ZADD z 1 {large} -> 1
         ZADD z 1 a -> {REFUSAL}
         RPUSH l {large} -> 1
         RPUSH l a -> 2
         SREM s {large} -> 1
         SADD s a -> 1"
    ));
}

#[test]
fn a_union_that_could_run_out_of_positions_is_refused() {
    const REFUSAL: &str = "ERR the sets have too many members for one union";
    let members: String = (0..1 << 16).map(|member| format!(" {member}")).collect();
    let sources = " s".repeat(1 << 16);
    Cache::new(1).check(&format!(
        "SADD s{members} -> 65536
         SUNIONSTORE out{sources} -> {REFUSAL}
         ZUNIONSTORE out 65536{sources} -> {REFUSAL}"
    ));
}

#[test]
fn a_stream_s_counter_stays_an_integer_that_clients_can_read() {
    converse(
        r#"XADD s 1 a b -> "1-0"
           XSETID s 1 ENTRIESADDED 9223372036854775807 -> OK
           XADD s 2 a b -> "2-0"
           XGROUP CREATE s g 0 -> OK
           XREADGROUP GROUP g c NOACK STREAMS s > -> [["s", [["1-0", ["a", "b"]], ["2-0", ["a", "b"]]]]]
           XINFO GROUPS s -> [["name", "g", "consumers", 1, "pending", 0, "last-delivered-id", "2-0", "entries-read", 9223372036854775807, "lag", 0]]"#,
    );
}

#[test]
fn a_stored_result_that_could_never_fit_evicts_nothing() {
    let mut cache = Cache::new(2);
    let members = String::from_iter((0..20_000).map(|n| format!(" 0 member{n}")));
    cache.check(&format!("ZADD {{a}}source{members} -> 20000\nSET {{b}}kept 1 -> OK"));
    let small = &mut cache.shards[cache.layout.shard_of(0, b"{b}")];
    small.configure(Settings {
        maxmemory: Some(128 << 10),
        policy: Policy::AllkeysLru,
        ..*small.settings()
    });
    for command in [
        "ZUNIONSTORE {b}kept 1 {a}source",
        "ZRANGESTORE {b}kept {a}source 0 -1",
        "SORT {a}source ALPHA STORE {b}kept",
    ] {
        assert!(matches!(cache.call(command), Value::Error(text) if text.starts_with("OOM ")));
    }
    cache.check("EXISTS {b}kept -> 1\nSTRLEN {b}kept -> 1");
}
