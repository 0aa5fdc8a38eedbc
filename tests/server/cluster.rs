//! Cluster mode. With three nodes `b`, `c` and `a` are on nodes 0, 1 and 2.

mod migrate;
mod names;
mod outages;
mod resharding;
mod slots;
mod traffic;

use crate::harness::{Client, Fields, KB, MB, Server};

const FLAGS: &str = "--cluster-enabled yes --shards 3";

fn cluster(flags: &str) -> (Server, [Client; 3]) {
    let server = Server::start(&format!("{FLAGS} {flags}"));
    let nodes = [0, 1, 2].map(|offset| server.client_at(offset));
    (server, nodes)
}

/// Marks a slot on both nodes, as `redis-cli` does.
fn open_slot(slot: u16, from: &mut Client, to: &mut Client) {
    let (giver, taker) = (from.text("CLUSTER MYID"), to.text("CLUSTER MYID"));
    to.talk(&format!("CLUSTER SETSLOT {slot} IMPORTING {giver} => OK"));
    from.talk(&format!("CLUSTER SETSLOT {slot} MIGRATING {taker} => OK"));
}

/// Moves the keys of an open slot to the node on `port`, and then the slot.
fn close_slot(slot: u16, from: &mut Client, to: &mut Client, port: u16) {
    while let keys @ [_, ..] = &from.names(&format!("CLUSTER GETKEYSINSLOT {slot} 3"))[..] {
        let reply =
            from.ask(&format!("MIGRATE 127.0.0.1 {port} '' 0 60000 KEYS {}", keys.join(" ")));
        assert!(reply == "OK" || reply == "NOKEY", "{reply}");
    }
    let assign = format!("CLUSTER SETSLOT {slot} NODE {} => OK", to.text("CLUSTER MYID"));
    to.talk(&assign);
    from.talk(&assign);
}

fn move_slot(slot: u16, from: &mut Client, to: &mut Client, port: u16) {
    open_slot(slot, from, to);
    close_slot(slot, from, to, port);
}

fn cluster_info(node: &mut Client) -> Fields {
    Fields::parse(&node.text("CLUSTER INFO"), "\r\n", ':')
}

#[test]
fn a_node_serves_its_own_slots_and_redirects_the_rest() {
    let (server, [mut zero, _, mut two]) = cluster("");
    let moved = format!("-MOVED 15495 127.0.0.1:{}", server.port + 2);
    zero.talk(&format!(
        "SET a 1 => {moved}
         MGET a {{a}}2 => {moved}
         ASKING => OK
         READONLY => OK
         GET a => {moved}
         READWRITE => OK
         MGET b {{a}}2 => -CROSSSLOT Keys in request don't hash to the same slot
         RENAME b f => -CROSSSLOT...
         MSETEX 9 a 1 => -ERR...
         CLUSTER KEYSLOT x{{a}} => 15495"
    ));
    two.talk("MSET a 1 {a}2 2 => OK\nRENAME a {a}3 => OK\nMGET {a}2 {a}3 => ['2', '1']");
}

#[test]
fn each_command_of_a_pipeline_is_served_or_redirected_on_its_own() {
    let (_server, [mut zero, ..]) = cluster("");
    let replies = zero.pipeline(["INCR b", "INCR b", "INCR a", "INCR b", "MOVE b 1", "MOVE b 1"]);
    let starts: Vec<_> = replies.iter().filter_map(|reply| reply.split(' ').next()).collect();
    assert_eq!(starts, ["1", "2", "-MOVED", "3", "-ERR", "-ERR"]);
    zero.talk("GET b => '3'");
}

#[test]
fn there_is_only_database_zero() {
    let (_server, [mut zero, ..]) = cluster("");
    zero.talk(
        "SELECT 0 => OK
         SELECT 1 => -ERR SELECT is not allowed in cluster mode
         MOVE b 1 => -ERR MOVE is not allowed in cluster mode
         SWAPDB 0 1 => -ERR SWAPDB is not allowed in cluster mode
         COPY b {b}2 DB 1 => -ERR DB index is out of range",
    );
}

#[test]
fn a_node_lists_counts_and_flushes_only_its_own_keys() {
    let (_server, [mut zero, mut one, _]) = cluster("");
    zero.fill("{b}", 0..3000, 1);
    zero.talk("SET f 1 => OK\nDBSIZE => 3001");
    one.talk(
        "SET c 1 => OK
         KEYS * => ['c']
         CLUSTER GETKEYSINSLOT 7365 10 => ['c']
         CLUSTER GETKEYSINSLOT 7365 0 => []
         CLUSTER COUNTKEYSINSLOT 3300 => 0
         CLUSTER COUNTKEYSINSLOT 16384 => -ERR Invalid slot
         CLUSTER GETKEYSINSLOT 1 -1 => -ERR Invalid slot or number of keys
         FLUSHALL => OK
         DBSIZE => 0",
    );
    zero.talk("CLUSTER COUNTKEYSINSLOT 3300 => 3000");
    assert_eq!(zero.names("CLUSTER GETKEYSINSLOT 3300 2000").len(), 2000);
}

