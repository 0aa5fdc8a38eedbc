//! Finding keys without knowing their names.

use proto::{Args, Reply, glob};

use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::Scan;

pub fn keys(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.counted_array(|out| {
        let mut count = 0;
        keys.scan(0, usize::MAX, |entry| {
            if glob::matches(&args[1], entry.key) {
                out.bulk(entry.key);
                count += 1;
            }
        });
        count
    });
    Ok(())
}

pub fn scan(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let mut wanted_type = None;
    let scan = Scan::parse(args, 1, |name, options| match name {
        b"type" => options.value().map(|name| wanted_type = Some(name)),
        b"novalues" => Err(Scan::NOVALUES),
        _ => Err(Error::SYNTAX),
    })?;
    let mut found = Vec::new();
    let cursor = keys.scan(scan.cursor, scan.count, |entry| {
        let type_name = || entry.value.type_name().as_bytes();
        if wanted_type.is_none_or(|wanted| wanted.eq_ignore_ascii_case(type_name()))
            && scan.matches(entry.key)
        {
            found.push(entry.key);
        }
    });
    out.array(2);
    out.bulk(itoa::Buffer::new().format(cursor));
    out.array(found.len());
    found.iter().for_each(|key| out.bulk(key));
    Ok(())
}

pub fn randomkey(keys: &mut Keyspace, _: Args, out: &mut Reply) -> Result {
    match keys.random_key() {
        Some(key) => out.bulk(key),
        None => out.null(),
    }
    Ok(())
}
