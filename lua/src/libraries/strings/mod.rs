//! The functions of `string` whose own versions can run for ever, or for long without making
//! anything, with no way to kill the script.

mod matcher;
mod pattern;

use std::ops::Range;

use self::matcher::{Captured, Matcher};
use self::pattern::ESCAPE;
use super::bad_argument;
use crate::sandbox::push_indexer;
use crate::vm::{Native, Outcome, Raise, Slot, Stack, Value};

const TEXT: Slot = 1;
const PATTERN: Slot = 2;
const REPLACEMENT: Slot = 3;

pub const NATIVES: &[(&str, Native)] = &[
    ("find", find),
    ("match", first_match),
    ("gmatch", gmatch),
    ("gfind", gmatch),
    ("gsub", gsub),
    ("rep", rep),
];

fn find(stack: &mut Stack) -> Outcome {
    let (text, pattern) = (stack.text(TEXT)?, stack.text(PATTERN)?);
    let from = start_offset(stack, text)?;
    let is_plain = !matches!(stack.argument(4), Value::Nil | Value::Boolean(false))
        || !before_nul(pattern).iter().any(|byte| b"^$*+?.([%-".contains(byte));
    let mut matcher = (!is_plain).then(|| Matcher::new(stack, text, pattern, true)).transpose()?;
    let found = match &mut matcher {
        Some(matcher) => matcher.search(stack, from)?,
        None => memchr::memmem::find(&text[from..], pattern)
            .map(|skipped| from + skipped..from + skipped + pattern.len()),
    };
    let Some(found) = found else {
        stack.push_nil();
        return Ok(());
    };
    stack.push_number((found.start + 1) as f64);
    stack.push_number(found.end as f64);
    matcher.map_or(Ok(()), |matcher| push_captures(stack, &matcher, &found, 0))
}

fn first_match(stack: &mut Stack) -> Outcome {
    let (text, pattern) = (stack.text(TEXT)?, stack.text(PATTERN)?);
    let from = start_offset(stack, text)?;
    let mut matcher = Matcher::new(stack, text, pattern, true)?;
    match matcher.search(stack, from)? {
        Some(found) => push_captures(stack, &matcher, &found, 1)?,
        None => stack.push_nil(),
    }
    Ok(())
}

fn gmatch(stack: &mut Stack) -> Outcome {
    for slot in [TEXT, PATTERN] {
        stack.text(slot)?;
        stack.push_copy(slot);
    }
    stack.push_table(1, 0);
    stack.bind_native(next_match, 3);
    Ok(())
}

/// The iterator of `gmatch`. Its third argument is a table that holds the offset to resume at.
fn next_match(stack: &mut Stack) -> Outcome {
    const PROGRESS: Slot = 3;
    let (text, pattern) = (stack.text(TEXT)?, stack.text(PATTERN)?);
    let from = stack.push_element(PROGRESS, 1);
    let from = stack.number(from).unwrap_or(0.0) as usize;
    stack.pop();
    let mut matcher = Matcher::new(stack, text, pattern, false)?;
    let Some(found) = matcher.search(stack, from)? else { return Ok(()) };
    stack.push_number(resumption(&found) as f64);
    stack.set_element(PROGRESS, 1);
    push_captures(stack, &matcher, &found, 1)
}

fn gsub(stack: &mut Stack) -> Outcome {
    let (text, pattern) = (stack.text(TEXT)?, stack.text(PATTERN)?);
    let (most, template) = (stack.integer_or(4, i64::MAX)?, stack.text_argument(REPLACEMENT));
    if template.is_none() && !matches!(stack.argument(REPLACEMENT), Value::Function | Value::Table)
    {
        return Err(bad_argument(REPLACEMENT, "string/function/table expected"));
    }
    let mut matcher = Matcher::new(stack, text, pattern, true)?;
    let most = if matcher.is_anchored { most.min(1) } else { most };
    let (mut out, mut copied, mut from, mut count) = (Vec::with_capacity(text.len()), 0, 0, 0);
    while count < most
        && let Some(found) = matcher.search(stack, from)?
    {
        out.extend_from_slice(&text[copied..found.start]);
        match template {
            Some(template) => fill_in(stack, template, &matcher, &found, &mut out)?,
            None => ask_for_replacement(stack, &matcher, &found, &mut out)?,
        }
        stack.check_size(out.len())?;
        matcher.spend(stack, 1 + template.map_or(0, <[u8]>::len))?;
        (copied, from, count) = (found.end, resumption(&found), count + 1);
    }
    out.extend_from_slice(&text[copied..]);
    stack.push_string(out);
    stack.push_number(count as f64);
    Ok(())
}

