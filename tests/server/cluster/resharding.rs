//! Slots that move. `b` is in slot 3300 of node 0.

use std::fs;

use super::{FLAGS, close_slot, cluster, cluster_info, move_slot, open_slot};
use crate::harness::{KB, MB, request, show};

#[test]
fn a_moving_slot_is_served_by_whichever_node_has_the_keys() {
    let (server, [mut zero, mut one, mut two]) = cluster("");
    let [at_zero, at_one] = [0, 1].map(|node| format!("3300 127.0.0.1:{}", server.port + node));
    let migrate = format!("MIGRATE 127.0.0.1 {}", server.port + 1);
    zero.talk(&format!(
        "SET b 1 => OK
         SET {{b}}2 2 EX 1000 => OK
         {migrate} b 0 0 => -ERR Target instance replied with error: MOVED {at_zero}"
    ));
    open_slot(3300, &mut zero, &mut one);
    zero.talk(&format!(
        "{migrate} {{b}}2 0 0 => OK
         {migrate} {{b}}2 0 0 => NOKEY
         {migrate} b 0 0 COPY => -ERR COPY is refused between nodes...
         {migrate} b 1 0 => -ERR Target instance replied with error: ERR SELECT is not allowed...
         INCR b => 2
         GET {{b}}2 => -ASK {at_one}
         SET {{b}}new 1 => -ASK {at_one}
         WATCH {{b}}2 => -ASK {at_one}
         BLPOP {{b}}list 0 => -ASK {at_one}
         EVAL 'return 1' 1 {{b}}2 => -ASK {at_one}
         EVAL \"return redis.call('get', '{{b}}2')\" 1 b => -ERR Script attempted to access a non local...
         MGET b {{b}}2 => -TRYAGAIN Multiple keys request during rehashing of slot
         MGET {{b}}2 {{b}}3 => -ASK {at_one}
         SPUBLISH b hello => 0
         MULTI => OK\nINCR b => QUEUED\nINCR {{b}}2 => QUEUED\nEXEC => -TRYAGAIN...
         MULTI => OK\nDEL b => QUEUED\nINCR b => QUEUED\nEXEC => [1, 1]"
    ));
    one.talk(&format!(
        "GET {{b}}2 => -MOVED {at_zero}
         ASKING => OK\nINCR {{b}}2 => 3
         GET {{b}}2 => -MOVED {at_zero}
         ASKING => OK\nGET c => nil\nGET {{b}}2 => -MOVED {at_zero}
         ASKING => OK\nSET {{b}}new 1 => OK
         ASKING => OK\nSET b twice => -MOVED {at_zero}
         ASKING => OK\nMGET {{b}}2 {{b}}3 => -TRYAGAIN...
         ASKING => OK\nEVAL \"return redis.call('incr', KEYS[1])\" 1 {{b}}2 => 4
         ASKING => OK\nMULTI => OK\nINCR {{b}}2 => QUEUED\nGET {{b}}new => QUEUED\nEXEC => [5, '1']
         GET {{b}}2 => -MOVED {at_zero}
         CLUSTER COUNTKEYSINSLOT 3300 => 2"
    ));
    two.talk(&format!("ASKING => OK\nGET {{b}}2 => -MOVED {at_zero}"));
    let [giver, taker] = [&mut zero, &mut one].map(|node| node.text("CLUSTER MYID"));
    assert!(zero.text("CLUSTER NODES").contains(&format!(" 0-5460 [3300->-{taker}]\n")));
    assert!(one.text("CLUSTER NODES").contains(&format!(" 5461-10922 [3300-<-{giver}]\n")));
    assert!(!two.text("CLUSTER NODES").contains('['));
    zero.talk(&format!("CLUSTER SETSLOT 3300 NODE {taker} => -ERR Can't assign hashslot 3300..."));

    close_slot(3300, &mut zero, &mut one, server.port + 1);
    zero.talk(&format!("GET b => -MOVED {at_one}\nDBSIZE => 0"));
    one.talk("MGET b {b}2 => ['1', '5']\nCONFIG GET shard.1.slots => ['shard.1.slots', '3300 5461-10922']");
    assert!(one.number("TTL {b}2") > 900);
    assert!(two.text("CLUSTER NODES").contains(" 4 connected 3300 5461-10922\n"));
}

