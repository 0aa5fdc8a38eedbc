//! The soft memory limit of a cgroup, which the system's own report of its limits leaves out.

use std::fs;
use std::path::Path;

/// The lowest `memory.high` of this process's cgroup and those above it. Past that the kernel
/// throttles the process to a crawl, so to a cache it is as firm a limit as `memory.max`.
pub fn memory_high() -> Option<u64> {
    lowest_high(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?)
}

/// A container may see only its own cgroup, as the root, whatever path `membership` gives.
fn lowest_high(root: &Path, membership: &str) -> Option<u64> {
    let own = Path::new(membership.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let limit =
        |group| fs::read_to_string(root.join(group).join("memory.high")).ok()?.trim().parse().ok();
    own.ancestors().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_counts() {
        let root = tempfile::tempdir().unwrap();
        let high = |membership| lowest_high(root.path(), membership);
        let limit = |group: &str, text: &str| {
            fs::create_dir_all(root.path().join(group)).unwrap();
            fs::write(root.path().join(group).join("memory.high"), text).unwrap();
        };
        limit("slice/unit", "max\n");
        limit("other", "1\n");
        assert_eq!(high("0::/slice/unit\n"), None);
        limit("slice", "3000\n");
        assert_eq!(high("4:memory:/other\n0::/slice/unit\n"), Some(3000));
        limit("slice/unit", "2000\n");
        assert_eq!(high("0::/slice/unit\n"), Some(2000));
        limit("", "5000\n");
        assert_eq!([high("0::/\n"), high("0::/on/the/host\n")], [Some(5000); 2]);
        assert_eq!(high("4:memory:/other\n"), None);
    }
}
