//! `MIGRATE` to another server.

use std::net::{Ipv4Addr, TcpListener};

use proto::Value;

use super::{cluster, open_slot};
use crate::harness::{Client, Server, data, request, show};

/// A target that answers only when the test says so.
struct Target(TcpListener);

impl Target {
    fn new() -> (Self, u16) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        (Self(listener), port)
    }

    fn accept(&self) -> Client {
        let mut link = Client::over(self.0.accept().unwrap().0.into());
        assert_eq!(show(&link.receive()), "['SELECT', '0']");
        link.send("+OK\r\n");
        link
    }
}

/// The next request, with a payload shown as the one digit that it holds.
fn next_request(link: &mut Client) -> String {
    let word = |word: &Value| match word {
        Value::Bulk(payload) if payload.starts_with(&[0]) => match payload[1] {
            0xc0 => payload[2].to_string(),
            _ => char::from(payload[2]).to_string(),
        },
        word => word.as_str().unwrap().to_owned(),
    };
    Vec::from_iter(link.receive().as_slice().unwrap().iter().map(word)).join(" ")
}

#[test]
fn every_type_arrives_as_it_was() {
    let (source, target) = (Server::start("--shards 16"), Server::start("--shards 3"));
    let (mut here, mut there) = (source.client(), target.client());
    data::populate(&mut here);
    let keys = Vec::from_iter(here.scan().iter().map(|key| format!("'{key}'")));
    let describe =
        |client: &mut Client| client.pipeline(keys.iter().map(|key| format!("TYPE {key}")));
    let before = describe(&mut here);
    here.talk(&format!(
        "MIGRATE 127.0.0.1 {} '' 0 60000 KEYS {} => OK",
        target.port,
        keys.join(" ")
    ));
    assert_eq!((here.number("DBSIZE"), describe(&mut there)), (0, before));
    assert_eq!(here.figure("migrate_cached_sockets"), 1);
}

#[test]
fn the_options_do_as_in_redis() {
    let (mut source, target) =
        (Server::start("--appendonly yes"), Server::start("--requirepass keys"));
    let (mut here, mut there) = (source.client(), target.client());
    let to = format!("MIGRATE 127.0.0.1 {}", target.port);
    here.talk(&format!(
        "MSET a 1 b 2 c 3 d 4 => OK\nEXPIRE a 1000 => 1
         {to} none 0 60000 => NOKEY
         {to} '' 0 60000 KEYS => NOKEY
         {to} a 0 60000 => -ERR Target instance replied with error: NOAUTH...
         {to} a 99 60000 AUTH keys => -ERR Target instance replied with error: ERR DB index...
         {to} a 0 60000 KEYS b => -ERR When using MIGRATE KEYS option...
         {to} a 0 60000 AUTH2 default => -ERR syntax error
         {to} a x 60000 => -ERR value is not an integer or out of range
         {to} a 5 60000 COPY AUTH keys => OK
         {to} '' 5 60000 AUTH2 default keys KEYS a b b none => -ERR Target instance replied with error: BUSYKEY...
         MGET a b => ['1', nil]
         {to} a 5 60000 REPLACE AUTH keys => OK
         EVAL \"return redis.call('migrate', unpack(ARGV))\" 0 127.0.0.1 {} c 5 60000 AUTH keys => OK
         MIGRATE localhost {} d 1 60000 => -ERR Target instance is this instance
         COMMAND GETKEYS MIGRATE h 1 '' 0 0 AUTH keys KEYS x y => ['x', 'y']
         COMMAND GETKEYS MIGRATE h 1 x 0 0 AUTH keys => ['x']",
        target.port, source.port
    ));
    there.talk("AUTH keys => OK\nDBSIZE => 0\nSELECT 5 => OK\nMGET a b c => ['1', '2', '3']");
    assert!(there.number("TTL a") > 900);
    source.restart("--appendonly yes").talk("KEYS * => ['d']");
}

#[test]
fn a_password_stays_out_of_the_slow_log() {
    let server = Server::start("--slowlog-log-slower-than 0");
    let mut client = server.client();
    client.talk(&format!("MIGRATE 127.0.0.1 {} none 0 0 AUTH2 ann secret => NOKEY", server.port));
    assert!(client.ask("SLOWLOG GET 1").contains("'AUTH2', '(redacted)', '(redacted)']"));
}

#[test]
fn others_are_served_meanwhile_and_what_they_write_is_sent_again() {
    let (server, (target, port)) = (Server::start("--shards 1"), Target::new());
    let (mut mover, mut other) = (server.client(), server.client());
    other.talk("MSET a 1 b 1 c 1 => OK");
    mover.send(request(&format!("MIGRATE 127.0.0.1 {port} '' 0 60000 KEYS a b c")));
    let mut link = target.accept();
    let sent = [0; 3].map(|_| next_request(&mut link));
    assert_eq!(sent, ["RESTORE a 0 1", "RESTORE b 0 1", "RESTORE c 0 1"]);
    other.talk("INCR a => 2\nDEL b => 1");
    link.send("+OK\r\n+OK\r\n+OK\r\n");
    assert_eq!([0; 2].map(|_| next_request(&mut link)), ["RESTORE a 0 2 REPLACE", "DEL b"]);
    other.talk("KEYS * => ['a']");
    link.send("+OK\r\n:1\r\n");
    assert_eq!(show(&mover.receive()), "OK");
    other.talk("DBSIZE => 0");
}

