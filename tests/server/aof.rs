//! The append-only file.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::thread;

use crate::harness::data::{check_books, churn, contents, populate, transfer, transfer_until};
use crate::harness::faults::Fault;
use crate::harness::{Client, KB, Server, eventually, request};

const ON: &str = "--appendonly yes --save ''";

fn first_increment(server: &Server) -> PathBuf {
    server.path("appendonlydir/appendonly.aof.1.incr.aof")
}

fn requests(lines: &str) -> Vec<u8> {
    lines.split("; ").flat_map(request).collect()
}

fn rewrite(client: &mut Client) {
    client.talk("BGREWRITEAOF => Background append only file rewriting started");
    client.await_field("aof_rewrite_in_progress", "0");
}

#[test]
fn no_acknowledged_write_is_lost_to_a_kill() {
    for (round, policy) in ["always", "everysec", "always", "no", "always"].into_iter().enumerate()
    {
        let flags = format!("{ON} --shards {} --appendfsync {policy}", 2 + round);
        let mut server = Server::start(&flags);
        let writers = [0, 1, 2].map(|writer| {
            let client = server.client();
            thread::spawn(move || transfer_until(client, writer, || false))
        });
        let mut client = server.client();
        // Rewrites follow one another, so that the kill may fall at any step of one.
        eventually("transfers run", || {
            client.ask("BGREWRITEAOF");
            check_books(&mut client, 3).iter().all(|&count| count > 5 + 7 * round)
        });
        server.kill();
        let acknowledged = writers.map(|writer| writer.join().unwrap());
        let kept = check_books(&mut server.restart(&format!("{ON} --shards 3")), 3);
        assert!(kept.iter().zip(acknowledged).all(|(&kept, acknowledged)| kept >= acknowledged));
    }
}

#[test]
fn random_commands_with_expiry_and_eviction_replay_to_the_same_data() {
    let mut server =
        Server::start(&format!("{ON} --shards 3 --maxmemory 300kb --maxmemory-policy allkeys-lru"));
    let mut client = server.client();
    churn(&server, 1);
    thread::scope(|scope| {
        scope.spawn(|| churn(&server, 2));
        rewrite(&mut client);
    });
    churn(&server, 3);
    assert!(client.figure("evicted_keys") > 0);
    assert!(client.figure("expired_keys") > 0);
    let before = contents(&mut client);
    assert_eq!(contents(&mut server.restart(&format!("{ON} --shards 2"))), before);
}

#[test]
fn the_file_holds_effects() {
    let server = Server::start(&format!("{ON} --shards 4"));
    let (mut client, mut blocked) = (server.client(), server.client());
    client.pipeline(["SET a 1 PXAT 1", "GET a", "DEL a", "PUBLISH news x", "SADD s m", "SPOP s"]);
    client.pipeline(["MULTI", "SET b 1", "GET b", "SELECT 2", "SET c 1", "EXEC"]);
    blocked.send(request("BLPOP list 0"));
    client.await_field("blocked_clients", "1");
    client.pipeline(["SELECT 0", "RPUSH list e"]);
    blocked.receive();
    let expected = "SELECT 0; SADD s m; SREM s m; MULTI; SET b 1; SELECT 2; SET c 1; EXEC; \
                    SELECT 0; RPUSH list e; LPOP list";
    assert_eq!(
        fs::read_to_string(first_increment(&server)).unwrap().as_bytes(),
        requests(expected)
    );
    client.talk("WAITAOF 1 0 0 => [1, 0]\nWAITAOF 1 1 10 => [1, 0]");
}

#[test]
fn a_replay_expires_evicts_and_refuses_nothing() {
    let mut server = Server::start(ON);
    server.client().fill("key", 0..300, 10 * KB);
    server.kill();
    let later = requests("SET a 1 PXAT 5; INCR a; PERSIST a; SET gone 1 PXAT 5; RENAME key0 b");
    let file = [fs::read(first_increment(&server)).unwrap(), b"#TS:1700000000\r\n".to_vec(), later];
    fs::write(first_increment(&server), file.concat()).unwrap();
    server
        .restart(&format!("{ON} --maxmemory 1mb"))
        .talk("GET a => '2'\nGET gone => nil\nDBSIZE => 301");
}

