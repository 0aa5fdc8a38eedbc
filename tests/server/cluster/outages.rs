//! `SHARD DOWN` and `SHARD UP`.

use std::net::{Ipv4Addr, TcpListener, TcpStream};

use super::{FLAGS, cluster, cluster_info, open_slot};
use crate::harness::{request, show};

const DOWN: &str = "-CLUSTERDOWN The cluster is down";

#[test]
fn a_node_that_is_down_has_no_port_and_takes_the_cluster_with_it() {
    let (server, [mut zero, mut one, mut two]) = cluster("--shard.2.name last");
    let (id, mut blocked) = (two.text("CLUSTER MYID"), server.client());
    two.talk("SET a 1 => OK");
    blocked.send(request("BLPOP b 0"));
    zero.await_field("blocked_clients", "1");
    zero.talk(&format!(
        "SHARD DOWN last => OK
         SHARD DOWN 2 => OK
         GET b => {DOWN}\nGET a => {DOWN}\nEVAL 'return 1' 1 b => {DOWN}
         SPUBLISH b hello => 0
         DBSIZE => 0
         CLUSTER COUNT-FAILURE-REPORTS {id} => 1"
    ));
    assert_eq!([two.rest(), show(&blocked.receive())], ["", DOWN]);
    assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, server.port + 2)).is_err());
    assert!(one.text("CLUSTER NODES").contains(" master,fail - 0 0 3 disconnected 10923-16383\n"));
    assert!(one.ask("CLUSTER SHARDS").ends_with("'health', 'fail']]]]"));
    let info = cluster_info(&mut one);
    assert_eq!([&info["cluster_state"], &info["cluster_slots_fail"]], ["fail", "5461"]);

    zero.talk("SHARD UP 2 => OK\nSET b 1 => OK");
    server.client_at(2).talk("GET a => '1'");
}

#[test]
fn the_directives_say_what_is_served_meanwhile() {
    let (server, [mut zero, mut one, _]) = cluster("--cluster-allow-reads-when-down yes");
    zero.talk(&format!(
        "SHARD DOWN 2 => OK
         GET b => nil
         SET b 1 => {DOWN} and only accepts read commands
         CONFIG SET cluster-allow-pubsubshard-when-down no => OK
         SPUBLISH b hello => {DOWN}
         CONFIG SET cluster-require-full-coverage no cluster-allow-reads-when-down no => OK
         SET b 1 => OK
         GET a => -MOVED 15495 127.0.0.1:{}",
        server.port + 2
    ));
    open_slot(3300, &mut zero, &mut one);
    one.talk("SHARD DOWN 1 => OK");
    assert_eq!(one.rest(), "");
    zero.talk(&format!(
        "GET b => {DOWN}
         SHARD DOWN 0 => -ERR the last node must stay up...
         SHARD UP 2 => OK
         MIGRATE 127.0.0.1 {} b 0 0 => -IOERR...
         GET b => '1'",
        server.port + 1
    ));
}

#[test]
fn the_last_node_that_is_up_cannot_be_removed() {
    let (server, [mut zero, ..]) = cluster("");
    zero.talk("CONFIG SET shards 4 => OK");
    server.client_at(3).talk(
        "SHARD DOWN 0 => OK\nSHARD DOWN 1 => OK\nSHARD DOWN 2 => OK
         CONFIG SET shards 3 => -ERR CONFIG SET failed - every node that would be left is down...
         SHARD UP 0 => OK",
    );
    server.client().talk("CONFIG SET shards 3 => OK");
}

#[test]
fn a_node_that_returns_empty_stays_so_after_a_restart() {
    let (mut server, [mut zero, _, mut two]) = cluster("--appendonly yes");
    two.talk("SET a 1 => OK");
    zero.talk(
        "SET b 1 => OK
         SHARD UP 2 EMPTY => -ERR node 2 is not down
         SHARD DOWN 2 => OK
         SHARD UP 2 FULL => -ERR syntax error
         SHARD UP 3 => -ERR...
         SHARD UP 2 EMPTY => OK
         SHARD DOWN 1 => OK",
    );
    server.client_at(2).talk("DBSIZE => 0");
    server.restart(&format!("{FLAGS} --appendonly yes")).talk("GET b => '1'");
    server.client_at(2).talk("DBSIZE => 0");
}

#[test]
fn a_node_whose_port_is_taken_stays_down_with_its_keys() {
    let (server, [mut zero, _, mut two]) = cluster("");
    two.talk("SET a 1 => OK");
    zero.talk("SHARD DOWN 2 => OK\nCONFIG SET shards 4 => OK");
    let squatter = TcpListener::bind((Ipv4Addr::LOCALHOST, server.port + 2)).unwrap();
    zero.talk(&format!("SHARD UP 2 EMPTY => -ERR cannot listen on...\nGET b => {DOWN}"));
    drop(squatter);
    zero.talk("SHARD UP 2 => OK");
    server.client_at(2).talk("GET a => '1'");
}
