//! What `ps` shows of this process.
//!
//! The kernel reads a process's command line and environment from the process's own memory, where
//! they lie one after the other. So they are overwritten there, through `/proc/self/mem`.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::{env, io};

use crate::config::is_secret_variable;

/// Fields of `/proc/self/stat`, counted from the one after the program's name.
const THREADS_FIELD: usize = 17;
/// Three more bounds follow it.
const ARGUMENTS_START_FIELD: usize = 45;

/// Puts `title` in place of the command line, and blanks the variables that hold passwords. It fails
/// once another thread has started. Afterwards, `env::args` no longer gives the arguments.
pub fn set(title: &str) -> io::Result<()> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    if fields.clone().nth(THREADS_FIELD) != Some("1") {
        return Err(io::Error::other("the process has other threads"));
    }
    let bounds = fields.skip(ARGUMENTS_START_FIELD).take(4).flat_map(str::parse::<u64>);
    let [start, arguments_end, _, end] = Vec::from_iter(bounds)[..] else {
        return Err(io::Error::other("the system does not say where the command line is"));
    };
    let memory = File::options().read(true).write(true).open("/proc/self/mem")?;
    let mut area = vec![0; end.saturating_sub(start) as usize];
    memory.read_exact_at(&mut area, start)?;

    // Under valgrind or an emulator, the area is that program's.
    let own: Vec<u8> = env::args_os().flat_map(|arg| [arg.as_bytes(), b"\0"].concat()).collect();
    if !area.starts_with(&own) || start + own.len() as u64 != arguments_end {
        return Err(io::Error::other("the command line is another program's"));
    }
    let (arguments, variables) = area.split_at_mut(own.len());
    arguments.fill(0);
    variables.split_mut(|&byte| byte == 0).for_each(blank_if_secret);
    // A title that is longer than the command line goes on over the first variables.
    let len = title.len().min(area.len() - 1);
    area[..len].copy_from_slice(&title.as_bytes()[..len]);
    area[len] = 0;

    move_variables_to_the_heap();
    memory.write_all_at(&area, start)
}

fn blank_if_secret(variable: &mut [u8]) {
    let name_len = variable.iter().take_while(|&&byte| byte != b'=').count();
    let name = String::from_utf8_lossy(&variable[..name_len]);
    if is_secret_variable(&name) || name.contains("PASSWORD") || name.ends_with("_AUTH") {
        variable.fill(0);
    }
}

#[allow(unsafe_code)]
fn move_variables_to_the_heap() {
    for (name, value) in env::vars_os().filter(|(name, _)| !name.as_bytes().contains(&b'=')) {
        // SAFETY: `set` has seen only this thread, so nothing reads the environment meanwhile.
        unsafe { env::set_var(name, value) };
    }
}
