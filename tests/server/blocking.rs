//! Blocking commands, over any shards.

use std::thread;

use crate::harness::{Client, Server, eventually, request, show};

/// A client that is known to be blocked in `command`.
fn blocked(server: &Server, command: &str) -> Client {
    let (mut client, mut observer) = (server.client(), server.client());
    let before = observer.figure("blocked_clients");
    client.send(request(command));
    eventually("the client blocks", || observer.figure("blocked_clients") > before);
    client
}

fn answer(client: &mut Client) -> String {
    show(&client.receive())
}

#[test]
fn waiters_are_served_in_order_before_the_next_command() {
    let server = Server::start("--shards 7");
    let mut waiters = ["BLPOP a b c 0", "BRPOP c 0", "BLPOP d c 0"].map(|it| blocked(&server, it));
    assert_eq!(server.client().pipeline(["RPUSH c 1 2 3 4", "LRANGE c 0 -1"]), ["4", "['3']"]);
    assert_eq!(waiters.each_mut().map(answer), ["['c', '1']", "['c', '4']", "['c', '2']"]);
}

#[test]
fn a_waiter_prefers_its_earlier_keys_on_any_shards() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    for [high, low] in [[0, 1], [1, 0]].map(|shards| shards.map(|shard| client.tag_of(shard))) {
        let (push_high, push_low) = (&*format!("RPUSH {high} x"), &*format!("RPUSH {low} y"));
        for pushes in [&[push_high, push_low][..], &["MULTI", push_low, push_high, "EXEC"]] {
            let mut waiter = blocked(&server, &format!("BLPOP {high} {low} 0"));
            client.pipeline(pushes);
            assert_eq!(answer(&mut waiter), format!("['{high}', 'x']"));
            client.talk(&format!("LPOP {low} => 'y'"));
        }
    }
}

#[test]
fn a_reader_gets_every_stream_that_a_transaction_added_to() {
    let server = Server::start("--shards 7");
    let mut reader = blocked(&server, "XREAD BLOCK 0 STREAMS a b $ $");
    server.client().pipeline(["MULTI", "XADD b 2 f v", "XADD a 1 f v", "EXEC"]);
    assert_eq!(answer(&mut reader), "[['a', [['1-0', ['f', 'v']]]], ['b', [['2-0', ['f', 'v']]]]]");
}

#[test]
fn a_move_to_another_shard_keeps_its_place_in_line() {
    let server = Server::start("--shards 4");
    let mut client = server.client();
    let [from, via, to] = [0, 1, 2].map(|shard| client.tag_of(shard));
    let mut first = blocked(&server, &format!("BLMOVE {from} {via} LEFT LEFT 0"));
    let mut second = blocked(&server, &format!("BLPOP {from} 0"));
    let mut chained = blocked(&server, &format!("BLMOVE {via} {to} LEFT LEFT 0"));
    client.call(&format!("RPUSH {from} one two"));
    assert_eq!([answer(&mut first), answer(&mut chained)], ["'one'", "'one'"]);
    assert_eq!(answer(&mut second), format!("['{from}', 'two']"));
    assert_eq!(client.names(&format!("LRANGE {to} 0 -1")), ["one"]);
}

#[test]
fn commands_behind_a_blocked_one_wait_for_it() {
    let server = Server::start("--shards 2");
    let replies = server.client().pipeline([
        "SET k 1",
        "BLPOP list 0.05",
        "RPUSH list x",
        "BLPOP list 0",
        "PING",
    ]);
    assert_eq!(replies, ["OK", "nil", "1", "['list', 'x']", "PONG"]);
}

#[test]
fn nothing_blocks_or_is_served_inside_a_transaction() {
    let server = Server::start("--shards 2");
    let (mut waiter, mut client) = (blocked(&server, "BLPOP list 0"), server.client());
    let replies = client.pipeline(["MULTI", "BLPOP list 0", "RPUSH list x", "DEL list", "EXEC"]);
    assert_eq!(replies[4], "[nil, 1, 1]");
    client.pipeline(["SET list text", "DEL list", "RPUSH other y", "RENAME other list"]);
    assert_eq!(answer(&mut waiter), "['list', 'y']");
}

