//! Reading one set.

use proto::{Args, Reply};

use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::members::{Picks, parse_scan, reply_scan};
use crate::types::View;
use crate::types::packed::Element;
use crate::types::set::Set;

/// An absent key is the empty set.
#[inline]
fn read<'a>(keys: &'a mut Keyspace, args: Args) -> Result<View<'a, Set>> {
    Ok(keys.read_as(&args[1])?.unwrap_or(View::EMPTY))
}

pub fn scard(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.integer(read(keys, args)?.len());
    Ok(())
}

pub fn sismember(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.flag(read(keys, args)?.contains(Element::Bytes(&args[2])));
    Ok(())
}

pub fn smismember(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let set = read(keys, args)?;
    out.array(args.len() - 2);
    args.iter_from(2).for_each(|member| out.flag(set.contains(Element::Bytes(member))));
    Ok(())
}

pub fn smembers(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    reply_all(read(keys, args)?, out);
    Ok(())
}

pub fn reply_all(set: View<Set>, out: &mut Reply) {
    out.set(set.len());
    set.iter().for_each(|member| member.reply(out));
}

pub fn srandmember(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    if args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    let picks = args.get(2).map(Picks::parse).transpose()?;
    let mut rng = keys.rng();
    let set = read(keys, args)?;
    match picks {
        None if set.is_empty() => out.null(),
        None => set.random(&mut rng).1.reply(out),
        Some(picks) => {
            out.array(picks.count(set.len())?);
            let random = set.picks(rng.clone());
            picks.reply((set.iter(), set.len()), random, rng, out, Element::reply);
        }
    }
    Ok(())
}

pub fn sscan(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let Some((set, scan, _)) = parse_scan(args, false, || keys.read_as::<Set>(&args[1]))? else {
        reply_scan(0, out, |_| 0);
        return Ok(());
    };
    let (members, cursor) = set.scan(scan.cursor, scan.count);
    reply_scan(cursor, out, |out| {
        let members = members.filter(|member| scan.matches(member.text(&mut itoa::Buffer::new())));
        members.map(|member| member.reply(out)).count()
    });
    Ok(())
}
