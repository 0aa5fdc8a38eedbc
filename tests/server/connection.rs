//! Protocols, authentication and `CLIENT`.

use std::net::Shutdown;

use proto::Value;

use crate::harness::{Fields, MB, Server, request};

const NOAUTH: &str = "-NOAUTH Authentication required.";

#[test]
fn simple_commands() {
    Server::start("").client().talk(
        "ping => PONG
         PING hi => 'hi'
         PING a b => -ERR wrong number of arguments for 'ping' command
         ECHO '' => ''
         SELECT 16 => -ERR DB index is out of range
         SELECT -1 => -ERR DB index is out of range
         SELECT x => -ERR value is not an integer or out of range
         NOPE a => -ERR unknown command 'NOPE', with args beginning with: 'a'...
         CLIENT nope => -ERR unknown subcommand 'nope'. Try CLIENT HELP.
         CLIENT => -ERR wrong number of arguments for 'client' command
         CLIENT HELP => [CLIENT <subcommand>...",
    );
}

#[test]
fn inline_commands_and_quit() {
    let server = Server::start("");
    let mut client = server.client();
    client.send("SET k \"a b\"\r\n\r\nGET k\nQUIT\r\nPING\r\n");
    assert_eq!(client.rest(), "+OK\r\n$3\r\na b\r\n+OK\r\n");
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    let server = Server::start("");
    let mut client = server.client();
    request("ECHO hello").into_iter().for_each(|byte| client.send([byte]));
    assert_eq!(client.receive(), Value::bulk("hello"));
}

#[test]
fn hello_switches_protocol_in_the_middle_of_a_pipeline() {
    let server = Server::start("--shards 4");
    let mut client = server.client();
    client.send("GET a\r\nHELLO 3\r\nGET a\r\nQUIT\r\n");
    let replies = client.rest();
    assert!(replies.starts_with("$-1\r\n%7\r\n") && replies.ends_with("*0\r\n_\r\n+OK\r\n"));
    server.client().talk(
        "HELLO 4 => -NOPROTO unsupported protocol version
         HELLO 3 AUTH x => -ERR Syntax error in HELLO option 'AUTH'
         HELLO => ['server', 'redis', 'version', '7.4.0', 'proto', 2, 'id', 2, 'mode', 'standalone', 'role', 'master', 'modules', []]
         HELLO 3 SETNAME me => {'server': 'redis', 'version': '7.4.0', 'proto': 3,...
         CLIENT GETNAME => 'me'",
    );
}

#[test]
fn a_password_guards_every_command() {
    let server = Server::start("--requirepass secret");
    server.client().talk(&format!(
        "GET a => {NOAUTH}
         CONFIG GET requirepass => {NOAUTH}
         HELLO 3 => -NOAUTH HELLO must be called...
         AUTH secre => -WRONGPASS invalid username-password pair or user is disabled.
         AUTH secretsecret => -WRONGPASS...
         AUTH '' => -WRONGPASS...
         AUTH other secret => -WRONGPASS...
         HELLO 3 AUTH default wrong => -WRONGPASS...
         PING => {NOAUTH}
         AUTH secret => OK
         GET a => nil
         RESET => RESET
         GET a => {NOAUTH}
         HELLO 3 AUTH default secret => {{...
         GET a => nil"
    ));
}

#[test]
fn a_new_password_spares_those_already_connected() {
    let server = Server::start("");
    let mut client = server.client();
    client.talk(
        "AUTH x => -ERR AUTH <password> called without any password configured...
         AUTH default anything => OK
         CONFIG SET requirepass secret => OK
         PING => PONG",
    );
    server.client().talk(&format!("PING => {NOAUTH}"));
}

#[test]
fn client_info_shows_the_session_and_reset_clears_it() {
    let server = Server::start("");
    let mut client = server.client();
    client.talk(
        "CLIENT SETNAME 'a b' => -ERR Client names cannot contain spaces, newlines or special characters.
         CLIENT SETINFO LIB-VER \"1\\n\" => -ERR LIB-VER cannot contain spaces...
         CLIENT SETINFO color red => -ERR Unrecognized option 'color'
         CLIENT SETINFO LIB-NAME lib => OK
         CLIENT SETNAME me => OK
         CLIENT NO-EVICT on => OK
         CLIENT NO-TOUCH on => OK
         SELECT 3 => OK
         HELLO 3 => {...",
    );
    let mut session = |before: &str| {
        client.call(before);
        let info = Fields::parse(&client.text("CLIENT INFO"), " ", '=');
        ["name", "flags", "db", "resp", "lib-name", "cmd"].map(|name| info[name].clone()).join(" ")
    };
    assert_eq!(session("PING"), "me eT 3 3 lib client|info");
    assert_eq!(session("RESET"), " N 0 2 lib client|info");
}

#[test]
fn clients_are_listed_and_killed_across_threads() {
    let server = Server::start("--shards 4");
    let [mut admin, mut first, mut second, mut third] = [(); 4].map(|()| server.client());
    let ids = [&mut first, &mut second, &mut third].map(|client| client.number("CLIENT ID"));
    assert_eq!(admin.text("CLIENT LIST TYPE normal").lines().count(), 4);
    let line = admin.text(&format!("CLIENT LIST ID {} 999", ids[1]));
    let address = &Fields::parse(&line, " ", '=')["addr"];
    admin.talk(&format!(
        "CLIENT LIST TYPE pubsub => ''
         CLIENT KILL ID 0 => -ERR client-id should be greater than 0
         CLIENT KILL USER nobody => -ERR No such user 'nobody'
         CLIENT KILL MAXAGE 100000 => 0
         CLIENT KILL ID {} => 1
         CLIENT KILL {address} => OK
         CLIENT KILL {address} => -ERR No such client
         CLIENT KILL TYPE normal USER default => 1
         CLIENT KILL TYPE normal SKIPME no => 1",
        ids[0]
    ));
    for mut client in [admin, first, second, third] {
        assert_eq!(client.rest(), "");
    }
}

#[test]
fn replies_can_be_turned_off_or_skipped() {
    let server = Server::start("--shards 4");
    let mut client = server.client();
    client.send(
        "CLIENT REPLY OFF\nINCR n\nMGET a b c\nCLIENT REPLY SKIP\nINCR n\nCLIENT REPLY ON\n\
         CLIENT REPLY SKIP\nINCR n\nINCR n\nQUIT\n",
    );
    assert_eq!(client.rest(), "+OK\r\n:4\r\n+OK\r\n");
}

#[test]
fn no_touch_reads_are_not_uses() {
    let server =
        Server::start("--maxmemory-policy allkeys-lfu --lfu-log-factor 0 --lfu-decay-time 0");
    server.client().talk(
        "SET a 1 => OK
         CLIENT NO-TOUCH ON => OK
         GET a => '1'
         OBJECT FREQ a => 5
         CLIENT NO-TOUCH OFF => OK
         GET a => '1'
         OBJECT FREQ a => 6",
    );
}

#[test]
fn a_half_closed_client_gets_all_its_replies() {
    let server = Server::start("--shards 4");
    let mut client = server.client();
    client.fill("big", 0..1, MB);
    client.send([request("GET big0").repeat(20), request("DBSIZE"), b"*2\r\n$3".into()].concat());
    client.socket().shutdown(Shutdown::Write).unwrap();
    let reply = format!("${MB}\r\n{}\r\n", "v".repeat(MB));
    assert!(client.rest() == reply.repeat(20) + ":1\r\n");
}
