//! Matching a pattern, by backtracking.
//!
//! A pattern has no alternatives, so a match passes its items in order, and passes again those
//! after a repetition that it goes back to. Captures therefore need no undoing.

use std::ops::Range;
use std::rc::Rc;

use super::pattern::{Capture, Item, MAX_CAPTURES, Pattern};
use crate::vm::{Outcome, Raise, Stack};

/// Work between checkpoints, in steps that each look at about one byte.
const STEPS_PER_CHECKPOINT: usize = 1 << 16;

pub enum Captured<'a> {
    Text(&'a [u8]),
    /// An offset in the text, counted from 1.
    Position(usize),
}

/// A repetition that could end elsewhere.
struct Choice {
    item: usize,
    least_end: usize,
    end: usize,
}

pub struct Matcher<'a> {
    text: &'a [u8],
    pattern: Rc<Pattern>,
    /// Whether the pattern began with `^`, and so is tried only where the search starts.
    pub is_anchored: bool,
    spans: [(u32, u32); MAX_CAPTURES],
    choices: Vec<Choice>,
    steps: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(stack: &Stack, text: &'a [u8], pattern: &[u8], may_anchor: bool) -> Outcome<Self> {
        let anchored = pattern.strip_prefix(b"^").filter(|_| may_anchor);
        let pattern = super::before_nul(anchored.unwrap_or(pattern));
        stack.check_size(pattern.len() * (size_of::<Item>() + size_of::<Choice>()))?;
        Ok(Self {
            text,
            pattern: Pattern::of(pattern),
            is_anchored: anchored.is_some(),
            spans: Default::default(),
            choices: Vec::new(),
            steps: 0,
        })
    }

    /// The first match that starts at `from` or later.
    pub fn search(&mut self, stack: &mut Stack, from: usize) -> Outcome<Option<Range<usize>>> {
        let last = if self.is_anchored { from.min(self.text.len()) } else { self.text.len() };
        for start in from..last + 1 {
            if let Some(end) = self.match_at(stack, start)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    pub fn capture_count(&self) -> usize {
        self.pattern.captures().len()
    }

    /// A capture of the latest match. In a pattern that has none, the first is the `whole` match.
    pub fn capture(&self, number: usize, whole: &Range<usize>) -> Outcome<Captured<'a>> {
        match self.pattern.captures().get(number) {
            Some(Capture::Text) => Ok(Captured::Text(self.captured_text(number))),
            Some(Capture::Position) => Ok(Captured::Position(self.spans[number].0 as usize + 1)),
            Some(Capture::Unfinished) => Err(Raise::message("unfinished capture")),
            None if number == 0 => Ok(Captured::Text(&self.text[whole.clone()])),
            None => Err(Raise::message("invalid capture index")),
        }
    }

    /// Counts work, and now and then lets the script be ended.
    #[inline]
    pub fn spend(&mut self, stack: &mut Stack, steps: usize) -> Outcome {
        self.steps += steps;
        if self.steps >= STEPS_PER_CHECKPOINT {
            self.steps = 0;
            stack.checkpoint()?;
        }
        Ok(())
    }

    /// Where the match that starts at `at` ends.
    fn match_at(&mut self, stack: &mut Stack, mut at: usize) -> Outcome<Option<usize>> {
        self.choices.clear();
        let mut item = 0;
        while item < self.pattern.items.len() {
            self.spend(stack, 1)?;
            let passed = self.pass(item, at)?.map(|end| (item, end));
            let Some((passed, end)) = passed.or_else(|| self.go_back()) else { return Ok(None) };
            (item, at) = (passed + 1, end);
        }
        Ok(Some(at))
    }

    /// Where the item ends if it matches at `at`.
    #[inline]
    fn pass(&mut self, item: usize, at: usize) -> Outcome<Option<usize>> {
        let rest = &self.text[at..];
        let len = match self.pattern.items[item] {
            Item::One(ref set) => rest.first().filter(|&&byte| set.has(byte)).map(|_| 1),
            Item::Greedy { ref set, least, most } => {
                let len = rest.iter().take(most as usize).take_while(|&&it| set.has(it)).count();
                self.steps += len;
                if len > least.into() {
                    let least_end = at + usize::from(least);
                    self.choices.push(Choice { item, least_end, end: at + len });
                }
                Some(len).filter(|&len| len >= least.into())
            }
            Item::Lazy(_) => {
                self.choices.push(Choice { item, least_end: at, end: at });
                Some(0)
            }
            Item::Balanced { open, close } if rest.first() == Some(&open) => {
                let mut depth = 1;
                let last = rest[1..].iter().position(|&byte| {
                    depth += if byte == close { -1 } else { i64::from(byte == open) };
                    depth == 0
                });
                self.steps += last.unwrap_or(rest.len());
                last.map(|last| last + 2)
            }
            Item::Balanced { .. } => None,
            Item::Frontier(ref set) => {
                let has = |byte: Option<&u8>| set.has(*byte.unwrap_or(&0));
                (!has(self.text[..at].last()) && has(rest.first())).then_some(0)
            }
            Item::Open(number) => {
                self.spans[number].0 = at as u32;
                Some(0)
            }
            Item::Close(number) => {
                self.spans[number].1 = at as u32;
                Some(0)
            }
            Item::Again(number) => {
                let earlier = self.captured_text(number);
                self.steps += earlier.len();
                rest.starts_with(earlier).then_some(earlier.len())
            }
            Item::End => rest.is_empty().then_some(0),
            Item::Malformed(why) => return Err(Raise::message(why)),
        };
        Ok(len.map(|len| at + len))
    }

    /// Backtracks to the latest repetition with another possible end. Returns its item and that end.
    #[inline]
    fn go_back(&mut self) -> Option<(usize, usize)> {
        loop {
            let Choice { item, least_end, end } = self.choices.last_mut()?;
            let other_end = match &self.pattern.items[*item] {
                Item::Lazy(set) => self.text.get(*end).filter(|&&it| set.has(it)).map(|_| *end + 1),
                _ => (end > least_end).then(|| *end - 1),
            };
            if let Some(other_end) = other_end {
                *end = other_end;
                return Some((*item, other_end));
            }
            self.choices.pop();
        }
    }

    fn captured_text(&self, number: usize) -> &'a [u8] {
        let (start, end) = self.spans[number];
        &self.text[start as usize..end as usize]
    }
}
