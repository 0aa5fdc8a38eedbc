//! Pub/sub, keyspace notifications and client tracking.

use crate::harness::{Client, Server, eventually, request, show};

/// Sends a command whose answers are pushes.
fn tell(client: &mut Client, line: &str) {
    client.send(request(line));
}

#[track_caller]
fn expect(client: &mut Client, pushes: &[&str]) {
    for push in pushes {
        assert_eq!(show(&client.receive()), *push);
    }
}

fn subscriber(server: &Server, command: &str) -> Client {
    let mut client = server.client();
    client.call(command);
    client
}

fn tracking(server: &Server, options: &str) -> Client {
    let mut client = server.client();
    client.call("HELLO 3");
    assert_eq!(client.ask(&format!("CLIENT TRACKING ON {options}")), "OK");
    client
}

#[test]
fn channels_patterns_and_shard_channels_each_get_their_messages() {
    let server = Server::start("--shards 4");
    let mut listeners =
        ["SUBSCRIBE news", "PSUBSCRIBE n*", "SSUBSCRIBE news"].map(|it| subscriber(&server, it));
    server.client().talk(
        "PUBLISH news one => 2
        SPUBLISH news two => 1
        PUBLISH other three => 0
        PUBSUB NUMSUB news other => ['news', 1, 'other', 0]
        PUBSUB CHANNELS n* => ['news']
        PUBSUB NUMPAT => 1",
    );
    expect(&mut listeners[0], &["['message', 'news', 'one']"]);
    expect(&mut listeners[1], &["['pmessage', 'n*', 'news', 'one']"]);
    expect(&mut listeners[2], &["['smessage', 'news', 'two']"]);
    drop(listeners);
    let mut client = server.client();
    eventually("closed listeners are forgotten", || client.number("PUBLISH news x") == 0);
}

#[test]
fn a_resp2_subscriber_is_limited_until_it_has_left_every_channel() {
    let server = Server::start("--shards 2");
    let mut client = subscriber(&server, "SUBSCRIBE a");
    client
        .talk("GET k => -ERR Can't execute 'get': only (P|S)SUBSCRIBE...\nPING x => ['pong', 'x']");
    server.client().call("PUBLISH a last");
    tell(&mut client, "UNSUBSCRIBE");
    expect(&mut client, &["['message', 'a', 'last']", "['unsubscribe', 'a', 0]"]);
    client.talk("GET k => nil");
}

#[test]
fn a_message_follows_the_writes_that_were_sent_before_it() {
    let server = Server::start("--shards 7");
    let (mut listener, mut reader) = (subscriber(&server, "SUBSCRIBE jobs"), server.client());
    let commands =
        (0..200).flat_map(|job| [format!("SET job:{job} x"), format!("PUBLISH jobs {job}")]);
    let mut writer = server.client();
    writer.send(commands.flat_map(|line| request(&line)).collect::<Vec<_>>());
    for job in 0..200 {
        expect(&mut listener, &[&format!("['message', 'jobs', '{job}']")]);
        assert_eq!(reader.number(&format!("EXISTS job:{job}")), 1);
    }
}

#[test]
fn a_slow_subscriber_is_dropped_and_costs_no_keys() {
    let server = Server::start("--shards 2 --maxmemory 4mb --maxmemory-policy allkeys-lru");
    let (_never_reads, mut client) = (subscriber(&server, "SUBSCRIBE flood"), server.client());
    client.fill("key", 0..1000, 1000);
    let publish = format!("PUBLISH flood {}", "x".repeat(50_000));
    assert!((0..4000).any(|_| client.number(&publish) == 0));
    assert_eq!((client.number("DBSIZE"), client.figure("evicted_keys")), (1000, 0));
}

#[test]
fn notifications_tell_of_changes_expiry_and_eviction() {
    let server =
        Server::start("--shards 4 --notify-keyspace-events KA --maxmemory-policy allkeys-lru");
    let (mut listener, mut client) =
        (subscriber(&server, "SUBSCRIBE __keyspace@0__:k"), server.client());
    let steps: [(&str, &[&str]); 9] = [
        ("SET k 1 EX 100", &["set", "expire"]),
        ("INCR k", &["incrby"]),
        ("RENAME k j", &["rename_from"]),
        ("COPY j k", &["copy_to"]),
        ("PEXPIRE k 1", &["expire", "expired"]),
        ("HSET k f v", &["hset"]),
        ("HDEL k f", &["hdel", "del"]),
        ("MSET k 1 j 2", &["set"]),
        ("CONFIG SET maxmemory 1", &["evicted"]),
    ];
    for (command, events) in steps {
        client.call(command);
        for event in events {
            expect(&mut listener, &[&format!("['message', '__keyspace@0__:k', '{event}']")]);
        }
    }
}

#[test]
fn a_tracked_key_is_invalidated_once_for_each_read() {
    let server = Server::start("--shards 4");
    let (mut cache, mut writer) = (tracking(&server, ""), server.client());
    cache.call("MGET a b");
    writer.pipeline(["SET a 1", "SET a 2", "SET unread 1"]);
    writer.call("SET b 1 PX 1");
    expect(&mut cache, &["['invalidate', ['a']]", "['invalidate', ['b']]"]);
    writer.call("FLUSHALL");
    expect(&mut cache, &["['invalidate', nil]"]);
}

#[test]
fn tracking_modes_choose_which_keys_count() {
    let server = Server::start("--shards 4");
    let mut opted = tracking(&server, "OPTIN");
    let mut follower = tracking(&server, "BCAST PREFIX user: NOLOOP");
    opted.pipeline(["GET user:1", "CLIENT CACHING YES", "GET user:2", "GET user:3"]);
    follower.call("SET user:1 own");
    let mut writer = server.client();
    for key in ["other", "user:3", "user:2"] {
        writer.call(&format!("SET {key} x"));
    }
    expect(&mut opted, &["['invalidate', ['user:2']]"]);
    expect(&mut follower, &["['invalidate', ['user:3']]", "['invalidate', ['user:2']]"]);
}

#[test]
fn a_transaction_s_changes_under_a_prefix_come_in_one_message() {
    let server = Server::start("--shards 1");
    let mut follower = tracking(&server, "BCAST PREFIX a");
    server.client().pipeline(["MULTI", "SET a1 x", "SET a2 x", "EXEC"]);
    expect(&mut follower, &["['invalidate', ['a1', 'a2']]"]);
}

#[test]
fn invalidations_can_go_to_a_resp2_subscriber() {
    let server = Server::start("--shards 2");
    let (mut listener, mut cache) = (server.client(), server.client());
    let id = listener.number("CLIENT ID");
    listener.call("SUBSCRIBE __redis__:invalidate");
    cache.pipeline([&format!("CLIENT TRACKING ON REDIRECT {id}"), "GET k", "SET k 1"]);
    expect(&mut listener, &["['message', '__redis__:invalidate', ['k']]"]);
}

#[test]
fn the_tracking_table_is_bounded_and_what_it_forgets_is_invalidated() {
    let server = Server::start("--shards 1 --tracking-table-max-keys 10");
    let mut cache = tracking(&server, "");
    cache.call(&(0..50).fold("MGET".to_owned(), |line, key| format!("{line} k{key}")));
    for _ in 0..40 {
        assert!(show(&cache.receive()).starts_with("['invalidate', ['k"));
    }
    assert_eq!(cache.figure("tracking_total_keys"), 10);
}
