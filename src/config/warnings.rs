//! What is worth knowing about a config that is valid.

use log::{info, warn};

use super::Config;
use super::kinds::MB;
use super::values::words;
use crate::base::human_bytes;

/// Code, stacks, buffers and holes in the slabs need about a tenth, and never less than this.
const MIN_HEADROOM_BYTES: u64 = 32 * MB;
/// A limit up to this is more likely a number of megabytes that has lost its unit.
const MAX_UNITLESS: u64 = 65_536;

impl Config {
    pub fn log_warnings(&self) {
        if !self.ignored().is_empty() {
            info!("ignoring directives that have no meaning here: {}", self.ignored().join(", "));
        }
        self.warnings().for_each(|warning| warn!("{warning}"));
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let warnings = [
            self.headroom_warning(),
            self.missing_unit_warning(),
            self.open_files_warning(),
            self.unwritable_dir_warning(),
            self.unused_password_warning(),
            self.pattern_warning(),
        ];
        warnings.into_iter().flatten().chain(self.invocation.environment.warnings())
    }

    fn pattern_warning(&self) -> Option<String> {
        let is_pattern =
            |word: &[u8]| word.split_last().is_some_and(|(_, rest)| rest.contains(&b'*'));
        let has_pattern =
            |&shard: &usize| self.prefixes(shard).is_some_and(|all| words(all).any(is_pattern));
        let shard = (0..self.shards).find(has_pattern)?;
        Some(format!(
            "shard.{shard}.prefixes takes no patterns: a * before a word's end matches only a *"
        ))
    }

    fn missing_unit_warning(&self) -> Option<String> {
        let bytes = self.maxmemory();
        (1..=MAX_UNITLESS)
            .contains(&bytes)
            .then(|| format!("maxmemory is {bytes} bytes; was {bytes}mb meant?"))
    }

    fn unused_password_warning(&self) -> Option<String> {
        let (password, user) = (self.password(), self.users.default_user());
        (!password.is_empty() && user.is_enabled() && !user.accepts(password)).then(|| {
            "requirepass has no effect, since rules give the user 'default' another password".into()
        })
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
