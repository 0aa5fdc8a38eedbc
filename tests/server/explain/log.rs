//! The log's lines for flushes and changed settings.

use crate::harness::{Server, eventually};

#[test]
fn the_log_says_who_flushed_or_changed_a_setting() {
    let server = Server::start("--shards 16");
    let mut client = server.client();
    let id = client.number("CLIENT ID");
    client.talk(
        r#"CLIENT SETNAME janitor => OK
           SET hidden 1 => OK
           FLUSHALL NOW => -ERR syntax error
           CONFIG SET hz none => -ERR...
           flushall async => OK
           SHARD FLUSH 3 => OK
           SELECT 4 => OK
           EVAL "return redis.call('flushdb')" 0 => OK
           CONFIG SET masterauth sesame hz 20 => OK"#,
    );
    eventually("the last is logged", || server.log().contains("CONFIG SET"));
    let log = server.log();
    let lines: Vec<_> = log.lines().filter(|line| line.contains("name=janitor")).collect();
    let expected = [
        (r#"FLUSHALL "async""#, 0),
        (r#"SHARD FLUSH "3""#, 0),
        ("FLUSHDB", 4),
        (r#""masterauth" "(redacted)" "hz" "20""#, 4),
    ];
    assert_eq!(lines.len(), expected.len(), "{log}");
    for (line, (command, db)) in lines.iter().zip(expected) {
        assert!(line.contains(&format!("{command} from client id={id} addr=127.0.0.1:")), "{line}");
        assert!(line.ends_with(&format!("user=default db={db}")), "{line}");
    }
    assert!(!log.contains("sesame") && !log.contains("hidden"), "{log}");
}
