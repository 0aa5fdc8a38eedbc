//! The functions of `string` whose own versions can run for ever, or for long without making
//! anything, with no way to kill the script.

mod cache;
mod matcher;
mod pattern;

use std::ops::Range;

use self::matcher::{Captured, Matcher, with_matcher};
use self::pattern::{ESCAPE, is_plain};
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
    if !matches!(stack.argument(4), Value::Nil | Value::Boolean(false)) || is_plain(pattern) {
        let start = find_plain(&text[from..], pattern).map(|skipped| from + skipped);
        push_bounds(stack, start.map(|start| start..start + pattern.len()));
        return Ok(());
    }
    with_matcher(stack, text, pattern, true, |stack, matcher| {
        let found = matcher.search(stack, from)?;
        push_bounds(stack, found.clone());
        found.map_or(Ok(()), |found| push_captures(stack, matcher, &found, 0))
    })
}

/// A search in linear time takes long to set up, so the first few candidates are simply compared.
fn find_plain(text: &[u8], wanted: &[u8]) -> Option<usize> {
    const COMPARED_CANDIDATES: usize = 8;
    let Some(&first) = wanted.first() else { return Some(0) };
    let mut start = 0;
    for _ in 0..COMPARED_CANDIDATES {
        start += memchr::memchr(first, &text[start..])?;
        if text[start..].starts_with(wanted) {
            return Some(start);
        }
        start += 1;
    }
    memchr::memmem::find(&text[start..], wanted).map(|skipped| start + skipped)
}

#[inline]
fn push_bounds(stack: &mut Stack, found: Option<Range<usize>>) {
    let Some(found) = found else { return stack.push_nil() };
    stack.push_number((found.start + 1) as f64);
    stack.push_number(found.end as f64);
}

fn first_match(stack: &mut Stack) -> Outcome {
    let (text, pattern) = (stack.text(TEXT)?, stack.text(PATTERN)?);
    let from = start_offset(stack, text)?;
    with_matcher(stack, text, pattern, true, |stack, matcher| {
        match matcher.search(stack, from)? {
            Some(found) => push_captures(stack, matcher, &found, 1)?,
            None => stack.push_nil(),
        }
        Ok(())
    })
}

fn gmatch(stack: &mut Stack) -> Outcome {
    for slot in [TEXT, PATTERN] {
        stack.text(slot)?;
        stack.push_copy(slot);
    }
    stack.push_number(0);
    stack.bind_native(next_match, 3);
    Ok(())
}

/// The iterator of `gmatch`.
fn next_match(stack: &mut Stack) -> Outcome {
    const RESUMPTION: Slot = 3;
    let (text, pattern) = (stack.text(TEXT)?, stack.text(PATTERN)?);
    let from = stack.integer_or(RESUMPTION, 0)? as usize;
    with_matcher(stack, text, pattern, false, |stack, matcher| {
        let Some(found) = matcher.search(stack, from)? else { return Ok(()) };
        stack.replace_number(RESUMPTION, resumption(&found) as f64);
        push_captures(stack, matcher, &found, 1)
    })
}

fn gsub(stack: &mut Stack) -> Outcome {
    let (text, pattern) = (stack.text(TEXT)?, stack.text(PATTERN)?);
    let (most, template) = (stack.integer_or(4, i64::MAX)?, stack.text_argument(REPLACEMENT));
    if template.is_none() && !matches!(stack.argument(REPLACEMENT), Value::Function | Value::Table)
    {
        return Err(bad_argument(REPLACEMENT, "string/function/table expected"));
    }
    with_matcher(stack, text, pattern, true, |stack, matcher| {
        const SPARE_BYTES: usize = 64;
        let most = if matcher.is_anchored { most.min(1) } else { most };
        let (mut out, mut copied, mut from, mut count) = (Vec::new(), 0, 0, 0);
        while count < most
            && let Some(found) = matcher.search(stack, from)?
        {
            if count == 0 {
                out = Vec::with_capacity(text.len() + SPARE_BYTES);
            }
            if found.start > copied {
                out.extend_from_slice(&text[copied..found.start]);
            }
            match template {
                Some(template) => fill_in(stack, template, matcher, &found, &mut out)?,
                None => ask_for_replacement(stack, matcher, &found, &mut out)?,
            }
            stack.check_size(out.len())?;
            matcher.spend(stack, 1 + template.map_or(0, <[u8]>::len))?;
            (copied, from, count) = (found.end, resumption(&found), count + 1);
        }
        if count == 0 {
            stack.push_copy(TEXT);
        } else {
            out.extend_from_slice(&text[copied..]);
            stack.push_string(out);
        }
        stack.push_number(count as f64);
        Ok(())
    })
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
        look_up(stack, matcher, found)?;
    } else {
        stack.push_copy(REPLACEMENT);
        push_captures(stack, matcher, found, 1)?;
        call(stack, answer)?;
    }
    stack.spell_number(answer);
    match stack.get(answer) {
        Value::String(&[byte]) => out.push(byte),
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

/// Pushes what the table given to `gsub` has for the first capture.
fn look_up(stack: &mut Stack, matcher: &Matcher, found: &Range<usize>) -> Outcome {
    push_capture(stack, matcher.capture(0, found)?)?;
    let answer = stack.look_up(REPLACEMENT);
    if stack.get(answer) != Value::Nil || stack.push_metatable(REPLACEMENT).is_none() {
        return Ok(());
    }
    stack.truncate(answer - 1);
    push_indexer(stack);
    stack.push_copy(REPLACEMENT);
    push_capture(stack, matcher.capture(0, found)?)?;
    call(stack, answer)
}

fn call(stack: &mut Stack, function: Slot) -> Outcome {
    if stack.try_call(function, true) { Ok(()) } else { Err(Raise::Caught) }
}

fn rep(stack: &mut Stack) -> Outcome {
    let (text, count) = (stack.text(TEXT)?, stack.integer(2)?.max(0) as usize);
    stack.check_size(text.len().saturating_mul(count))?;
    stack.push_string(if text.is_empty() { Vec::new() } else { text.repeat(count) });
    Ok(())
}

/// Where a search starts: the third argument, counted from 1, or from the end if it is negative.
#[inline(always)]
fn start_offset(stack: &Stack, text: &[u8]) -> Outcome<usize> {
    let (index, len) = (stack.integer_or(3, 1)?, text.len() as i64);
    Ok(if index < 0 { index + len } else { index - 1 }.clamp(0, len) as usize)
}

/// Where the next search starts. It skips a byte after an empty match, so as not to repeat it.
fn resumption(found: &Range<usize>) -> usize {
    found.end.max(found.start + 1)
}

#[inline(always)]
fn push_captures(
    stack: &mut Stack,
    matcher: &Matcher,
    found: &Range<usize>,
    at_least: usize,
) -> Outcome {
    for number in 0..matcher.capture_count().max(at_least) {
        push_capture(stack, matcher.capture(number, found)?)?;
    }
    Ok(())
}

#[inline(always)]
fn push_capture(stack: &mut Stack, captured: Captured) -> Outcome {
    stack.reserve()?;
    match captured {
        Captured::Text(text) => stack.push_string(text),
        Captured::Position(position) => stack.push_number(position as f64),
    }
    Ok(())
}
