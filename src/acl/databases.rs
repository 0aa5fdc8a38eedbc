//! The databases that a selector allows: Valkey's rules `db=`, `alldbs` and `resetdbs`.

use std::collections::BTreeSet;
use std::fmt;

use proto::{Args, parse_i64};
use shard::command::{Categories, DatabaseUse, KeyAccess};

use super::request::Denial;
use super::selector::SYNTAX;
use crate::catalog::CommandInfo;

#[derive(Clone, PartialEq)]
pub enum Databases {
    All,
    Only(BTreeSet<usize>),
}

impl Databases {
    /// From what follows `db=`.
    pub(super) fn listed(numbers: &[u8]) -> Result<Self, &'static str> {
        let number = |text: &str| {
            let number: i64 = text.parse().map_err(|_| SYNTAX)?;
            let number = i32::try_from(number).ok().and_then(|number| number.try_into().ok());
            number.ok_or("The provided database ID is out of range")
        };
        String::from_utf8_lossy(numbers)
            .split(',')
            .map(number)
            .collect::<Result<_, _>>()
            .map(Self::Only)
    }

    /// For a request on a connection that has selected `db`.
    pub(super) fn check<'a>(
        &self,
        command: &CommandInfo,
        args: Args<'a>,
        db: usize,
    ) -> Result<(), Denial<'a>> {
        let Self::Only(allowed) = self else { return Ok(()) };
        let has_keys =
            command.spec.keys.iter().any(|keys| !keys.access.contains(KeyAccess::NOT_KEY));
        let uses_selected = match command.spec.databases {
            DatabaseUse::All => return Err(Denial::Database(None)),
            DatabaseUse::Selected => {
                let about_data = Categories::KEYSPACE | Categories::READ | Categories::WRITE;
                has_keys || command.categories.intersects(about_data)
            }
            DatabaseUse::Named(is_database) => {
                // The command itself refuses what is not a database's number.
                let is_forbidden = |arg: &&[u8]| {
                    let number = parse_i64(arg).and_then(|number| number.try_into().ok());
                    number.is_some_and(|number| !allowed.contains(&number))
                };
                let indexes = (1..args.len()).filter(|&index| is_database(args, index));
                if let Some(number) = indexes.map(|index| args.at(index)).find(is_forbidden) {
                    return Err(Denial::Database(Some(number)));
                }
                has_keys
            }
        };
        if uses_selected && !allowed.contains(&db) { Err(Denial::Database(None)) } else { Ok(()) }
    }
}

impl fmt::Display for Databases {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("alldbs"),
            Self::Only(numbers) if numbers.is_empty() => f.write_str("resetdbs"),
            Self::Only(numbers) => {
                write!(f, "db={}", Vec::from_iter(numbers.iter().map(usize::to_string)).join(","))
            }
        }
    }
}