#[test]
fn bad_requests_change_nothing() {
    let (_server, [mut zero, mut one, _]) = cluster("");
    let (before, id) = (zero.text("CLUSTER NODES"), one.text("CLUSTER MYID"));
    zero.talk(&format!(
        "CLUSTER SETSLOT 3300 IMPORTING {id} => -ERR I'm already the owner of hash slot 3300
         CLUSTER SETSLOT 9000 MIGRATING {id} => -ERR I'm not the owner of hash slot 9000
         CLUSTER SETSLOT 3300 MIGRATING x => -ERR I don't know about node x
         CLUSTER SETSLOT 3300 NODE x => -ERR Unknown node x
         CLUSTER SETSLOT 3300 STABLE x => -ERR Invalid CLUSTER SETSLOT action...
         CLUSTER SETSLOT 16384 STABLE => -ERR Invalid or out of range slot
         CLUSTER ADDSLOTS 9000 => -ERR Slot 9000 is already busy
         CLUSTER DELSLOTS 1 1 => -ERR Slot 1 specified multiple times
         CLUSTER DELSLOTSRANGE 5 1 => -ERR start slot number 5 is greater than end slot number 1
         CLUSTER DELSLOTSRANGE 5 6 7 => -ERR wrong number of arguments...
         CONFIG SET shard.0.slots 0-5 => -ERR CONFIG SET failed...
         CONFIG SET import-mode yes => OK
         CLUSTER SETSLOT 3300 NODE {id} => -ERR Slots cannot move during an import"
    ));
    assert_eq!(zero.text("CLUSTER NODES"), before);
}

#[test]
fn keys_follow_their_slot_however_a_move_ends() {
    let (server, [mut zero, mut one, mut two]) = cluster("");
    let migrate = format!("MIGRATE 127.0.0.1 {} {{b}}0 0 0 => OK", server.port + 1);
    zero.fill("{b}", 0..5000, 1);
    open_slot(3300, &mut zero, &mut one);
    zero.talk(&format!("{migrate}\nCLUSTER SETSLOT 3300 STABLE => OK\nGET {{b}}0 => -ASK..."));
    one.talk("CLUSTER SETSLOT 3300 STABLE => OK\nDBSIZE => 0");
    assert_eq!(zero.count("{b}", 0..5000), 5000);

    open_slot(3300, &mut zero, &mut one);
    zero.talk(&migrate);
    two.talk(
        "MULTI => OK
         CLUSTER DELSLOTS 3300 => QUEUED\nCLUSTER ADDSLOTS 3300 => QUEUED\nCLUSTER BUMPEPOCH => QUEUED
         EXEC => [OK, OK, STILL 3]",
    );
    assert_eq!(two.count("{b}", 0..5000), 5000);
    let id = one.text("CLUSTER MYID");
    one.talk(&format!("CLUSTER SETSLOT 3300 NODE {id} => OK\nDBSIZE => 5000"));
}

#[test]
fn an_unassigned_slot_takes_the_cluster_down_and_keeps_its_keys() {
    let (_server, [mut zero, mut one, _]) = cluster("");
    zero.talk(
        "SET b 1 => OK
         CLUSTER DELSLOTSRANGE 3300 3301 => OK
         CLUSTER DELSLOTS 3300 => -ERR Slot 3300 is already unassigned
         GET b => -CLUSTERDOWN Hash slot not served
         GET f => -CLUSTERDOWN The cluster is down",
    );
    assert!(one.text("CLUSTER NODES").contains(" 0-3299 3302-5460\n"));
    assert_eq!(cluster_info(&mut one).number("cluster_slots_assigned"), 16382);
    one.talk("CLUSTER ADDSLOTSRANGE 3300 3301 => OK\nGET b => '1'");
}

#[test]
fn a_full_node_refuses_keys_and_they_stay_where_they_are() {
    let (server, [mut zero, mut one, _]) = cluster("--maxmemory 3mb");
    assert!(one.fill("{c}", 0..2000, KB) < 2000);
    zero.fill("{b}", 0..1, 100 * KB);
    open_slot(3300, &mut zero, &mut one);
    zero.talk(&format!(
        "MIGRATE localhost {} {{b}}0 0 0 => -ERR Target instance replied with error: OOM...
         EXISTS {{b}}0 => 1",
        server.port + 1
    ));
}

