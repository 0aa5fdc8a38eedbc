//! Memory that commands free, pin or build outside the shards' budgets.

use proto::Value;

use crate::harness::{Client, KB, MB, Server, eventually, request, show};

/// The most that has been resident in the server at any time.
#[cfg(target_os = "linux")]
fn peak_bytes(server: &Server) -> usize {
    let path = format!("/proc/{}/status", server.pid().as_raw_nonzero());
    let status = crate::harness::Fields::parse(&std::fs::read_to_string(path).unwrap(), "\n", ':');
    status["VmHWM"].trim().trim_end_matches(" kB").parse::<usize>().unwrap() * KB
}

/// Runs `work`, and checks where that can be seen that it raised the peak by less than `bytes`.
#[track_caller]
fn assert_takes_less_than(bytes: usize, server: &Server, work: impl FnOnce()) {
    #[cfg(target_os = "linux")]
    let before = peak_bytes(server);
    work();
    #[cfg(target_os = "linux")]
    {
        let taken = peak_bytes(server).saturating_sub(before);
        assert!(taken < bytes, "it took {} MB", taken / MB);
    }
}

fn with_names(command: &str, count: usize) -> Vec<u8> {
    request(&(0..count).fold(command.to_owned(), |line, id| line + &format!(" name:{id}")))
}

#[track_caller]
fn assert_is_evicted(client: &mut Client, admin: &mut Client, so_far: usize) {
    client.rest();
    admin.await_field("evicted_clients", &so_far.to_string());
    eventually("its memory is released", || admin.figure("mem_clients_normal") < 64 * KB);
}

#[test]
fn a_part_of_a_value_does_not_pin_the_whole() {
    let server = Server::start("--shards 16");
    let mut client = server.client();
    client.talk("SETRANGE s 9999999 x => 10000000");
    assert_takes_less_than(50 * MB, &server, || {
        let pair = |at| ["GETRANGE s 0 32767".to_owned(), format!("SETRANGE s {at} y")];
        let replies = client.pipeline((0..50).flat_map(pair));
        for (written, reply) in replies.iter().step_by(2).enumerate() {
            assert_eq!((reply.len(), reply.matches('y').count()), (32768 + 2, written));
        }
    });
}

#[test]
fn old_values_that_one_pipeline_pins_count_against_it() {
    let server = Server::start("--shards 16 --maxmemory-clients 16mb");
    let mut admin = server.client();
    admin.talk("SETRANGE s 3999999 x => 4000000");
    let pairs = [request("GET s"), request("SETRANGE s 0 y")].concat().repeat(100);
    let transaction = [request("MULTI"), pairs.clone(), request("EXEC")].concat();
    for (pipeline, evicted) in [pairs, transaction, request("DUMP s").repeat(100)].iter().zip(1..) {
        assert_takes_less_than(100 * MB, &server, || {
            let mut client = server.client();
            client.send(pipeline);
            assert_is_evicted(&mut client, &mut admin, evicted);
        });
    }
}

#[test]
fn old_values_that_slow_readers_pin_count_against_them() {
    let server = Server::start("--shards 2 --maxmemory-clients 40mb");
    let mut admin = server.client();
    admin.talk("SETRANGE s 15999999 x => 16000000");
    let mut readers = Vec::new();
    for reads in 1..=8 {
        readers.push_mut(server.client()).send(request("GET s"));
        admin.await_field("keyspace_hits", &reads.to_string());
        admin.talk("SETRANGE s 0 y => 16000000");
    }
    admin.await_field("evicted_clients", "6");
    eventually("two copies are counted", || admin.figure("mem_clients_pinned") == 32_000_000);
    drop(readers);
    admin.await_field("mem_clients_pinned", "0");
}

#[test]
fn stored_values_that_replies_point_at_cost_a_reader_nothing() {
    let server = Server::start("--shards 16 --maxmemory-clients 4mb");
    let mut client = server.client();
    client.talk("SETRANGE s 7999999 x => 8000000");
    client.send(request("GET s").repeat(8));
    for _ in 0..8 {
        assert!(matches!(client.receive(), Value::Bulk(bytes) if bytes.len() == 8_000_000));
    }
}

/// Stores 64 hashes of 250 KB, and returns a pipeline of 1,000 reads of them.
fn reads_of_large_hashes(client: &mut Client) -> Vec<u8> {
    let value = "v".repeat(10 * KB);
    client.pipeline((0..64 * 25).map(|id| format!("HSET h{} {id} {value}", id % 64)));
    (0..1000).flat_map(|id| request(&format!("HGETALL h{}", id % 64))).collect()
}

#[test]
fn a_pipeline_of_large_replies_flows_through_little_memory() {
    let server = Server::start("--shards 16 --maxmemory-clients 16mb");
    let reads = reads_of_large_hashes(&mut server.client());
    assert_takes_less_than(150 * MB, &server, || {
        let mut client = server.client();
        client.send(reads);
        (0..1000).for_each(|_| assert_eq!(client.receive().as_slice().unwrap().len(), 50));
    });
}

