//! Values in the RDB encoding, each after the number of its form.

use proto::Value;
use slotcache_shard::rdb::Form;

use crate::cache::Cache;
use crate::{extremes, make_sample};

/// What `DUMP` writes, and the compact forms that only other servers write.
pub fn values() -> impl Iterator<Item = Vec<u8>> {
    const FOOTER_BYTES: usize = 10;
    const LISTPACK: &[u8] = b"\x10\x10\0\0\0\x03\0\x82m1\x03\x01\x01\xc1\x01\x02\xff";
    const PAIR: &[u8] = b"\x0d\x0d\0\0\0\x02\0\x82m1\x03\x01\x01\xff";
    const ZIPLIST: &[u8] = b"\x13\x13\0\0\0\x0e\0\0\0\x02\0\0\x02m1\x04\xc0\x01\x01\xff";
    let mut cache = Cache::new(1);
    let dumped = extremes::sample_keys().map(move |key| {
        make_sample(&mut cache, key);
        let Value::Bulk(payload) = cache.run(&["DUMP", key]) else { panic!("{key} is missing") };
        payload[..payload.len() - FOOTER_BYTES].to_vec()
    });
    let compact = [
        (Form::String, &b"\xc3\x05\x0a\0a\xe0\0\0"[..], &b""[..]),
        (Form::SetIntset, b"\x0c\x02\0\0\0\x02\0\0\0\x01\0\x02\0", b""),
        (Form::SetListpack, b"", LISTPACK),
        (Form::ListListpacks, b"\x02\x01\x01a\x02", LISTPACK),
        (Form::HashListpackWithDeadlines, b"\0\0\0\0\0\0\0\0", LISTPACK),
        (Form::HashListpack, b"", PAIR),
        (Form::ZsetListpack, b"", PAIR),
        (Form::ListZiplists, b"\x01", ZIPLIST),
        (Form::HashZiplist, b"", ZIPLIST),
        (Form::ZsetZiplist, b"", ZIPLIST),
    ];
    let compact = compact.map(|(form, head, rest)| [&[form as u8], head, rest].concat());
    dumped.filter(|value| value.len() < 1024).chain(compact)
}
