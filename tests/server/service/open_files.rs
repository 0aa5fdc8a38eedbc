//! A low limit on open files, with more connections than it allows.

use std::net::{Ipv4Addr, TcpStream};

use rustix::process::{Resource, Rlimit, Signal, kill_process, prlimit};

use super::reload;
use crate::harness::{Client, Server, eventually};

const LIMIT: u64 = 320;

fn limit_open_files(server: &Server) {
    let limit = Rlimit { current: Some(LIMIT), maximum: Some(LIMIT) };
    prlimit(Some(server.pid()), Resource::Nofile, limit).unwrap();
}

/// Connects until the server has had to refuse some.
fn crowd(server: &Server, admin: &mut Client) -> Vec<Client> {
    let crowd = (0..LIMIT).map(|_| server.client()).collect();
    eventually("all are served or refused", || {
        admin.figure("connected_clients") + admin.figure("rejected_connections") > LIMIT as usize
    });
    crowd
}

fn assert_does_its_own_work(mut server: Server, admin: &mut Client) {
    admin.talk("SET a 1 => OK\nSAVE => OK\nCONFIG SET appendonly yes => OK\nSET b 2 => OK");
    admin.talk("WAITAOF 1 0 0 => [1, 0]\nCONFIG REWRITE => OK");
    reload(&server, &server.read("cache.conf"));
    kill_process(server.pid(), Signal::TERM).unwrap();
    assert!(server.wait().success());
    assert!(!server.log().contains("Too many open files"));
    server.restart("").talk("MGET a b => ['1', '2']");
}

#[test]
fn maxclients_is_lowered_to_what_fits_beside_scrapers_and_replicas() {
    let server = Server::start("cache.conf --shards 16 --metrics-port {port+1}");
    let mut admin = server.client();
    limit_open_files(&server);
    reload(&server, &server.read("cache.conf"));
    let room = admin.figure("maxclients");
    assert!(server.log().contains(&format!("maxclients is lowered from 10000 to {room}")));
    let refusal = admin.ask(&format!("CONFIG SET maxclients {}", room + 1));
    assert!(refusal.ends_with(&format!("number of clients, try with {room}")), "{refusal}");
    admin.talk(&format!("CONFIG GET maxclients => ['maxclients', '{room}']"));

    let scrape = |_| TcpStream::connect((Ipv4Addr::LOCALHOST, server.port + 1)).unwrap();
    let _scrapers: Vec<_> = (0..80).map(scrape).collect();
    let mut crowd = crowd(&server, &mut admin);
    assert_eq!(admin.figure("connected_clients"), room);
    for replica in &mut crowd[..8] {
        replica.send("SYNC\r\n");
        replica.skip_snapshot();
    }
    admin.talk("CONFIG SET shutdown-timeout 0 => OK");
    assert_does_its_own_work(server, &mut admin);
}

#[test]
fn a_limit_that_falls_unnoticed_still_leaves_the_server_its_share() {
    let server = Server::start("cache.conf --shards 16");
    let mut admin = server.client();
    limit_open_files(&server);
    let mut crowd = crowd(&server, &mut admin);
    // Each would need further descriptors as a replica.
    crowd[..40].iter_mut().for_each(|replica| replica.send("SYNC\r\n"));
    eventually("some are turned away", || server.log().contains("for another replica"));
    admin.talk("CONFIG SET shutdown-timeout 0 => OK");
    assert_does_its_own_work(server, &mut admin);
}
