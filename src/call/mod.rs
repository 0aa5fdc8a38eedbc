//! What a server command works on, and who may run what.

mod caching;
mod certificate;
mod context;
mod describe;
mod guard;
mod handshake;
mod loan;
pub mod permit;
mod routing;
mod session;
mod subscriptions;
mod transaction;

pub use self::caching::{Caching, redirect_id};
pub use self::certificate::log_in_by_certificate;
pub use self::context::{Call, Run, install_handlers, visible_shards};
pub use self::describe::{describe, with_port};
pub use self::guard::{Guard, Meter, keys_of, shard_of_node};
pub use self::handshake::{Handshake, Request};
pub use self::loan::Loan;
pub use self::routing::{check_transaction, confining_shard};
pub use self::session::{Asking, ReplyMode, Session};
pub use self::transaction::{Transaction, aborted_by};
