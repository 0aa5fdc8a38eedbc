//! Variables, and passwords from files.

use super::*;

fn accepts(config: &Config, password: &str) -> bool {
    let user = config.users.default_user();
    !user.has_no_password() && user.accepts(password.as_bytes())
}

#[test]
fn variables_come_between_the_file_and_the_flags() {
    let host = Host::new();
    host.write("a.conf", "port 1\ntimeout 1\ndatabases 1\nsave 9 9");
    let variables = [
        "CONFIG=a.conf",
        "PORT=2",
        "TIMEOUT=2",
        "SAVE=60 1",
        "SHARD_1_MAXMEMORY_POLICY=allkeys-lfu",
    ];
    let config = host.start_with_variables(&variables, "--port 3").unwrap();
    assert_eq!((config.port, config.timeout, config.databases), (3, 2, 1));
    assert_eq!(get(&config, "save"), ["save=60 1"]);
    assert_eq!(config.shard_settings()[1].policy, shard::Policy::AllkeysLfu);
    assert_eq!(config.warnings().count(), 0);

    host.write("a.conf", "timeout 5\nhz 50");
    assert_eq!(config.reloaded().unwrap().changed, ["hz"]);
    host.write("b.conf", "databases 2");
    assert_eq!(host.start_with_variables(&variables, "b.conf").unwrap().databases, 2);
}

#[test]
fn values_load_as_files_of_variables_leave_them() {
    for (variable, expected) in [
        ("MAXMEMORY=1.5Gi\r", "maxmemory=1610612736"),
        ("MAXMEMORY=\"1mb\"", "maxmemory=1048576"),
        ("SAVE=", "save="),
        ("SAVE=\"\"", "save="),
        ("SAVE='60 1'", "save=60 1"),
        ("BIND=* -::*\n", "bind=0.0.0.0 -::"),
        ("LOGFILE=my cache.log", "logfile=my cache.log"),
        ("SHARD_BASE_PORT=7000", "shard-base-port=7000"),
        ("REQUIREPASS=a \"b #c", "requirepass=a \\\"b #c"),
    ] {
        let config = Host::new().start_with_variables(&[variable], "").unwrap();
        assert_eq!(get(&config, expected.split('=').next().unwrap()), [expected]);
    }
}

#[test]
fn what_an_orchestrator_sets_for_a_service_is_passed_over() {
    let variables = [
        "PORT=tcp://10.0.0.1:6379",
        "PORT_6379_TCP_PORT=6379",
        "SERVICE_HOST=10.0.0.1",
        "SERVICE_PORT_REDIS=6379",
        "METRICS_PORT=tcp://10.0.0.2:9121",
    ];
    let config = Host::new().start_with_variables(&variables, "").unwrap();
    assert_eq!((config.port, config.metrics_port, config.warnings().count()), (6379, 0, 0));
}

#[test]
fn mistakes_name_their_variable() {
    let start = |variables: &[&str]| Host::new().start_with_variables(variables, "");
    for (variables, expected) in [
        (&["PORT=x"][..], "SLOTCACHE_PORT: port: argument couldn't be parsed into an integer"),
        (&["REQUIREPASS="], "SLOTCACHE_REQUIREPASS: it is empty; unset it to have no password"),
        (
            &["REQUIREPASS_FILE="],
            "SLOTCACHE_REQUIREPASS_FILE: it is empty; unset it to have no such file",
        ),
        (
            &["REQUIREPASS=a", "REQUIREPASS_FILE=b"],
            "SLOTCACHE_REQUIREPASS: SLOTCACHE_REQUIREPASS_FILE is set as well",
        ),
        (
            &["PASSWORD=a"],
            "SLOTCACHE_PASSWORD: it is not a directive; did you mean SLOTCACHE_REQUIREPASS?",
        ),
    ] {
        assert_eq!(refusal(start(variables)), expected);
    }
    let config = start(&["MAX_MEMORY=1gb", "PASSWORD=a", "REQUIREPASS=a\n", "USER=x"]).unwrap();
    assert_eq!(
        Vec::from_iter(config.warnings()),
        [
            "ignoring SLOTCACHE_MAX_MEMORY, which is not a directive; did you mean SLOTCACHE_MAXMEMORY?",
            "ignoring SLOTCACHE_PASSWORD, which is not a directive; did you mean SLOTCACHE_REQUIREPASS?",
            "ignoring SLOTCACHE_USER, which is not a directive",
            "the quotes or white space around SLOTCACHE_REQUIREPASS are part of the password",
        ]
    );
}

