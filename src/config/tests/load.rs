use shard::Policy;

use super::*;
use crate::config::ignored::IGNORED;

#[test]
fn defaults_follow_the_machine() {
    let host = Host::new();
    let config = host.start("").unwrap();
    assert_eq!(get(&config, "bind port"), ["bind=127.0.0.1 -::1", "port=6379"]);
    assert_eq!(
        config.shard_settings(),
        [shard::Settings {
            max_tracked_keys: 250_000,
            possible_bytes: 1000 << 20,
            unprobed_bytes: 4 << 20,
            ..Default::default()
        }; 4]
    );
    assert!(config.protected_mode && config.file.is_none() && config.ignored().is_empty());
    assert_eq!(Config::defaults(Machine { cpus: 64, ..host.machine() }).shards, 16);

    let real = Config::load(&["--maxmemory".into(), "100%".into()]).unwrap();
    assert!(real.system_memory() > 16 * MB);
    assert_eq!(real.maxmemory(), real.system_memory());
}

#[test]
fn maxclients_follows_the_limit_on_open_files_and_is_not_written_back() {
    let host = Host::new();
    host.write("a.conf", "");
    let start = |open_files| {
        Config::load_on(
            Machine { open_files, ..host.machine() },
            &["a.conf".into()],
            &Environment::default(),
            &b""[..],
        )
    };
    let config = start(1024).unwrap();
    assert_eq!(get(&config, "maxclients"), ["maxclients=930"]);
    assert!(config.open_files_warning().unwrap().ends_with("LimitNOFILE= to 10094"));
    config.rewrite().unwrap();
    assert_eq!(host.read("a.conf"), "");
    assert!(refusal(start(64)).contains("the server itself needs 94"));
}

#[test]
fn sizes_take_units() {
    for (text, bytes) in [
        ("7", 7),
        ("7b", 7),
        ("1k", 1000),
        ("1kb", 1024),
        ("3M", 3_000_000),
        ("100mb", 100 * MB),
        ("2g", 2_000_000_000),
        ("2GB", 2048 * MB),
        ("1.5gb", 1536 * MB),
        ("0.0001k", 1),
        ("512Mi", 512 * MB),
        ("2GiB", 2048 * MB),
        ("1tb", MB * MB),
        ("75%", 750 * MB),
    ] {
        assert_eq!(from_file(format!("maxmemory {text}")).maxmemory(), bytes, "{text}");
    }
    for text in [
        "-1",
        "+1",
        "1.5",
        "1,5gb",
        "1.2.3gb",
        "1e9",
        "mb",
        "\"\"",
        "1pb",
        "-5%",
        "17179869184gb",
        "99999999999999999999",
    ] {
        let refusal = file_refusal(format!("maxmemory {text}"));
        let reason = "argument must be a memory value; write a size as in 512mb, 1.5gb or 2Gi";
        assert_eq!(refusal, format!("a.conf:1: maxmemory: {reason}"), "{text}");
    }
    assert!(
        file_refusal("maxmemory 2 gb").ends_with("not 2; write a size as in 512mb, 1.5gb or 2Gi")
    );
    assert_eq!(
        from_file("maxmemory 512").warnings().next().unwrap(),
        "maxmemory is 512 bytes; was 512mb meant?"
    );
}

#[test]
fn files_load_as_people_save_them() {
    let files: [&[u8]; 7] = [
        b"port 7000\nmaxmemory-policy allkeys-lru",
        b"\xef\xbb\xbfport 7000\r\n\r\nmaxmemory-policy allkeys-lru\r\n",
        b"# old Mac\rport 7000\rmaxmemory-policy allkeys-lru\r",
        b"\tPORT\t7000 \t\n  MaxMemory-Policy   ALLKEYS-LRU\n",
        b"# caf\xe9's\nport 7000 # don't \"change\nmaxmemory-policy allkeys-lru\t#\xff\n",
        b"port '7000'\n\xef\xbb\xbfmaxmemory-policy \"allkeys-lru\" # joined files\n",
        b"port 1\nport 7000\nmaxmemory-policy allkeys-lru\n",
    ];
    for file in files {
        let config = from_file(file);
        assert_eq!((config.port, config.shard_settings()[0].policy), (7000, Policy::AllkeysLru));
    }
    let utf16 = b"\xff\xfep\0o\0r\0t\0";
    assert_eq!(file_refusal(utf16), "a.conf:1: found a NUL byte; save the file as UTF-8");
}

#[test]
fn a_hash_is_part_of_a_value_that_is_due() {
    for (line, password) in [
        ("requirepass #abc", "#abc"),
        ("requirepass #abc #comment", "#abc"),
        ("requirepass a#b", "a#b"),
        ("requirepass \"a #b\" # comment", "a #b"),
    ] {
        assert_eq!(from_file(line).requirepass, password.as_bytes(), "{line}");
    }
    assert_eq!(get(&from_file("bind ::1 # 10.0.0.1"), "bind"), ["bind=::1"]);
    assert!(file_refusal("user default on nopass ~* +@all #5e88").contains("password hash"));
}