#[test]
fn replies_count_across_shards_while_they_are_built() {
    let server = Server::start("--shards 16 --maxmemory-clients 16mb");
    let mut admin = server.client();
    let reads = reads_of_large_hashes(&mut admin);
    assert_takes_less_than(100 * MB, &server, || {
        let mut client = server.client();
        // Small replies earn it whole rounds.
        client.pipeline(["GET nothing"; 2000]);
        client.send(reads);
        assert_is_evicted(&mut client, &mut admin, 1);
    });
}

#[test]
fn a_script_does_not_pile_up_its_notifications() {
    let server = Server::start("--shards 16 --notify-keyspace-events EA");
    let mut client = server.client();
    let (script, key) = ("for i = 1, 20000 do redis.call('INCR', KEYS[1]) end", "k".repeat(5 * KB));
    assert_takes_less_than(50 * MB, &server, || {
        assert_eq!(client.ask(&format!("EVAL \"{script}\" 1 {key}")), "nil");
    });
}

#[test]
fn replies_to_blocked_clients_count_while_they_are_built() {
    let server = Server::start("--shards 2 --maxmemory-clients 16mb");
    let mut admin = server.client();
    let mut readers: Vec<_> = (0..100).map(|_| server.client()).collect();
    readers.iter_mut().for_each(|reader| reader.send(request("XREAD BLOCK 0 STREAMS s $")));
    admin.await_field("blocked_clients", "100");
    admin.talk("CLIENT NO-EVICT ON => OK");
    // One command serves them all before their threads can write anything.
    admin.call(&format!("XADD s * field {}", "v".repeat(12 * MB)));
    eventually("all but one are evicted", || admin.figure("evicted_clients") >= 99);
    #[cfg(target_os = "linux")]
    assert!(peak_bytes(&server) < 300 * MB);
}

#[test]
fn what_a_client_registers_counts_against_it() {
    let server = Server::start("--shards 16 --maxmemory-clients 4mb");
    let mut admin = server.client();
    let commands = ["SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "WATCH"];
    let mut requests = Vec::from(commands.map(|command| with_names(command, 50_000)));
    requests.push(request(&format!("CLIENT TRACKING ON BCAST PREFIX {}", "p".repeat(3 * MB))));
    for (request, evicted) in requests.iter().zip(1..) {
        let mut client = server.client();
        client.send(request);
        assert_is_evicted(&mut client, &mut admin, evicted);
    }
    for table in ["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"] {
        admin.await_field(table, "0");
    }
    admin.await_field("total_watched_keys", "0");
    admin.await_field("tracking_total_prefixes", "0");
}

#[test]
fn registrations_are_reported_and_end_with_their_connection() {
    let server = Server::start("--shards 16");
    let [mut admin, mut subscriber, mut watcher] = [(); 3].map(|()| server.client());
    subscriber.send(with_names("SUBSCRIBE", 5000));
    (0..5000).for_each(|_| drop(subscriber.receive()));
    watcher.send(with_names("WATCH", 5000));
    assert_eq!(show(&watcher.receive()), "OK");
    let info = admin.info("");
    assert_eq!([&info["pubsub_clients"], &info["watching_clients"]], ["1", "1"]);
    assert!(info.number("mem_clients_registered") > MB);

    drop((subscriber, watcher));
    admin.await_field("connected_clients", "1");
    admin.talk("PUBLISH name:4999 hello => 0\nPUBSUB NUMSUB name:4999 => ['name:4999', 0]");
    let counts = ["pubsub_clients", "watching_clients", "pubsub_channels", "total_watched_keys"];
    for field in counts.into_iter().chain(["mem_clients_registered", "mem_lazyfree_pending"]) {
        admin.await_field(field, "0");
    }
}

#[test]
fn long_tracked_keys_are_invalidated_early() {
    let server = Server::start("--shards 1 --tracking-table-max-keys 1000");
    let [mut admin, mut reader] = [(); 2].map(|()| server.client());
    reader.talk("CLIENT TRACKING ON => OK");
    reader.pipeline((0..100).map(|id| format!("GET {id}{}", "k".repeat(50 * KB))));
    assert!((MB / 2..=MB).contains(&admin.figure("mem_tracking_table")));
    admin.talk("FLUSHALL => OK");
    assert_eq!(admin.figure("mem_tracking_table"), 0);
}

#[test]
fn lazily_freed_values_do_not_pile_up() {
    const FLAGS: &str = "--shards 16 --appendonly yes";
    let mut server = Server::start(FLAGS);
    let mut client = server.client();
    client.talk("SETRANGE {k}a 3999999 x => 4000000\nSETRANGE {k}b 3999999 y => 4000000");
    let writes = ["BITOP OR {k}w {k}a {k}b"; 100];
    let script =
        "EVAL \"for i = 1, 100 do redis.call('BITOP', 'OR', unpack(KEYS)) end\" 3 {k}w {k}a {k}b";
    assert_takes_less_than(120 * MB, &server, || {
        client.pipeline(writes);
        client.pipeline([&["MULTI"][..], &writes, &["EXEC"]].concat());
        assert_eq!(client.ask(script), "nil");
    });
    client.await_field("mem_lazyfree_pending", "0");

    server.restart(FLAGS).talk("STRLEN {k}w => 4000000");
    #[cfg(target_os = "linux")]
    assert!(peak_bytes(&server) < 200 * MB);
}