#[test]
fn two_calls_for_one_key_take_turns() {
    let (server, target) = (Server::start(""), Server::start(""));
    let (mut here, mut there) = (server.client(), target.client());
    here.talk("MSET a 1 b 2 => OK");
    there.talk("CLIENT PAUSE 600000 WRITE => OK");
    let migrate = format!("MIGRATE 127.0.0.1 {} '' 0 60000 REPLACE KEYS", target.port);
    let mut movers = [(1, "a"), (2, "a"), (3, "a b")].map(|(count, keys)| {
        let mut mover = server.client();
        mover.send(request(&format!("{migrate} {keys}")));
        here.await_field("blocked_clients", &count.to_string());
        mover
    });
    here.talk(&format!("MULTI => OK\n{migrate} a => QUEUED\nEXEC => [-TRYAGAIN..."));
    there.talk("CLIENT UNPAUSE => OK");
    assert_eq!(movers.each_mut().map(|mover| show(&mover.receive())), ["OK", "NOKEY", "OK"]);
    there.talk("MGET a b => ['1', '2']");
    here.talk(&format!("DBSIZE => 0\nSET a 3 => OK\n{migrate} a => OK"));
}

#[test]
fn no_key_goes_during_a_pause() {
    let (server, (target, port)) = (Server::start(""), Target::new());
    let (mut mover, mut other) = (server.client(), server.client());
    other.talk("SET a 1 => OK");
    mover.send(request(&format!("MIGRATE 127.0.0.1 {port} a 0 60000")));
    let mut link = target.accept();
    next_request(&mut link);
    other.talk("CLIENT PAUSE 600000 WRITE => OK");
    link.send("+OK\r\n");
    std::thread::sleep(std::time::Duration::from_millis(50));
    other.talk("GET a => '1'\nCLIENT UNPAUSE => OK");
    assert_eq!(show(&mover.receive()), "OK");
    other.talk("GET a => nil");
}

#[test]
fn a_key_that_never_rests_loses_no_write() {
    let (source, target) = (Server::start("--shards 2"), Server::start(""));
    let (mut mover, mut writer) = (source.client(), source.client());
    writer.talk("RPUSH list first => 1");
    let pushed = std::thread::scope(|scope| {
        let pushing = scope.spawn(|| {
            let mut burst = || writer.pipeline(["RPUSHX list more"; 20]);
            let bursts = std::iter::repeat_with(&mut burst).flatten();
            bursts.take_while(|length| length != "0").count()
        });
        crate::harness::eventually("the writer is under way", || mover.number("LLEN list") > 1);
        mover.talk(&format!("MIGRATE 127.0.0.1 {} list 0 60000 => OK", target.port));
        pushing.join().unwrap()
    });
    assert_eq!(target.client().number("LLEN list"), 1 + pushed);
}

#[test]
fn a_target_that_fails_leaves_the_key_here() {
    let (server, (target, port)) = (Server::start(""), Target::new());
    let mut client = server.client();
    client.talk("SET a 1 => OK");
    client.send(request(&format!("MIGRATE 127.0.0.1 {port} a 0 60000")));
    next_request(&mut target.accept());
    assert_eq!(show(&client.receive()), "-IOERR error or timeout reading to target instance");
    client.send(request(&format!("MIGRATE 127.0.0.1 {port} a 0 60000")));
    let mut link = target.accept();
    next_request(&mut link);
    link.send("HTTP/1.1 400 Bad Request\r\n");
    assert_eq!(show(&client.receive()), "-IOERR error or timeout reading to target instance");
    client.talk(&format!(
        "MIGRATE 127.0.0.1 {port} a 0 20 => -IOERR error or timeout...\nGET a => '1'"
    ));
    assert_eq!(client.figure("total_watched_keys"), 0);
}

#[test]
fn a_node_gives_keys_to_a_server_and_takes_them_back() {
    let ((server, [mut zero, ..]), outside) = (cluster(""), Server::start(""));
    zero.talk(&format!("SET b 1 => OK\nMIGRATE 127.0.0.1 {} b 0 60000 => OK", outside.port));
    outside.client().talk(&format!(
        "MIGRATE 127.0.0.1 {} b 0 60000 => -ERR Target instance replied with error: MOVED...
         MIGRATE 127.0.0.1 {} b 0 60000 => OK",
        server.port + 1,
        server.port
    ));
    zero.talk("GET b => '1'");
}

#[test]
fn another_node_holds_the_login_to_its_rules() {
    let (server, [mut zero, mut one, _]) = cluster("");
    zero.talk("SET b 1 => OK\nACL SETUSER ann on >secret +select +restore-asking ~a* => OK");
    open_slot(3300, &mut zero, &mut one);
    let migrate = |host| format!("MIGRATE {host} {} b 0 60000 AUTH2 ann secret", server.port + 1);
    for migrate in ["127.0.0.1", "localhost"].map(migrate) {
        zero.talk(&format!("{migrate} => -ERR Target instance replied with error: NOPERM..."));
    }
    zero.talk(&format!("ACL SETUSER ann ~b* => OK\n{} => OK", migrate("127.0.0.1")));
}