/// Writes `template` with the captures in place of `%0` to `%9`.
fn fill_in(
    stack: &mut Stack,
    mut template: &[u8],
    matcher: &Matcher,
    found: &Range<usize>,
    out: &mut Vec<u8>,
) -> Outcome {
    while let Some(&byte) = template.split_off_first() {
        if byte != ESCAPE {
            out.push(byte);
            continue;
        }
        match *template.split_off_first().unwrap_or(&0) {
            b'0' => out.extend_from_slice(&stack.text(TEXT)?[found.clone()]),
            digit @ b'1'..=b'9' => match matcher.capture((digit - b'1').into(), found)? {
                Captured::Text(text) => out.extend_from_slice(text),
                Captured::Position(position) => out.extend(position.to_string().bytes()),
            },
            other => out.push(other),
        }
        stack.check_size(out.len())?;
    }
    Ok(())
}

/// Writes the replacement that the function or table given to `gsub` yields for a match.
fn ask_for_replacement(
    stack: &mut Stack,
    matcher: &Matcher,
    found: &Range<usize>,
    out: &mut Vec<u8>,
) -> Outcome {
    let answer = stack.top() + 1;
    if stack.argument(REPLACEMENT) == Value::Table {
        push_indexer(stack);
        stack.push_copy(REPLACEMENT);
        push_capture(stack, matcher.capture(0, found)?)?;
    } else {
        stack.push_copy(REPLACEMENT);
        push_captures(stack, matcher, found, 1)?;
    }
    if !stack.try_call(answer, true) {
        return Err(Raise::Caught);
    }
    stack.spell_number(answer);
    match stack.get(answer) {
        Value::String(text) => out.extend_from_slice(text),
        Value::Nil | Value::Boolean(false) => {
            out.extend_from_slice(&stack.text(TEXT)?[found.clone()]);
        }
        _ => {
            let kind = stack.type_name(answer);
            return Err(Raise::message(format!("invalid replacement value (a {kind})")));
        }
    }
    stack.pop();
    Ok(())
}

fn rep(stack: &mut Stack) -> Outcome {
    let (text, count) = (stack.text(TEXT)?, stack.integer(2)?.max(0) as usize);
    stack.check_size(text.len().saturating_mul(count))?;
    stack.push_string(if text.is_empty() { Vec::new() } else { text.repeat(count) });
    Ok(())
}

/// Where a search starts: the third argument, counted from 1, or from the end if it is negative.
fn start_offset(stack: &Stack, text: &[u8]) -> Outcome<usize> {
    let (index, len) = (stack.integer_or(3, 1)?, text.len() as i64);
    Ok(if index < 0 { index + len } else { index - 1 }.clamp(0, len) as usize)
}

/// Where the next search starts. It skips a byte after an empty match, so as not to repeat it.
fn resumption(found: &Range<usize>) -> usize {
    found.end.max(found.start + 1)
}

fn push_captures(
    stack: &mut Stack,
    matcher: &Matcher,
    found: &Range<usize>,
    at_least: usize,
) -> Outcome {
    (0..matcher.capture_count().max(at_least))
        .try_for_each(|number| push_capture(stack, matcher.capture(number, found)?))
}

fn push_capture(stack: &mut Stack, captured: Captured) -> Outcome {
    stack.reserve()?;
    match captured {
        Captured::Text(text) => stack.push_string(text),
        Captured::Position(position) => stack.push_number(position as f64),
    }
    Ok(())
}

/// Lua 5.1 takes a pattern for a C string.
fn before_nul(pattern: &[u8]) -> &[u8] {
    pattern.split(|&byte| byte == 0).next().unwrap_or_default()
}