#[test]
fn a_torn_tail_is_cut_back_to_a_whole_command() {
    let mut server = Server::start(&format!("{ON} --shards 4"));
    server.client().pipeline((0..3).flat_map(|number| transfer(0, number)));
    server.kill();
    let (path, mut counts) = (first_increment(&server), Vec::new());
    let whole = fs::read(&path).unwrap();
    for len in (1..whole.len()).step_by(23).chain([whole.len()]) {
        fs::write(&path, &whole[..len]).unwrap();
        let mut client = server.restart(ON);
        counts.extend(check_books(&mut client, 1));
        client.talk("SET after 1 => OK");
        assert!(fs::read(&path).unwrap().ends_with(&requests("SELECT 0; SET after 1")));
        server.restart(ON).talk("GET after => '1'");
    }
    assert!(counts.is_sorted() && counts.ends_with(&[2, 3]), "{counts:?}");

    fs::write(&path, &whole[..whole.len() - 1]).unwrap();
    let refusal = server.refusal_to_restart(&format!("{ON} --aof-load-truncated no"));
    assert!(refusal.contains("ends inside a command"), "{refusal}");
}

#[test]
fn damage_in_the_middle_is_refused_with_its_offset() {
    let mut server = Server::start(ON);
    let (path, good) = (first_increment(&server), request("SET a 1"));
    for bad in [
        &b"garbage\r\n"[..],
        b"*0\r\nFLUSHALL\r\n",
        b"*2\r\n$3\r\nDEL\r\n#1\r\na\r\n",
        b"*2\r\n$3\r\nDEL\r\n$9000\r\na\r\n",
        &request("JSON.SET a $ 1"),
        &request("SET a 1 NOVELTY"),
        &request("SHUTDOWN"),
        &request("SELECT 16"),
        &request("EXEC"),
    ] {
        let file = [&good, bad, &good].concat();
        fs::write(&path, &file).unwrap();
        let refusal = server.refusal_to_restart(ON);
        assert!(refusal.contains(&format!("incr.aof: at offset {}", good.len())), "{refusal}");
        assert_eq!(fs::read(&path).unwrap(), file);
    }
    fs::remove_file(&path).unwrap();
    assert!(server.refusal_to_restart(ON).contains("it is missing"));
    for (manifest, reason) in
        [("file ../x seq 1 type b\n", "line 1 is malformed"), ("", "lists no files")]
    {
        fs::write(server.path("appendonlydir/appendonly.aof.manifest"), manifest).unwrap();
        assert!(server.refusal_to_restart(ON).contains(reason));
    }
}

#[test]
fn it_can_be_turned_on_and_off_and_is_rewritten_as_it_grows() {
    let mut server = Server::start("--save '' --auto-aof-rewrite-min-size 100kb");
    let mut client = server.client();
    client.talk("WAITAOF 1 0 0 => -ERR WAITAOF cannot be used...");
    populate(&mut client);
    client.talk("CONFIG SET appendonly yes => OK\nSET meanwhile 1 => OK\nWAITAOF 1 0 0 => [1, 0]");
    client.await_field("aof_rewrites", "1");
    (0..20).for_each(|_| _ = client.fill("same", 0..1, 10 * KB));
    eventually("it is rewritten", || client.figure("aof_rewrites") > 1);
    client.await_field("aof_rewrite_in_progress", "0");
    assert!(client.figure("aof_current_size") < 200 * KB);
    let before = contents(&mut client);
    client.talk("CONFIG SET appendonly no => OK");
    eventually("it stops", || server.log().contains("stopped appending"));
    client.talk("SET unlogged 1 => OK");
    client.await_field("aof_rewrite_in_progress", "0");
    assert_eq!(fs::read_dir(server.path("appendonlydir")).unwrap().count(), 3);
    assert_eq!(contents(&mut server.restart(ON)), before);
}

#[test]
fn turning_it_on_at_a_restart_keeps_what_other_files_hold() {
    let mut server = Server::start("");
    server.client().talk("SET a 1 => OK\nSAVE => OK");
    server.restart(ON).talk("INCR a => 2");
    server.restart(ON).talk("GET a => '2'");

    // The layout of Redis 6: one file, which starts with a snapshot.
    server.kill();
    fs::remove_dir_all(server.path("appendonlydir")).unwrap();
    let single = [fs::read(server.path("dump.rdb")).unwrap(), request("INCRBY a 10")];
    fs::write(server.path("appendonly.aof"), single.concat()).unwrap();
    server.restart(ON).talk("INCR a => 12");
    server.restart(ON).talk("GET a => '12'");

    let shared = format!("{ON} --dir {}", server.path("").display());
    assert!(Server::refusal("", &shared).contains("another server is writing to it"));
}