#[test]
fn every_form_tells_the_same_topology() {
    let (_server, mut nodes) = cluster(
        "--shard.0.slots 0-9 11-99 --shard.1.slots 10 --shard.2.slots 100-16383 \
         --cluster-announce-ip cache.example --cluster-announce-port 7000",
    );
    let [a, b, c] = nodes.each_mut().map(|node| node.text("CLUSTER MYID"));
    let one = &mut nodes[1];
    assert_eq!(
        one.text("CLUSTER NODES"),
        format!(
            "{a} cache.example:7000@0 master - 0 0 1 connected 0-9 11-99\n\
             {b} cache.example:7001@0 myself,master - 0 0 2 connected 10\n\
             {c} cache.example:7002@0 master - 0 0 3 connected 100-16383\n"
        )
    );
    one.talk(&format!(
        "CLUSTER SLOTS => [[0, 9, ['cache.example', 7000, '{a}', []]], [10, 10, ['cache.example', 7001, '{b}', []]], [11, 99,...
         CLUSTER SHARDS => [['slots', [0, 9, 11, 99], 'nodes', [['id', '{a}', 'port', 7000, 'ip', 'cache.example', 'endpoint', 'cache.example', 'role', 'master', 'replication-offset', 0, 'health', 'online']]], ['slots', [10, 10],...
         CLUSTER REPLICAS {c} => []
         CLUSTER SLAVES {c} => []
         CLUSTER COUNT-FAILURE-REPORTS {c} => 0
         CLUSTER COUNT-FAILURE-REPORTS nope => -ERR Unknown node nope
         CLUSTER LINKS => []
         GET b => -MOVED 3300 cache.example:7002"
    ));
    let info = cluster_info(one);
    assert_eq!([&info["cluster_state"], &info["cluster_known_nodes"]], ["ok", "3"]);
    assert_eq!([&one.info("")["redis_mode"], &one.info("")["cluster_enabled"]], ["cluster", "1"]);
    assert!(one.ask("HELLO 3").contains("'mode': 'cluster'"));
}

#[test]
fn ids_are_distinct_and_outlive_a_restart() {
    let ids =
        |node: &mut Client| ["MYID", "MYSHARDID"].map(|id| node.text(&format!("CLUSTER {id}")));
    let (mut first, mut nodes) = cluster("");
    let before = nodes.each_mut().map(ids);
    let distinct: std::collections::BTreeSet<_> = before.as_flattened().iter().collect();
    assert!(distinct.len() == 6 && distinct.iter().all(|id| id.len() == 40));
    nodes[0].send("SHUTDOWN\r\n");
    first.wait();
    let _second = Server::start(&format!("--cluster-enabled yes --shards 3 --port {}", first.port));
    assert_eq!([0, 1, 2].map(|offset| ids(&mut first.client_at(offset))), before);
}

#[test]
fn nodes_cannot_be_met_forgotten_or_failed_over() {
    let (_server, [mut zero, ..]) = cluster("");
    for command in ["FORGET x", "RESET", "FAILOVER", "MEET"] {
        zero.talk(&format!("CLUSTER {command} => -ERR The nodes are one process..."));
    }
}

#[test]
fn maxmemory_is_the_total_at_start_up_and_a_node_s_own_on_its_port() {
    let (_server, [mut zero, mut one, _]) = cluster("--maxmemory 3mb");
    zero.talk(
        "CONFIG GET maxmemory => ['maxmemory', '1048576']
         CONFIG SET maxmemory 512kb maxmemory-policy allkeys-lru => OK",
    );
    assert_eq!(zero.fill("{b}", 0..2000, KB), 2000);
    assert!(zero.figure("used_memory") <= 512 * KB && zero.figure("evicted_keys") > 0);
    assert!((800..1024).contains(&one.fill("{c}", 0..2000, KB)));
    assert_eq!([one.figure("maxmemory"), one.figure("evicted_keys")], [MB, 0]);
}

#[test]
fn cluster_commands_need_cluster_mode() {
    let server = Server::start("--shards 2 --shard-base-port {port+1}");
    for command in [
        "CLUSTER INFO",
        "CLUSTER SLOTS",
        "CLUSTER COUNTKEYSINSLOT 1",
        "READONLY",
        "SHARD DOWN 1",
        "CLUSTER SETSLOT 1 STABLE",
    ] {
        let refusal = "-ERR This instance has cluster support disabled";
        assert_eq!([0, 1].map(|offset| server.client_at(offset).ask(command)), [refusal; 2]);
    }
}

#[test]
fn clients_are_sent_to_the_preferred_endpoint() {
    let (server, [mut zero, ..]) = cluster("--cluster-announce-hostname cache.example");
    let (port, id) = (server.port, zero.text("CLUSTER MYID"));
    for (preferred, endpoint, in_slots, other_names) in [
        ("ip", "127.0.0.1", "'127.0.0.1'", "'hostname', 'cache.example'"),
        ("hostname", "cache.example", "'cache.example'", "'ip', '127.0.0.1'"),
        ("unknown-endpoint", "", "nil", "'ip', '127.0.0.1', 'hostname', 'cache.example'"),
    ] {
        zero.talk(&format!(
            "CONFIG SET cluster-preferred-endpoint-type {preferred} => OK
             GET a => -MOVED 15495 {endpoint}:{}
             CLUSTER SLOTS => [[0, 5460, [{in_slots}, {port}, '{id}', [{other_names}]]]...
             CLUSTER NODES => '{id} 127.0.0.1:{port}@0,cache.example myself,master ...",
            port + 2
        ));
        let names = format!("'127.0.0.1', 'endpoint', '{endpoint}', 'hostname', 'cache.example'");
        assert!(zero.ask("CLUSTER SHARDS").contains(&names));
    }
    zero.talk(
        "CONFIG SET cluster-preferred-endpoint-type hostname cluster-announce-hostname '' => OK
         GET a => -MOVED 15495 ?:...",
    );
}
