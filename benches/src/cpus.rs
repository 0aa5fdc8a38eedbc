//! Where the server and the client run, and how much CPU time they use.

use std::time::Duration;

use anyhow::{Result, bail};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    /// The server has one CPU and the client the other.
    Apart,
    /// Both may run on either CPU.
    Shared,
    /// Both may run on every CPU that the benchmark is allowed, and have threads to use them.
    Everywhere,
}

#[derive(Clone, Copy)]
pub struct Cpus {
    /// What is measured on, unless a case runs everywhere.
    first_two: [usize; 2],
    allowed: CpuSet,
    pub count: usize,
}

impl Cpus {
    pub fn first_allowed() -> Result<Self> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        let mut cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
        let (Some(first), Some(second)) = (cpus.next(), cpus.next()) else {
            bail!("the benchmark needs two CPUs");
        };
        Ok(Self { first_two: [first, second], count: 2 + cpus.count(), allowed })
    }

    /// The threads of the load generator.
    pub fn generators(self, placement: Placement) -> usize {
        if placement == Placement::Everywhere { (self.count / 2).max(2) } else { 1 }
    }

    /// Moves this thread to the server's place, for a child process to inherit.
    pub fn move_to_server(self, placement: Placement) -> Result<()> {
        self.move_to(placement, 0)
    }

    pub fn move_to_client(self, placement: Placement) -> Result<()> {
        self.move_to(placement, 1)
    }

    fn move_to(self, placement: Placement, own: usize) -> Result<()> {
        let mut set = if placement == Placement::Everywhere { self.allowed } else { CpuSet::new() };
        set.set(self.first_two[own])?;
        if placement == Placement::Shared {
            set.set(self.first_two[1 - own])?;
        }
        Ok(sched_setaffinity(THIS_THREAD, &set)?)
    }
}

/// User and system time of all the threads of a process.
pub fn cpu_time(process_id: u32) -> Result<Duration> {
    Ok(clock_getcpuclockid(Pid::from_raw(process_id.try_into()?))?.now()?.into())
}