#[test]
fn a_failing_disk_makes_writes_fail() {
    let mut server = Server::start(ON);
    let mut client = server.client();
    server.limit_files_to(Some(64 << 10));
    client.fill("large", 0..1, 100 * KB);
    client.talk("SET a 1 => -MISCONF Errors writing to the AOF file: ...\nEXISTS large0 => 1");
    client.talk("WAITAOF 1 0 20 => [0, 0]");
    rewrite(&mut client);
    assert_eq!(client.info("persistence")["aof_last_bgrewrite_status"], "err");
    server.limit_files_to(None);
    client.await_field("aof_last_write_status", "ok");
    client.talk("SET a 1 => OK");

    let mut client = server.restart(&format!("{ON} --appendfsync always"));
    client.talk("DBSIZE => 2");
    server.limit_files_to(Some(64 << 10));
    assert_eq!(client.try_ask(&[format!("SET b {}", "v".repeat(100 * KB))]), None);
    assert_eq!(server.wait().code(), Some(1));
    server.restart(ON).talk("DBSIZE => 2");
}

#[test]
fn a_stop_keeps_the_writes_that_met_a_failing_disk() {
    let mut server = Server::start(&format!("{ON} --rdbcompression no"));
    let mut client = server.client();
    server.limit_files_to(Some(64 << 10));
    client.fill("large", 0..1, 100 * KB);
    client.talk("SHUTDOWN => -ERR Errors trying to SHUTDOWN. Check logs.");
    server.limit_files_to(None);
    client.send(request("SHUTDOWN"));
    assert!(server.wait().success());
    server.restart(ON).talk("DBSIZE => 1");
}

#[test]
fn a_rewrite_lets_go_of_the_old_files_under_any_policy() {
    let server = Server::start(&format!("{ON} --appendfsync no"));
    rewrite(&mut server.client());
    eventually("no deleted file is open", || {
        let open = fs::read_dir(format!("/proc/{}/fd", server.pid().as_raw_nonzero())).unwrap();
        let mut names = open.flatten().flat_map(|entry| fs::read_link(entry.path()));
        !names.any(|name| name.to_string_lossy().ends_with("(deleted)"))
    });
}

fn names_in(server: &Server) -> Vec<String> {
    let entries = fs::read_dir(server.path("appendonlydir")).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|of| of.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names.iter().map(|name| name.replace("appendonly.aof.", "")).collect()
}

#[test]
fn what_a_killed_rewrite_leaves_is_removed_and_nothing_else() {
    let mut server = Server::start_on_faulty_machine("--save ''");
    server.client().talk("SET a 1 => OK\nSAVE => OK");
    let outage = server.inflict(Fault::StalledWrites);
    server.client().talk("CONFIG SET appendonly yes => OK");
    outage.await_stall();
    server.restart(ON).talk("INCR a => 2");
    assert_eq!(names_in(&server), ["1.base.rdb", "1.incr.aof", "manifest"]);

    let directory = server.path("appendonlydir");
    for name in ["appendonly.aof.2.base.rdb", "appendonly.aof.7.incr.aof", "other.aof.1.incr.aof"] {
        fs::write(directory.join(name), "x").unwrap();
    }
    server.restart(ON).talk("GET a => '2'");
    assert_eq!(names_in(&server), ["1.base.rdb", "1.incr.aof", "manifest", "other.aof.1.incr.aof"]);

    let increment = fs::read(first_increment(&server)).unwrap();
    fs::remove_file(directory.join("appendonly.aof.manifest")).unwrap();
    server.restart(ON);
    server.restart(ON);
    assert_eq!(fs::read(directory.join("appendonly.aof.1.incr.aof.orphan")).unwrap(), increment);
    assert!(directory.join("appendonly.aof.1.base.rdb.orphan").exists());
}

#[test]
fn the_first_base_extends_the_service_managers_timeout() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    let _server = Server::start_with_variables(&[("NOTIFY_SOCKET", path.to_str().unwrap())], ON);
    let mut message = [0; 256];
    let len = manager.recv(&mut message).unwrap();
    assert!(message[..len].starts_with(b"STATUS=saving the keys\nEXTEND_TIMEOUT_USEC="));
}

#[test]
fn a_garbled_tail_is_cut_off_up_to_the_size_that_is_allowed() {
    let mut server = Server::start(ON);
    let (path, good) = (first_increment(&server), requests("SET a 1; INCR a"));
    let allowing = |bytes| format!("{ON} --aof-load-corrupt-tail-max-size {bytes}");
    for tail in [
        vec![0; 4096],
        [&requests("MULTI; INCR a")[..], b"garbage\r\n", &request("EXEC")].concat(),
        [&b"*2\r\n$3\r\nDEL\r\n$9000\r\na\r\n"[..], &good].concat(),
    ] {
        fs::write(&path, [&good[..], &tail].concat()).unwrap();
        server.refusal_to_restart(&allowing(tail.len() - 1));
        server.restart(&allowing(tail.len())).talk("GET a => '2'");
        assert_eq!(fs::read(&path).unwrap(), good);
    }
    fs::write(&path, [good, request("JSON.SET a $ 1")].concat()).unwrap();
    assert!(server.refusal_to_restart(&allowing(9000)).contains("is not supported"));
}
