use shard::Policy;

use super::*;
use crate::config::OutputLimit;

#[test]
fn get_takes_patterns_and_names_each_setting_once() {
    let config = from_flags("--shards 2 --maxmemory 2kb --shard.1.hz 50");
    assert_eq!(get(&config, "MAXMEMORY-P* maxmemory-policy"), ["maxmemory-policy=noeviction"]);
    assert_eq!(get(&config, "MaxMemory"), ["MaxMemory=2048"]);
    assert_eq!(get(&config, "shard.*.hz"), ["shard.0.hz=10", "shard.1.hz=50"]);
    assert_eq!(get(&config, "shard.0.maxmemory"), ["shard.0.maxmemory=1024"]);
    assert_eq!(get(&config, "*hz"), ["dynamic-hz=yes", "hz=10", "shard.1.hz=50"]);
    assert!(get(&config, "nothing shard.2.hz").is_empty());
}

#[test]
fn every_setting_takes_the_value_it_reads() {
    let config = from_flags("--maxmemory 64mb --shard.1.maxmemory 1mb");
    for (name, value) in config.get(&[b"*"], None) {
        match config.with(&[(name.as_bytes(), &value)], None) {
            Ok(after) => assert_eq!(get(&after, "* shard.*"), get(&config, "* shard.*"), "{name}"),
            Err(error) => assert!(error.to_string().contains(" - can't set "), "{error}"),
        }
    }
}

#[test]
fn set_refuses_with_the_texts_of_redis() {
    let config = from_flags("");
    for (arguments, name, reason) in [
        ("port 1", "port", "can't set immutable config"),
        ("dir /", "dir", "can't set protected config"),
        ("hz 1 HZ 2", "HZ", "duplicate parameter"),
        ("timeout 1 HZ x", "hz", "argument couldn't be parsed into an integer"),
        ("hz -1", "hz", "argument must be between 0 and 2147483647 inclusive"),
        ("maxclients 0", "maxclients", "argument must be between 1 and 4294967295 inclusive"),
        ("protected-mode 1", "protected-mode", "argument must be 'yes' or 'no'"),
        ("maxmemory x", "maxmemory", "argument must be a memory value"),
        ("maxmemory 101%", "maxmemory", "percentage argument must be less or equal to 100"),
        ("maxmemory-clients x", "maxmemory-clients", "argument must be a memory or percent value"),
        (
            "loglevel x",
            "loglevel",
            "argument(s) must be one of the following: debug, verbose, notice, warning, nothing",
        ),
        (
            "proto-max-bulk-len 1",
            "proto-max-bulk-len",
            "argument must be between 1048576 and 9223372036854775807 inclusive",
        ),
        ("shard.4.hz 1", "shard.4.hz", "there is no shard 4: the shards are numbered 0 to 3"),
        ("save '60 1 5'", "save", "Invalid save parameters"),
        ("dbfilename x.rdb", "dbfilename", "can't set protected config"),
    ] {
        let expected =
            format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}");
        assert_eq!(refusal(set(&config, arguments)), expected);
    }
    assert_eq!(
        refusal(set(&config, r#""a\r\nb" 1"#)),
        r"ERR Unknown option or number of arguments for CONFIG SET - 'a\r\nb'"
    );
}

#[test]
fn hz_is_clamped() {
    let config = set(&from_flags(""), "hz 0 shard.0.hz 9999").unwrap();
    assert_eq!(get(&config, "hz shard.0.hz"), ["hz=1", "shard.0.hz=500"]);
}

#[test]
fn output_limits_change_class_by_class() {
    let config = from_file("client-output-buffer-limit pubsub 1 2 3");
    let config = set(&config, "client-output-buffer-limit 'normal 1mb 1kb 5 SLAVE 0 0 0'").unwrap();
    assert_eq!(config.output_limits.normal, OutputLimit { hard: MB, soft: 1024, soft_seconds: 5 });
    assert_eq!(
        get(&config, "client-output-*"),
        ["client-output-buffer-limit=normal 1048576 1024 5 slave 0 0 0 pubsub 1 2 3"]
    );
    for value in ["normal 1", "master 1 1 1", "normal x 1 1", "normal 1 1 -1"] {
        let refusal = refusal(set(&config, &format!("client-output-buffer-limit '{value}'")));
        assert!(refusal.ends_with("in buffer limit configuration."), "{refusal}");
    }
}

#[test]
fn a_shard_keeps_its_own_setting_until_it_is_set_to_default() {
    use Policy::{AllkeysLfu, AllkeysLru, VolatileTtl};
    let policies = |config: &Config| -> Vec<_> {
        config.shard_settings().iter().map(|shard| shard.policy).collect()
    };
    let config =
        from_file("shard.1.maxmemory-policy volatile-ttl\nmaxmemory-policy allkeys-lru\nshards 2");
    assert_eq!(policies(&config), [AllkeysLru, VolatileTtl]);
    let config = set(&config, "maxmemory-policy allkeys-lfu").unwrap();
    assert_eq!(policies(&config), [AllkeysLfu, VolatileTtl]);
    let config = set(&config, "shard.1.maxmemory-policy default").unwrap();
    assert_eq!(policies(&config), [AllkeysLfu, AllkeysLfu]);
}
