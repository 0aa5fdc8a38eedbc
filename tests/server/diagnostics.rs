//! `SLOWLOG`, `LATENCY`, `MONITOR`, the statistics of commands, and `CLIENT PAUSE`.

use proto::Value;

use crate::harness::{Client, Fields, Server, eventually, request, show};

/// The logged commands, the newest first.
fn slow_commands(client: &mut Client, count: i32) -> Vec<String> {
    let entries = client.call(&format!("SLOWLOG GET {count}"));
    entries.as_slice().unwrap().iter().map(|entry| show(&entry.as_slice().unwrap()[3])).collect()
}

/// `calls`, `rejected_calls` and `failed_calls`.
fn calls(client: &mut Client, command: &str) -> [usize; 3] {
    let line = &client.info("commandstats")[&format!("cmdstat_{command}")];
    let fields = Fields::parse(line, ",", '=');
    ["calls", "rejected_calls", "failed_calls"].map(|name| fields.number(name))
}

/// A script that takes ten milliseconds however fast the machine is.
const SLOW: &str = "local from = os.clock() repeat until os.clock() > from + 0.01";

#[test]
fn the_slow_log_shortens_and_redacts() {
    let server = Server::start("--shards 4 --slowlog-log-slower-than 0 --slowlog-max-len 5");
    let mut client = server.client();
    client.talk(
        "CLIENT SETNAME app => OK
         CONFIG SET slowlog-entry-max-argc 5 slowlog-entry-max-string-len 12 => OK
         MSET a 0123456789abcde b 2 c 3 => OK
         CONFIG SET requirepass sesame => OK
         AUTH sesame => OK
         HELLO 2 AUTH default sesame => ...",
    );
    assert_eq!(
        slow_commands(&mut client, 4),
        [
            "['HELLO', '2', 'AUTH', '(redacted)', '(redacted)']",
            "['AUTH', '(redacted)']",
            "['CONFIG', 'SET', 'requirepass', '(redacted)']",
            "['MSET', 'a', '0123456789ab... (3 more bytes)', 'b', '... (3 more arguments)']",
        ]
    );
    let address = client.socket().local_addr().unwrap().as_socket().unwrap();
    let newest = client.ask("SLOWLOG GET 1");
    assert!(newest.starts_with("[[6, ") && newest.ends_with(&format!("'{address}', 'app']]")));
    client.talk(
        "SLOWLOG LEN => 5
         SLOWLOG GET -2 => -ERR count should be greater than or equal to -1
         CONFIG SET slowlog-max-len 1 slowlog-log-slower-than -1 => OK
         SLOWLOG LEN => 1
         SLOWLOG RESET => OK
         SLOWLOG GET => []",
    );
}

