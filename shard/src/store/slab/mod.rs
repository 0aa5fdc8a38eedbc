//! Size-class storage for records.
//!
//! Each class is a dense array of equal slots, spread over pages. Freeing leaves a hole that the
//! next allocation of the class reuses. When holes pile up, compaction moves a class's last
//! records into them and returns the emptied tail to the system, so resident memory follows the
//! live bytes however value sizes shift. Classes with few records share [`mixed`] pages.

mod mixed;

use bytemuck::{Pod, Zeroable};

use self::mixed::Mixed;
use super::arena::{Arena, REGION_BYTES};
use crate::prefetch::{CACHE_LINE_BYTES, prefetch};

const PAGE_BYTES: usize = 256 << 10;
/// A page that compaction is emptying gives its tail back this much at a time.
const RELEASED_STEP_BYTES: usize = 16 << 10;
const MIN_SLOT_BYTES: usize = 16;
pub const MAX_SLOT_BYTES: usize = 20 << 10;
const SLOT_BITS: u32 = (PAGE_BYTES / MIN_SLOT_BYTES).ilog2();
/// 32-bit handles address this many pages, which is 64 GiB.
const MAX_PAGES: usize = 1 << (u32::BITS - SLOT_BITS);
/// The first byte of a free slot. No record starts with it.
pub const VACANT: u8 = 0xff;
/// Up to this size classes step by two bytes. Above it they step by 3% at most.
const SMALL_SLOT_BYTES: usize = 256;
const CLASSES_PER_DOUBLING: usize = 32;

const _: () = assert!(REGION_BYTES.is_multiple_of(PAGE_BYTES));

/// A record's address: its page, and its slot in the page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Handle(u32);

impl Handle {
    fn new(page: u32, slot: u16) -> Self {
        Self(page << SLOT_BITS | u32::from(slot))
    }

    /// A later slot of the same [run](Slab::visit_runs).
    pub fn after(self, slots: usize) -> Self {
        Self(self.0 + slots as u32)
    }

    fn page(self) -> usize {
        (self.0 >> SLOT_BITS) as usize
    }

    fn slot(self) -> usize {
        (self.0 & ((1 << SLOT_BITS) - 1)) as usize
    }
}

#[derive(Clone, Copy, Default)]
struct Page {
    /// Zero while the page is free, and [`mixed::UNIT_BYTES`] if it is mixed.
    slot_bytes: u16,
    /// Slots handed out, holes included. Only a class's last page is not full.
    len: u16,
}

#[derive(Default)]
struct Class {
    pages: Vec<u32>,
    /// Free slots, and stale entries for slots that compaction has cut off. A class grows only
    /// when this is empty, so a stale entry never names a live record of the class.
    holes: Vec<Handle>,
    hole_bytes: usize,
}

#[derive(Default)]
pub struct Slab {
    arena: Arena,
    pages: Vec<Page>,
    free_pages: Vec<u32>,
    classes: Vec<Class>,
    mixed: Mixed,
    live_bytes: usize,
    /// In the classes' own pages.
    hole_bytes: usize,
    /// The class that compaction is working on.
    compacting: usize,
}

/// A slot's offset and length.
pub type Extent = (usize, usize);

/// A record that compaction has moved.
pub struct Move {
    pub from: Handle,
    pub to: Handle,
}

/// The size of the slot that a record of `len` bytes takes.
#[inline]
pub fn slot_bytes(len: usize) -> usize {
    let len = len.max(MIN_SLOT_BYTES);
    let shift = step_shift(len);
    (((len - 1) >> shift) + 1) << shift
}

#[inline]
fn class_of(slot_bytes: usize) -> usize {
    if slot_bytes <= SMALL_SLOT_BYTES {
        return slot_bytes / 2;
    }
    let doublings = ((slot_bytes - 1) / SMALL_SLOT_BYTES).ilog2() as usize;
    let within = (slot_bytes >> step_shift(slot_bytes)) - CLASSES_PER_DOUBLING;
    SMALL_SLOT_BYTES / 2 + doublings * CLASSES_PER_DOUBLING + within
}

