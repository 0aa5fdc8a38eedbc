//! `RESTORE` payloads. The input is a version byte and a body, which is given its checksum here.
#![no_main]

use slotcache_fuzz::cache::Cache;
use slotcache_fuzz::{assert_restorable, encoded::values};
use slotcache_shard::rdb::{Writer, payload};

/// Whatever was accepted must bear being read and changed.
const USES: &str = "\
    PFCOUNT k; PFADD k a b c; APPEND k a; \
    LRANGE k 0 -1; LINSERT k AFTER m1 a; LREM k -1 m2; RPOP k; \
    SMEMBERS k; SADD k 7 a; SPOP k; \
    HGETALL k; HTTL k FIELDS 1 m2; HSET k m2 a; HRANDFIELD k -3; \
    ZRANGE k 0 -1 WITHSCORES; GEOSEARCH k FROMLONLAT 0 0 BYRADIUS 9000 km; ZINCRBY k 1 m1; \
    ZPOPMIN k; XINFO STREAM k FULL; XREVRANGE k + -; XADD k * a b; XINFO GROUPS k; \
    XREADGROUP GROUP m1 m2 STREAMS k >; XREADGROUP GROUP m1 m1 STREAMS k 0; \
    XAUTOCLAIM k m1 m2 0 0; XPENDING k m1 - + 9; XINFO CONSUMERS k m1; XTRIM k MAXLEN 1; \
    XINFO STREAM k FULL";

libfuzzer_sys::fuzz_target!(
    init: slotcache_fuzz::sow("restore", values().map(|value| [&[14], &value[..]].concat())),
    |input: &[u8]| check(input)
);

fn check(input: &[u8]) {
    let Some((&version, bytes)) = input.split_first() else { return };
    let (mut cache, mut body) = (Cache::new(1), Writer::default());
    body.bytes(bytes);
    let payload = payload::seal(body, version.into());
    if cache.run(&[b"RESTORE", &b"k"[..], b"0", &payload]).as_str() == Some("OK") {
        assert_restorable(&mut cache, b"k");
        USES.split(';').for_each(|line| drop(cache.call(line)));
        assert_restorable(&mut cache, b"k");
        cache.advance(1 << 40);
        cache.settle();
    }
}
