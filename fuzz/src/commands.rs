//! The data commands with extreme arguments, among changes of time, limit, policy, role and layout.
//! The input makes every choice.

use std::sync::LazyLock;

use proto::{Protocol, Value, parse_i64};
use slotcache_shard::command::Spec;
use slotcache_shard::observe::Class;
use slotcache_shard::{Policy, Role};

use crate::cache::{COMMANDS, Cache, KB, MB};
use crate::extremes::{self, Choose, Request, USAGES, Usage};
use crate::{assert_restorable, make_sample};

const MAX_STEPS: usize = 32;

static DATA_COMMANDS: LazyLock<Vec<(&Usage, Spec)>> = LazyLock::new(|| {
    let command = |usage: &'static Usage| {
        let name = usage.name.to_lowercase().replace(' ', "|");
        let find = |name: &str| COMMANDS.get(name.as_bytes());
        Some((usage, find(&name).or_else(|| find(name.split('|').next()?))?.spec))
    };
    let commands: Vec<_> = USAGES.iter().filter_map(command).collect();
    assert_eq!(commands.len(), COMMANDS.len());
    commands
});

/// Each command on each sample key.
pub fn seeds() -> impl Iterator<Item = Vec<u8>> {
    let keys = 0..extremes::sample_keys().count() as u8;
    let commands = 0..DATA_COMMANDS.len() as u8;
    let seed = |command, key| vec![0, 12, command, 4, key, 4, 0, 1, 4, 0, 1, 4, 0, 1];
    commands.flat_map(move |command| keys.clone().map(move |key| seed(command, key)))
}

/// The `unmade` sample keys are made when a command first names them.
pub fn check(mut cache: Cache, mut unmade: Vec<&str>, mut input: &[u8]) {
    cache.configure(|settings| {
        (settings.max_string_bytes, settings.possible_bytes) = (MB as u64, MB as u64);
        settings.notified = Class::all();
    });
    for _ in 0..MAX_STEPS {
        if input.is_empty() {
            break;
        }
        step(&mut cache, &mut unmade, &mut |bound| below(&mut input, bound));
    }
    cache.finish_move();
    cache.settle();
    cache.configure(|settings| (settings.maxmemory, settings.lends) = (None, false));
    cache.shards.iter_mut().for_each(|shard| shard.set_role(Role::Master));
    for key in cache.run(&["KEYS", "*"]).as_slice().unwrap() {
        let Value::Bulk(key) = key else { panic!("{key:?} is no key") };
        assert_restorable(&mut cache, key);
    }
    cache.settle();
}

fn step(cache: &mut Cache, unmade: &mut Vec<&str>, choose: Choose) {
    match choose(32) {
        0 => cache.advance([1, 1000, 100_000, 1 << 32, 1 << 41, -1000][choose(6)]),
        1 => cache.limit(choose(256) * KB, Policy::ALL[choose(Policy::ALL.len())]),
        2 => cache.settle(),
        3 => cache.out.set_protocol(Protocol::Resp3),
        4 => cache.caller.admitted ^= true,
        5 => cache.caller.db = choose(2),
        6 => {
            let entries = choose(4);
            cache.configure(|settings| settings.stream_node.entries = entries);
        }
        7 => {
            let role = [Role::Master, Role::Replica, Role::Replaying][choose(3)];
            cache.shards.iter_mut().for_each(|shard| shard.set_role(role));
        }
        8 => cache.pool(choose(256) * 16 * KB, Policy::ALL[choose(Policy::ALL.len())]),
        9 => cache.begin_move(1 + choose(3)),
        10 => _ = cache.move_some(),
        11 => cache.configure(|settings| settings.compresses ^= true),
        _ => {
            let (usage, spec) = &DATA_COMMANDS[choose(DATA_COMMANDS.len())];
            let request = usage.request(choose);
            // Making every sample for every input would take most of the time.
            for key in
                unmade.extract_if(.., |key| request.iter().any(|word| word == key.as_bytes()))
            {
                make_sample(cache, key);
            }
            if spec.accepts_arg_count(request.len()) && !asks_for_many_picks(spec, &request) {
                cache.run(&request);
            }
        }
    }
}

/// In a server, `maxmemory-clients` bounds such a reply.
fn asks_for_many_picks(spec: &Spec, request: &Request) -> bool {
    let count = request.get(2).and_then(|count| parse_i64(count));
    spec.name.contains("rand") && count.is_some_and(|count| (-(1 << 24)..-600).contains(&count))
}

/// Zero once the input has run out.
fn below(input: &mut &[u8], bound: usize) -> usize {
    let mut byte = || usize::from(input.split_off_first().copied().unwrap_or(0));
    (if bound > 256 { byte() << 8 | byte() } else { byte() }) % bound
}
