//! The built binary, over real sockets.

mod acl;
mod bad_input;
mod blocking;
mod budgets;
mod capacity;
mod client_limits;
mod cluster;
mod concurrency;
mod config;
mod connection;
mod diagnostics;
mod doctor;
mod expiry;
mod harness;
mod info;
mod introspection;
mod keyspace;
mod lifecycle;
mod metrics;
mod ports;
mod prefixes;
mod pubsub;
mod service;
mod tools;
mod transactions;