#[inline]
fn step_shift(len: usize) -> u32 {
    if len <= SMALL_SLOT_BYTES { 1 } else { ((len - 1) / CLASSES_PER_DOUBLING).ilog2() }
}

impl Slab {
    /// Live records, at their class size.
    pub fn live_bytes(&self) -> usize {
        self.live_bytes
    }

    pub fn hole_bytes(&self) -> usize {
        self.hole_bytes + self.mixed.hole_bytes()
    }

    /// The holes that compaction would close.
    #[inline]
    pub fn excess_hole_bytes(&self) -> usize {
        self.hole_bytes + self.mixed.excess_hole_bytes()
    }

    /// Whether handles are running out. The margin is for writes that are already admitted.
    pub fn is_exhausted(&self) -> bool {
        self.pages.len() - self.free_pages.len() >= MAX_PAGES - MAX_PAGES / 16
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle) -> &[u8] {
        self.at(self.locate(handle))
    }

    #[inline(always)]
    pub fn get_mut(&mut self, handle: Handle) -> &mut [u8] {
        self.at_mut(self.locate(handle))
    }

    #[inline(always)]
    pub fn at(&self, (offset, len): Extent) -> &[u8] {
        self.arena.get(offset, len)
    }

    #[inline(always)]
    pub fn at_mut(&mut self, (offset, len): Extent) -> &mut [u8] {
        self.arena.get_mut(offset, len)
    }

    /// The first few lines of a slot. Beyond those, the CPU's own prefetcher takes over.
    #[inline(always)]
    pub fn prefetch(&self, (offset, len): Extent) {
        let (start, len) = (self.arena.address(offset), len.min(2 * CACHE_LINE_BYTES));
        for within in [0, len / 2, len.wrapping_sub(1)] {
            prefetch(start.wrapping_add(within));
        }
    }

    #[inline(always)]
    pub fn prefetch_header(&self, handle: Handle) {
        let stride = usize::from(self.pages[handle.page()].slot_bytes);
        prefetch(self.arena.address(handle.page() * PAGE_BYTES + handle.slot() * stride));
    }

    /// Shows all slots as runs: the first one's handle, the size of each, and how many there are.
    pub fn visit_runs(&self, mut visit: impl FnMut(Handle, usize, usize)) {
        for (page, &Page { slot_bytes, len }) in (0..).zip(&self.pages) {
            match usize::from(slot_bytes) {
                0 => {}
                mixed::UNIT_BYTES => self.visit_blocks(page, |block, bytes| visit(block, bytes, 1)),
                bytes => visit(Handle::new(page, 0), bytes, len.into()),
            }
        }
    }

    /// A slot for a record of `len` bytes, with unspecified contents.
    #[inline]
    pub fn allocate(&mut self, len: usize) -> Handle {
        debug_assert!(len <= MAX_SLOT_BYTES);
        let bytes = slot_bytes(len);
        let class = class_of(bytes);
        self.live_bytes += bytes;
        if self.classes.get(class).is_none_or(|class| class.pages.is_empty()) {
            if self.mixed.is_rare(bytes) {
                return self.allocate_mixed(bytes);
            }
            self.classes.resize_with(self.classes.len().max(class + 1), Class::default);
        }
        self.take_hole(class).unwrap_or_else(|| self.extend(class, bytes))
    }

    #[inline]
    pub fn free(&mut self, handle: Handle) {
        let slot = self.get_mut(handle);
        slot[0] = VACANT;
        let bytes = slot.len();
        self.live_bytes -= bytes;
        if usize::from(self.pages[handle.page()].slot_bytes) == mixed::UNIT_BYTES {
            return self.free_mixed(handle, bytes);
        }
        let class = &mut self.classes[class_of(bytes)];
        class.holes.push(handle);
        class.hole_bytes += bytes;
        self.hole_bytes += bytes;
    }

    /// Closes some holes. The caller must then point the table at the records in `moves`.
    pub fn close_holes(&mut self, moves: &mut Vec<Move>) {
        /// Enough for the table lookups of the moves to overlap.
        const HOLES_AT_ONCE: usize = 16;
        if self.mixed.excess_hole_bytes() > self.hole_bytes {
            return self.empty_mixed_page(moves);
        }
        for _ in 0..HOLES_AT_ONCE {
            let Some(moved) = self.close_hole() else { continue };
            match moves.iter_mut().find(|earlier| earlier.to == moved.from) {
                Some(earlier) => earlier.to = moved.to,
                None => moves.push(moved),
            }
        }
    }

