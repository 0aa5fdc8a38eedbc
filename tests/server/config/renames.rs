//! `rename-command`.

use rustix::process::{Signal, kill_process};

use crate::harness::{Server, eventually, request, show};

const RENAMES: &str = r#"
rename-command FLUSHALL ""
rename-command DEBUG ""
rename-command CONFIG first
rename-command first "Secret-config"
rename-command INCR secret-incr
rename-command BLPOP secret-blpop
rename-command MSET secret-mset
rename-command FUNCTION secret-function
"#;

#[test]
fn clients_and_scripts_know_a_command_only_by_its_new_name() {
    let server = Server::start_with_file(RENAMES, "cache.conf --shards 16 --rename-command GET ''");
    let mut client = server.client();
    client.talk(
        "FLUSHALL => -ERR unknown command 'FLUSHALL'
         '' => -ERR unknown command ''
         GET a => -ERR unknown command 'GET'...
         incr a => -ERR unknown command 'incr'...
         first GET hz => -ERR unknown command 'first'...
         SECRET-CONFIG GET hz rename* => ['hz', '10']
         secret-config HELP => [CONFIG <subcommand>...
         secret-incr a => 1
         MULTI => OK
         secret-incr a => QUEUED
         EXEC => [2]
         EVAL \"return redis.call('secret-incr', KEYS[1])\" 1 a => 3
         EVAL \"return redis.call('incr', KEYS[1])\" 1 a => -ERR Unknown Redis command called from script...
         EVAL \"return redis.call('flushall')\" 0 => -ERR Unknown Redis command called from script...
         COMMAND INFO flushall incr => [nil, nil]
         COMMAND LIST FILTERBY PATTERN flush* => ['flushdb']
         COMMAND GETKEYS secret-incr a => ['a']
         ACL SETUSER default -incr => OK
         secret-incr a => -NOPERM User default has no permissions to run the 'incr' command",
    );
}

#[test]
fn the_log_has_commands_under_their_own_names() {
    let flags = "--shards 16 --appendonly yes --slowlog-log-slower-than 0";
    let mut master = Server::start_with_file(RENAMES, &format!("cache.conf {flags}"));
    let follow = format!("--replicaof 127.0.0.1 {} --rename-command INCR ''", master.port);
    let replica = Server::start(&follow);
    replica.client().await_field("master_link_status", "up");
    let (mut client, mut waiter) = (master.client(), master.client());
    waiter.send(request("secret-blpop list 0"));
    client.await_field("blocked_clients", "1");
    client.talk(
        "secret-mset a 1 b 1 => OK
         secret-incr a => 2
         RPUSH list x y => 2
         secret-function FLUSH => OK
         EVAL \"return redis.call('secret-incr', 'b')\" 0 => 2
         WAIT 1 0 => 1",
    );
    assert_eq!(show(&waiter.receive()), "['list', 'x']");
    assert!(client.ask("SLOWLOG GET -1").contains("['INCR', 'a']"));
    let expected = "MGET a b => ['2', '2']\nLRANGE list 0 -1 => ['y']";
    replica.client().talk(expected);
    master.restart(flags).talk(expected);
}

#[test]
fn renames_are_saved_and_change_only_at_a_restart() {
    let mut server = Server::start_with_file(RENAMES, "cache.conf --rename-command KEYS 'a b'");
    server.client().talk("secret-config REWRITE => OK");
    server.restart("cache.conf").talk("'a b' * => []\nFLUSHALL => -ERR unknown command...");
    std::fs::write(server.path("cache.conf"), "hz 20").unwrap();
    kill_process(server.pid(), Signal::HUP).unwrap();
    eventually("it reloads", || server.log().contains("reloaded the config"));
    assert!(server.log().contains("need a restart: rename-command"));
    server.client().talk("FLUSHALL => -ERR unknown command...");
}

#[test]
fn a_rename_that_cannot_be_made_stops_start_up() {
    for (flags, reason) in [
        ("NOPE ''", "No such command"),
        ("GET set", "name already exists"),
        ("GET", "its new name"),
    ] {
        assert!(
            Server::refusal("", &format!("--port 1 --rename-command {flags}")).contains(reason)
        );
    }
}
