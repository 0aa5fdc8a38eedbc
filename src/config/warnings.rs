//! What is worth knowing about a config that is valid.

use log::{info, warn};

use super::Config;
use super::kinds::MB;
use crate::base::human_bytes;

/// Code, stacks, buffers and holes in the slabs need about a tenth, and never less than this.
const MIN_HEADROOM_BYTES: u64 = 32 * MB;

impl Config {
    pub fn log_warnings(&self) {
        if !self.ignored().is_empty() {
            info!("ignoring directives that have no meaning here: {}", self.ignored().join(", "));
        }
        self.warnings().for_each(|warning| warn!("{warning}"));
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.headroom_warning().into_iter().chain(self.open_files_warning())
    }

    /// Says so if the kernel may kill the server before its shards are full.
    pub fn headroom_warning(&self) -> Option<String> {
        let limits = self.shard_settings().into_iter().filter_map(|shard| shard.maxmemory);
        let (wanted, available) = (limits.sum::<u64>(), self.system_memory());
        let safe = available.saturating_sub((available / 10).max(MIN_HEADROOM_BYTES));
        (wanted > safe).then(|| {
            let [wanted, available, safe] = [wanted, available, safe].map(human_bytes);
            format!(
                "maxmemory {wanted} leaves no headroom in the {available} that this process may \
                 use, so the kernel may kill it; keep maxmemory under {safe}"
            )
        })
    }
}
