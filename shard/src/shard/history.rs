//! Keys that come with a history of use.

use super::Shard;
use crate::evict::History;
use crate::store::Located;

impl Shard {
    pub(crate) fn set_history(&mut self, db: usize, key: &[u8], history: History) {
        if let Some(Located { found, .. }) = self.target(db, key).existing {
            let database = self.databases.get_mut(db);
            database.set_usage(found, self.tracker.with_history(database.usage(found), history));
        }
    }
}
