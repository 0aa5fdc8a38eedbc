//! Pages that hold records of any size, for classes too rare to fill pages of their own.
//!
//! A class with its own pages wastes half a system page at their end. With hundreds of classes in
//! each of many small databases, that would be as much again as the records take. So a class
//! starts here, where a block is a slot's length followed by the slot. Blocks are placed by best
//! fit, holes merge with their neighbours, and a page with many holes is emptied as a whole.

use std::collections::{BTreeMap, BTreeSet};

use super::{Handle, Move, PAGE_BYTES, Page, SLOT_BITS, Slab, class_of};

/// A block's handle counts in units of this size, which also marks its page as mixed.
pub(super) const UNIT_BYTES: usize = 8;
pub(super) const LENGTH_BYTES: usize = size_of::<u16>();
/// One less than a handle can count, so that the end of a page is never the start of the next.
const UNITS_PER_PAGE: u32 = (1 << SLOT_BITS) - 1;
/// With this much in mixed pages, and this many slots, a class gets pages of its own.
const RARE_CLASS_BYTES: usize = 32 << 10;
const RARE_CLASS_SLOTS: usize = 8;
/// Best fit leaves some holes that no compaction would keep closed.
const TOLERATED_HOLE_SHARE: usize = 32;

#[derive(Default)]
pub(super) struct Mixed {
    /// For each class, its bytes here.
    class_bytes: Vec<u32>,
    live_bytes: usize,
    /// The page that new blocks are added to when no hole fits.
    last_page: Option<u32>,
    /// Holes by their handle, with their length in units; and the other way round.
    holes: BTreeMap<u32, u32>,
    holes_by_units: BTreeSet<(u32, u32)>,
    hole_units_by_page: BTreeMap<u32, u32>,
    hole_bytes: usize,
}

impl Mixed {
    pub fn is_rare(&self, slot_bytes: usize) -> bool {
        let most = RARE_CLASS_BYTES.max(RARE_CLASS_SLOTS * slot_bytes);
        self.class_bytes.get(class_of(slot_bytes)).is_none_or(|&bytes| (bytes as usize) < most)
    }

    pub fn hole_bytes(&self) -> usize {
        self.hole_bytes
    }

    #[inline]
    pub fn excess_hole_bytes(&self) -> usize {
        self.hole_bytes.saturating_sub(self.live_bytes / TOLERATED_HOLE_SHARE)
    }

    fn add_hole(&mut self, start: u32, units: u32) {
        self.holes.insert(start, units);
        self.holes_by_units.insert((units, start));
        *self.hole_units_by_page.entry(start >> SLOT_BITS).or_default() += units;
        self.hole_bytes += units as usize * UNIT_BYTES;
    }

    /// Returns the units of the hole at `start`, if there was one.
    fn remove_hole(&mut self, start: u32) -> Option<u32> {
        let units = self.holes.remove(&start)?;
        self.holes_by_units.remove(&(units, start));
        *self.hole_units_by_page.entry(start >> SLOT_BITS).or_default() -= units;
        self.hole_bytes -= units as usize * UNIT_BYTES;
        Some(units)
    }

    fn forget_block(&mut self, slot_bytes: usize) {
        self.class_bytes[class_of(slot_bytes)] -= slot_bytes as u32;
        self.live_bytes -= slot_bytes;
    }
}

impl Slab {
    #[inline(never)]
    pub(super) fn allocate_mixed(&mut self, slot_bytes: usize) -> Handle {
        let (mixed, class, units) = (&mut self.mixed, class_of(slot_bytes), units_of(slot_bytes));
        if class >= mixed.class_bytes.len() {
            mixed.class_bytes.resize(class + 1, 0);
        }
        mixed.class_bytes[class] += slot_bytes as u32;
        mixed.live_bytes += slot_bytes;
        let handle = match mixed.holes_by_units.range((units, 0)..).next() {
            Some(&(hole_units, start)) => {
                mixed.remove_hole(start);
                if hole_units > units {
                    mixed.add_hole(start + units, hole_units - units);
                }
                Handle(start)
            }
            None => self.append_block(units),
        };
        let length = self.arena.get_mut(offset_of(handle), LENGTH_BYTES);
        length.copy_from_slice(&(slot_bytes as u16).to_ne_bytes());
        handle
    }

    #[inline(never)]
    pub(super) fn free_mixed(&mut self, handle: Handle, slot_bytes: usize) {
        let mixed = &mut self.mixed;
        mixed.forget_block(slot_bytes);
        let (mut start, mut end) = (handle.0, handle.0 + units_of(slot_bytes));
        end += mixed.remove_hole(end).unwrap_or(0);
        if let Some((&before, &units)) = mixed.holes.range(..start).next_back()
            && before + units == start
        {
            mixed.remove_hole(before);
            start = before;
        }
        mixed.add_hole(start, end - start);
    }

    /// Moves every record out of the mixed page with the most holes, and gives that page back.
    pub(super) fn empty_mixed_page(&mut self, moves: &mut Vec<Move>) {
        let worst = self.mixed.hole_units_by_page.iter().max_by_key(|(_, units)| **units);
        let Some((&page, _)) = worst else { return };
        self.mixed.last_page.take_if(|last| *last == page);
        let mut records = Vec::new();
        self.visit_blocks(page, |block, _| records.push(block));
        let holes = self
            .mixed
            .holes
            .range(Handle::new(page, 0).0..Handle::new(page, UNITS_PER_PAGE as u16).0);
        for start in Vec::from_iter(holes.map(|(&start, _)| start)) {
            self.mixed.remove_hole(start);
        }
        for from in records {
            let (offset, bytes) = self.locate(from);
            self.mixed.forget_block(bytes);
            self.live_bytes -= bytes;
            let to = self.allocate(bytes);
            self.arena.copy(offset, self.locate(to).0, bytes);
            moves.push(Move { from, to });
        }
        self.mixed.hole_units_by_page.remove(&page);
        self.pages[page as usize] = Page::default();
        self.free_pages.push(page);
        self.arena.release(page as usize * PAGE_BYTES..(page as usize + 1) * PAGE_BYTES);
    }

    /// Shows each record of a mixed page, with the size of its slot.
    pub(super) fn visit_blocks(&self, page: u32, mut visit: impl FnMut(Handle, usize)) {
        let (mut at, end) =
            (Handle::new(page, 0).0, Handle::new(page, self.pages[page as usize].len).0);
        let mut holes = self.mixed.holes.range(at..end).peekable();
        while at < end {
            at += holes.next_if(|(start, _)| **start == at).map_or_else(
                || {
                    let (_, bytes) = self.locate(Handle(at));
                    visit(Handle(at), bytes);
                    units_of(bytes)
                },
                |(_, units)| *units,
            );
        }
    }

    fn append_block(&mut self, units: u32) -> Handle {
        let has_room =
            |page: &u32| u32::from(self.pages[*page as usize].len) + units <= UNITS_PER_PAGE;
        let last = self.mixed.last_page.filter(has_room);
        let page = last.unwrap_or_else(|| self.add_page(UNIT_BYTES));
        self.mixed.last_page = Some(page);
        let len = &mut self.pages[page as usize].len;
        let handle = Handle::new(page, *len);
        *len += units as u16;
        self.arena.grow_to(offset_of(handle) + units as usize * UNIT_BYTES);
        handle
    }
}

fn units_of(slot_bytes: usize) -> u32 {
    (LENGTH_BYTES + slot_bytes).div_ceil(UNIT_BYTES) as u32
}

fn offset_of(block: Handle) -> usize {
    block.page() * PAGE_BYTES + block.slot() * UNIT_BYTES
}
