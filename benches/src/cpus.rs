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
}

/// The two CPUs that everything is measured on.
#[derive(Clone, Copy)]
pub struct Cpus([usize; 2]);

impl Cpus {
    pub fn first_allowed() -> Result<Self> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        let mut cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
        let (Some(first), Some(second)) = (cpus.next(), cpus.next()) else {
            bail!("the benchmark needs two CPUs");
        };
        Ok(Self([first, second]))
    }

    /// Moves this thread to the server's place, for a child process to inherit.
    pub fn move_to_server(self, placement: Placement) -> Result<()> {
        self.move_to(placement, 0)
    }

    pub fn move_to_client(self, placement: Placement) -> Result<()> {
        self.move_to(placement, 1)
    }

    fn move_to(self, placement: Placement, own: usize) -> Result<()> {
        let mut set = CpuSet::new();
        set.set(self.0[own])?;
        if placement == Placement::Shared {
            set.set(self.0[1 - own])?;
        }
        Ok(sched_setaffinity(THIS_THREAD, &set)?)
    }
}

/// User and system time of all the threads of a process.
pub fn cpu_time(process_id: u32) -> Result<Duration> {
    Ok(clock_getcpuclockid(Pid::from_raw(process_id.try_into()?))?.now()?.into())
}
