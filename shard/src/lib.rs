//! One shard.

mod settings;

pub use settings::{Lazyfree, Policy, Ranking, Settings, Victims};
