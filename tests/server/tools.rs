//! The subcommands.

mod import;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::harness::{Server, binary, run_to_end};

fn refusal(flags: &str) -> String {
    let output = binary().args(flags.split(' ')).env_remove("REDISCLI_AUTH").output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn check_config_prints_what_each_shard_gets() {
    let flags = "--shards 2 --maxmemory 3mb --shard.1.maxmemory 1mb --activedefrag yes";
    assert_eq!(
        squeezed(&run_to_end(&format!("check-config deploy/slotcache.conf {flags}"))),
        "shard limit lends policy slots 0 2.00M no allkeys-adaptive 0-8191 \
         1 1.00M no allkeys-adaptive 8192-16383 total 3.00M Ignored: activedefrag The config is valid."
    );
    assert!(run_to_end("check-config --maxmemory 95%").contains("leaves no headroom"));
}

#[test]
fn check_config_names_the_line_at_fault() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "port 1\nmaxmemory-policy lru\n").unwrap();
    let path = file.path().display();
    assert!(refusal(&format!("check-config {path}")).contains(&format!("{path}:2: maxmemory-")));
    assert!(refusal("check-config").contains("Usage"));
}

#[test]
fn top_shows_each_shard_and_needs_the_password() {
    let server = Server::start("--shards 2 --maxmemory 8mb --requirepass sesame");
    server.client().talk("AUTH sesame => OK\nSET a 1 => OK");
    let top = format!("top -p {} -n 1 -i 0.05", server.port);
    assert!(refusal(&top).contains("NOAUTH"));
    assert!(refusal(&format!("{top} -a wrong")).contains("WRONGPASS"));
    let text = run_to_end(&format!("{top} -a sesame"));
    let rows: Vec<_> = text.lines().skip(4).map(squeezed).collect();
    assert!(rows[0].starts_with("0 noeviction") && rows[0].contains(" 4.00M 0 - "), "{text}");
    assert!(rows[1].starts_with("1 noeviction") && rows[1].contains(" 4.00M 1 - "), "{text}");
}

#[test]
fn top_outlives_a_restart() {
    let mut first = Server::start("--shards 1");
    let port = first.port.to_string();
    let flags = ["top", "-p", &port, "-i", "0.05", "-n", "1200"];
    let mut top = binary().args(flags).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(top.stdout.take().unwrap()).lines();
    let mut shows = |text| lines.any(|line| line.unwrap().contains(text));
    assert!(shows("noeviction"));
    first.client().send("SHUTDOWN\r\n");
    first.wait();
    assert!(shows("reconnecting"));
    let _second = Server::start(&format!("--port {port} --maxmemory-policy allkeys-lfu"));
    assert!(shows("allkeys-lfu"));
    drop(lines);
    assert!(top.wait().unwrap().success());
}
