//! A large set: a [`Dict`] whose items say where in a page each member's bytes are.
//!
//! A page holds the members of 64 consecutive positions end to end, so a member needs no pointer
//! and no allocation of its own, and costs about 17 bytes beyond its length.

use crate::prefetch::prefetch;
use crate::types::dict::{Chunked, Dict, Item, Vacancy, allocated_bytes};
use crate::types::{Collection, Kind};

const PAGE_MEMBERS: usize = 64;
/// A longer member is kept apart, so that closing a gap never moves much.
const MAX_PAGED_BYTES: usize = 255;

#[derive(Default)]
pub struct Set {
    spans: Dict<Span>,
    pages: Chunked<Page>,
    page_bytes: usize,
}

/// A range of its page's text. That of a member which is kept apart is empty.
#[derive(Clone, Copy)]
struct Span {
    start: u16,
    len: u8,
    is_apart: bool,
}

const _: () = assert!(PAGE_MEMBERS * MAX_PAGED_BYTES <= u16::MAX as usize);

impl Span {
    fn new(start: usize, member: &[u8]) -> Self {
        let len = u8::try_from(member.len());
        Self { start: start as u16, len: len.unwrap_or(0), is_apart: len.is_err() }
    }

    #[inline]
    fn range(self) -> std::ops::Range<usize> {
        self.start.into()..usize::from(self.start) + usize::from(self.len)
    }
}

impl Item for Span {
    fn heap_bytes(&self) -> usize {
        0
    }
}

#[derive(Clone, Default)]
struct Page {
    text: Vec<u8>,
    /// By position in the page, as far as the last member that is kept apart.
    apart: Vec<Box<[u8]>>,
}

impl Page {
    fn heap_bytes(&self) -> usize {
        self.text.capacity().next_multiple_of(16)
            + self.apart.capacity() * size_of::<Box<[u8]>>()
            + self.apart.iter().map(|member| allocated_bytes(member)).sum::<usize>()
    }

    /// Puts `member` in place of the `old` one at `index`. Later members move along.
    fn replace(&mut self, index: usize, old: Span, member: &[u8]) -> Span {
        let new = Span::new(old.start.into(), member);
        let (text, old_end) = (&mut self.text, old.range().end);
        let (old_len, len) = (text.len(), text.len() + new.range().end - old_end);
        if len > text.capacity() {
            let members_to_come = (PAGE_MEMBERS - 1 - index).min(1 + index / 2);
            let room = if old_end == old_len { len / (index + 1) * members_to_come } else { 0 };
            text.reserve_exact(len + room - old_len);
        }
        text.resize(old_len.max(len), 0);
        if new.len != old.len {
            text.copy_within(old_end..old_len, new.range().end);
        }
        text[new.range()].copy_from_slice(&member[..new.len.into()]);
        text.truncate(len);
        if len < old_len && text.capacity() > len + len / 2 {
            text.shrink_to(len + len / 8);
        }
        if new.is_apart || old.is_apart {
            self.apart.resize_with(self.apart.len().max(index + 1), Box::default);
            self.apart[index] = if new.is_apart { member.into() } else { Box::default() };
            while self.apart.pop_if(|last| last.is_empty()).is_some() {}
            self.apart.shrink_to_fit();
        }
        new
    }
}

impl Collection for Set {
    const KIND: Kind = Kind::Set;
    const ENCODING: &'static str = "hashtable";

    fn heap_bytes(&self) -> usize {
        self.spans.heap_bytes() + self.pages.heap_bytes() + self.page_bytes
    }

    fn is_spent(&self) -> bool {
        self.spans.is_empty()
    }
}

impl Clone for Set {
    /// The copies of the pages have no spare room, so they are counted afresh.
    fn clone(&self) -> Self {
        let pages = self.pages.clone();
        let page_bytes = pages.iter().map(Page::heap_bytes).sum();
        Self { spans: self.spans.clone(), pages, page_bytes }
    }
}

impl Set {
    /// An empty set with room in its table for `len` members.
    pub(super) fn expecting(len: usize) -> Self {
        Self { spans: Dict::expecting(len), ..Self::default() }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub(super) fn at(&self, position: usize) -> &[u8] {
        self.text(position, self.spans[position])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.spans.iter().enumerate().map(|(position, span)| self.text(position, *span))
    }

    pub(super) fn scan(&self, cursor: u64, count: usize) -> std::ops::Range<usize> {
        self.spans.scan(cursor, count)
    }

    #[inline]
    pub(super) fn position(&self, member: &[u8]) -> Option<usize> {
        self.find(member).ok()
    }

    /// Says whether the member is new.
    #[inline]
    pub(super) fn insert(&mut self, member: &[u8]) -> bool {
        let Err(vacancy) = self.find(member) else { return false };
        let position = self.len();
        if position.is_multiple_of(PAGE_MEMBERS) {
            self.pages.push(Page::default());
        }
        let end = Span::new(self.pages[position / PAGE_MEMBERS].text.len(), b"");
        let span = self.write(position, end, member);
        self.spans.insert(vacancy, span);
        true
    }

    /// The last member takes the position of the removed one.
    pub(super) fn remove_at(&mut self, position: usize) {
        let last = self.len() - 1;
        let moved = (position != last).then(|| self.at(last).to_vec());
        self.write(last, self.spans[last], b"");
        if last.is_multiple_of(PAGE_MEMBERS) {
            self.page_bytes -= self.pages.swap_remove(last / PAGE_MEMBERS).heap_bytes();
        }
        let old = self.spans.remove_at(position);
        let Some(moved) = moved else { return };
        let new = self.write(position, old, &moved);
        self.spans.update(position, |span| *span = new);
        if new.len != old.len {
            let shift = i16::from(new.len) - i16::from(old.len);
            for later in position + 1..last.min((position + 1).next_multiple_of(PAGE_MEMBERS)) {
                self.spans.update(later, |span| span.start = span.start.wrapping_add_signed(shift));
            }
        }
    }

    #[inline]
    fn find(&self, member: &[u8]) -> Result<usize, Vacancy> {
        // Where a member is can be guessed from its position, so its bytes load while its span does.
        let approach = |position: usize| {
            let text = &self.pages[position / PAGE_MEMBERS].text;
            text.get(text.len() * (position % PAGE_MEMBERS) / PAGE_MEMBERS)
                .inspect(|byte| prefetch(*byte));
        };
        self.spans.find_by(member, approach, |position, span| self.text(position, *span) == member)
    }

    #[inline]
    fn text(&self, position: usize, span: Span) -> &[u8] {
        let page = &self.pages[position / PAGE_MEMBERS];
        if span.is_apart { &page.apart[position % PAGE_MEMBERS] } else { &page.text[span.range()] }
    }

    #[inline]
    fn write(&mut self, position: usize, old: Span, member: &[u8]) -> Span {
        let page = &mut self.pages[position / PAGE_MEMBERS];
        self.page_bytes -= page.heap_bytes();
        let new = page.replace(position % PAGE_MEMBERS, old, member);
        self.page_bytes += page.heap_bytes();
        new
    }
}
