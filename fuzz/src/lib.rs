//! What the fuzz targets share.

#[path = "../../shard/tests/shard/cache.rs"]
pub mod cache;
pub mod commands;
pub mod encoded;
#[path = "../../tests/server/harness/extremes.rs"]
pub mod extremes;
pub mod server;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use proto::Value;
use tempfile::TempDir;

use self::cache::Cache;

/// Adds inputs to a target's corpus. The fuzzer reads that only after the target's `init`.
pub fn sow(target: &str, seeds: impl IntoIterator<Item: AsRef<[u8]>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

/// A path in a directory of this process's own.
pub fn scratch(name: &str) -> PathBuf {
    static DIRECTORY: LazyLock<TempDir> =
        LazyLock::new(|| TempDir::with_prefix("slotcache-fuzz-").unwrap());
    DIRECTORY.path().join(name)
}

/// Makes one of the [`extremes::sample_keys`].
pub fn make_sample(cache: &mut Cache, key: &str) {
    extremes::making(key).iter().for_each(|request| drop(cache.run(request)));
}

/// Whatever a key has become, it must load again.
pub fn assert_restorable(cache: &mut Cache, key: &[u8]) {
    if let Value::Bulk(payload) = cache.run(&[b"DUMP", key]) {
        let reply = cache.run(&[b"RESTORE", key, b"0", &payload, b"REPLACE"]);
        assert_eq!(reply.as_str(), Some("OK"), "{reply:?} for {}", key.escape_ascii());
    }
}
