//! Config files, `CONFIG SET` and `CONFIG REWRITE`. The input's first line is a change to make, and
//! the rest is the file.
#![no_main]

use std::fs;

use slotcache::config::Config;
use slotcache_fuzz::scratch;

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| check(input));

/// Each directive with its default, as a change and as a file.
fn sow() {
    slotcache::install_commands();
    let defaults = Config::load(&[]).unwrap().get(&[b"*"], None).into_iter();
    let lines = defaults.map(|(name, value)| format!("{name} {}\n", proto::words::quote(&value)));
    let written = [
        "shard.1.maxmemory 1mb\nshards 2\nmaxmemory 50%\nshard.0.maxmemory 4mb # note\r\n",
        "hz 5\nshards 2\nshard.0.slots 0-99 16000\nshard.1.slots 100-15999 16001-16383\n",
        "requirepass 'a b'\nshards 3\nshard.2.prefixes a: b:\nshard-base-port 7000\n",
        "timeout 1\nuser web on >pass ~a* %R~b &c +@read -get +config|get (+set ~d)\n",
        "maxmemory-clients 5%\ncluster-enabled yes\ninclude *.more\n",
    ];
    slotcache_fuzz::sow("config", lines.map(|line| line.repeat(2)).chain(written.map(Into::into)));
}

fn check(input: &[u8]) {
    // A slash, plain or escaped, or a parent could lead to files that are not the fuzzer's.
    let leaves = |pair: &[u8]| matches!(pair, b".." | [b'x', b'2']);
    if input.contains(&b'/') || input.windows(2).any(leaves) {
        return;
    }
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    let (change, text) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let args = [scratch("cache.conf").into()];
    let dir = format!("dir {}\n", scratch("").display());
    fs::write(&args[0], [dir.as_bytes(), text].concat()).unwrap();
    let config = match Config::load(&args) {
        Ok(config) => config,
        Err(error) => return drop(error.to_string()),
    };
    let words = proto::words::split(change).unwrap_or_default();
    let pairs: Vec<_> = words.chunks_exact(2).map(|pair| (&*pair[0], &*pair[1])).collect();
    let config = config.with(&pairs, None).unwrap_or(config);
    config.headroom_warning();
    config.rewrite().unwrap();
    assert_eq!(Config::load(&args).unwrap().get(&[b"*"], None), config.get(&[b"*"], None));
}