#[test]
fn flags_are_taken_as_redis_server_takes_them() {
    for flags in ["--port 7000", "--port=7000", "'--port 7000'", "--save --PORT 7000 --save ''"] {
        assert_eq!(from_flags(flags).port, 7000, "{flags}");
    }
    for (flags, password) in [
        ("--requirepass 'a \"b #c'", "a \"b #c"),
        ("--requirepass --port", "--port"),
        ("--requirepass -", "-"),
        ("--requirepass=a=b", "a=b"),
        ("--requirepass x --requirepass=", ""),
    ] {
        assert_eq!(from_flags(flags).requirepass, password.as_bytes(), "{flags}");
    }
    for flags in ["--bind * -::* localhost 127.0.0.1", "--bind '* -::* localhost'"] {
        assert_eq!(get(&from_flags(flags), "bind"), ["bind=0.0.0.0 -:: 127.0.0.1"]);
    }
    let host = Host::new();
    assert_eq!(host.refusal("--port"), "command line: port: the value is missing");
    assert_eq!(host.refusal("--port 1 a.conf"), "command line: port: takes one value, not 2");
    assert_eq!(
        host.refusal("-p 1"),
        "command line: argument 1 should be a --directive, as in --port 7000; see --help"
    );
    assert_eq!(
        host.refusal("--daemonize --port 1"),
        "command line: daemonize: the value is missing"
    );
    assert!(host.refusal("a.conf").starts_with("command line: cannot read a.conf: No such file"));
}

#[test]
fn flags_override_standard_input_which_overrides_the_file() {
    let host = Host::new();
    host.write("a.conf", "port 1\ntimeout 1\ndatabases 1");
    let config = host.start_with_input("./a.conf --port 3 -", "port 2\ntimeout 2").unwrap();
    assert_eq!((config.port, config.timeout, config.databases), (3, 2, 1));
    assert_eq!(config.file, Some(host.path("a.conf")));
    let refused = refusal(host.start_with_input("-", "\nhz"));
    assert_eq!(refused, "standard input:2: hz: the value is missing");
}

#[test]
fn a_typo_gets_its_place_and_the_nearest_name() {
    for (typo, advice) in [
        ("maxmemroy", "did you mean 'maxmemory'?"),
        ("maxmemory_policy", "did you mean 'maxmemory-policy'?"),
        ("apendonly", "did you mean 'appendonly'?"),
        ("shards.3.maxmemory", "did you mean 'shard.3.maxmemory'?"),
        ("inclde", "did you mean 'include'?"),
        ("threads", "did you mean 'shards'?"),
        ("password", "did you mean 'requirepass'?"),
        ("banana", "'slotcache --help' lists them all"),
        (
            "sentinel",
            "slotcache is not a Sentinel, but redis-sentinel and valkey-sentinel can watch it",
        ),
        ("shard.1.port", "'port' has no per-shard form"),
    ] {
        let refusal = file_refusal(format!("# one\r\n\r\n{typo} 1\r\n"));
        assert_eq!(refusal, format!("a.conf:3: unknown directive '{typo}'; {advice}"));
    }
}

#[test]
fn refusals_never_show_a_password() {
    for line in [
        "requirepass hunter2 hunter2",
        "requirepass \"hunter2",
        "requirepass=hunter2",
        "requirepas hunter2",
        "user me on <hunter2",
        "rename-command CONFIG hunter2 hunter2",
        "rename-command CONFIG hunter2\nrename-command KEYS hunter2",
    ] {
        let refusal = file_refusal(line);
        assert!(refusal.starts_with("a.conf:") && !refusal.contains("hunter"), "{refusal}");
    }
}

#[test]
fn directives_without_meaning_are_named_once_and_read_back() {
    let config = from_file(
        "slave-lazy-flush YES\nreplica-lazy-flush Yes\nhll-sparse-max-bytes 2kb\nignore-warnings a b\nmptcp no",
    );
    assert_eq!(config.ignored(), ["hll-sparse-max-bytes", "ignore-warnings", "replica-lazy-flush"]);
    assert_eq!(get(&config, "*a-lazy-flush"), ["replica-lazy-flush=yes"]);
    assert_eq!(get(&config, "slave-lazy-flush"), ["slave-lazy-flush=yes"]);
    assert_eq!(get(&config, "hll-sparse-max-bytes"), ["hll-sparse-max-bytes=2048"]);
    assert_eq!(get(&config, "ignore-warnings"), ["ignore-warnings=a b"]);
}

