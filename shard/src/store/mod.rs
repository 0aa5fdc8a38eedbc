//! How one database lays its keys out in memory.
//!
//! A key is one [record](record) in a size-class [slab](slab), found through a segmented
//! [table](table) of 32-bit handles. Values too large for a record live in the [heap](heap).
//! Nothing here knows about budgets, policies or commands.

mod arena;
mod database;
mod databases;
mod field_index;
mod heap;
mod record;
mod sightings;
mod slab;
mod summary;
mod table;

pub(crate) use database::{Census, Database, Found, Located, Run, compressible_bytes};
pub use database::{SlotDetail, SlotTotals};
pub(crate) use databases::{Databases, KeyName};
pub(crate) use record::Generation;
pub use record::{MAX_INLINE_VALUE_BYTES, Usage};
pub use sightings::PREFETCH_WINDOW;
pub(crate) use summary::Summary;
pub(crate) use table::{Hash, SEGMENT_BYTES, ScanCursor, TABLE_BYTES_PER_KEY};
