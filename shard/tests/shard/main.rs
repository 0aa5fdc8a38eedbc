//! Shards as commands see them, with an injected clock and seed.

mod adaptive;
mod bitmaps;
mod budget;
mod cache;
mod compression;
mod dump;
mod eviction;
mod expiry;
mod footprint;
mod forecast;
mod geo;
mod hashes;
mod hyperloglog;
mod keys;
mod lending;
mod limits;
mod lists;
mod members;
mod model;
mod replication;
mod scan;
mod sets;
mod sort;
mod streams;
mod strings;
mod zsets;
