//! The data commands, one table for each family.

mod bitmaps;
mod databases;
mod geo;
mod hashes;
mod hyperloglog;
mod keys;
mod lists;
mod long_double;
mod members;
pub mod parse;
mod popping;
mod scratch;
mod sets;
mod sort;
mod streams;
mod strings;
mod zsets;

use crate::command::{DataHandler, Family};

type Command = crate::command::Command<DataHandler>;

pub static FAMILIES: &[&Family<DataHandler>] = &[
    &strings::FAMILY,
    &hashes::FAMILY,
    &lists::FAMILY,
    &sets::FAMILY,
    &zsets::FAMILY,
    &geo::FAMILY,
    &bitmaps::FAMILY,
    &hyperloglog::FAMILY,
    &streams::FAMILY,
    &keys::FAMILY,
    &sort::FAMILY,
    &databases::FAMILY,
];
