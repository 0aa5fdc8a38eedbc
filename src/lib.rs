//! A sharded, multi-threaded cache server that drops in for Redis.

pub mod config;
