//! What the pops from lists and from sorted sets share: trying several keys, and waiting for them.

use std::ops::Range;

use proto::{Args, Reply};

use super::parse::{Options, at_least, timeout_seconds};
use crate::command::{Error, KeyRun, KeySpec, Result};
use crate::keyspace::digits;
use crate::observe::Wait;
use crate::types::Collection;
use crate::{Draft, Keyspace};

const POPPED: &str = "RW access delete";
pub const ONE_KEY: &[KeySpec] = &[KeySpec::one(1, POPPED)];
pub const KEYS_THEN_TIMEOUT: &[KeySpec] =
    &[KeySpec::new(1, KeyRun::ToEnd { step: 1, trailing: 1 }, POPPED)];
pub const COUNTED_KEYS: &[KeySpec] = &[KeySpec::new(1, KeyRun::Counted { step: 1 }, POPPED)];
pub const TIMEOUT_THEN_COUNTED_KEYS: &[KeySpec] =
    &[KeySpec::new(2, KeyRun::Counted { step: 1 }, POPPED)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Immediate,
    Blocking,
}

/// Runs `key [key ...] timeout`. `pop` writes the `reply_len` items that follow the key, and
/// `effect` names the command that does the same to one key.
#[inline]
pub fn pop_one<T: Collection>(
    keys: &mut Keyspace,
    args: Args,
    out: &mut Reply,
    (effect, reply_len): (&str, usize),
    pop: impl Fn(&mut Draft<T>, &mut Reply),
) -> Result {
    let last = args.len() - 1;
    let timeout = timeout_seconds(&args[last], keys.now())?;
    match pop_first(keys, args, 1..last, out, reply_len, pop)? {
        Some(key) => keys.record(&[effect.as_bytes(), key]),
        None => keys.wait(Wait::new(T::KIND, 1..last, timeout)),
    }
    Ok(())
}

/// Runs `[timeout] numkeys key [key ...] end [COUNT count]`. `pop` writes the one item that
/// follows the key, and `effect` names the command that does the same to one key.
#[inline]
pub fn pop_many<T: Collection, End: Copy>(
    keys: &mut Keyspace,
    args: Args,
    out: &mut Reply,
    patience: Patience,
    parse_end: impl Fn(&[u8]) -> Result<End>,
    effect: impl Fn(End) -> &'static str,
    pop: impl Fn(&mut Draft<T>, End, usize, &mut Reply),
) -> Result {
    let first = if patience == Patience::Blocking { 3 } else { 2 };
    let key_count = at_least(1, &args[first - 1], "ERR numkeys should be greater than 0")?;
    let sources = first..first + key_count;
    let end = parse_end(args.get(sources.end).ok_or(Error::SYNTAX)?)?;
    let mut count = None;
    let mut options = Options::new(args, sources.end + 1);
    while let Some(word) = options.word() {
        if word.name() != b"count" || count.is_some() {
            return Err(Error::SYNTAX);
        }
        count = Some(at_least(1, options.value()?, "ERR count should be greater than 0")?);
    }
    let timeout = (patience == Patience::Blocking).then(|| timeout_seconds(&args[1], keys.now()));
    let timeout = timeout.transpose()?;

    let count = count.unwrap_or(1);
    let pop = |draft: &mut Draft<T>, out: &mut Reply| pop(draft, end, count, out);
    match (pop_first(keys, args, sources.clone(), out, 1, pop)?, timeout) {
        (Some(key), _) if keys.is_recording() => {
            keys.record(&[effect(end).as_bytes(), key, &digits(count)]);
        }
        (None, Some(timeout)) => keys.wait(Wait::new(T::KIND, sources, timeout)),
        _ => {}
    }
    Ok(())
}

/// Pops from the first of the keys that exists and returns it, or replies that none does.
#[inline]
fn pop_first<'a, T: Collection>(
    keys: &mut Keyspace,
    args: Args<'a>,
    sources: Range<usize>,
    out: &mut Reply,
    reply_len: usize,
    pop: impl Fn(&mut Draft<T>, &mut Reply),
) -> Result<Option<&'a [u8]>> {
    for key in sources.map(|index| args.at(index)) {
        let serve = |draft: &mut Draft<T>| {
            if draft.existed() {
                out.array(1 + reply_len);
                out.bulk(key);
                pop(draft, out);
            }
            Ok(draft.existed())
        };
        if keys.is_offered(key) && keys.edit(key, serve)? {
            return Ok(Some(key));
        }
    }
    out.null_array();
    Ok(None)
}
