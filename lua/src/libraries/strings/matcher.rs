//! Matching a pattern, by backtracking.
//!
//! A pattern has no alternatives, so a match passes its items in order, and passes again those
//! after a repetition that it goes back to. Captures therefore need no undoing. A match starts, and
//! a repetition ends, only at a byte that the next items could take, which spares most going back.

use std::ops::Range;

use super::cache::with_compiled;
use super::pattern::{Capture, Item, MAX_CAPTURES, Pattern, Step};
use crate::vm::{Outcome, Raise, Stack};

/// Work between checkpoints, in units that each look at about one byte.
const WORK_PER_CHECKPOINT: usize = 1 << 16;

pub enum Captured<'a> {
    Text(&'a [u8]),
    /// An offset in the text, counted from 1.
    Position(usize),
}

/// A repetition that could end elsewhere.
struct Choice {
    step: usize,
    least_end: usize,
    end: usize,
}

/// A pattern with the space to match it in, so that a match allocates nothing.
#[derive(Default)]
pub struct Compiled {
    pub pattern: Pattern,
    spans: [(u32, u32); MAX_CAPTURES],
    choices: Vec<Choice>,
}

pub struct Matcher<'a, 'c> {
    text: &'a [u8],
    compiled: &'c mut Compiled,
    /// Whether the pattern began with `^`, and so is tried only where the search starts.
    pub is_anchored: bool,
    work: usize,
}

#[inline]
pub fn with_matcher<'a>(
    stack: &mut Stack,
    text: &'a [u8],
    pattern: &[u8],
    may_anchor: bool,
    work: impl FnOnce(&mut Stack, &mut Matcher<'a, '_>) -> Outcome,
) -> Outcome {
    let anchored = pattern.strip_prefix(b"^").filter(|_| may_anchor);
    stack.check_size(pattern.len() * (size_of::<Step>() + size_of::<Choice>()))?;
    with_compiled(anchored.unwrap_or(pattern), |compiled| {
        work(stack, &mut Matcher { text, compiled, is_anchored: anchored.is_some(), work: 0 })
    })
}

