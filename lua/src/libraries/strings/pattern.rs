//! The syntax of Lua's patterns.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::LazyLock;

pub const MAX_CAPTURES: usize = 32;
pub const ESCAPE: u8 = b'%';

type IsInClass = fn(&u8) -> bool;

/// Each letter that names a class, in lower case, with what belongs to it.
const CLASSES: [(u8, IsInClass); 10] = [
    (b'a', u8::is_ascii_alphabetic),
    (b'c', u8::is_ascii_control),
    (b'd', u8::is_ascii_digit),
    (b'l', u8::is_ascii_lowercase),
    (b'p', u8::is_ascii_punctuation),
    (b's', |byte| matches!(byte, b' ' | b'\t'..=b'\r')),
    (b'u', u8::is_ascii_uppercase),
    (b'w', u8::is_ascii_alphanumeric),
    (b'x', u8::is_ascii_hexdigit),
    (b'z', |byte| *byte == 0),
];

#[derive(Clone, Copy, Default)]
pub struct ByteSet([u64; 4]);

impl ByteSet {
    #[inline]
    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 == 1
    }

    fn of(bytes: impl IntoIterator<Item = u8>) -> Self {
        let mut set = Self::default();
        bytes.into_iter().for_each(|byte| set.0[usize::from(byte / 64)] |= 1 << (byte % 64));
        set
    }

    /// What `%` and this byte stand for.
    fn escaped(byte: u8) -> Self {
        static SETS: LazyLock<[ByteSet; CLASSES.len()]> =
            LazyLock::new(|| CLASSES.map(|(_, has)| ByteSet::of((0..=u8::MAX).filter(has))));
        match CLASSES.iter().position(|(letter, _)| *letter == byte.to_ascii_lowercase()) {
            Some(class) if byte.is_ascii_lowercase() => SETS[class],
            Some(class) => SETS[class].inverted(),
            None => Self::of([byte]),
        }
    }

    fn inverted(self) -> Self {
        Self(self.0.map(|bits| !bits))
    }

    fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

#[derive(Clone, Copy)]
pub enum Item {
    One(ByteSet),
    /// From `least` to `most` bytes, as many as the rest of the pattern allows.
    Greedy {
        set: ByteSet,
        least: u8,
        most: u32,
    },
    /// As few bytes as the rest of the pattern allows.
    Lazy(ByteSet),
    Balanced {
        open: u8,
        close: u8,
    },
    Frontier(ByteSet),
    Open(usize),
    Close(usize),
    /// The text of an earlier capture.
    Again(usize),
    End,
    /// As in Lua, a mistake is an error only once a match gets as far as it.
    Malformed(&'static str),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Capture {
    #[default]
    Unfinished,
    Text,
    Position,
}

#[derive(Default)]
pub struct Pattern {
    pub items: Vec<Item>,
    captures: [Capture; MAX_CAPTURES],
    capture_count: usize,
}

impl Pattern {
    /// Scripts use a few short patterns over and over, and parsing one costs as much as matching it.
    /// A leading `^` is the caller's to handle.
    pub fn of(text: &[u8]) -> Rc<Self> {
        const KEPT_PATTERNS: usize = 8;
        const KEPT_PATTERN_BYTES: usize = 256;
        thread_local! {
            static RECENT: RefCell<VecDeque<(Vec<u8>, Rc<Pattern>)>> = RefCell::default();
        }
        RECENT.with_borrow_mut(|recent| {
            if let Some((_, pattern)) = recent.iter().find(|(known, _)| known == text) {
                return pattern.clone();
            }
            let pattern = Rc::new(Self::parse(text));
            if text.len() <= KEPT_PATTERN_BYTES {
                recent.truncate(KEPT_PATTERNS - 1);
                recent.push_front((text.to_vec(), pattern.clone()));
            }
            pattern
        })
    }

    fn parse(mut rest: &[u8]) -> Self {
        let mut pattern = Self { items: Vec::with_capacity(rest.len()), ..Self::default() };
        while !rest.is_empty() {
            let item = pattern.item(&mut rest).inspect_err(|_| rest = &[]);
            pattern.items.push(item.unwrap_or_else(Item::Malformed));
        }
        pattern
    }

