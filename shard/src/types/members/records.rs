//! Records of any length, end to end in [pages](super::page), each named by a 32-bit handle.
//!
//! A new record fills a recent hole of its size, or else goes to the end of an open page. Holes are
//! won back by moving the records out of a sparse page, a few at a time.
//!
//! A clone shares the pages. Only an open page is ever copied for that: a record in a shared page is
//! changed by writing it anew elsewhere, so a clone costs as much as is written while it lives.

use arrayvec::ArrayVec;

use super::page::{Page, UNITS, framed};
use crate::block::{Block, PAGE_BYTES, growth_step, relocate_all};
use crate::prefetch::prefetch;

/// A page's number, then the offset in it.
pub type Handle = u32;

const MAX_PAGES: usize = (1 << Handle::BITS) / UNITS;
/// Records of like size share pages, so that little is lost at a page's end or to its unit. Each
/// tier has its largest record and its pages' shift. A larger record has a page of its own.
const TIERS: [(usize, u8); 3] = [(512, 0), (8 << 10, 3), (1 << 20, 8)];
/// An open page grows by copying up to this size.
const MAX_COPIED_BYTES: usize = 32 << 10;
const MAX_RECENT_HOLES: usize = 128;
pub const MAX_MOVES: usize = 16;
const MAX_MOVED_BYTES: usize = 32 << 10;

#[derive(Clone, Default)]
pub struct Records {
    pages: Vec<Page>,
    /// The page of each tier that new records go to.
    open: [Option<u32>; TIERS.len()],
    /// The page that is being emptied, or else where the search for the next one starts.
    hand: u32,
    is_emptying: bool,
    /// No page below this is vacant.
    first_vacant: u32,
    /// Sizes in bytes with their places, sorted by size.
    recent_holes: Vec<(u32, Handle)>,
    len: usize,
    page_bytes: usize,
    live_bytes: usize,
    hole_bytes: usize,
}

#[inline(always)]
fn split(handle: Handle) -> (usize, u16) {
    (handle as usize / UNITS, (handle as usize % UNITS) as u16)
}

#[inline(always)]
fn join(number: usize, offset: u16) -> Handle {
    (number * UNITS) as Handle + Handle::from(offset)
}

/// Units double with each eighth of the page numbers after the second, so handles reach 64 GB.
fn least_shift(number: usize) -> u8 {
    (number / (MAX_PAGES / 8)).saturating_sub(1) as u8
}