#[test]
fn a_password_file_is_one_line() {
    let host = Host::new();
    for text in ["a #\"b", "a #\"b\n", "\u{feff}a #\"b\r\n\r\n"] {
        host.write("secret", text);
        let config = host.start("--requirepass-file secret --masterauth-file secret").unwrap();
        assert!(accepts(&config, "a #\"b") && config.master_password == b"a #\"b", "{text}");
    }
    for (text, reason) in [
        ("\n", "it is empty"),
        ("hunter2 \r\n", "the password starts or ends with white space"),
        ("me\nhunter2\n", "it must have the password alone, on one line"),
        ("h\0u\0", "it has a NUL byte; save it as UTF-8"),
    ] {
        host.write("secret", text);
        let expected = format!("command line: requirepass-file: cannot use secret: {reason}");
        assert_eq!(host.refusal("--requirepass-file secret"), expected);
    }
    assert!(host.refusal("--masterauth-file none").contains("cannot use none: No such file"));
}

#[test]
fn of_a_password_and_its_file_the_later_wins() {
    let host = Host::new();
    host.write("secret", "filed");
    assert!(accepts(
        &host.start("--requirepass-file secret --requirepass given").unwrap(),
        "given"
    ));
    let config = host.start("--requirepass given --requirepass-file secret").unwrap();
    assert_eq!(get(&config, "requirepass*"), ["requirepass=filed", "requirepass-file=secret"]);
    let changed = set(&config, "requirepass new").unwrap();
    assert_eq!(get(&changed, "requirepass*"), ["requirepass=new", "requirepass-file="]);
    assert!(
        refusal(set(&config, "masterauth-file secret")).ends_with("can't set protected config")
    );
}

#[test]
fn a_reload_follows_a_password_wherever_it_is() {
    let host = Host::new();
    host.write("a.conf", "requirepass one");
    let mut config = host.start("a.conf").unwrap();
    for (file, secret, password) in [
        ("requirepass-file secret", "two", "two"),
        ("requirepass-file secret", "three", "three"),
        ("requirepass four", "three", "four"),
    ] {
        host.write("a.conf", file);
        host.write("secret", secret);
        let reloaded = config.reloaded().unwrap();
        assert_eq!(reloaded.changed, ["requirepass", "users"]);
        assert!(reloaded.need_restart.is_empty());
        config = reloaded.config;
        assert!(accepts(&config, password) && config.password() == password.as_bytes());
    }
    host.write("a.conf", "requirepass-file secret");
    host.write("secret", "");
    assert!(config.reloaded().is_err());
}

#[test]
fn a_password_from_outside_stays_out_of_the_files_and_can_still_change() {
    for (old, new) in [
        ("REQUIREPASS=old", "REQUIREPASS=new"),
        ("REQUIREPASS_FILE=secret", "REQUIREPASS_FILE=secret"),
    ] {
        for file in ["hz 20\n", "aclfile users\n"] {
            let host = Host::new();
            host.write("a.conf", file);
            host.write("users", "");
            host.write("secret", "old");
            let mut config = host.start_with_variables(&[old], "a.conf").unwrap();
            config.users.set(b"web", &[b"on"], false, true).unwrap();
            if config.aclfile.is_some() {
                config.write_aclfile().unwrap();
            }
            config.rewrite().unwrap();
            assert!(!host.read("a.conf").contains("old"), "{}", host.read("a.conf"));
            host.write("secret", "new");
            let restarted = host.start_with_variables(&[new], "a.conf").unwrap();
            assert!(accepts(&restarted, "new") && restarted.users.get("web").is_some());
        }
    }
}

#[test]
fn a_password_that_rules_override_is_warned_of() {
    let config = from_file("requirepass new\nuser default on >old");
    assert!(config.warnings().next().unwrap().starts_with("requirepass has no effect"));
}
