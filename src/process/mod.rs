//! Start-up, and the threads that serve the process as a whole.

mod acceptor;
mod connection_balancer;
mod daemon;
mod metrics;
mod rate_meter;
mod reload;
mod shard_threads;
pub mod startup;
pub mod title;
mod watchdog;