    fn close_hole(&mut self) -> Option<Move> {
        if self.classes.get(self.compacting)?.hole_bytes == 0 {
            let classes = self.classes.iter().enumerate();
            self.compacting = classes.max_by_key(|(_, class)| class.hole_bytes)?.0;
        }
        let class = self.compacting;
        if self.classes[class].hole_bytes == 0 {
            return None;
        }
        let page = *self.classes[class].pages.last()?;
        let last = Handle::new(page, self.pages[page as usize].len - 1);
        let (offset, bytes) = self.locate(last);
        let moved = if self.get(last)[0] == VACANT {
            self.forget_hole(class, bytes);
            None
        } else {
            let hole = self.take_hole(class)?;
            self.arena.copy(offset, self.locate(hole).0, bytes);
            Some(Move { from: last, to: hole })
        };
        self.cut_last_slot(class, page);
        moved
    }

    #[inline(always)]
    pub fn locate(&self, handle: Handle) -> Extent {
        let bytes = usize::from(self.pages[handle.page()].slot_bytes);
        let offset = handle.page() * PAGE_BYTES + handle.slot() * bytes;
        if bytes != mixed::UNIT_BYTES {
            return (offset, bytes);
        }
        let length = self.arena.get(offset, mixed::LENGTH_BYTES);
        (offset + length.len(), u16::from_ne_bytes([length[0], length[1]]).into())
    }

    #[inline]
    fn take_hole(&mut self, class: usize) -> Option<Handle> {
        loop {
            let hole = self.classes[class].holes.pop()?;
            let page = self.pages[hole.page()];
            let bytes = usize::from(page.slot_bytes);
            if hole.slot() < usize::from(page.len) && class_of(bytes) == class {
                self.forget_hole(class, bytes);
                return Some(hole);
            }
        }
    }

    #[inline]
    fn forget_hole(&mut self, class: usize, bytes: usize) {
        self.classes[class].hole_bytes -= bytes;
        self.hole_bytes -= bytes;
    }

    #[inline]
    fn extend(&mut self, class: usize, bytes: usize) -> Handle {
        let has_room =
            |page: &u32| (self.pages[*page as usize].len as usize + 1) * bytes <= PAGE_BYTES;
        let last = self.classes[class].pages.last().copied().filter(has_room);
        let page = last.unwrap_or_else(|| {
            let page = self.add_page(bytes);
            self.arena.grow_to((page as usize + 1) * PAGE_BYTES);
            self.classes[class].pages.push(page);
            page
        });
        let len = &mut self.pages[page as usize].len;
        *len += 1;
        Handle::new(page, *len - 1)
    }

    #[cold]
    fn add_page(&mut self, bytes: usize) -> u32 {
        let page = self.free_pages.pop().unwrap_or_else(|| {
            assert!(self.pages.len() < MAX_PAGES, "admission keeps a margin of free pages");
            self.pages.push(Page::default());
            self.pages.len() as u32 - 1
        });
        self.pages[page as usize] = Page { slot_bytes: bytes as u16, len: 0 };
        page
    }

    fn cut_last_slot(&mut self, class: usize, page: u32) {
        let (class, info) = (&mut self.classes[class], &mut self.pages[page as usize]);
        info.len -= 1;
        let start = page as usize * PAGE_BYTES;
        let bytes = usize::from(info.slot_bytes);
        let used = usize::from(info.len) * bytes;
        if used == 0 {
            *info = Page::default();
            class.pages.pop();
            self.free_pages.push(page);
        }
        if class.hole_bytes == 0 {
            class.holes = Vec::new();
        }
        // New records may fill the last of the holes, so the tail cannot wait for compaction to end.
        let has_passed_step = used % RELEASED_STEP_BYTES < bytes;
        if has_passed_step || class.hole_bytes == 0 {
            self.arena.release(start + used..start + PAGE_BYTES);
        }
    }
}
