//! The busiest keys, the largest keys, and the prefixes.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use super::{column, hot, repeat, rows};
use crate::harness::{Client, Fields, KB, Server, eventually, run_to_end};

fn ratio(row: &Fields, name: &str) -> f64 {
    row[name].parse().unwrap()
}

#[track_caller]
fn await_diagnosis(client: &mut Client, commands: &[String], phrase: &str) {
    eventually(phrase, || {
        client.pipeline(commands);
        client.text("MEMORY DOCTOR").contains(phrase)
    });
}

#[test]
fn the_top_of_a_zipf_workload_comes_first_with_its_share_of_its_shard() {
    let server = Server::start("--shards 16");
    let mut client = server.client();
    let ranks = (1..=3000).flat_map(|rank| vec![rank; 3000 / rank]);
    let mut reads: Vec<_> = ranks.map(|rank| format!("GET key:{rank}")).collect();
    reads.shuffle(&mut SmallRng::seed_from_u64(1));
    client.pipeline(reads);
    let [keys, tags] = hot(&mut client, "COUNT 3");
    assert_eq!((column(&keys, "key"), tags.len()), (vec!["key:1", "key:2", "key:3"], 0));
    for (row, reads) in keys.iter().zip([3000.0, 1500.0, 1000.0]) {
        assert_eq!(row.number("shard"), client.number(&format!("SHARD OF {}", row["key"])));
        let truth = reads / client.shard(row.number("shard")).number("commands") as f64;
        assert!((ratio(row, "share") - truth).abs() < 0.08, "{row:?}, not {truth}");
    }
    let [own, _] = hot(&mut client, &keys[2]["shard"]);
    assert!(own.iter().all(|row| row["shard"] == keys[2]["shard"]) && !own.is_empty());
}

#[test]
fn a_key_is_hot_however_its_commands_come() {
    let server = Server::start("--shards 16");
    let mut client = server.client();
    client.talk("SELECT 7 => OK");
    repeat(&mut client, "MGET split other", 8);
    repeat(&mut client, "EVAL \"return redis.call('get', KEYS[1])\" 1 scripted", 8);
    for turn in 0..8 {
        client.pipeline(["MULTI", "SUNION queued other", &format!("INCR {{tag}}{turn}"), "EXEC"]);
    }
    repeat(&mut client, "OBJECT ENCODING inspected", 8);
    let [keys, tags] = hot(&mut client, "");
    let mut names = column(&keys, "key");
    names.sort_unstable();
    assert_eq!(names, ["other", "queued", "scripted", "split"]);
    assert_eq!((column(&keys, "db"), column(&tags, "tag")), (vec!["7"; 4], vec!["tag"]));
}

#[test]
fn the_largest_keys_and_the_prefixes_cover_every_database_and_survive_a_move() {
    let server = Server::start("--shards 16 --shard.3.name third");
    let mut client = server.client();
    client.fill("session:", 0..1500, 100);
    client.pipeline((0..1000).map(|id| format!("RPUSH queue:jobs {id:0200}")));
    client.pipeline((1000..2000).map(|id| format!("GET session:{id}")));
    client.talk("SELECT 2 => OK");
    client.fill("page:", 0..1, 500 * KB);
    client.fill("page:", 1..9, KB);
    assert_eq!(client.ask("SHARD BIGKEYS third"), client.ask("SHARD BIGKEYS 3"));
    for shards in [16, 3] {
        client.talk(&format!("CONFIG SET shards {shards} shard.3.name '' => OK"));
        client.await_field("layout_changing", "0");
        let largest = rows(&client.call("SHARD BIGKEYS COUNT 2"));
        let described = ["key", "db", "type"].map(|name| column(&largest, name));
        assert_eq!(described, [["page:0", "queue:jobs"], ["2", "0"], ["string", "list"]]);
        assert_eq!(largest[0].number("bytes"), client.number("MEMORY USAGE page:0"));
        assert_eq!(largest[0].number("shard"), client.number("SHARD OF page:0"));

        let prefixes = rows(&client.call("SHARD PREFIXES"));
        let described = ["prefix", "keys", "hit_ratio"].map(|name| column(&prefixes, name));
        let expected = [["page:", "queue:", "session:"], ["9", "1", "1500"], ["nil", "nil", "0.5"]];
        assert_eq!(described, expected);
        let shares: f64 = prefixes.iter().map(|row| ratio(row, "memory_share")).sum();
        assert!((shares - 1.0).abs() < 0.001);
    }
    client.talk("CONFIG RESETSTAT => OK");
    assert_eq!(column(&rows(&client.call("SHARD PREFIXES")), "misses"), ["0"; 3]);
}

#[test]
fn a_cluster_node_answers_for_itself() {
    let server = Server::start("--cluster-enabled yes --shards 3");
    let [mut zero, mut two] = [0, 2].map(|offset| server.client_at(offset));
    repeat(&mut zero, "SET {b}:key 1", 5);
    repeat(&mut two, "SET {a}:key 1", 9);
    assert_eq!(column(&hot(&mut zero, "")[0], "key"), ["{b}:key"]);
    assert_eq!(column(&hot(&mut zero, "2")[1], "tag"), ["a"]);
    assert_eq!(column(&rows(&two.call("SHARD BIGKEYS")), "key"), ["{a}:key"]);
    assert_eq!(column(&rows(&two.call("SHARD PREFIXES")), "prefix"), ["{a}:"]);
    zero.talk("SHARD WHY {a}:key => -MOVED 15495...");
    two.talk("DEL {a}:key => 1\nSHARD WHY {a}:key => ['status', 'deleted', 'shard', 2, ...");
}

