//! The syntax of Lua's patterns.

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

#[derive(Clone, Copy, Default, PartialEq)]
pub struct ByteSet([u64; 4]);

impl ByteSet {
    const ALL: Self = Self([u64::MAX; 4]);

    #[inline]
    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 == 1
    }

    /// How many bytes at the start of `text` are in the set.
    #[inline]
    pub fn run_len(&self, text: &[u8]) -> usize {
        text.iter().position(|&byte| !self.has(byte)).unwrap_or(text.len())
    }

    #[inline]
    pub fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    #[inline]
    fn only(byte: u8) -> Self {
        Self(std::array::from_fn(|word| u64::from(word == usize::from(byte / 64)) << (byte % 64)))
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
            None => Self::only(byte),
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
#[repr(u8)]
pub enum Item {
    One(ByteSet),
    /// Bytes that stand for themselves, by their place in the pattern's source.
    Literal {
        start: usize,
        len: usize,
    },
    /// From `least` to `most` bytes, as many as the rest of the pattern allows.
    Greedy {
        least: u8,
        /// False if the next items could take none of its bytes, so that it never ends earlier.
        may_give_back: bool,
        most: u32,
        set: ByteSet,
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

impl Item {
    /// The bytes at which this and the items after it may match or raise an error, given those for
    /// the items after it.
    fn first_bytes(&self, source: &[u8], next: ByteSet) -> ByteSet {
        match *self {
            Self::Greedy { set, least: 0, .. } | Self::Lazy(set) => set.union(next),
            Self::One(set) | Self::Greedy { set, .. } | Self::Frontier(set) => set,
            Self::Literal { start, .. } => ByteSet::only(source[start]),
            Self::Balanced { open, .. } => ByteSet::only(open),
            Self::Open(_) | Self::Close(_) => next,
            Self::End => ByteSet::default(),
            Self::Again(_) | Self::Malformed(_) => ByteSet::ALL,
        }
    }
}

pub struct Step {
    pub item: Item,
    /// At any other byte the items after this one fail. The end of the text is always worth a try.
    pub next: ByteSet,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Capture {
    Unfinished,
    Text,
    Position,
}

/// The default is the empty pattern.
#[derive(Default)]
pub struct Pattern {
    pub source: Vec<u8>,
    pub steps: Vec<Step>,
    pub captures: Vec<Capture>,
    /// The bytes at which no match starts.
    pub skipped: ByteSet,
}

impl Pattern {
    /// Becomes the pattern that `source` spells. A leading `^` is the caller's to handle.
    pub fn parse(&mut self, source: &[u8]) {
        source.clone_into(&mut self.source);
        self.steps.clear();
        self.captures.clear();
        let source = before_nul(source);
        let mut rest = source;
        self.steps.reserve_exact(rest.len());
        while !rest.is_empty() {
            let item = match literal_len(rest) {
                0 => self.item(&mut rest).inspect_err(|_| rest = &[]),
                len => {
                    let start = source.len() - rest.len();
                    rest = &rest[len..];
                    Ok(Item::Literal { start, len })
                }
            };
            self.steps
                .push(Step { item: item.unwrap_or_else(Item::Malformed), next: ByteSet::ALL });
        }
        let mut next = ByteSet::ALL;
        for step in self.steps.iter_mut().rev() {
            step.next = next;
            if let Item::Greedy { set, may_give_back, .. } = &mut step.item {
                *may_give_back = set.without(next) != *set;
            }
            next = step.item.first_bytes(source, next);
        }
        self.skipped = next.inverted();
    }

    fn item(&mut self, rest: &mut &[u8]) -> Result<Item, &'static str> {
        let (item, after) = match *rest {
            [b'(', b')', after @ ..] => (self.open(Capture::Position)?, after),
            [b'(', after @ ..] => (self.open(Capture::Unfinished)?, after),
            [b')', after @ ..] => {
                let open = self.captures.iter().rposition(|kind| *kind == Capture::Unfinished);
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
                match self.captures.get(number) {
                    Some(Capture::Text) => (Item::Again(number), after),
                    Some(Capture::Position) => (Item::One(ByteSet::default()), after),
                    _ => return Err("invalid capture index"),
                }
            }
            [ESCAPE, byte, after @ ..] => repeated(ByteSet::escaped(*byte), after),
            [] | [ESCAPE] => return Err("malformed pattern (ends with '%')"),
            [b'[', inside @ ..] => bracketed(inside).map(|(set, after)| repeated(set, after))?,
            [b'.', after @ ..] => repeated(ByteSet::ALL, after),
            [byte, after @ ..] => repeated(ByteSet::only(*byte), after),
        };
        *rest = after;
        Ok(item)
    }

    fn open(&mut self, kind: Capture) -> Result<Item, &'static str> {
        if self.captures.len() == MAX_CAPTURES {
            return Err("too many captures");
        }
        self.captures.push(kind);
        Ok(Item::Open(self.captures.len() - 1))
    }
}

/// Whether `find` takes the pattern for plain text.
pub fn is_plain(pattern: &[u8]) -> bool {
    let first_odd = pattern.iter().find(|&&byte| byte == 0 || is_special(byte));
    first_odd.is_none_or(|&byte| byte == 0)
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b'^' | b'$' | b'*' | b'+' | b'?' | b'.' | b'(' | b'[' | b'%' | b'-')
}

/// Lua 5.1 takes a pattern for a C string.
fn before_nul(pattern: &[u8]) -> &[u8] {
    &pattern[..memchr::memchr(0, pattern).unwrap_or(pattern.len())]
}

/// How many bytes at the start of `rest` stand for themselves, once each.
fn literal_len(rest: &[u8]) -> usize {
    let len = rest.iter().position(|&byte| byte == b')' || is_special(byte)).unwrap_or(rest.len());
    let is_last_repeated = matches!(rest.get(len), Some(b'*' | b'+' | b'?' | b'-'));
    len.saturating_sub(is_last_repeated.into())
}

/// The item for `set` and any repetition mark at the start of `rest`, and the pattern after it.
fn repeated(set: ByteSet, rest: &[u8]) -> (Item, &[u8]) {
    let greedy = |least, most| Item::Greedy { set, least, most, may_give_back: true };
    // No string in Lua's heap is as long as `u32::MAX`.
    let item = match rest.first() {
        Some(b'?') => greedy(0, 1),
        Some(b'*') => greedy(0, u32::MAX),
        Some(b'+') => greedy(1, u32::MAX),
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
            [ESCAPE] => (ByteSet::only(b']'), &[][..]),
            [ESCAPE, byte, ref after @ ..] => (ByteSet::escaped(byte), after),
            [first, b'-', last, ref after @ ..] => (ByteSet::of(first..=last), after),
            [byte, ref after @ ..] => (ByteSet::only(byte), after),
        };
        (set, inside) = (set.union(part), after);
    }
}
