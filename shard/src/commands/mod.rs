//! The data commands, one table for each family.

mod databases;
mod keys;
mod long_double;
pub mod parse;
mod strings;

use crate::command::{DataHandler, Family};

type Command = crate::command::Command<DataHandler>;

pub static FAMILIES: &[&Family<DataHandler>] =
    &[&strings::FAMILY, &keys::FAMILY, &databases::FAMILY];
