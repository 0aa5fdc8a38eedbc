//! The facts about the machine that settings depend on, read once at start-up.

use std::num::NonZero;
use std::path::PathBuf;
use std::{env, io, thread};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::cgroup;
use crate::base::descriptors;

#[derive(Clone)]
pub struct Machine {
    /// The least of the cgroup's limits and the RAM, in bytes.
    pub memory: u64,
    /// The CPUs that the process may use.
    pub cpus: usize,
    /// The files that it may have open.
    pub open_files: u64,
    pub working_dir: PathBuf,
}

impl Machine {
    /// Must run before any thread is pinned.
    pub fn detect() -> io::Result<Self> {
        let mut system = System::new().map_err(io::Error::other)?;
        system.refresh_memory();
        let ram = system.total_memory();
        let limits = [cgroup_limit(&mut system), cgroup::memory_high()];
        Ok(Self {
            memory: limits.into_iter().flatten().fold(ram, u64::min),
            cpus: thread::available_parallelism().map_or(1, NonZero::get),
            open_files: descriptors::raise_limit(),
            working_dir: env::current_dir()?,
        })
    }
}

pub fn default_shards(cpus: usize) -> usize {
    cpus.min(16)
}

/// The limit of this process's own cgroup, which under systemd is not the root one.
fn cgroup_limit(system: &mut System) -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let this_process = ProcessesToUpdate::Some(&[pid]);
    system.refresh_processes_specifics(this_process, false, ProcessRefreshKind::nothing());
    let limits = system.process(pid)?.cgroup_limits().or_else(|| system.cgroup_limits())?;
    Some(limits.total_memory)
}
