use std::process::ExitCode;

use slotcache::allocator::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

#[used]
#[allow(unsafe_code, reason = "it needs nothing of Rust's runtime, which allocates before `main`")]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = slotcache::address_space::economize;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    match slotcache::cli::run(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("slotcache: {error:#}");
            ExitCode::FAILURE
        }
    }
}
