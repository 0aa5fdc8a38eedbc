//! Pushing, popping and moving elements at the ends of lists.

use proto::{Args, Reply};

use crate::command::{Error, Result};
use crate::commands::parse::{Word, pop_count, timeout_seconds};
use crate::commands::popping::{self, Patience};
use crate::observe::Wait;
use crate::types::Kind;
use crate::types::list::{End, List};
use crate::{Draft, Keyspace, Nesting};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfAbsent {
    Create,
    Skip,
}

#[inline]
pub fn push(
    keys: &mut Keyspace,
    args: Args,
    out: &mut Reply,
    end: End,
    if_absent: IfAbsent,
) -> Result {
    keys.admit_growth(&args[1], args.iter_from(2).map(|element| element.len() + 2).sum())?;
    keys.edit::<List, _>(&args[1], |list| {
        if list.existed() || if_absent == IfAbsent::Create {
            args.iter_from(2).for_each(|element| push_one(list, end, element));
        }
        out.integer(list.view().len());
        Ok(())
    })
}

#[inline]
pub fn pop(keys: &mut Keyspace, args: Args, out: &mut Reply, end: End) -> Result {
    if args.len() > 3 {
        return Err(Error::arity(pop_event(end)));
    }
    let count = args.get(2).map(pop_count).transpose()?;
    keys.edit::<List, _>(&args[1], |list| {
        match (list.existed(), count) {
            (false, None) => out.null(),
            (false, Some(_)) => out.null_array(),
            (true, None) => pop_elements(list, end, 1, out),
            (true, Some(count)) => pop_array(list, end, count, out),
        }
        Ok(())
    })
}

pub fn blocking_pop(keys: &mut Keyspace, args: Args, out: &mut Reply, end: End) -> Result {
    popping::pop_one(keys, args, out, (pop_command(end), 1), |list, out| {
        pop_elements(list, end, 1, out)
    })
}

pub fn multi_pop(keys: &mut Keyspace, args: Args, out: &mut Reply, patience: Patience) -> Result {
    popping::pop_many(keys, args, out, patience, parse_end, pop_command, pop_array)
}

/// `LMOVE` and `BLMOVE`.
pub fn lmove(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let ends = (parse_end(&args[3])?, parse_end(&args[4])?);
    move_or_wait(keys, args, out, ends, args.get(5))?;
    keys.record_list(&[b"LMOVE"], args.iter_from(1).take(4));
    Ok(())
}

/// `RPOPLPUSH` and `BRPOPLPUSH`.
pub fn rpoplpush(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    move_or_wait(keys, args, out, (End::Right, End::Left), args.get(3))?;
    keys.record(&[b"RPOPLPUSH", &args[1], &args[2]]);
    Ok(())
}

fn move_or_wait(
    keys: &mut Keyspace,
    args: Args,
    out: &mut Reply,
    ends: (End, End),
    timeout: Option<&[u8]>,
) -> Result {
    let timeout = timeout.map(|arg| timeout_seconds(arg, keys.now())).transpose()?;
    match (move_element(keys, &args[1], &args[2], ends)?, timeout) {
        (Some(element), _) => out.bulk(element),
        // Inside a transaction or a script, it answers as the form that does not block.
        (None, Some(timeout)) if keys.caller.nesting == Nesting::None => {
            out.null_array();
            keys.wait(Wait::new(Kind::List, 1..2, timeout));
        }
        (None, _) => out.null(),
    }
    Ok(())
}

/// The element is pushed before it is popped, so a refusal changes nothing, and a list that is
/// its own destination is never empty in between.
fn move_element(
    keys: &mut Keyspace,
    source: &[u8],
    destination: &[u8],
    (from, to): (End, End),
) -> Result<Option<Vec<u8>>> {
    let element = keys.peek_as::<List>(source)?.and_then(|list| list.iter(from).next());
    let Some(element) = element.map(|element| element.to_vec()) else {
        return keys.refuse_if_full(destination).map(|()| None);
    };
    keys.admit_growth_from(source, destination, element.len())?;
    keys.edit(destination, |list| {
        push_one(list, to, &element);
        Ok(())
    })?;
    keys.edit(source, |list| {
        discard(list, from, 1);
        Ok(Some(element))
    })
}

#[inline]
fn push_one(list: &mut Draft<List>, end: End, element: &[u8]) {
    list.push(end, element);
    list.changed(if end == End::Left { "lpush" } else { "rpush" });
}

fn pop_array(list: &mut Draft<List>, end: End, count: usize, out: &mut Reply) {
    let count = count.min(list.view().len());
    out.array(count);
    if count > 0 {
        pop_elements(list, end, count, out);
    }
}

#[inline]
fn pop_elements(list: &mut Draft<List>, end: End, count: usize, out: &mut Reply) {
    list.view().iter(end).take(count).for_each(|element| element.reply(out));
    discard(list, end, count);
}

#[inline]
fn discard(list: &mut Draft<List>, end: End, count: usize) {
    list.discard(end, count);
    list.changed(pop_event(end));
}

fn pop_event(end: End) -> &'static str {
    if end == End::Left { "lpop" } else { "rpop" }
}

fn pop_command(end: End) -> &'static str {
    if end == End::Left { "LPOP" } else { "RPOP" }
}

fn parse_end(arg: &[u8]) -> Result<End> {
    match Word::new(arg).name() {
        b"left" => Ok(End::Left),
        b"right" => Ok(End::Right),
        _ => Err(Error::SYNTAX),
    }
}