impl Records {
    /// With a first page for about `bytes` of small records.
    pub fn expecting(bytes: usize) -> Self {
        let mut records = Self::default();
        if bytes > 0 {
            records.open[0] = Some(records.add_page(|_| Page::new(bytes.min(UNITS), 0)) as u32);
        }
        records
    }

    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "no key holds an empty collection")]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.page_bytes
            + self.pages.capacity() * size_of::<Page>()
            + self.recent_holes.capacity() * size_of::<(u32, Handle)>()
    }

    pub fn unshared_bytes(&self) -> usize {
        self.pages.iter().map(|page| page.block.unshared_bytes()).sum()
    }

    /// Whether holes take more than `floor` bytes and one `share`th as much as the records.
    #[inline]
    pub fn has_holes_over(&self, floor: usize, share: usize) -> bool {
        self.hole_bytes > floor + self.live_bytes / share
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle) -> &[u8] {
        let (number, offset) = split(handle);
        self.pages[number].get(offset)
    }

    #[inline]
    pub fn is_shared(&self, handle: Handle) -> bool {
        self.pages[split(handle).0].block.is_shared()
    }

    #[inline]
    pub fn get_mut(&mut self, handle: Handle) -> &mut [u8] {
        let (number, offset) = split(handle);
        self.pages[number].get_mut(offset)
    }

    #[inline(always)]
    pub fn prefetch(&self, handle: Handle) {
        let (number, offset) = split(handle);
        let page = &self.pages[number];
        prefetch(&page.block[page.bytes(offset)]);
    }

    /// Records with their handles, in the order that they lie in memory.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Handle, &[u8])> + Clone {
        self.pages.iter().enumerate().flat_map(|(number, page)| {
            let mut offset = page.start;
            std::iter::from_fn(move || {
                page.next(&mut offset).map(|(at, it)| (join(number, at), it))
            })
        })
    }

    /// Adds the record that `parts` make together.
    #[inline(always)]
    pub fn insert<const N: usize>(&mut self, parts: [&[u8]; N]) -> Handle {
        let len = parts.iter().map(|part| part.len()).sum();
        let handle = self.allocate(framed(len));
        let (number, offset) = split(handle);
        self.pages[number].write(offset, len, parts);
        handle
    }

    /// Writes `parts` over a record of their length in a page that is not shared, or returns false.
    #[inline(always)]
    pub fn overwrite<const N: usize>(&mut self, handle: Handle, parts: [&[u8]; N]) -> bool {
        let (len, (number, offset)) = (parts.iter().map(|part| part.len()).sum(), split(handle));
        let page = &mut self.pages[number];
        let fits = page.get(offset).len() == len && !page.block.is_shared();
        if fits {
            page.write(offset, len, parts);
        }
        fits
    }

    pub fn remove(&mut self, handle: Handle) {
        let (number, offset) = split(handle);
        let page = &mut self.pages[number];
        let units = page.units(framed(page.get(offset).len())) as u16;
        let bytes = page.bytes(units);
        if page.block.is_shared() {
            self.change_page(number, |page| page.hide(offset));
        } else {
            page.mark_hole(offset, units);
            if units < page.live && !(self.is_emptying && self.hand as usize == number) {
                self.remember_hole(bytes as u32, handle);
            }
        }
        self.forget(number, units, 1);
    }

    /// There must be holes.
    pub fn is_sparse_page_shared(&mut self) -> bool {
        let number = self.sparse_page();
        self.pages[number].block.is_shared()
    }

    /// Moves a few records out of a sparse page. `moved` gets their old and new handles while both
    /// are good. There must be holes.
    pub fn move_some(&mut self, moved: impl FnOnce(&Self, &[(Handle, Handle)])) {
        let number = self.sparse_page();
        let source = self.pages[number].clone();
        let (mut moves, mut offset) = (ArrayVec::<_, MAX_MOVES>::new(), source.start);
        let mut units = 0;
        while !moves.is_full()
            && source.bytes(units) < MAX_MOVED_BYTES
            && let Some((at, record)) = source.next(&mut offset)
        {
            units += source.units(framed(record.len())) as u16;
            moves.push((join(number, at), self.insert([record])));
        }
        moved(self, &moves);
        self.pages[number].start = offset;
        self.forget(number, units, moves.len());
    }

    pub fn relocate(&mut self) {
        relocate_all(&mut self.pages, |page| page.block.relocate());
        relocate_all(&mut self.recent_holes, |_| {});
    }

    /// Panics unless the running totals agree with a recount.
    pub fn audit(&self) {
        let sum = |of: fn(&Page) -> usize| self.pages.iter().map(of).sum::<usize>();
        assert_eq!(self.page_bytes, sum(Page::heap_bytes));
        assert_eq!(self.hole_bytes, sum(|page| page.bytes(page.end - page.live)));
        let padded = |(handle, record): (Handle, &[u8])| {
            framed(record.len()).next_multiple_of(self.pages[split(handle).0].bytes(1))
        };
        assert_eq!(self.live_bytes, self.iter().map(padded).sum::<usize>());
        assert_eq!(self.len, self.iter().count());
    }

    #[inline]
    fn allocate(&mut self, bytes: usize) -> Handle {
        self.len += 1;
        if !self.recent_holes.is_empty()
            && let Some(handle) = self.fill_hole(bytes)
        {
            return handle;
        }
        let tier = TIERS.iter().position(|(largest, _)| bytes <= *largest);
        let number = match tier.and_then(|tier| self.open[tier]) {
            Some(open) if self.pages[open as usize].has_room(bytes) => open as usize,
            _ => self.make_room(tier, bytes),
        };
        let page = &mut self.pages[number];
        let (offset, units) = (page.end, page.units(bytes) as u16);
        page.end += units;
        page.live += units;
        self.live_bytes += page.bytes(units);
        join(number, offset)
    }

    /// Returns a page with room for `bytes`.
    #[inline(never)]
    fn make_room(&mut self, tier: Option<usize>, bytes: usize) -> usize {
        let Some(tier) = tier else {
            let shift = bytes.div_ceil(UNITS).next_power_of_two().ilog2() as u8;
            return self.add_page(|_| Page::new(bytes.next_multiple_of(1 << shift), shift));
        };
        let spare = growth_step(self.live_bytes);
        // Only the last page of a small collection is then on the heap.
        let most_copied =
            if tier == 0 && spare < PAGE_BYTES { PAGE_BYTES } else { MAX_COPIED_BYTES };
        if let Some(open) = self.open[tier].map(|open| open as usize)
            && let page = &self.pages[open]
            && let needed = page.bytes(page.end) + (page.units(bytes) << page.shift)
            && let most = most_copied.min(UNITS << page.shift)
            && needed <= most
        {
            let wanted = needed.max(page.bytes(page.end) + spare).min(most);
            self.change_page(open, |page| page.resize(wanted));
            return open;
        }
        let number = self.add_page(|number| {
            let shift = TIERS[tier].1.max(least_shift(number));
            let padded = bytes.next_multiple_of(1 << shift);
            Page::new(padded * (spare.min(UNITS << shift) / padded).max(1), shift)
        });
        self.open[tier] = Some(number as u32);
        number
    }

    fn add_page(&mut self, new: impl FnOnce(usize) -> Page) -> usize {
        let taken = self.pages.iter().skip(self.first_vacant as usize);
        let number =
            self.first_vacant as usize + taken.take_while(|at| !at.block.is_empty()).count();
        assert!(number < MAX_PAGES, "a collection is within its maximum size");
        if number == self.pages.len() {
            if number == self.pages.capacity() {
                self.pages.reserve_exact(1 + number / 4);
            }
            self.pages.push(Page::default());
        }
        self.first_vacant = number as u32 + 1;
        self.change_page(number, |page| *page = new(number));
        number
    }

    fn change_page(&mut self, number: usize, change: impl FnOnce(&mut Page)) {
        let page = &mut self.pages[number];
        self.page_bytes -= page.heap_bytes();
        change(page);
        self.page_bytes += page.heap_bytes();
    }

    /// Counts `units` of a page, which held `count` records, as holes.
    #[inline]
    fn forget(&mut self, number: usize, units: u16, count: usize) {
        let page = &mut self.pages[number];
        page.live -= units;
        self.len -= count;
        self.live_bytes -= page.bytes(units);
        self.hole_bytes += page.bytes(units);
        if page.live == 0 {
            self.free_page(number);
        }
    }

    #[cold]
    fn free_page(&mut self, number: usize) {
        self.close(number);
        self.is_emptying &= self.hand as usize != number;
        self.hole_bytes -= self.pages[number].bytes(self.pages[number].end);
        self.change_page(number, |page| *page = Page::default());
        while self.pages.pop_if(|last| last.block.is_empty()).is_some() {}
        self.first_vacant = self.first_vacant.min(number.min(self.pages.len()) as u32);
        if self.pages.capacity() > 2 * self.pages.len() + 1 {
            self.pages.shrink_to_fit();
        }
        // An open page may have been sized for far more records than are left.
        for open in self.open.into_iter().flatten().map(|open| open as usize) {
            let used = self.pages[open].bytes(self.pages[open].end);
            if self.pages[open].block.len() > Block::len_for(used + self.live_bytes) {
                self.change_page(open, |page| page.resize(used));
            }
        }
    }

    /// Sends no more records to a page.
    fn close(&mut self, number: usize) {
        self.open = self.open.map(|open| open.filter(|&open| open as usize != number));
        self.recent_holes.retain(|(_, hole)| split(*hole).0 != number);
        self.recent_holes.shrink_to(2 * self.recent_holes.len());
    }

    /// The page that is being emptied, or else the next that has at least its share of the holes.
    fn sparse_page(&mut self) -> usize {
        if self.is_emptying {
            return self.hand as usize;
        }
        let is_sparse = |number: &usize| {
            let Page { end, live, .. } = self.pages[*number];
            live > 0
                && usize::from(end - live) * self.live_bytes >= self.hole_bytes * usize::from(live)
        };
        let hand = self.pages.len().min(self.hand as usize + 1);
        let number = (hand..self.pages.len()).chain(0..hand).find(is_sparse);
        let number = number.expect("not every page is below the average");
        (self.hand, self.is_emptying) = (number as u32, true);
        self.close(number);
        number
    }

    #[inline]
    fn remember_hole(&mut self, bytes: u32, handle: Handle) {
        let holes = &mut self.recent_holes;
        let at = holes.partition_point(|(size, _)| *size <= bytes);
        if holes.len() <= (self.live_bytes / 256).min(MAX_RECENT_HOLES - 1) {
            holes.insert(at, (bytes, handle));
        } else {
            holes[at.saturating_sub(1)] = (bytes, handle);
        }
    }

    fn fill_hole(&mut self, bytes: usize) -> Option<Handle> {
        let at = self.recent_holes.partition_point(|(size, _)| (*size as usize) < bytes);
        self.recent_holes.get(at).filter(|(size, _)| *size as usize <= bytes + bytes / 8)?;
        let (size, handle) = self.recent_holes.remove(at);
        let (number, offset) = split(handle);
        let page = Some(&mut self.pages[number]).filter(|page| !page.block.is_shared())?;
        let units = page.units(bytes) as u16;
        page.mark_hole(offset + units, page.units(size as usize) as u16 - units);
        page.live += units;
        self.live_bytes += page.bytes(units);
        self.hole_bytes -= page.bytes(units);
        Some(handle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_pages_hold_records_in_larger_units() {
        let taken = Page::new(1, 0);
        let mut records = Records {
            page_bytes: (MAX_PAGES - 32) * taken.heap_bytes(),
            pages: vec![taken; MAX_PAGES - 32],
            ..Records::default()
        };
        let text = |index: usize| vec![index as u8; index % 70];
        let handles: Vec<_> = (0..2000).map(|index| records.insert([&text(index)])).collect();
        handles.iter().step_by(2).for_each(|handle| records.remove(*handle));
        records.audit();
        assert!(records.iter().map(|(_, record)| record).eq((1..2000).step_by(2).map(text)));
        let reach: usize = (0..MAX_PAGES).map(|number| UNITS << least_shift(number)).sum();
        assert!(reach >= 64 << 30);
    }
}
