//! What to tell someone who has named a directive that does not exist.

use shard::MAX_SHARDS;

use super::Key;

/// What other servers call a setting, or people guess, and its name here.
const SYNONYMS: &[(&str, &str)] = &[
    ("threads thread workers cores cpus proactor-threads server-threads", "shards"),
    ("password pass auth", "requirepass"),
    ("password-file", "requirepass-file"),
    ("host address listen ip", "bind"),
    ("memory mem memory-limit", "maxmemory"),
    ("policy eviction eviction-policy", "maxmemory-policy"),
    ("connections max-connections conn-limit", "maxclients"),
    ("socket", "unixsocket"),
    ("data data-dir datadir directory", "dir"),
    ("cluster cluster-mode", "cluster-enabled"),
    ("master primary replica slave", "replicaof"),
    ("daemon", "daemonize"),
    ("aof", "appendonly"),
    ("tls ssl", "tls-port"),
    ("verbose debug", "loglevel"),
    ("log", "logfile"),
    ("metrics prometheus", "metrics-port"),
];

/// Names that stand for something other than a directive.
const EXPLAINED: &[(&str, &str)] = &[
    (
        "sentinel",
        "slotcache is not a Sentinel, but redis-sentinel and valkey-sentinel can watch it",
    ),
    ("config conf config-file", "give the file as the first argument, as in 'slotcache FILE'"),
    ("help version", "it must be the first argument"),
    ("check check-config test-config", "run 'slotcache check-config FILE'"),
    ("test-memory check-system", "slotcache does not test the machine"),
];

/// For a name in lower case that [`Key::find`] does not know.
pub fn about(typo: &str) -> String {
    let unsharded = typo.strip_prefix("shard.").and_then(|rest| rest.split_once('.'));
    match (look_up(EXPLAINED, typo), unsharded, meant(typo)) {
        (Some(explanation), ..) => explanation.to_owned(),
        (_, Some((_, name)), _)
            if Key::find(name.as_bytes()).is_some_and(|key| key.for_shard(0).is_none()) =>
        {
            format!("'{name}' has no per-shard form")
        }
        (.., Some(name)) => format!("did you mean '{name}'?"),
        (.., None) => "'slotcache --help' lists them all".to_owned(),
    }
}

/// The directive that was probably meant, if one is near enough.
pub fn meant(typo: &str) -> Option<String> {
    let typo = typo.replace('_', "-");
    if let Some(name) = look_up(SYNONYMS, &typo) {
        return Some(name.to_owned());
    }
    let digits = |part: &str| part.parse::<usize>().ok();
    let shard = typo.split(['.', '-']).find_map(digits).unwrap_or(0).min(MAX_SHARDS - 1);
    let keys = Key::global().chain(Key::per_shard(shard..shard + 1));
    // Of equally near names the first wins, so directives with an effect beat ignored ones.
    let names = keys.flat_map(Key::names).chain(["include", "user"].map(String::from));
    let distance = |name: &String| strsim::osa_distance(&typo, name);
    names.min_by_key(distance).filter(|name| distance(name) <= typo.len().div_ceil(4))
}

fn look_up(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|row| row.1)
}