#[test]
fn bad_arguments_are_refused_and_so_is_a_question_that_has_no_notes() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    client.talk(
        "SHARD HOTKEYS => ['keys', [], 'tags', []]
         SHARD BIGKEYS 1 count 1000 => []
         SHARD PREFIXES 2 => -ERR shards are numbered 0 to 1
         SHARD PREFIXES COUNT 0 => -ERR COUNT must be from 1 to 1000
         SHARD HOTKEYS COUNT x => -ERR value is not an integer...
         SHARD BIGKEYS LIMIT 1 => -ERR syntax error
         SHARD BIGKEYS 0 COUNT 1 COUNT 1 => -ERR syntax error
         SHARD WHY => -ERR wrong number...
         SET a 1 => OK",
    );
    assert!(client.figure("mem_explain_keys") > 0);
    client.talk(
        "CONFIG SET explain-keys no => OK
         SHARD HOTKEYS => -ERR nothing is noted while explain-keys is 'no'
         SHARD WHY a => -ERR nothing is noted while explain-keys is 'no'
         SHARD BIGKEYS => [['key', 'a', ...",
    );
    assert_eq!(client.figure("mem_explain_keys"), 0);
}

#[test]
fn the_doctor_names_a_large_key_a_hot_spot_and_an_idle_prefix() {
    let server = Server::start("--shards 16 --maxmemory 8mb --maxmemory-policy allkeys-lru");
    let mut client = server.client();
    client.talk(r#"SETRANGE "big\r\n" 2000000 x => 2000001"#);
    await_diagnosis(&mut client, &[], r#"the string "big\r\n" in database 0 takes 1.9"#);
    let tagged: String = (0..1000).map(|id| format!(" {{shop}}{id}")).collect();
    await_diagnosis(
        &mut client,
        &vec![format!("EXISTS{tagged}"); 20],
        r#"the hash tag "shop" gets"#,
    );
    let reads = vec![format!("EXISTS{}", " user:1".repeat(1000)); 20];
    await_diagnosis(&mut client, &reads, r#"the key "user:1" gets"#);
    client.fill("report:", 0..1200, 8 * KB);
    client.talk("SET user:1 1 => OK");
    await_diagnosis(&mut client, &reads, r#"keys that start with "report:" have"#);
}

#[test]
fn top_names_the_hottest_key_and_lists_what_it_is_asked_to() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    repeat(&mut client, r#"SET "user:\x1b[2J" value"#, 2000);
    let top = |flags: &str| {
        let text = run_to_end(&format!("top -p {} -n 1 -i 0.05 {flags}", server.port));
        text.replace('│', "").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let (key, shard) = (r#""user:\x1b[2J""#, client.number(r#"SHARD OF "user:\x1b[2J""#));
    for (topic, row) in [
        ("hotkeys", format!("100.0% {shard} 0 {key}")),
        ("bigkeys", format!("string {shard} 0 {key}")),
        ("prefixes", r#"100.0% 1 - 0 "user:""#.into()),
    ] {
        let text = top(&format!("--show {topic}"));
        assert!(text.contains(&format!("100.0% of shard {shard}: {key}")), "{text}");
        assert!(text.contains(&row), "{text}");
    }
    client.talk("ACL SETUSER watcher on >word +info => OK");
    let text = top("--user watcher -a word --show bigkeys");
    assert!(text.contains("NOPERM") && !text.contains("user:"), "{text}");
}

#[test]
fn the_total_forecast_weighs_each_shard_by_its_reads() {
    let server = Server::start(
        "--shards 3 --maxmemory 2mb --shard.0.maxmemory 256kb --shard.2.prefixes unread: \
         --shard.2.maxmemory 1mb --maxmemory-policy allkeys-lru",
    );
    let mut client = server.client();
    client.talk("SHARD FORECAST total => ['shard', 'total', 'status', 'too little...");
    let workload = "--workload zipf --skew 0.6 --keys 20000 --requests 80000";
    run_to_end(&format!("replay {workload} --server 127.0.0.1:{}", server.port));
    let listed = rows(&client.call("SHARD FORECAST"));
    assert_eq!(column(&listed, "shard"), ["0", "1", "2", "total"]);
    assert_eq!([&listed[3]["maxmemory"], &listed[3]["share_of_reads"]], ["2097152", "1"]);
    let info = client.info("forecast");
    let [small, large, total] = ["forecast0", "forecast1", "forecast_total"]
        .map(|line| ratio(&Fields::parse(&info[line], ",", '='), "limit_x1"));
    let stats = client.info("stats");
    let hits = stats.number("keyspace_hits") as f64;
    let actual = hits / (hits + stats.number("keyspace_misses") as f64);
    assert!(small < total && total < large && (total - actual).abs() < 0.02, "{info:?} {actual}");
}
