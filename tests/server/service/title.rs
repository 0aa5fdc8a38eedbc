//! What `ps` shows.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use rustix::process::Pid;

use crate::harness::{Server, binary};

/// A file of `/proc`, with spaces between its words.
fn shown(process: Pid, file: &str) -> String {
    let text = fs::read(format!("/proc/{}/{file}", process.as_raw_nonzero())).unwrap();
    String::from_utf8_lossy(&text).replace('\0', " ").trim_end().to_owned()
}

#[test]
fn no_password_shows_with_a_title_or_without() {
    let variables = [("SLOTCACHE_MASTERAUTH", "hunter1"), ("SLOTCACHE_HZ", "33")];
    let secrets = "--requirepass=hunter2 --user me on >hunter3 --rename-command KEYS hunter4";
    for flags in ["", "--set-proc-title no"] {
        let server = Server::start_with_variables(&variables, &format!("{secrets} {flags}"));
        let (line, port) = (shown(server.pid(), "cmdline"), server.port);
        let ending = match flags {
            "" => format!("slotcache 127.0.0.1:{port}"),
            _ => format!(
                "slotcache --requirepass *** --user *** --rename-command *** {flags} --port {port}"
            ),
        };
        assert!(line.ends_with(&ending), "{line}");
        assert!(!shown(server.pid(), "environ").contains("hunter"));
        server.client().talk(
            "AUTH hunter2 => OK\nCONFIG GET hz masterauth => ['hz', '33', 'masterauth', 'hunter1']",
        );
    }
}

#[test]
fn a_title_may_be_longer_than_the_command_line() {
    let padding = "-".repeat(200);
    let file = format!("proc-title-template \"{{{{{{port}}}} {padding}\"\nalways-show-logo yes");
    let server = Server::start_with_file(&file, "cache.conf");
    assert_eq!(shown(server.pid(), "cmdline"), format!("{{{}}} {padding}", server.port));
    assert!(server.log().lines().nth(1).unwrap().ends_with("  slotcache"));
    assert!(Server::refusal("", "--proc-title-template {nope}").contains("unknown variables"));
}

#[test]
fn a_tool_hides_its_password_too() {
    let server = Server::start("--shards 1 --requirepass hunter2");
    for password in ["-a hunter2", "-ahunter2", "--password=hunter2"] {
        let flags = format!("top {password} -i 0.05 -p {}", server.port);
        let mut top = binary().args(flags.split(' ')).stdout(Stdio::piped()).spawn().unwrap();
        let has_printed = top.stdout.as_mut().unwrap().read_exact(&mut [0]).is_ok();
        let line = shown(Pid::from_child(&top), "cmdline");
        top.kill().and_then(|()| top.wait()).unwrap();
        assert!(has_printed);
        assert_eq!(line, format!("slotcache {}", flags.replace("hunter2", "***")));
    }
}

#[test]
fn a_login_in_an_address_is_hidden() {
    let source = Server::start("--shards 1 --requirepass hunter2");
    for scheme in ["", "redis://"] {
        let (host, server) = (format!("127.0.0.1:{}", source.port), Server::start("--shards 1"));
        let rest = format!("--follow --server 127.0.0.1:{}", server.port);
        let flags = format!("import {scheme}:hunter2@{host} {rest}");
        let mut import = binary().args(flags.split(' ')).stderr(Stdio::piped()).spawn().unwrap();
        let has_printed = import.stderr.as_mut().unwrap().read_exact(&mut [0]).is_ok();
        let line = shown(Pid::from_child(&import), "cmdline");
        import.kill().and_then(|()| import.wait()).unwrap();
        assert!(has_printed);
        assert_eq!(line, format!("slotcache import ***@{host} {rest}"));
    }
}
