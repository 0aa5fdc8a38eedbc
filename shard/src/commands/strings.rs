use proto::{Args, Reply};

use super::Command;
use crate::command::{Categories, DataHandler, Family, KeySpec, Result};
use crate::{Deadline, Keyspace, Stored};

pub static FAMILY: Family<DataHandler> = Family {
    group: "string",
    categories: Categories::STRING,
    commands: &[
        Command::new("get", 2, get)
            .flags("readonly fast")
            .keys(&[KeySpec::one(1, "RO access")])
            .doc("key", "Returns a key's string."),
        Command::new("set", 3, set)
            .flags("write denyoom")
            .keys(&[KeySpec::one(1, "RW access update variable_flags")])
            .doc("key value", "Stores a string under a key."),
    ],
};

fn get(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    match keys.read_string(&args[1])? {
        Some(text) => text.reply(out),
        None => out.null(),
    }
    Ok(())
}

fn set(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    keys.admit(&args[1], args[2].len())?;
    keys.set(&args[1], Stored::argument(args, 2), Deadline::Clear);
    out.ok();
    Ok(())
}