    pub fn captures(&self) -> &[Capture] {
        &self.captures[..self.capture_count]
    }

    fn item(&mut self, rest: &mut &[u8]) -> Result<Item, &'static str> {
        let (item, after) = match *rest {
            [b'(', b')', after @ ..] => (self.open(Capture::Position)?, after),
            [b'(', after @ ..] => (self.open(Capture::Unfinished)?, after),
            [b')', after @ ..] => {
                let open = self.captures().iter().rposition(|kind| *kind == Capture::Unfinished);
                let number = open.ok_or("invalid pattern capture")?;
                self.captures[number] = Capture::Text;
                (Item::Close(number), after)
            }
            [b'$'] => (Item::End, &[][..]),
            &[ESCAPE, b'b', open, close, ref after @ ..] => (Item::Balanced { open, close }, after),
            [ESCAPE, b'b', ..] => return Err("unbalanced pattern"),
            [ESCAPE, b'f', b'[', inside @ ..] => {
                bracketed(inside).map(|(set, after)| (Item::Frontier(set), after))?
            }
            [ESCAPE, b'f', ..] => return Err("missing '[' after '%f' in pattern"),
            [ESCAPE, digit @ b'0'..=b'9', after @ ..] => {
                let number = usize::from(digit.wrapping_sub(b'1'));
                match self.captures().get(number) {
                    Some(Capture::Text) => (Item::Again(number), after),
                    Some(Capture::Position) => (Item::One(ByteSet::default()), after),
                    _ => return Err("invalid capture index"),
                }
            }
            [ESCAPE, byte, after @ ..] => repeated(ByteSet::escaped(*byte), after),
            [] | [ESCAPE] => return Err("malformed pattern (ends with '%')"),
            [b'[', inside @ ..] => bracketed(inside).map(|(set, after)| repeated(set, after))?,
            [b'.', after @ ..] => repeated(ByteSet::default().inverted(), after),
            [byte, after @ ..] => repeated(ByteSet::of([*byte]), after),
        };
        *rest = after;
        Ok(item)
    }

    fn open(&mut self, kind: Capture) -> Result<Item, &'static str> {
        *self.captures.get_mut(self.capture_count).ok_or("too many captures")? = kind;
        self.capture_count += 1;
        Ok(Item::Open(self.capture_count - 1))
    }
}

/// The item for `set` and any repetition mark at the start of `rest`, and the pattern after it.
fn repeated(set: ByteSet, rest: &[u8]) -> (Item, &[u8]) {
    // No string in Lua's heap is as long as `u32::MAX`.
    let item = match rest.first() {
        Some(b'?') => Item::Greedy { set, least: 0, most: 1 },
        Some(b'*') => Item::Greedy { set, least: 0, most: u32::MAX },
        Some(b'+') => Item::Greedy { set, least: 1, most: u32::MAX },
        Some(b'-') => Item::Lazy(set),
        _ => return (Item::One(set), rest),
    };
    (item, &rest[1..])
}

/// Parses a set from just after its `[`, and returns the pattern after its `]` too.
fn bracketed(text: &[u8]) -> Result<(ByteSet, &[u8]), &'static str> {
    let negated = text.strip_prefix(b"^");
    let (text, mut len) = (negated.unwrap_or(text), 0);
    while len == 0 || text.get(len) != Some(&b']') {
        len += 1 + usize::from(*text.get(len).ok_or("malformed pattern (missing ']')")? == ESCAPE);
    }
    let (mut set, mut inside) = (ByteSet::default(), &text[..len]);
    loop {
        let (part, after) = match *inside {
            [] => {
                return Ok((
                    if negated.is_some() { set.inverted() } else { set },
                    &text[len + 1..],
                ));
            }
            // In `[a-%%]` the range takes the first `%`, so Lua lets the second escape the `]`.
            [ESCAPE] => (ByteSet::of([b']']), &[][..]),
            [ESCAPE, byte, ref after @ ..] => (ByteSet::escaped(byte), after),
            [first, b'-', last, ref after @ ..] => (ByteSet::of(first..=last), after),
            [byte, ref after @ ..] => (ByteSet::of([byte]), after),
        };
        (set, inside) = (set.union(part), after);
    }
}
