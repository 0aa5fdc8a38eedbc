use super::*;

fn megabytes<const N: usize>(limits: [u64; N]) -> [Option<u64>; N] {
    limits.map(|limit| Some(limit * MB))
}

#[test]
fn shards_without_their_own_limit_split_the_rest_exactly() {
    assert_eq!(limits(&from_flags("--maxmemory 64mb")), megabytes([16; 4]));
    let config = from_flags("--shard.1.maxmemory 40mb --maxmemory 64mb --shard.2.maxmemory 0");
    assert_eq!(limits(&config), megabytes([8, 40, 8, 8]));
    assert_eq!(limits(&from_flags("--maxmemory 10")), [3, 3, 2, 2].map(Some));
    assert_eq!(limits(&from_flags("--maxmemory 1")), [1, 0, 0, 0].map(Some));
}

#[test]
fn without_a_total_it_reads_0_until_every_shard_has_a_limit() {
    let config = from_flags("--shards 2 --shard.0.maxmemory 8mb");
    assert_eq!((limits(&config), config.maxmemory()), (vec![Some(8 * MB), None], 0));
    let config = set(&config, "shard.1.maxmemory 2mb").unwrap();
    assert_eq!(config.maxmemory(), 10 * MB);
    assert_eq!(get(&config, "maxmemory"), ["maxmemory=10485760"]);
}

#[test]
fn limits_that_do_not_add_up_are_refused_with_the_arithmetic() {
    let own = "shard.0.maxmemory 40mb\nshard.1.maxmemory 30mb";
    for (shards, total, problem) in [
        (3, "64mb", "6mb more than"),
        (3, "70mb", "which leaves nothing for the other 1 out of"),
        (2, "80mb", "with no other shard to take the rest, 10mb less than"),
    ] {
        let reason = format!(
            "the shards' own limits do not add up: 40mb (shard 0) + 30mb (shard 1) = 70mb, \
             {problem} maxmemory {total}"
        );
        let file = format!("shards {shards}\n{own}\n");
        let at_start = file_refusal(format!("{file}maxmemory {total}"));
        assert_eq!(at_start, format!("a.conf:4: maxmemory: {reason}"));
        assert!(refusal(set(&from_file(file), &format!("maxmemory {total}"))).ends_with(&reason));
    }
    assert_eq!(
        file_refusal("shard.2.maxmemory 1mb\nshards 2"),
        "a.conf:1: shard.2.maxmemory: there is no shard 2: the shards are numbered 0 to 1"
    );
    let huge = (0..3).map(|shard| format!("shard.{shard}.maxmemory {} ", i64::MAX));
    let huge = huge.collect::<String>();
    for flags in ["", "--maxmemory 1mb"] {
        assert!(refusal(set(&from_flags(flags), &huge)).contains("add up to more than"));
    }
}

#[test]
fn at_run_time_the_total_follows_a_shard() {
    let config = set(&from_flags("--maxmemory 64mb"), "shard.1.maxmemory 100mb").unwrap();
    assert_eq!(limits(&config), megabytes([16, 100, 16, 16]));
    assert_eq!(config.maxmemory(), 148 * MB);
    for (arguments, expected) in [
        ("maxmemory 130mb", [10, 100, 10, 10]),
        ("shard.1.maxmemory 1mb shard.3.maxmemory 2mb", [16, 1, 16, 2]),
        ("shard.1.maxmemory 2mb maxmemory 8mb", [2; 4]),
        ("shard.1.maxmemory default", [37; 4]),
    ] {
        assert_eq!(limits(&set(&config, arguments).unwrap()), megabytes(expected), "{arguments}");
    }
    assert_eq!(limits(&set(&config, "maxmemory 0").unwrap()), [None, Some(100 * MB), None, None]);
}

#[test]
fn lifting_one_shards_limit_leaves_the_others_theirs() {
    let config = set(&from_flags("--shards 2 --maxmemory 64mb"), "shard.0.maxmemory 0").unwrap();
    assert_eq!((limits(&config), config.maxmemory()), (vec![None, Some(32 * MB)], 0));
}

#[test]
fn any_three_changes_keep_the_rules() {
    let values = ["0", "1", "1000", "4001"];
    let targets = [None, Some(0), Some(1), Some(2)];
    let changes: Vec<_> = targets.iter().flat_map(|t| values.map(|value| (*t, value))).collect();
    let mut configs = vec![from_flags("--shards 3")];
    for _ in 0..3 {
        let steps = configs.iter().flat_map(|config| changes.iter().map(move |c| (config, *c)));
        configs = steps.filter_map(|(config, (shard, value))| step(config, shard, value)).collect();
    }
    assert!(configs.len() > 1000);
}

/// Sets the total or one shard's limit and checks the outcome. Only a total may be refused.
fn step(before: &Config, shard: Option<usize>, value: &str) -> Option<Config> {
    let asked = value.parse().ok().filter(|bytes| *bytes > 0);
    let after = match shard {
        None => set(before, &format!("maxmemory {value}")).ok()?,
        Some(shard) => set(before, &format!("shard.{shard}.maxmemory {value}")).unwrap(),
    };
    assert_eq!(after.maxmemory(), limits(&after).into_iter().sum::<Option<u64>>().unwrap_or(0));
    if let Some(shard) = shard {
        let mut expected = limits(before);
        expected[shard] = asked;
        // A limit of no bytes may become one byte, the least that a config can state.
        let floor = |limits: Vec<Option<u64>>| limits.into_iter().map(|l| l.map(|l| l.max(1)));
        assert!(floor(limits(&after)).eq(floor(expected)));
    } else if let Some(total) = asked {
        assert_eq!(after.maxmemory(), total);
    }
    Some(after)
}

#[test]
fn clients_get_a_budget_of_their_own() {
    for (flags, budget) in [
        ("", Some(250 * MB)),
        ("--maxmemory 600mb", Some(100 * MB)),
        ("--maxmemory 2gb", Some(64 * MB)),
        ("--maxmemory-clients 0", None),
        ("--maxmemory-clients 5mb", Some(5 * MB)),
        ("--maxmemory-clients 1", Some(128 * 1024)),
        ("--maxmemory-clients 10%", None),
        ("--maxmemory-clients 10% --maxmemory 50%", Some(50 * MB)),
    ] {
        assert_eq!(from_flags(flags).client_memory_budget(), budget, "{flags}");
    }
}