impl<'a> Matcher<'a, '_> {
    /// The first match that starts at `from` or later.
    #[inline(always)]
    pub fn search(&mut self, stack: &mut Stack, from: usize) -> Outcome<Option<Range<usize>>> {
        let (text, mut start) = (self.text, from);
        while start <= text.len() {
            if !self.is_anchored {
                let skipped = self.compiled.pattern.skipped.run_len(&text[start..]);
                (start, self.work) = (start + skipped, self.work + skipped);
            }
            let end = self.match_at(stack, start)?;
            if end.is_some() || self.is_anchored {
                return Ok(end.map(|end| start..end));
            }
            start += 1;
        }
        Ok(None)
    }

    #[inline]
    pub fn capture_count(&self) -> usize {
        self.compiled.pattern.captures.len()
    }

    /// A capture of the latest match. In a pattern that has none, the first is the `whole` match.
    #[inline(always)]
    pub fn capture(&self, number: usize, whole: &Range<usize>) -> Outcome<Captured<'a>> {
        let Compiled { pattern, spans, .. } = &*self.compiled;
        match pattern.captures.get(number) {
            Some(Capture::Text) => Ok(Captured::Text(spanned(self.text, spans[number]))),
            Some(Capture::Position) => Ok(Captured::Position(spans[number].0 as usize + 1)),
            Some(Capture::Unfinished) => Err(Raise::message("unfinished capture")),
            None if number == 0 => Ok(Captured::Text(&self.text[whole.clone()])),
            None => Err(Raise::message("invalid capture index")),
        }
    }

    /// Counts work, and now and then lets the script be ended.
    #[inline]
    pub fn spend(&mut self, stack: &mut Stack, work: usize) -> Outcome {
        self.work += work;
        if self.work >= WORK_PER_CHECKPOINT {
            self.work = 0;
            stack.checkpoint()?;
        }
        Ok(())
    }

    /// Where the match that starts at `at` ends.
    #[inline(always)]
    fn match_at(&mut self, stack: &mut Stack, mut at: usize) -> Outcome<Option<usize>> {
        self.compiled.choices.clear();
        let mut step = 0;
        loop {
            let end = self.advance(step, at)?;
            self.spend(stack, 1 + self.compiled.pattern.steps.len())?;
            if end.is_some() {
                return Ok(end);
            }
            let Some((repetition, other_end)) = self.go_back() else { return Ok(None) };
            (step, at) = (repetition + 1, other_end);
        }
    }

    /// Passes the items from `first` on without going back, and so in linear time.
    #[inline(always)]
    fn advance(&mut self, first: usize, mut at: usize) -> Outcome<Option<usize>> {
        let (text, Compiled { pattern, spans, choices }) = (self.text, &mut *self.compiled);
        for (step, Step { item, next }) in (first..).zip(&pattern.steps[first..]) {
            match *item {
                Item::One(ref set) => match text.get(at) {
                    Some(&byte) if set.has(byte) => at += 1,
                    _ => return Ok(None),
                },
                Item::Literal { start, len } => {
                    let wanted = &pattern.source[start..start + len];
                    let same = text[at..].iter().zip(wanted).take_while(|(a, b)| a == b).count();
                    (at, self.work) = (at + same, self.work + same);
                    if same < len {
                        return Ok(None);
                    }
                }
                Item::Greedy { ref set, least, most, may_give_back } => {
                    let rest = &text[at..];
                    let len = set.run_len(&rest[..rest.len().min(most as usize)]);
                    let least_end = at + usize::from(least);
                    (at, self.work) = (at + len, self.work + len);
                    if at < least_end {
                        return Ok(None);
                    } else if may_give_back && at > least_end {
                        choices.push(Choice { step, least_end, end: at });
                    }
                }
                Item::Lazy(ref set) => {
                    let len = set.without(*next).run_len(&text[at..]);
                    (at, self.work) = (at + len, self.work + len);
                    choices.push(Choice { step, least_end: at, end: at });
                }
                Item::Balanced { open, close } => {
                    let Some(inside) = text[at..].strip_prefix(&[open]) else { return Ok(None) };
                    let mut depth = 1;
                    let last = inside.iter().position(|&byte| {
                        depth += if byte == close { -1 } else { i64::from(byte == open) };
                        depth == 0
                    });
                    self.work += last.unwrap_or(inside.len());
                    let Some(last) = last else { return Ok(None) };
                    at += last + 2;
                }
                Item::Frontier(ref set) => {
                    let has = |byte: Option<&u8>| set.has(*byte.unwrap_or(&0));
                    if has(text[..at].last()) || !has(text.get(at)) {
                        return Ok(None);
                    }
                }
                Item::Open(number) => spans[number].0 = at as u32,
                Item::Close(number) => spans[number].1 = at as u32,
                Item::Again(number) => {
                    let earlier = spanned(text, spans[number]);
                    self.work += earlier.len();
                    if !text[at..].starts_with(earlier) {
                        return Ok(None);
                    }
                    at += earlier.len();
                }
                Item::End if at < text.len() => return Ok(None),
                Item::End => {}
                Item::Malformed(why) => return Err(Raise::message(why)),
            }
        }
        Ok(Some(at))
    }

    /// Backtracks to the latest repetition with another possible end. Returns its step and that end.
    #[inline(always)]
    fn go_back(&mut self) -> Option<(usize, usize)> {
        let (text, Compiled { pattern, choices, .. }) = (self.text, &mut *self.compiled);
        loop {
            let Choice { step, least_end, end } = choices.last_mut()?;
            let Step { item, next } = &pattern.steps[*step];
            let other_end = match item {
                Item::Lazy(set) => text
                    .get(*end)
                    .filter(|&&byte| set.has(byte))
                    .map(|_| *end + 1 + set.without(*next).run_len(&text[*end + 1..])),
                _ => text[*least_end..*end]
                    .iter()
                    .rposition(|&byte| next.has(byte))
                    .map(|kept| *least_end + kept),
            };
            self.work += other_end.unwrap_or(*least_end).abs_diff(*end);
            if let Some(other_end) = other_end {
                *end = other_end;
                return Some((*step, other_end));
            }
            choices.pop();
        }
    }
}

#[inline]
fn spanned(text: &[u8], (start, end): (u32, u32)) -> &[u8] {
    &text[start as usize..end as usize]
}
