//! A machine that fails the server: `faults.c` stands between it and the C library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Server, eventually};

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    NoThreads,
    /// To any file but the console.
    StalledWrites,
    StalledSyncs,
    /// Syncing a directory gives `EINVAL`, as on some network and FUSE file systems.
    UnsyncableDirectories,
    /// Every thread seems to wait for its CPU, so connections keep moving between threads.
    CrowdedCpus,
}

/// The fault ends when this is dropped.
#[must_use]
pub struct Outage(PathBuf);

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/server/harness/faults.c");
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faults.so");
    // Another run of the tests may be using the library.
    let built = library.with_extension(std::process::id().to_string());
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]).arg(&built).arg(source).arg("-ldl");
    assert!(compiler.status().unwrap().success());
    fs::rename(built, &library).unwrap();
    library
});

/// The allocator would otherwise have a gigabyte in hand before any limit on address space is set.
fn variables() -> [(&'static str, &'static str); 2] {
    [("LD_PRELOAD", LIBRARY.to_str().unwrap()), ("MIMALLOC_ARENA_RESERVE", "32MiB")]
}

impl Server {
    /// A server that [`inflict`](Self::inflict) works on, until it is restarted.
    pub fn start_on_faulty_machine(flags: &str) -> Self {
        Self::start_with_variables(&variables(), flags)
    }

    pub fn restart_on_faulty_machine(&mut self, flags: &str) {
        self.restart_with_variables(&variables(), flags);
    }

    pub fn inflict(&self, fault: Fault) -> Outage {
        let marker = self.path(&fault.to_string());
        fs::write(&marker, "").unwrap();
        Outage(marker)
    }
}

impl Outage {
    #[track_caller]
    pub fn await_stall(&self) {
        eventually("a thread stalls", || self.0.metadata().unwrap().len() > 0);
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
