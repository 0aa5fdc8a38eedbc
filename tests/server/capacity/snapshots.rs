//! `slotcache replay --snapshot`, with files that a server has written.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{hit_ratio, replay};
use crate::harness::data::{document, populate};
use crate::harness::{Client, KB, Server, binary, run_to_end};

fn save(server: &Server, name: &str) -> String {
    server.client().talk("SAVE => OK");
    fs::rename(server.path("dump.rdb"), server.path(name)).unwrap();
    server.path(name).display().to_string()
}

fn refusal(flags: &str) -> String {
    let output = binary().arg("replay").args(flags.split(' ')).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

/// The output of `MONITOR` for commands at so many seconds after `start.rdb` was saved.
fn capture(server: &Server, commands: &[(f64, &str)]) -> PathBuf {
    let snapshot = fs::read(server.path("start.rdb")).unwrap();
    let at = snapshot.windows(6).position(|field| field == b"ctime\xc2").unwrap() + 6;
    let now = f64::from(u32::from_le_bytes(*snapshot[at..].first_chunk().unwrap()));
    let mut file = fs::File::create(server.path("capture")).unwrap();
    for (seconds, command) in commands {
        let words = command.replace(' ', "\" \"");
        writeln!(file, "{:.3} [0 127.0.0.1:5000] \"{words}\"", now + seconds).unwrap();
    }
    server.path("capture")
}

fn push_long_list(client: &mut Client, key: &str) {
    client.pipeline((0..600).map(|_| format!("RPUSH {key} {}", "e".repeat(KB))));
}

#[test]
fn a_snapshot_alone_tells_what_each_shard_would_hold() {
    let mut server = Server::start("--shards 16");
    let mut client = server.client();
    populate(&mut client);
    client.talk("SELECT 0 => OK");
    client.fill("k", 0..4000, 300);
    client.talk("SAVE => OK");
    let mut client = server.restart("--shards 16");
    let file = save(&server, "all.rdb");
    let whole = replay(&format!("--snapshot {file} --shards 16"));
    for (number, shard) in whole["per_shard"].as_array().unwrap().iter().enumerate() {
        let (real, foretold) = (client.shard(number), shard["used_memory"].as_u64().unwrap());
        assert_eq!(shard["keys"], real.number("keys"));
        assert!(real.number("used_memory").abs_diff(foretold as usize) <= 8 * KB, "{shard}");
    }
    // A sample only estimates the tables.
    let sampled = replay(&format!("--snapshot {file} --shards 16 --sample 50%"));
    assert_eq!(
        (&sampled["keys"], &sampled["largest_keys"]),
        (&whole["keys"], &whole["largest_keys"])
    );
    assert_eq!(replay(&format!("--snapshot {file} {file}"))["keys"], whole["keys"]);
}

#[test]
fn a_snapshot_alone_tells_what_would_not_fit() {
    let server = Server::start("");
    let mut client = server.client();
    client.fill("k", 0..1000, 500);
    push_long_list(&mut client, "queue");
    client.talk("SELECT 3 => OK\nSET elsewhere x => OK");
    let file = save(&server, "all.rdb");
    let check = |flags| replay(&format!("--snapshot {file} --shards 4 {flags}"));

    let roomy = check("--maxmemory 2mb");
    assert_eq!((&roomy["fits"], &roomy["largest_keys"][0]["key"]), (&json!(true), &json!("queue")));
    let stuck = &check("--maxmemory 1mb")["overflows"][0];
    assert!(stuck["stuck_bytes"].as_u64() > Some(0) && stuck["evicted_keys"] == 0, "{stuck}");

    fs::write(
        server.path("nodes.conf"),
        "cluster-enabled yes\nmaxmemory 2mb\nmaxmemory-policy allkeys-lru",
    )
    .unwrap();
    let flags = format!("--config {}", server.path("nodes.conf").display());
    let nodes = check(&flags);
    let [overflow] = &nodes["overflows"].as_array().unwrap()[..] else { panic!("{nodes}") };
    assert_eq!((&overflow["evicted_keys"], &overflow["stuck_bytes"]), (&json!(1), &json!(0)));
    assert_eq!((&nodes["fits"], &nodes["unloadable_keys"]), (&json!(false), &json!(1)));
    let text = run_to_end(&format!("replay --snapshot {file} --shards 4 {flags}"));
    assert!(text.contains("'queue' alone takes") && text.contains("in database 3"), "{text}");
}

#[test]
fn a_snapshot_alone_tells_what_compression_would_gain() {
    let server = Server::start("");
    server.client().pipeline((0..6000).map(|id| format!("SET doc:{id} {}", document(id, KB))));
    let inventory = replay(&format!("--snapshot {} --shards 1", save(&server, "all.rdb")));
    let saved = inventory["compression"]["saved_bytes"].as_f64().unwrap();
    assert!(saved > 0.3 * inventory["used_memory"].as_f64().unwrap(), "{inventory}");
}

#[test]
fn a_replay_starts_from_the_keys_sizes_and_deadlines_of_its_snapshots() {
    let server = Server::start("");
    let mut client = server.client();
    push_long_list(&mut client, "queue");
    let other = save(&server, "other.rdb");
    client.talk("FLUSHALL => OK\nSET lasting x => OK\nSET brief x EX 1000 => OK\nSET n 7 => OK");
    let start = save(&server, "start.rdb");
    let counts = |commands: &[_], flags: &str| {
        let trace = capture(&server, commands);
        let outcome =
            replay(&format!("--snapshot {start} {} --maxmemory 4mb{flags}", trace.display()));
        ["hits", "misses", "keys"].map(|name| outcome[name].as_u64().unwrap())
    };
    let reads = [
        (0.0, "GET lasting"),
        (1.0, "GET brief"),
        (2.0, "GET never"),
        (3.0, "GET never"),
        (1100.0, "GET brief"),
    ];
    assert_eq!(counts(&reads, ""), [2, 3, 2]);
    assert_eq!(counts(&reads, " --as redis --warmup 0"), [2, 3, 2]);
    // What came before the snapshot is in it already.
    assert_eq!(
        counts(&[(-5.0, "DEL lasting"), (0.0, "GET lasting"), (9.0, "INCR n")], ""),
        [1, 0, 3]
    );
    // A day later, a key that it lacks may have been written since.
    let later = reads.map(|(seconds, command)| (seconds + 86_400.0, command));
    assert_eq!(counts(&later, ""), [3, 2, 4]);

    fs::write(server.path("keys"), "queue\nlasting\n").unwrap();
    let keys = server.path("keys").display().to_string();
    let both = replay(&format!("{keys} --snapshot {start} {other} --maxmemory 4mb"));
    assert_eq!((hit_ratio(&both), &both["hangs_on"]), (1.0, &json!([])));
    assert!(both["used_memory"].as_u64() > Some(600 * KB as u64));
}

#[test]
fn a_live_replay_loads_the_snapshot_and_runs_commands_but_never_flushes() {
    let (server, spare) = (Server::start(""), Server::start(""));
    server.client().talk("RPUSH list a b c => 3\nSET n 7 => OK\nSET secret password => OK");
    let start = save(&server, "start.rdb");
    let commands =
        ["BLPOP empty 0", "BLPOP list 0", "INCR n", "LLEN list", "INCR list", "FLUSHALL"];
    let trace = capture(&server, &commands.map(|command| (0.0, command)));
    let outcome = replay(&format!(
        "{} --snapshot {start} --server 127.0.0.1:{}",
        trace.display(),
        spare.port
    ));
    assert_eq!((&outcome["hits"], &outcome["keys"]), (&Value::from(1), &Value::from(3)));
    let mut client = spare.client();
    assert_eq!(
        [client.text("LINDEX list 0"), client.text("GET n"), client.text("GET secret")],
        ["b", "8", "xxxxxxxx"]
    );
}

#[test]
fn a_file_that_is_no_whole_snapshot_is_refused() {
    let server = Server::start("");
    server.client().fill("k", 0..100, 100);
    let file = save(&server, "all.rdb");
    assert!(refusal(&file).contains("goes after --snapshot"));
    assert!(
        refusal(&format!("--snapshot {file} --as redis --policy allkeys-adaptive"))
            .contains("no policy")
    );
    assert!(refusal(&format!("--snapshot {file} --warmup 1m")).contains("needs a trace"));
    let bytes = fs::read(&file).unwrap();
    fs::write(&file, &bytes[..bytes.len() / 2]).unwrap();
    assert!(refusal(&format!("--snapshot {file}")).contains("it ends inside"));
    fs::write(&file, "a\nb\n").unwrap();
    assert!(refusal(&format!("--snapshot {file}")).contains("not an RDB file"));
}
