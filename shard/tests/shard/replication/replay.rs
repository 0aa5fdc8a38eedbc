//! Whoever replays a master's effects ends up with the master's data.

use slotcache_shard::Policy;
use slotcache_shard::command::Flags;

use super::contents::assert_same;
use super::workload::{Workload, follower};
use crate::cache::{COMMANDS, Cache, KB};

#[test]
fn the_workload_has_every_write_command() {
    let names = Workload::command_names();
    for command in COMMANDS.values().filter(|command| command.spec.flags.contains(Flags::WRITE)) {
        let name = command.spec.name.split('|').next().unwrap();
        assert!(names.iter().any(|known| known == name), "{name}");
    }
}

#[test]
fn a_replica_and_its_own_replica_end_up_like_the_master() {
    let (mut expired, mut expired_fields, mut evicted) = (0, 0, 0);
    for seed in 0..8 {
        let (mut workload, mut replica, mut second) =
            (Workload::new(seed), follower(seed), follower(seed + 4));
        for round in 0..30 {
            for _ in 0..50 {
                for effect in workload.step() {
                    replica.replay(&[effect]);
                    second.replay(&replica.take_effects());
                }
            }
            let (expected, context) = (workload.master.everything(), format!("{seed}/{round}"));
            assert_same(&replica.everything(), &expected, &context);
            if round % 10 == 9 {
                assert_same(&second.everything(), &expected, &context);
            }
        }
        replica.settle();
        assert_eq!(replica.stat(|stats| stats.expired_keys + stats.evicted_keys), 0);
        expired += workload.master.stat(|stats| stats.expired_keys);
        expired_fields += workload.master.stat(|stats| stats.expired_subkeys);
        evicted += workload.master.evicted();
    }
    assert!(expired.min(expired_fields).min(evicted) > 100, "{expired} {expired_fields} {evicted}");
}

/// These commands read before they make room, or make room after their change.
#[test]
fn a_command_may_evict_its_own_keys() {
    let long_name = "n".repeat(2000);
    let commands = [
        "BITOP OR c a b".into(),
        "PFMERGE c a b".into(),
        "PFADD a x y z".into(),
        "COPY a c".into(),
        "APPEND a x".into(),
        "EXPIRE b 100".into(),
        "MOVE a 1".into(),
        format!("RENAME a {long_name}"),
    ];
    for command in commands {
        let mut evictions = 0;
        for seed in 0..24 {
            let (mut master, mut replica) = (Cache::journalled(1, seed), follower(seed));
            let elements: Vec<_> = (0..400).map(|element| element.to_string()).collect();
            master.call(format!("PFADD a {}", elements.join(" ")));
            master.call("PFADD b other");
            master.set_many("filler", 1, 12 * KB, "");
            master.limit(master.used_memory(), Policy::AllkeysRandom);
            master.call(&command);
            evictions += master.evicted();
            replica.replay(&master.take_effects());
            assert_same(&replica.everything(), &master.everything(), &command);
        }
        assert!(evictions > 0, "{command}");
    }
}
