//! Reading and changing elements anywhere in a list.

use proto::{Args, Reply};

use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::{IndexRange, Options, Word, at_least, integer, negatable};
use crate::types::View;
use crate::types::list::{End, List};
use crate::types::packed::Element;

pub fn llen(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.integer(keys.read_as::<List>(&args[1])?.map_or(0, |list| list.len()));
    Ok(())
}

pub fn lindex(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let element = match keys.read_as::<List>(&args[1])? {
        Some(list) => index_in(&args[2], list.len())?.and_then(|index| list.iter_at(index).next()),
        None => None,
    };
    match element {
        Some(element) => element.reply(out),
        None => out.null(),
    }
    Ok(())
}

pub fn lrange(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let wanted = IndexRange::parse(&args[2], &args[3])?;
    let list = keys.read_as::<List>(&args[1])?.unwrap_or(View::EMPTY);
    let range = wanted.within(list.len());
    out.array(range.len());
    list.iter_at(range.start).take(range.len()).for_each(|element| element.reply(out));
    Ok(())
}

pub fn lpos(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (mut rank, mut count, mut max_len) = (1, None, 0);
    let mut options = Options::new(args, 3);
    while let Some(word) = options.word() {
        let value = options.value()?;
        match word.name() {
            b"rank" => rank = negatable(value)?,
            b"count" => count = Some(at_least(0, value, "ERR COUNT can't be negative")?),
            b"maxlen" => max_len = at_least(0, value, "ERR MAXLEN can't be negative")?,
            _ => return Err(Error::SYNTAX),
        }
        if rank == 0 {
            return Err(Error::fixed(
                "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second \
                 ... or use negative to start from the end of the list",
            ));
        }
    }

    let list = keys.read_as::<List>(&args[1])?.unwrap_or(View::EMPTY);
    let (from, wanted) = (end_by_sign(rank), Element::of(&args[2]));
    let compared = list.iter(from).take(zero_as_all(max_len)).enumerate();
    let mut found = compared
        .filter(|(_, element)| element.is(wanted))
        .map(|(passed, _)| if from == End::Left { passed } else { list.len() - 1 - passed })
        .skip(rank.unsigned_abs() as usize - 1);
    if let Some(count) = count {
        let found = found.take(zero_as_all(count));
        out.counted_array(|out| found.map(|index| out.integer(index)).count());
    } else if let Some(index) = found.next() {
        out.integer(index);
    } else {
        out.null();
    }
    Ok(())
}

pub fn lset(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    keys.admit_growth(&args[1], args[3].len())?;
    keys.edit::<List, _>(&args[1], |list| {
        if !list.existed() {
            return Err(Error::NO_SUCH_KEY);
        }
        let index = index_in(&args[2], list.view().len())?;
        list.replace(index.ok_or(Error::fixed("ERR index out of range"))?, &args[3]);
        list.changed("lset");
        out.ok();
        Ok(())
    })
}

pub fn linsert(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let offset = match Word::new(&args[2]).name() {
        b"before" => 0,
        b"after" => 1,
        _ => return Err(Error::SYNTAX),
    };
    let pivot = Element::of(&args[3]);
    keys.admit_growth(&args[1], args[4].len())?;
    keys.edit::<List, _>(&args[1], |list| {
        match list.view().iter(End::Left).position(|element| element.is(pivot)) {
            Some(index) => {
                list.insert(index + offset, &args[4]);
                list.changed("linsert");
                out.integer(list.view().len());
            }
            None => out.integer(if list.existed() { -1 } else { 0 }),
        }
        Ok(())
    })
}

pub fn lrem(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let count = negatable(&args[2])?;
    let limit = zero_as_all(count.unsigned_abs() as usize);
    keys.edit::<List, _>(&args[1], |list| {
        let removed = list.remove_equal(&args[3], end_by_sign(count), limit);
        if removed > 0 {
            list.changed("lrem");
        }
        out.integer(removed);
        Ok(())
    })
}

pub fn ltrim(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let wanted = IndexRange::parse(&args[2], &args[3])?;
    keys.edit::<List, _>(&args[1], |list| {
        if list.existed() {
            let len = list.view().len();
            let kept = wanted.within(len);
            list.discard(End::Right, len - kept.end);
            list.discard(End::Left, kept.start);
            list.changed("ltrim");
        }
        out.ok();
        Ok(())
    })
}

/// A negative index counts from the end.
fn index_in(arg: &[u8], len: usize) -> Result<Option<usize>> {
    let index = integer(arg)?;
    let index = if index < 0 { index + len as i64 } else { index };
    Ok(usize::try_from(index).ok().filter(|&index| index < len))
}

fn end_by_sign(number: i64) -> End {
    if number < 0 { End::Right } else { End::Left }
}

fn zero_as_all(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}
