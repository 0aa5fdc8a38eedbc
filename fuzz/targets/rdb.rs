//! RDB files, from a disk or a master, into a shard. The input's first byte chooses the shard's
//! limit, policy and role.
#![no_main]

use slotcache::parsers::scan;
use slotcache_fuzz::cache::{Cache, KB};
use slotcache_fuzz::encoded;
use slotcache_shard::rdb::Writer;
use slotcache_shard::{Policy, Role};

libfuzzer_sys::fuzz_target!(
    init: slotcache_fuzz::sow("rdb", encoded::values().map(|value| seed(&value))),
    |input: &[u8]| check(input)
);

/// A file with one key, and a checksum of zero, which stands for none.
fn seed(value: &[u8]) -> Vec<u8> {
    const DEADLINE: &[u8] = b"\xfc\0\0\0\0\0\x02\0\0";
    let mut file = Writer::default();
    file.byte(0);
    file.header(true);
    file.aux("repl-offset", 7);
    file.library(b"code");
    file.select(1);
    file.sizes(1, 1);
    file.bytes(DEADLINE);
    file.byte(value[0]);
    file.string(b"k");
    file.bytes(&value[1..]);
    file.end();
    file.bytes(&[0; 8]);
    file.into_bytes()
}

fn check(input: &[u8]) {
    let Some((&choices, file)) = input.split_first() else { return };
    let (mut cache, choices) = (Cache::new(1), usize::from(choices));
    if choices >= 128 {
        cache.limit(12 * KB, Policy::ALL[choices / 2 % Policy::ALL.len()]);
    }
    let shard = &mut cache.shards[0];
    shard.set_role([Role::Master, Role::Replica][choices % 2]);
    let scanned = scan(
        file,
        cache.layout.databases(),
        |key| Ok(shard.load(key.db, key.item, key.version).map(drop)?),
        |_| Ok(()),
    );
    match scanned {
        Ok(contents) => assert!(contents.bytes <= file.len() as u64),
        Err(error) => assert!(!format!("{error:#}").contains('\n')),
    }
    shard.set_role(Role::Master);
    cache.settle();
    cache.advance(1 << 46);
    cache.settle();
}