#[test]
fn a_waiter_that_is_gone_takes_nothing() {
    let server = Server::start("--shards 4");
    let mut client = server.client();
    drop(blocked(&server, "BLPOP a b 0"));
    eventually("the closed client is forgotten", || client.figure("blocked_clients") == 0);
    let mut unblocked = server.client();
    let id = unblocked.number("CLIENT ID");
    unblocked.send(request("BLPOP a b 0"));
    eventually("it is unblocked", || client.number(&format!("CLIENT UNBLOCK {id} ERROR")) == 1);
    assert!(answer(&mut unblocked).starts_with("-UNBLOCKED"));
    client.talk("RPUSH a x => 1\nLLEN a => 1");
}

#[test]
fn competing_waiters_with_timeouts_get_each_element_once() {
    const ELEMENTS: usize = 1500;
    let server = Server::start("--shards 7");
    let commands = [
        "BLPOP q0 q1 q2 0.001",
        "BRPOP q2 q1 q0 0.002",
        "BLMOVE q0 q1 LEFT RIGHT 0.001",
        "BLMOVE q1 q2 LEFT RIGHT 0.001",
    ];
    let mut taken: Vec<usize> = thread::scope(|scope| {
        let consumers = commands.map(|command| {
            let mut client = server.client();
            scope.spawn(move || {
                let mut taken = Vec::new();
                while client.pipeline(["EXISTS done", "EXISTS q0 q1 q2"]) != ["1", "0"] {
                    if let Some([_, element]) = client.call(command).as_slice() {
                        taken.push(element.as_str().unwrap().parse::<usize>().unwrap());
                    }
                }
                taken
            })
        });
        let mut producer = server.client();
        for element in 0..ELEMENTS {
            producer.call(&format!("RPUSH q{} {element}", element % 3));
        }
        producer.call("SET done 1");
        consumers.into_iter().flat_map(|consumer| consumer.join().unwrap()).collect()
    });
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..ELEMENTS));
}

#[test]
fn a_read_of_streams_on_several_shards_misses_no_earlier_entry() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    for [first, second] in [[0, 1], [1, 0]].map(|shards| shards.map(|shard| client.tag_of(shard))) {
        for (read, id) in [("XREAD", "$"), ("XREADGROUP GROUP g c", ">")].repeat(10) {
            client.talk("FLUSHALL => OK");
            client.pipeline([&first, &second].map(|it| format!("XGROUP CREATE {it} g $ MKSTREAM")));
            let mut waiter =
                blocked(&server, &format!("{read} BLOCK 0 STREAMS {first} {second} {id} {id}"));
            client.pipeline([&first, &second].map(|key| format!("XADD {key} 1 f v")));
            let reply = answer(&mut waiter);
            assert!(reply.starts_with(&format!("[['{first}', [['1-0'")), "{reply}");
        }
    }
}

#[test]
fn a_change_to_a_stream_runs_only_the_readers_that_it_serves() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    client.talk("XGROUP CREATE s g $ MKSTREAM => OK\nXGROUP CREATE s other $ => OK");
    let read = |group, name| format!("XREADGROUP GROUP {group} {name} BLOCK 0 STREAMS s >");
    let mut workers: Vec<_> = (0..30).map(|name| blocked(&server, &read("g", name))).collect();
    let mut other = blocked(&server, &read("other", 0));
    let mut ahead: Vec<_> =
        (0..30).map(|_| blocked(&server, "XREAD BLOCK 0 STREAMS s 5")).collect();
    // Each run of a reader looks its key up a few times.
    assert!(client.figure("keyspace_hits") < 61 * 4);

    client.talk("CONFIG RESETSTAT => OK\nXADD s 1 f v => '1-0'\nXACK s g 1 => 1");
    assert_eq!([&mut workers[0], &mut other].map(answer), ["[['s', [['1-0', ['f', 'v']]]]]"; 2]);
    assert!(client.figure("keyspace_hits") < 10);

    client.talk("XGROUP SETID s g 0 => OK");
    assert_eq!(answer(&mut workers[1]), "[['s', [['1-0', ['f', 'v']]]]]");
    client.talk("XADD s 6 f v => '6-0'");
    for reader in ahead.iter_mut().chain([&mut workers[2]]) {
        assert_eq!(answer(reader), "[['s', [['6-0', ['f', 'v']]]]]");
    }
    assert_eq!(client.figure("total_blocking_keys_on_nokey"), 1);
    client.talk("XGROUP DESTROY s g => 1");
    assert!(workers[3..].iter_mut().all(|worker| answer(worker).starts_with("-NOGROUP")));
    assert_eq!(client.figure("total_blocking_keys_on_nokey"), 0);
}
