use super::*;

fn slots(config: &Config) -> Vec<String> {
    let layout = config.layout();
    layout.slot_ranges().map(|(range, shard)| format!("{range:?} on {shard}")).collect()
}

#[test]
fn slots_are_split_as_redis_cli_splits_them_among_the_unreserved_shards() {
    let thirds = ["0..=5460 on 0", "5461..=10922 on 1", "10923..=16383 on 2"];
    assert_eq!(slots(&from_flags("--shards 3")), thirds);
    assert_eq!(slots(&from_flags("--shard.3.prefixes a")), thirds);
    let reserved = from_flags("--shards 3 --shard.0.prefixes a");
    assert_eq!(slots(&reserved), ["0..=8191 on 1", "8192..=16383 on 2"]);
}

#[test]
fn a_star_ends_a_prefix_or_is_warned_of() {
    let warns = |config: &Config| config.warnings().any(|it| it.contains("takes no patterns"));
    let config = from_file("shards 2\nshard.1.prefixes session:*");
    assert_eq!((config.layout().shard_of(0, b"session:1"), warns(&config)), (1, false));
    assert!(warns(&from_file("shards 2\nshard.1.prefixes *:session")));
}

#[test]
fn slots_may_be_named() {
    let config = from_file("shards 2\nshard.0.slots 0-6 8-16383\nshard.1.slots \" 7 \"");
    assert_eq!(slots(&config), ["0..=6 on 0", "7..=7 on 1", "8..=16383 on 0"]);
    assert_eq!(get(&config, "*.slots"), ["shard.0.slots=0-6 8-16383", "shard.1.slots=7"]);
    assert!(refusal(set(&config, "shard.1.slots 8")).contains("slot 8 is given to shard 0 and"));
}

#[test]
fn a_topology_that_cannot_work_is_refused_with_the_reason() {
    for (flags, reason) in [
        ("--shard.0.slots 0-9 --shard.1.slots 20-16383", "slots 10 to 19 are given to no shard"),
        ("--shard.0.slots 0-9 --shard.1.slots 9-16383", "slot 9 is given to shard 0 and again"),
        ("--shard.0.slots 0-16383", "shard 1 has no slots"),
        ("--shard.0.slots 0-16384", "must be slots from 0 to 16383"),
        ("--shard.0.slots 9-1", "must be slots"),
        ("--shard.2.prefixes a", "there is no shard 2"),
        ("--shard.0.prefixes a --shard.1.prefixes b", "none is left for the other keys"),
        ("--shard.0.prefixes a --shard.0.slots 1", "reserved by prefixes takes no slots"),
        ("--shard.0.prefixes a --shard.0.databases 1", "reserved by prefixes takes no databases"),
        ("--shard.0.prefixes *", "would reserve every key"),
        ("--shard.0.databases 16", "there is no database 16"),
        ("--shard.0.databases one", "must be numbers of databases"),
        ("--shard.0.prefixes a --cluster-enabled yes", "use hash tags and shard.N.slots"),
        ("--shard.0.prefixs a", "did you mean 'shard.0.prefixes'?"),
        ("--shard-base-port 65535", "2 shards would need ports up to 65536"),
        ("--shard-base-port 6378", "shard 1 would get 6379, which is 'port'"),
        ("--cluster-enabled yes --port 0", "needs a TCP port"),
        ("--cluster-enabled yes --port 65535", "would need ports up to 65536"),
        ("--cluster-enabled yes --cluster-announce-port 65535", "would need ports up to 65536"),
        ("--cluster-enabled yes --shard-base-port 7000", "ports start at 'port'"),
        ("--cluster-announce-ip 'a b'", "must be an IP address or a host name"),
        ("--unixsocketperm 778", "in octal"),
    ] {
        let refusal = Host::new().refusal(&format!("--shards 2 {flags}"));
        assert!(refusal.contains(reason), "{flags}: {refusal}");
    }
}

#[test]
fn prefixes_survive_a_rewrite() {
    let host = Host::new();
    host.write("a.conf", "shard.0.prefixes old:\n");
    let flags = "a.conf --shard.0.prefixes '' --shard.1.prefixes 'a: #b default'";
    host.start(flags).unwrap().rewrite().unwrap();
    let reloaded = host.start("a.conf").unwrap();
    assert_eq!(get(&reloaded, "*.prefixes"), ["shard.1.prefixes=a: #b default"]);
}
