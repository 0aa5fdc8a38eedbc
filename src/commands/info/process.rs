//! The sections about the process.

use std::env;
use std::path::Path;
use std::sync::LazyLock;

use super::Text;
use crate::base::{REDIS_VERSION, VERSION, systemd};
use crate::overview::Scope;

static OPERATING_SYSTEM: LazyLock<String> = LazyLock::new(|| {
    let system = rustix::system::uname();
    let words = [system.sysname(), system.release(), system.machine()];
    words.map(|word| word.to_string_lossy()).join(" ")
});
static EXECUTABLE: LazyLock<String> =
    LazyLock::new(|| printable(env::current_exe().ok().as_deref()));

pub fn server(scope @ Scope { overview, shard }: Scope, text: &mut Text) {
    text.field("redis_version", REDIS_VERSION);
    text.field("slotcache_version", VERSION);
    // As in a Redis that was not built from a checkout.
    text.field("redis_git_sha1", "00000000");
    text.field("redis_git_dirty", 0);
    text.field("redis_mode", overview.config.mode());
    text.field("os", &*OPERATING_SYSTEM);
    text.field("arch_bits", usize::BITS);
    text.field("monotonic_clock", "POSIX clock_gettime");
    text.field("multiplexing_api", "epoll");
    text.field("process_supervised", if systemd::is_listening() { "systemd" } else { "no" });
    text.field("process_id", std::process::id());
    text.field("run_id", &overview.run_id);
    let own_port = shard.and_then(|shard| overview.config.shard_port(shard));
    text.field("tcp_port", own_port.unwrap_or(overview.config.port));
    text.field("server_time_usec", overview.since_epoch.as_micros());
    text.field("uptime_in_seconds", overview.uptime.as_secs());
    text.field("uptime_in_days", overview.uptime.as_secs() / (24 * 60 * 60));
    let hz = scope.reports().map(|report| report.settings.hz).max().unwrap_or_default();
    text.field("hz", hz);
    text.field("configured_hz", hz);
    text.never("io_threads_active");
    text.field("executable", &*EXECUTABLE);
    text.field("config_file", printable(overview.config.file.as_deref()));
    if !overview.config.availability_zone.is_empty() {
        text.field("availability_zone", overview.config.availability_zone.escape_ascii());
    }
}

fn printable(path: Option<&Path>) -> String {
    path.map(crate::config::printable_path).unwrap_or_default()
}

pub fn cpu(Scope { overview, .. }: Scope, text: &mut Text) {
    text.field("used_cpu_sys", format_args!("{:.6}", overview.system_cpu.as_secs_f64()));
    text.field("used_cpu_user", format_args!("{:.6}", overview.user_cpu.as_secs_f64()));
    // It starts no processes.
    text.field("used_cpu_sys_children", "0.000000");
    text.field("used_cpu_user_children", "0.000000");
}

pub fn cluster(Scope { overview, .. }: Scope, text: &mut Text) {
    text.field("cluster_enabled", u8::from(overview.config.cluster_enabled));
}
