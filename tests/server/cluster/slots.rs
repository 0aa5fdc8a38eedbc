//! A node's keys and figures by slot.

use super::{FLAGS, cluster, move_slot};
use crate::harness::request;

#[test]
fn a_node_counts_and_lists_its_keys_without_a_loan_of_the_others() {
    let (server, [mut zero, ..]) = cluster("--busy-reply-threshold 1000000");
    zero.fill("{b}", 0..20_000, 1);
    // Once the script is known it holds node 1 alone, which then never comes free.
    let (mut spinner, script) = (server.client_at(1), "EVAL 'while ARGV[1] do end' 1 c");
    spinner.talk(&format!("{script} => nil"));
    spinner.send(request(&format!("{script} forever")));
    zero.talk("CLUSTER COUNTKEYSINSLOT 3300 => 20000\nDEL {b}1 => 1\nSET f 1 => OK");
    assert_eq!(zero.names("CLUSTER GETKEYSINSLOT 3300 30000").len(), 19_999);
    zero.talk("MULTI => OK\nCLUSTER GETKEYSINSLOT 3168 9 => QUEUED\nEXEC => [['f']]");
}

#[test]
fn a_script_may_count_a_slot() {
    let (_server, [mut zero, ..]) = cluster("");
    zero.talk(
        "SET f 1 => OK\nEVAL \"return redis.call('cluster', 'countkeysinslot', 3168)\" 0 => 1",
    );
}

#[test]
fn slot_stats_tell_of_a_node_s_own_slots() {
    let (_server, [mut zero, ..]) = cluster("");
    zero.talk(
        "MSET b 1 {b}2 2 => OK\nSET f 1 => OK
         CLUSTER SLOT-STATS SLOTSRANGE 3299 3300 => [[3299, ['key-count', 0]], [3300, ['key-count', 2]]]
         CLUSTER SLOT-STATS SLOTSRANGE 5460 9000 => [[5460, ['key-count', 0]]]
         CLUSTER SLOT-STATS ORDERBY key-count LIMIT 3 => [[3300, ['key-count', 2]], [3168, ['key-count', 1]], [0, ['key-count', 0]]]
         CLUSTER SLOT-STATS ORDERBY key-count ASC LIMIT 1 => [[0, ['key-count', 0]]]
         CLUSTER SLOT-STATS ORDERBY cpu-usec => -ERR Unrecognized sort metric for ORDERBY.
         CLUSTER SLOT-STATS ORDERBY key-count LIMIT 0 => -ERR Limit has to lie in between...
         CLUSTER SLOT-STATS ORDERBY key-count ASC DESC => -ERR Multiple filters...
         CLUSTER SLOT-STATS ORDERBY key-count LIMIT => -ERR syntax error
         CLUSTER SLOT-STATS SLOTSRANGE 5 1 => -ERR Start slot number 5 is greater than end slot number 1
         CLUSTER SLOT-STATS SLOTSRANGE 1 2 3 => -ERR unknown subcommand or wrong number...",
    );
}

#[test]
fn traffic_is_measured_on_request_until_the_slot_moves() {
    let (server, [mut zero, mut one, _]) = cluster("--cluster-slot-stats-enabled net");
    let stats = |keys, read, written| {
        format!(
            "CLUSTER SLOT-STATS SLOTSRANGE 3300 3300 => \
             [[3300, ['key-count', {keys}, 'network-bytes-in', {read}, 'network-bytes-out', {written}]]]"
        )
    };
    // The figures are those of Redis for the same commands.
    zero.talk(&format!(
        "SET b 1 => OK\nGET b => '1'\nMGET b {{b}}2 => ['1', nil]\n{}",
        stats(1, 78, 28)
    ));
    zero.talk(&format!("CONFIG RESETSTAT => OK\n{}\nGET b => '1'", stats(1, 0, 0)));
    move_slot(3300, &mut zero, &mut one, server.port + 1);
    move_slot(3300, &mut one, &mut zero, server.port);
    zero.talk(&format!("{}\nCONFIG SET cluster-slot-stats-enabled yes => OK", stats(1, 0, 0)));
    zero.talk("EVAL 'for _ = 1, 100000 do end' 1 f => nil\nSETRANGE b 5000 x => 5001");
    zero.talk(
        "CLUSTER SLOT-STATS ORDERBY memory-bytes LIMIT 1 => [[3300, ['key-count', 1, 'memory-bytes', 5...",
    );
    assert!(zero.ask("CLUSTER SLOT-STATS ORDERBY cpu-usec LIMIT 2").contains("[3168, "));
}

#[test]
fn a_backup_of_a_node_has_its_keys_alone() {
    let (mut server, [mut zero, _, mut two]) = cluster("--save ''");
    zero.talk("SET b 1 => OK");
    two.talk("SET a 1 => OK");
    two.send(request("SYNC"));
    let backup = two.receive_snapshot();
    zero.talk("SAVE => OK");
    std::fs::write(server.path("dump.rdb"), backup).unwrap();
    server.restart(FLAGS).talk("DBSIZE => 0");
    server.client_at(2).talk("GET a => '1'");
}
