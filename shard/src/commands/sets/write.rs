//! Adding and removing members.

use proto::{Args, Reply};

use super::read::reply_all;
use crate::command::{Error, Result};
use crate::commands::members::growth;
use crate::commands::parse::pop_count;
use crate::observe::Class;
use crate::types::Owned;
use crate::types::packed::Element;
use crate::types::set::Set;
use crate::{Keyspace, Removal};

pub fn sadd(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    keys.admit_growth(&args[1], growth(args.iter_from(2)))?;
    out.integer(change(keys, &args[1], args.iter_from(2), Owned::<Set>::insert, "sadd")?);
    Ok(())
}

pub fn srem(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.integer(change(keys, &args[1], args.iter_from(2), Owned::<Set>::remove, "srem")?);
    Ok(())
}

pub fn smove(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (from, to, member) = (&args[1], &args[2], &args[3]);
    let source = keys.peek_as::<Set>(from)?;
    let Some(is_there) = source.map(|set| set.contains(Element::of(member))) else {
        out.flag(false);
        return Ok(());
    };
    keys.peek_as::<Set>(to)?;
    if !is_there || from == to {
        out.flag(is_there);
        return Ok(());
    }
    let members = [member].into_iter();
    if keys.share_limit((keys.caller.db, from), to) {
        keys.refuse_if_crowded(to)?;
        keys.admit_move((keys.caller.db, from), to, 0)?;
    } else {
        keys.admit_growth_from(from, to, growth(members.clone()))?;
    }
    change(keys, from, members.clone(), Owned::<Set>::remove, "srem")?;
    change(keys, to, members, Owned::<Set>::insert, "sadd")?;
    out.flag(true);
    Ok(())
}

pub fn spop(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    if args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    let (key, count) = (&args[1], args.get(2).map(pop_count).transpose()?);
    if let Some(count) = count
        && let Some(set) = keys.peek_as::<Set>(key)?.filter(|set| set.len() <= count)
    {
        reply_all(set, out);
        keys.notify(Class::SET, "spop", key);
        keys.remove(key, Removal::Implicit);
        keys.record(&[b"DEL", key]);
        return Ok(());
    }
    let mut rng = keys.rng();
    let mut members = keys.is_recording().then(Vec::new);
    keys.edit::<Set, _>(key, |set| {
        let len = set.view().len();
        let popped = count.unwrap_or(1).min(len);
        match count {
            Some(_) => out.set(popped),
            None if len == 0 => out.null(),
            None => {}
        }
        for _ in 0..popped {
            let (number, member) = set.view().random(&mut rng);
            member.reply(out);
            if let Some(members) = &mut members {
                members.push(member.text(&mut itoa::Buffer::new()).to_vec());
            }
            set.remove_picked(number);
            set.changed("spop");
        }
        Ok(())
    })?;
    keys.record_in_parts(&[b"SREM", key], &members.unwrap_or_default());
    Ok(())
}

/// Counts the members that `apply` made a difference for.
#[inline]
fn change<'m>(
    keys: &mut Keyspace,
    key: &[u8],
    members: impl Iterator<Item = &'m [u8]>,
    apply: impl Fn(&mut Owned<Set>, Element) -> bool,
    event: &'static str,
) -> Result<usize> {
    keys.edit(key, |set| {
        let count = members.filter(|member| apply(set, Element::of(member))).count();
        if count > 0 {
            set.changed(event);
        }
        Ok(count)
    })
}
