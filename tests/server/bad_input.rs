//! Requests that are not RESP, or too large.

use crate::harness::{KB, MB, Server};

#[test]
fn a_malformed_frame_closes_that_connection_only() {
    let server = Server::start("--proto-max-bulk-len 1mb");
    let mut bystander = server.client();
    for (frame, reason) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*99999999999\r\n", "invalid multibulk length"),
        ("*1\r\n+PING\r\n", "expected '$', got '+'"),
        ("*1\r\n$-2\r\n", "invalid bulk length"),
        ("*1\r\n$1048577\r\n", "invalid bulk length"),
        ("GET \"a\r\n", "unbalanced quotes in request"),
    ] {
        let mut client = server.client();
        client.send(format!("SET before 1\r\n{frame}SET after 1\r\n"));
        assert_eq!(client.rest(), format!("+OK\r\n-ERR Protocol error: {reason}\r\n"));
        bystander.talk("GETDEL before => '1'\nDBSIZE => 0");
    }
}

#[test]
fn an_endless_line_is_cut_off() {
    let server = Server::start("");
    let mut client = server.client();
    client.send_until_closed(&[b'a'; 64 * KB + 1]);
    assert_eq!(client.rest(), "-ERR Protocol error: too big inline request\r\n");
}

#[test]
fn no_command_makes_a_string_longer_than_a_request_may_be() {
    Server::start("--proto-max-bulk-len 1mb").client().talk(&format!(
        "SETRANGE a {} x => {MB}
         APPEND a x => -ERR string exceeds maximum allowed size (proto-max-bulk-len)",
        MB - 1
    ));
}

#[test]
fn strangers_may_send_only_small_requests() {
    let server = Server::start("--requirepass secret");
    for (frame, kind) in [("*11\r\n", "multibulk"), ("*1\r\n$20000\r\n", "bulk")] {
        let mut client = server.client();
        client.send(frame);
        assert_eq!(
            client.rest(),
            format!("-ERR Protocol error: unauthenticated {kind} length\r\n")
        );
    }
}

#[test]
fn the_body_of_an_http_request_is_not_run() {
    let server = Server::start("");
    let mut client = server.client();
    client.send("POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET a 1\r\n");
    client.rest();
    server.client().talk("DBSIZE => 0");
}

#[test]
fn a_client_s_text_cannot_forge_a_reply() {
    Server::start("").client().talk(
        r#"CLIENT LIST TYPE "a\r\n+OK" => -ERR Unknown client type 'a  +OK'
           PING => PONG"#,
    );
}