#[test]
fn a_slow_command_is_never_missed() {
    let server = Server::start("--slowlog-log-slower-than 2000 --latency-monitor-threshold 2");
    let mut client = server.client();
    client.pipeline(["EVAL return 0"; 1000]);
    client.talk("SLOWLOG RESET => OK");
    client.talk(&format!("EVAL '{SLOW}' 0 => nil"));
    assert!(slow_commands(&mut client, -1).contains(&format!("['EVAL', '{SLOW}', '0']")));
    client.talk(
        "CONFIG SET latency-monitor-threshold 0 => OK
         LATENCY LATEST => [['command', ...
         LATENCY HISTORY command => [[...
         LATENCY GRAPH command => 'command - high ...
         LATENCY DOCTOR => 'command: ...
         LATENCY RESET nope command => 1
         LATENCY HISTORY command => []
         LATENCY GRAPH command => -ERR No samples available for event 'command'
         LATENCY HISTOGRAM nope EVAL => ['eval', ['calls', 1001, 'histogram_usec', [...",
    );
}

#[test]
fn calls_and_errors_are_counted_exactly() {
    let server = Server::start("--shards 4");
    let mut client = server.client();
    client.pipeline((0..3000).flat_map(|n| [format!("GET {n}"), format!("MGET a b c {n}")]));
    client.talk(
        "SET a x => OK
         INCR a => -ERR...
         GET => -ERR...
         NOPE => -ERR...
         CONFIG SET maxmemory 1 => OK
         SET b 1 => -OOM...",
    );
    for (command, expected) in [
        ("get", [3000, 1, 0]),
        ("mget", [3000, 0, 0]),
        ("incr", [1, 0, 1]),
        ("set", [1, 1, 0]),
        ("config|set", [1, 0, 0]),
    ] {
        assert_eq!(calls(&mut client, command), expected, "{command}");
    }
    let info = client.info("all");
    assert_eq!((&*info["errorstat_ERR"], &*info["errorstat_OOM"]), ("count=3", "count=1"));
    assert_eq!(info["total_error_replies"], "4");
    assert!(!info["cmdstat_mget"].contains("usec=0,"));
    assert!(info["latency_percentiles_usec_get"].starts_with("p50="));

    client.talk("CONFIG SET latency-tracking-info-percentiles '0.5 100' => OK");
    assert!(client.info("latencystats")["latency_percentiles_usec_get"].contains(",p100="));
    client.talk("CONFIG RESETSTAT => OK\nGET a => 'x'");
    assert_eq!(calls(&mut client, "get"), [1, 0, 0]);
    assert!(client.info("errorstats").0.is_empty());
}

#[test]
fn a_transaction_counts_each_of_its_commands() {
    let server = Server::start("--shards 4");
    let mut client = server.client();
    client.pipeline(["MULTI", "SET a x", "INCR a", "DEL a b", "EXEC", "MULTI", "DEL a", "DISCARD"]);
    let counts = ["multi", "set", "incr", "del", "exec"].map(|name| calls(&mut client, name));
    assert_eq!(counts, [[2, 0, 0], [1, 0, 0], [1, 0, 1], [1, 0, 0], [1, 0, 0]]);
}

#[test]
fn a_monitor_sees_commands_in_order_and_escaped() {
    let server = Server::start("--shards 4");
    let (mut monitor, mut client) = (server.client(), server.client());
    client.talk("SELECT 3 => OK");
    monitor.talk("MONITOR => OK");
    assert!(client.text("CLIENT LIST").contains(" flags=O "));
    client.talk("CONFIG GET port => ...\nAUTH sesame => -ERR...");
    client.pipeline([r#"SET a "x\r\n\"\xff""#, "GET b", "MGET a b c", "GET c", "DEL d"]);
    let address = client.socket().local_addr().unwrap().as_socket().unwrap();
    for expected in [
        r#""AUTH" "(redacted)""#,
        r#""SET" "a" "x\r\n\"\xff""#,
        r#""GET" "b""#,
        r#""MGET" "a" "b" "c""#,
        r#""GET" "c""#,
        r#""DEL" "d""#,
    ] {
        let Value::Status(line) = monitor.receive() else { panic!("not a status") };
        let (time, rest) = line.split_once(' ').unwrap();
        assert!(time.parse::<f64>().unwrap() > 1e9);
        assert_eq!(rest, format!("[3 {address}] {expected}"));
    }
    monitor.talk("RESET => RESET");
    client.talk("GET b => nil");
    monitor.talk("PING => PONG");
}

#[test]
fn a_write_pause_holds_writes_and_expiry_until_it_is_lifted() {
    let server = Server::start("--shards 2");
    let (mut admin, mut writer) = (server.client(), server.client());
    admin.pipeline(["MULTI", "SET brief 1 PX 1", "CLIENT PAUSE 600000 WRITE", "EXEC"]);
    writer.send([request("GET a"), request("SET a 1"), request("GET a")].concat());
    assert_eq!(writer.receive(), Value::Null);
    eventually("expiry lags", || admin.figure("expiry_lag_ms") > 300);
    admin.talk("GET a => nil\nCLIENT UNPAUSE => OK");
    assert_eq!([show(&writer.receive()), show(&writer.receive())], ["OK", "'1'"]);
    eventually("expiry catches up", || admin.figure("expired_keys") == 1);
    assert_eq!(admin.figure("expiry_lag_ms"), 0);
}

#[test]
fn a_full_pause_ends_by_itself() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    client.talk(
        "CLIENT PAUSE -1 => -ERR timeout is negative
         CLIENT PAUSE 9223372036854775807 => -ERR timeout is out of range
         CLIENT PAUSE 1 SOME => -ERR CLIENT PAUSE mode must be WRITE or ALL",
    );
    let started = std::time::Instant::now();
    assert_eq!(client.pipeline(["CLIENT PAUSE 200", "PING"]), ["OK", "PONG"]);
    assert!(started.elapsed().as_millis() >= 199);
}
