//! The server's threads, and a system that has no more to give.

use std::fs;

use rustix::process::{Signal, kill_process};

use crate::harness::faults::Fault;
use crate::harness::{Server, eventually};

#[test]
fn saving_pausing_and_stopping_need_no_new_thread() {
    let mut server = Server::start_on_faulty_machine("--shards 16 --save 1 1");
    let _outage = server.inflict(Fault::NoThreads);
    let mut client = server.client();
    client.talk("BGSAVE => Background saving started");
    client.await_field("rdb_bgsave_in_progress", "0");
    client.talk("SAVE => OK\nCLIENT PAUSE 10 => OK\nSET a 1 => OK");
    client.await_field("rdb_saves", "3");
    client.talk("CONFIG SET appendonly yes => OK\nWAITAOF 1 0 0 => [1, 0]\nINCR a => 2");
    kill_process(server.pid(), Signal::TERM).unwrap();
    assert!(server.wait().success());
    server.restart("").talk("GET a => '2'");
}

#[test]
fn replication_reports_a_refused_thread_and_starts_when_there_is_one() {
    let [master, replica] = [(); 2].map(|()| Server::start_on_faulty_machine(""));
    let [on_master, on_replica] = [&master, &replica].map(|of| of.inflict(Fault::NoThreads));
    master.client().talk("SET a 1 => OK");
    let mut client = replica.client();
    client.talk(&format!("REPLICAOF 127.0.0.1 {} => OK", master.port));
    assert!(replica.log().contains("cannot start a thread to follow the master"));
    drop(on_replica);
    eventually("it is refused", || replica.log().contains("-ERR cannot start a thread"));
    assert!(master.log().contains("cannot start a thread for the replica"));
    drop(on_master);
    client.await_field("master_link_status", "up");
    client.await_field("loading", "0");
    client.talk("GET a => '1'");
}

#[test]
fn only_shard_threads_are_pinned() {
    let (master, replica) = (Server::start(""), Server::start(""));
    replica.client().talk(&format!("REPLICAOF 127.0.0.1 {} => OK", master.port));
    master.client().talk("WAIT 1 0 => 1\nCLIENT PAUSE 600000 WRITE => OK");
    let cpus = |status: &str| {
        status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap().to_owned()
    };
    for (server, expected) in [(&master, "feed"), (&replica, "link")] {
        let process = format!("/proc/{}", server.pid().as_raw_nonzero());
        let all = cpus(&fs::read_to_string(format!("{process}/status")).unwrap());
        let threads = fs::read_dir(format!("{process}/task")).unwrap().flatten();
        let mut threads: Vec<_> =
            threads.flat_map(|thread| fs::read_to_string(thread.path().join("status"))).collect();
        threads.retain(|status| !status.starts_with("Name:\tshard-"));
        assert!(threads.iter().any(|status| status.starts_with(&format!("Name:\t{expected}"))));
        threads.iter().for_each(|status| assert_eq!(cpus(status), all, "{status}"));
    }
}
