//! Shards as commands see them, with an injected clock and seed.

mod adaptive;
mod bitmaps;
mod budget;
mod cache;
mod eviction;
mod expiry;
mod footprint;
mod geo;
mod hyperloglog;
mod hashes;
mod keys;
mod lists;
mod model;
mod scan;
mod sort;
mod streams;
mod sets;
mod sort;
mod strings;
mod zsets;
