//! `slotcache ping`, the help, the man page and the completions.

use std::fs;
use std::process::Command;

use crate::harness::{Server, binary, run_to_end};

/// Whether it succeeded, and all that it printed.
fn run(variables: &[(&str, &str)], flags: &str) -> (bool, String) {
    let mut command = binary();
    command.args(flags.split(' ')).env_remove("REDISCLI_AUTH").envs(variables.iter().copied());
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn ping_finds_the_server_and_its_password_as_the_server_did() {
    let server = Server::start("--shards 16 --requirepass sesame --unixsocket cache.sock");
    let (port, pong) = (server.port.to_string(), (true, "PONG\n".to_owned()));
    assert_eq!(
        run(&[("SLOTCACHE_PORT", &port), ("SLOTCACHE_REQUIREPASS", "sesame")], "ping"),
        pong
    );
    let file = server.path("other.conf");
    let directory = file.parent().unwrap().display();
    fs::write(
        &file,
        format!("port 0\ndir {directory}\nunixsocket cache.sock\nrequirepass-file secret"),
    )
    .unwrap();
    fs::write(server.path("secret"), "sesame\n").unwrap();
    assert_eq!(run(&[], &format!("ping --config {}", file.display())), pong);

    let (is_ready, text) = run(&[], &format!("ping -p {port} -a wrong"));
    assert!(!is_ready && text.contains("WRONGPASS"), "{text}");
    // A host that is named gets no password from the config.
    let (is_ready, text) =
        run(&[("SLOTCACHE_REQUIREPASS", "sesame")], &format!("ping -h 127.0.0.1 -p {port}"));
    assert!(is_ready && text.starts_with("NOAUTH"), "{text}");
}

#[test]
fn ping_tells_a_server_that_is_not_ready_from_one_that_is_not_there() {
    let mut server = Server::start("--shards 2");
    let port = server.port;
    let passes = |flags| run(&[], &format!("ping -p {port}{flags}")).0;
    let absent_master = format!("REPLICAOF 127.0.0.1 {} => OK", port + 1);
    server.client().talk(&format!("CONFIG SET replica-serve-stale-data no => OK\n{absent_master}"));
    assert_eq!([passes(""), passes(" --alive")], [false, true]);
    server.kill();
    assert_eq!([passes(""), passes(" --alive")], [false, false]);
}

#[test]
fn help_is_given_however_it_is_asked_for() {
    assert_eq!(run_to_end("help"), run_to_end("redis-server --help"));
    assert!(run_to_end("help").contains("  ping  ") && run_to_end("help ping").contains("--alive"));
    for (flags, advice) in [
        ("chek-config a.conf", "did you mean 'slotcache check-config'?"),
        ("--threads 4", "did you mean 'shards'?"),
        ("--sentinel", "slotcache is not a Sentinel"),
        ("--port 1 --help", "it must be the first argument"),
        ("check-config --dir /no/such/dir", "dir: cannot use /no/such/dir"),
    ] {
        let (has_succeeded, text) = run(&[], flags);
        assert!(!has_succeeded && text.contains(advice), "{text}");
    }
}

#[test]
fn the_man_page_and_the_completions_have_directives_and_subcommands() {
    let page = run_to_end("generate man").replace("\\-", "-");
    assert!(
        ["--maxmemory-policy", "allkeys-lru", ".SH slotcache ping", "--alive"]
            .iter()
            .all(|text| page.contains(text))
    );
    for shell in ["zsh", "fish"] {
        assert!(run_to_end(&format!("generate {shell}")).contains("allkeys-lru"), "{shell}");
    }
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, run_to_end("generate bash")).unwrap();
    let complete = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _slotcache slotcache "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}""#;
    for (line, expected) in [
        ("--maxmemory-po", "--maxmemory-policy"),
        ("--appendfsync al", "always"),
        ("ping --al", "--alive"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", complete]).arg(script.path()).arg("slotcache").args(line.split(' '));
        assert_eq!(String::from_utf8(bash.output().unwrap().stdout).unwrap().trim(), expected);
    }
}