#[test]
fn a_node_is_known_by_any_address_and_asks_for_its_password() {
    let (server, [mut zero, mut one, _]) = cluster("--requirepass secret");
    zero.talk("AUTH secret => OK\nMSET {b}1 1 {b}2 2 {b}3 3 => OK");
    one.talk("AUTH secret => OK");
    open_slot(3300, &mut zero, &mut one);
    let (own, port) = (server.port, server.port + 1);
    zero.talk(&format!(
        "MIGRATE 127.0.0.1 {port} {{b}}1 0 60000 => -ERR Target instance replied with error: NOAUTH...
         MIGRATE 127.0.0.1 {port} {{b}}1 0 60000 AUTH no => -ERR Target instance replied with error: WRONGPASS...
         MIGRATE 127.0.0.1 {own} {{b}}1 0 60000 AUTH secret => -ERR Target instance is this instance
         MIGRATE 127.0.0.1 {port} {{b}}1 0 60000 AUTH2 default secret => OK
         MIGRATE localhost {port} {{b}}2 0 60000 AUTH secret => OK
         MULTI => OK
         MIGRATE localhost {port} {{b}}3 0 60000 AUTH secret => QUEUED
         SET {{b}}3 twice => QUEUED
         EXEC => [OK, -ASK 3300 127.0.0.1:{port}]"
    ));
    one.talk("DBSIZE => 3");
}

#[test]
fn those_who_wait_watch_or_listen_hear_that_their_slot_has_moved() {
    let (server, [mut zero, mut one, _]) = cluster("");
    let [mut blocked, mut listener, mut watcher, mut queuer] = [0; 4].map(|_| server.client());
    let moved = format!("-MOVED 3300 127.0.0.1:{}", server.port + 1);
    blocked.send(request("BLPOP {b}list 0"));
    listener.talk("SSUBSCRIBE b => ['ssubscribe', 'b', 1]\nSSUBSCRIBE f => ['ssubscribe', 'f', 2]");
    watcher.talk("WATCH {b}absent => OK");
    queuer.talk("MULTI => OK\nSET b 1 => QUEUED");
    zero.await_field("blocked_clients", "1");
    open_slot(3300, &mut zero, &mut one);

    let mut asker = server.client_at(1);
    asker.talk("ASKING => OK");
    asker.send(request("BLPOP {b}list 0"));
    zero.await_field("blocked_clients", "2");
    one.talk("ASKING => OK\nRPUSH {b}list job => 1");
    assert_eq!(show(&asker.receive()), "['{b}list', 'job']");

    close_slot(3300, &mut zero, &mut one, server.port + 1);
    assert_eq!(show(&blocked.receive()), moved);
    assert_eq!(show(&listener.receive()), "['sunsubscribe', 'b', 1]");
    one.talk("SPUBLISH b hello => 0");
    watcher.talk("MULTI => OK\nSET f 1 => QUEUED\nEXEC => nil");
    queuer.talk(&format!("EXEC => {moved}"));
}

#[test]
fn the_layout_and_every_key_outlive_a_crash_in_the_middle_of_a_move() {
    for (flags, keep) in [("--appendonly yes", "PING"), ("", "SAVE")] {
        let (mut server, [mut zero, mut one, mut two]) = cluster(flags);
        two.talk("SET a 1 => OK");
        move_slot(15495, &mut two, &mut zero, server.port);
        zero.talk("MSET b 1 {b}2 2 => OK");
        open_slot(3300, &mut zero, &mut one);
        zero.talk(&format!("MIGRATE 127.0.0.1 {} b 0 0 => OK", server.port + 1));
        one.talk("ASKING => OK\nINCR b => 2\nASKING => OK\nSET {b}3 3 => OK");
        zero.call(keep);
        let before = [&mut zero, &mut one].map(|node| node.text("CLUSTER NODES"));

        let (mut zero, mut one) =
            (server.restart(&format!("{FLAGS} {flags}")), server.client_at(1));
        assert_eq!([&mut zero, &mut one].map(|node| node.text("CLUSTER NODES")), before);
        close_slot(3300, &mut zero, &mut one, server.port + 1);
        zero.talk("KEYS * => ['a']");
        one.talk("MGET b {b}2 {b}3 => ['2', '2', '3']");
    }
}

#[test]
fn a_file_that_is_cut_short_loads_and_a_damaged_one_stops_the_start() {
    let (mut server, [mut zero, mut one, _]) = cluster("");
    assert!(!server.path("nodes.conf").exists());
    move_slot(3300, &mut zero, &mut one, server.port + 1);
    zero.talk("CLUSTER SAVECONFIG => OK");
    server.kill();
    let saved = server.read("nodes.conf");
    for text in [format!("{saved}slots 33"), format!("\u{feff}{saved}\n").replace('\n', " \r\n")] {
        fs::write(server.path("nodes.conf"), text).unwrap();
        server.restart(FLAGS).talk("GET b => -MOVED...");
    }
    for damage in
        ["slots 1 3\n", "slots 16384 0\n", "slots 1 0 importing 0 0\n", "epoch 0\n", "x\n"]
    {
        fs::write(server.path("nodes.conf"), format!("{saved}{damage}")).unwrap();
        assert!(server.refusal_to_restart(FLAGS).contains("nodes.conf is damaged at line"));
    }
}

