//! Append-only files and a master's stream, which must be cut at the same places however they
//! arrive, and manifests. The input's first byte chooses which. `commands` covers running them.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use slotcache::config::Config;
use slotcache::parsers::{Framer, Manifest, Source};
use slotcache_fuzz::{extremes, scratch};

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    fs::create_dir(scratch("appendonlydir")).unwrap();
    Config::load(&["--dir".into(), scratch("").into()]).unwrap()
});

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| check(input));

fn sow() {
    slotcache::install_commands();
    let mut log = b"\x01#TS:1800000000\r\n".to_vec();
    for line in ["SELECT 1", "MULTI", "SET a 1", "XGROUP DESTROY s g", "EXEC", "REPLCONF GETACK *"]
    {
        proto::write_request(&mut log, extremes::words_of(line));
    }
    let manifest = b"\0file a.rdb seq 1 type b\n# note\nfile \"b c\" seq 2 type i size 5\n";
    slotcache_fuzz::sow("aof", [&log[..], manifest]);
}

fn check(input: &[u8]) {
    match *input {
        [] => {}
        [0, ref manifest @ ..] => check_manifest(manifest),
        [choices, ref log @ ..] => {
            let source = if choices % 2 == 1 { Source::File } else { Source::Master };
            let block_bytes = 1 + usize::from(choices / 2);
            assert_eq!(frame(log, source, block_bytes), frame(log, source, usize::MAX));
            Framer::is_one_command(log);
        }
    }
}

/// How many bytes are whole commands and transactions, or where the damage is.
fn frame(log: &[u8], source: Source, block_bytes: usize) -> Result<u64, u64> {
    let mut framer = Framer::new(source, 0, 0, 16);
    for mut block in log.chunks(block_bytes) {
        while let Some(run) = framer.next(&mut block).map_err(|damage| damage.offset)? {
            assert!(run.end <= log.len() as u64 && run.db < 16);
        }
    }
    Ok(framer.whole_bytes())
}

fn check_manifest(text: &[u8]) {
    let config = &*CONFIG;
    fs::write(scratch("appendonlydir/appendonly.aof.manifest"), text).unwrap();
    let Ok(manifest) = Manifest::read(config) else { return };
    for part in &manifest.parts {
        assert_eq!(manifest.path(part).parent(), Some(&*manifest.directory));
        manifest.name_next(part.kind);
    }
}
