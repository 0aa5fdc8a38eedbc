//! `daemonize`: going on in the background.
//!
//! The command returns only once the server listens, and fails if the server does, so a script
//! can connect on its next line and sees why when it cannot.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};

use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};

/// The process that was started, which waits until the server is up.
pub struct Parent(PipeWriter);

/// Returns in a child process alone. It must be called before any thread is started.
#[allow(unsafe_code)]
pub fn detach() -> io::Result<Parent> {
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the process has one thread, so the child inherits no lock that another holds.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        drop(writer);
        let is_up = reader.read_exact(&mut [0]).is_ok();
        if !is_up {
            // The child may not have said why yet.
            let _ = waitpid(child, None);
        }
        std::process::exit(if is_up { 0 } else { 1 });
    }
    setsid()?;
    Ok(Parent(writer))
}

impl Parent {
    /// Lets go of the standard streams, and has the parent end with success.
    pub fn release(mut self) -> io::Result<()> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        dup2_stdin(&null)?;
        dup2_stdout(&null)?;
        dup2_stderr(&null)?;
        // A parent that was killed meanwhile is no reason to stop.
        let _ = self.0.write_all(&[0]);
        Ok(())
    }
}