#[test]
fn the_file_of_a_released_version_still_opens() {
    let (mut server, _) = cluster("");
    fs::write(server.path("nodes.conf"), include_str!("../../fixtures/0.2.0/nodes.conf")).unwrap();
    let nodes = server.restart(FLAGS).text("CLUSTER NODES");
    let lines = Vec::from_iter(nodes.lines());
    assert_eq!(lines.len(), 4);
    assert!(lines[0].contains(" 4 connected 0-5460 15495 [3300->-"), "{nodes}");
    assert!(lines[2].ends_with(" 3 connected 10923-15494 15496-16383"), "{nodes}");
}

#[test]
fn a_file_of_redis_is_passed_over_and_kept() {
    let (mut server, _) = cluster("");
    fs::write(server.path("nodes.conf"), "vars currentEpoch 3 lastVoteEpoch 0\n").unwrap();
    server.restart(FLAGS).talk("SET b 1 => OK\nCLUSTER BUMPEPOCH => BUMPED 4");
    assert!(server.read("nodes.conf.redis").starts_with("vars"));
}

#[test]
fn nodes_come_and_go_with_their_ports_and_outlive_a_restart() {
    let (mut server, [mut zero, ..]) = cluster("--appendonly yes");
    zero.talk("SET b 1 => OK\nCONFIG SET shards 5 => OK");
    let (mut three, mut four) = (server.client_at(3), server.client_at(4));
    let info = cluster_info(&mut four);
    assert_eq!(["cluster_known_nodes", "cluster_size"].map(|name| info.number(name)), [5, 3]);
    move_slot(3300, &mut zero, &mut three, server.port + 3);
    zero.talk("CONFIG SET shards 3 => -ERR CONFIG SET failed (possibly related to argument 'shards') - node 3 still has slots...");

    open_slot(3300, &mut three, &mut four);
    three.talk(&format!("MIGRATE 127.0.0.1 {} b 0 0 => OK", server.port + 4));
    zero.talk("CONFIG SET shards 4 => OK");
    assert_eq!(four.rest(), "");
    assert!(std::net::TcpStream::connect(("127.0.0.1", server.port + 4)).is_err());
    three.talk("INCR b => 2\nCLUSTER SAVECONFIG => OK");

    let mut zero = server.restart(&format!("{FLAGS} --appendonly yes"));
    let mut three = server.client_at(3);
    move_slot(3300, &mut three, &mut zero, server.port);
    zero.talk("CONFIG SET shards 3 => OK\nGET b => '2'");
    assert_eq!(cluster_info(&mut zero).number("cluster_known_nodes"), 3);
}

#[test]
fn a_node_brings_its_own_memory_and_takes_it_away() {
    let (mut server, [mut zero, ..]) = cluster("--maxmemory 3mb");
    let kept = zero.fill("{b}", 0..2000, KB);
    zero.talk("CONFIG SET shards 4 => OK\nCONFIG SET shards 6 shard.5.maxmemory 2mb => OK");
    let limit = |node| server.client_at(node).figure("maxmemory");
    assert_eq!([0, 3, 4, 5].map(limit), [MB, MB, MB, 2 * MB]);
    zero.talk("CONFIG SET shards 4 shard.5.maxmemory default => OK\nSAVE => OK");
    assert_eq!([0, 3].map(limit), [MB, MB]);
    let mut zero = server.restart(&format!("{FLAGS} --maxmemory 3mb"));
    assert_eq!([zero.number("DBSIZE"), server.client_at(3).figure("maxmemory")], [kept, MB]);
}

#[test]
fn a_rewritten_config_gives_the_same_layout_without_the_file() {
    let text = "cluster-enabled yes\nshards 2\n";
    let mut server = crate::harness::Server::start_with_file(text, "cache.conf");
    let (mut zero, mut one) = (server.client(), server.client_at(1));
    move_slot(3300, &mut zero, &mut one, server.port + 1);
    zero.talk("CONFIG SET shards 3 => OK\nCONFIG REWRITE => OK");
    let slots = zero.ask("CLUSTER SLOTS");
    server.kill();
    fs::remove_file(server.path("nodes.conf")).unwrap();
    assert_eq!(server.restart("cache.conf").ask("CLUSTER SLOTS"), slots);
    server.client_at(2).talk("DBSIZE => 0");
}
