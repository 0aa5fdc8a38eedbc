//! Running under a service manager: notifications, reloading and the log.

mod activation;
mod open_files;
mod process;
mod title;

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use rustix::process::{Signal, kill_process};

use crate::harness::faults::Fault;
use crate::harness::{Server, eventually, request, show};

/// Replaces the config file, and returns what the reload logs.
fn reload(server: &Server, text: &str) -> String {
    let before = server.log().len();
    fs::write(server.path("cache.conf"), text).unwrap();
    kill_process(server.pid(), Signal::HUP).unwrap();
    eventually("it reloads", || {
        let log = &server.log()[before..];
        log.contains("reload") && log.ends_with('\n')
    });
    server.log().split_off(before)
}

#[test]
fn the_manager_hears_of_each_change_of_state() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let next_with = |wanted: &str| {
        let mut messages = (0..2000).map(|_| {
            let mut buffer = [0; 256];
            let len = manager.recv(&mut buffer).unwrap();
            String::from_utf8(buffer[..len].to_vec()).unwrap()
        });
        messages.find(|message| message.contains(wanted)).unwrap()
    };
    let variables = [("NOTIFY_SOCKET", path.to_str().unwrap()), ("WATCHDOG_USEC", "400000")];
    let mut server = Server::start_with_variables(&variables, "cache.conf --maxmemory 64mb");

    assert_eq!(next_with(""), "READY=1\nSTATUS=0 keys, 0B of 64.00M, 0 clients\n");
    server.client().fill("key", 0..3, 10);
    assert!(next_with("STATUS=3 keys, ").ends_with("WATCHDOG=1\n"));
    kill_process(server.pid(), Signal::HUP).unwrap();
    assert!(next_with("RELOADING=1").contains("MONOTONIC_USEC="));
    next_with("READY=1");
    kill_process(server.pid(), Signal::TERM).unwrap();
    next_with("STOPPING=1");
    assert!(server.wait().success());
}

#[test]
fn a_reload_applies_what_it_can_and_names_the_rest() {
    let server = Server::start_with_file("shards 2\nmaxmemory 8mb\n", "cache.conf --hz 20");
    let mut client = server.client();
    client.talk("SET a 1 => OK\nCONFIG SET timeout 500 => OK");
    let log = reload(
        &server,
        "shards 2\nhz 30\nmaxmemory 4mb\nshard.1.maxmemory-policy allkeys-lfu\nrequirepass sesame\n\
         databases 4\n",
    );
    assert!(log.contains("changed: requirepass, maxmemory, shard.1.maxmemory-policy"), "{log}");
    assert!(log.contains("need a restart: databases"), "{log}");
    assert!(!log.contains("sesame"));
    let shard = client.shard(1);
    assert_eq!((&*shard["maxmemory"], &*shard["maxmemory_policy"]), ("2097152", "allkeys-lfu"));
    client.talk(
        "GET a => '1'\nCONFIG GET databases hz timeout => ['databases', '16', 'hz', '20', 'timeout', '500']",
    );
    server.client().talk("GET a => -NOAUTH...");
}

#[test]
fn rotating_the_log_undoes_nothing() {
    let server = Server::start_with_file("hz 20\n", "cache.conf");
    let mut admin = server.client();
    admin.talk(
        "CONFIG SET hz 30 => OK
         CONFIG REWRITE => OK
         CONFIG SET requirepass x appendonly yes hz 40 => OK
         ACL SETUSER app on >y +ping => OK",
    );
    let log = reload(&server, &server.read("cache.conf"));
    assert!(log.contains("changed: nothing"), "{log}");
    admin.talk("CONFIG GET appendonly hz => ['appendonly', 'yes', 'hz', '40']");
    server.client().talk("PING => -NOAUTH...\nAUTH app y => OK\nPING => PONG");
}

#[test]
fn a_bad_file_changes_nothing() {
    let server = Server::start_with_file("shards 2\nmaxmemory 8mb\n", "cache.conf");
    for (text, reason) in [
        ("maxmemory 1mb\nhz many\n", "cache.conf:2: hz"),
        (
            "shards 3\nmaxmemory 4mb\ndatabases 32\nshard.2.databases 20\n",
            "does not fit the running settings: there is no database 20",
        ),
    ] {
        let log = reload(&server, text);
        assert!(log.contains("keeping the old settings") && log.contains(reason), "{log}");
        server.client().talk("CONFIG GET maxmemory => ['maxmemory', '8388608']");
    }
}

#[test]
fn a_reload_finds_its_file_from_another_dir_and_reopens_the_log() {
    let server = Server::start_with_file("dir ..\n", "cache.conf");
    assert!(reload(&server, "dir ..\nhz 5\n").contains("changed: hz\n"));

    // The harness reads the same file.
    let server = Server::start("--logfile log");
    fs::rename(server.path("log"), server.path("log.1")).unwrap();
    kill_process(server.pid(), Signal::HUP).unwrap();
    eventually("the log starts afresh", || {
        fs::read_to_string(server.path("log")).is_ok_and(|log| log.contains("changed: nothing"))
    });
}

#[test]
fn a_record_is_one_line() {
    let server = Server::start(r#"--pidfile "no/such\n\x1b[31m/pid""#);
    assert!(server.log().contains(r"cannot write the pidfile no/such\n\u{1b}[31m/pid: "));
}

#[test]
fn a_limit_with_no_headroom_is_warned_of() {
    assert!(Server::start("--maxmemory 95%").log().contains("leaves no headroom"));
    assert!(!Server::start("--maxmemory 50%").log().contains("headroom"));
}

#[test]
fn a_stalled_logfile_stops_no_command_and_its_lines_come_later() {
    let server = Server::start_on_faulty_machine("--shards 16 --logfile log --loglevel debug");
    let outage = server.inflict(Fault::StalledWrites);
    for _ in 0..32 {
        server.client().talk("GET a => nil \n QUIT => OK");
    }
    outage.await_stall();
    server.client().talk("GET a => nil");
    drop(outage);
    eventually("they are written", || server.log().matches(" is done").count() >= 33);
}

#[test]
fn writing_the_config_or_the_users_holds_back_only_whoever_asked() {
    let mut server = Server::start("");
    fs::write(server.path("users.acl"), "").unwrap();
    server.restart_on_faulty_machine("cache.conf --shards 16 --aclfile users.acl");
    let (mut admin, mut other) = (server.client(), server.client());
    for (command, change, file, line) in [
        ("CONFIG REWRITE", "CONFIG SET hz 2#", "cache.conf", "hz 22"),
        ("ACL SAVE", "ACL SETUSER app#", "users.acl", "user app2"),
    ] {
        other.talk(&format!("{} => OK", change.replace('#', "1")));
        let outage = server.inflict(Fault::StalledSyncs);
        admin.send(request(command));
        outage.await_stall();
        other.talk(&format!("DBSIZE => 0 \n {} => OK", change.replace('#', "2")));
        drop(outage);
        assert_eq!(show(&admin.receive()), "OK");
        assert!(server.read(file).contains(line), "{}", server.read(file));
        assert_eq!(admin.pipeline(["MULTI", command, "EXEC"])[2], "[OK]");
    }
}