#[test]
fn an_absent_feature_can_be_declined_but_not_asked_for() {
    let config = from_file("aof-timestamp-enabled NO\nlocale-collate C\nsupervised systemd");
    assert_eq!(get(&config, "locale-collate"), ["locale-collate=C"]);
    assert_eq!(
        file_refusal("aof-timestamp-enabled yes"),
        "a.conf:1: aof-timestamp-enabled: slotcache does not support timestamps in the AOF; the \
         value must be 'no'"
    );
    for row in IGNORED.iter().filter(|row| !row.takes_any_value()) {
        let setting = format!("{} 7", row.name());
        assert!(file_refusal(&setting).contains("does not support"), "{setting}");
        assert!(refusal(set(&config, &setting)).contains("does not support"), "{setting}");
    }
}

#[test]
fn text_that_the_first_release_rewrote_as_several_words_loads() {
    let config =
        from_file("tls-key-file-pass a \"\" b\ntls-ciphers HIGH !MD5\nsyslog-ident my cache");
    assert_eq!(
        get(&config, "syslog-ident tls-ciphers tls-key-file-pass"),
        ["syslog-ident=my cache", "tls-ciphers=HIGH !MD5", "tls-key-file-pass=a  b"]
    );
}

#[test]
fn a_cpu_list_gives_the_default_number_of_shards() {
    let settings = |text| get(&from_file(text), "server-cpulist shards");
    assert_eq!(settings("server_cpulist 1,4-7:2"), ["server-cpulist=1,4,6", "shards=3"]);
    assert_eq!(settings("shards 8\nserver-cpulist 0"), ["server-cpulist=0", "shards=8"]);
    for list in ["a", "1-", "2-1", "0-3:0", "0-99999999999"] {
        assert!(file_refusal(format!("server-cpulist {list}")).contains("must be CPUs"), "{list}");
    }
}

#[test]
fn save_rules_add_up_until_they_are_cleared() {
    assert_eq!(get(&from_file("save 900 1\nsave 60 5"), "save"), ["save=900 1 60 5"]);
    assert_eq!(get(&from_file("save 900 1\nsave \"\"\nsave 60 5"), "save"), ["save=60 5"]);
    assert_eq!(file_refusal("save 0 1"), "a.conf:1: save: Invalid save parameters");
    assert!(file_refusal("dbfilename ../a.rdb").ends_with("can't be a path, just a filename"));
    assert!(file_refusal("cluster-enabled yes\nslaveof a 1").ends_with("cannot be a replica"));
}

#[test]
fn missing_safety_features_stop_start_up() {
    assert!(file_refusal("loadmodule a.so").contains("does not support"));
    assert_eq!(from_file("user default on nopass sanitize-payload ~* &* +@all\nport 1").port, 1);
}

#[test]
fn includes_apply_in_place_and_in_name_order() {
    let host = Host::new();
    host.write("etc/a.conf", "port 1\ninclude d/*.conf\ninclude none/*\ninclude top.conf\nhz 4");
    host.write("etc/d/2.conf", "port 3\nhz 3");
    host.write("etc/d/1.conf", "port 2\ntimeout 2");
    host.write("etc/d/.hidden.conf", "nonsense");
    host.write("etc/top.conf", "nonsense");
    host.write("top.conf", "databases 5");
    let config = host.start("etc/a.conf --include top.conf").unwrap();
    assert_eq!((config.port, config.timeout, config.databases), (3, 2, 5));
    assert_eq!(get(&config, "hz"), ["hz=4"]);

    host.write("b.conf", "dir etc/./d/\ninclude 2.conf");
    let config = host.start("b.conf").unwrap();
    assert_eq!((config.port, config.dir), (3, host.path("etc/d")));
}

#[test]
fn what_the_machine_lacks_is_found_without_starting() {
    let host = Host::new();
    host.write("file", "");
    for (flags, expected) in [
        ("--dir none", "dir: cannot use none: No such file"),
        ("--dir file", "dir: file is not a directory"),
        ("--logfile none/log", "logfile: cannot use none: No such file"),
        ("--unixsocket none/socket", "unixsocket: cannot use none: No such file"),
        ("--unixsocket socket --unixsocketgroup no-such", "unixsocketgroup: there is no group"),
    ] {
        let error = host.start(flags).unwrap().check_surroundings().unwrap_err();
        let text = format!("{error:#}").replace(host.path("").to_str().unwrap(), "");
        assert!(text.starts_with(expected), "{text}");
    }
    host.start("--logfile log --unixsocket socket").unwrap().check_surroundings().unwrap();
}

#[test]
fn bad_includes_are_refused() {
    assert!(file_refusal("\ninclude b.conf").starts_with("a.conf:2: cannot read b.conf: No such"));
    assert_eq!(file_refusal("include *.conf"), "a.conf:1: a.conf includes itself");
    assert!(file_refusal(vec![b'\n'; 16 * MB as usize + 1]).ends_with("it is larger than 16mb"));

    let host = Host::new();
    for depth in 0..20 {
        host.write(&format!("{depth}.conf"), format!("include {}.conf\n", depth + 1).repeat(2));
    }
    host.write("20.conf", "");
    assert_eq!(host.refusal("0.conf"), "16.conf:1: includes are nested more than 16 deep");
    assert!(host.refusal("5.conf").ends_with("more than 1024 files are included"));
}
