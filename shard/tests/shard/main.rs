//! Shards as commands see them, with an injected clock and seed.

mod adaptive;
mod budget;
mod cache;
mod eviction;
mod expiry;
mod footprint;
mod geo;
mod keys;
mod lists;
mod model;
mod scan;
mod sort;
mod strings;
mod zsets;
