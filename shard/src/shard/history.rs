//! Keys that come with a history of use.

use super::Shard;
use crate::rdb::History;
use crate::store::Located;

impl Shard {
    /// For a key that has just been created.
    pub fn set_history(&mut self, db: usize, key: &[u8], history: impl Into<History>) {
        if let Some(Located { found, .. }) = self.target(db, key).existing {
            let database = self.databases.get_mut(db);
            let usage = self.tracker.with_history(database.usage(found), history.into());
            database.set_usage(found, usage);
        }
    }
}
