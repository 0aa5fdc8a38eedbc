//! The data commands, one table for each family.

mod strings;

use crate::command::{DataHandler, Family};

type Command = crate::command::Command<DataHandler>;

pub static FAMILIES: &[&Family<DataHandler>] = &[&strings::FAMILY];
