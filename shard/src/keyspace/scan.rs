//! Going through the selected database in steps, on all the shards that are held.

use super::Keyspace;
use crate::Entry;
use crate::store::ScanCursor;

/// Where a scan goes on. As a number it stays below 2^53, which any client can hold.
#[derive(Clone, Copy, Default)]
struct Cursor {
    /// The low bits of the layout's era. A scan starts over in each.
    era: u8,
    /// While keys move, a scan passes over the shards twice. A key moves once, so one of the passes
    /// finds it in its place.
    is_second_pass: bool,
    shard: u8,
    within: ScanCursor,
}

const ERA_MASK: u8 = 0x7f;
const WITHIN_BITS: u32 = 37;

impl From<u64> for Cursor {
    fn from(bits: u64) -> Self {
        let (within, rest) = (bits >> 8, bits >> (8 + WITHIN_BITS));
        Self {
            era: (rest >> 1) as u8 & ERA_MASK,
            is_second_pass: rest & 1 == 1,
            shard: bits as u8,
            within: ScanCursor::from_bits(within % (1 << WITHIN_BITS)),
        }
    }
}

impl From<Cursor> for u64 {
    fn from(Cursor { era, is_second_pass, shard, within }: Cursor) -> Self {
        let rest = u64::from(era) << 1 | u64::from(is_second_pass);
        (rest << WITHIN_BITS | within.to_bits()) << 8 | u64::from(shard)
    }
}

impl Keyspace<'_> {
    /// Visits about `count` keys from `cursor` on, and returns the next cursor, or 0 at the end.
    /// A key that exists from a scan's start to its end is visited at least once; exactly once if
    /// neither the keyspace nor the layout changes.
    pub fn scan<'s>(&'s self, cursor: u64, count: usize, mut visit: impl FnMut(Entry<'s>)) -> u64 {
        let start = Cursor { era: self.layout.era() & ERA_MASK, ..Cursor::default() };
        let resumed = Some(Cursor::from(cursor)).filter(|it| cursor != 0 && it.era == start.era);
        let from = resumed.unwrap_or(start);
        let mut wanted = count.max(1);
        for shard in self.shards.iter().skip_while(|shard| shard.number() < from.shard.into()) {
            let number = shard.number() as u8;
            let mut next = Some(if number == from.shard { from.within } else { start.within });
            while let Some(within) = next {
                if wanted == 0 && shard.len(self.caller.db) > 0 {
                    return Cursor { shard: number, within, ..from }.into();
                }
                let passed;
                (passed, next) = shard.scan(self.caller.db, within, wanted, &mut visit);
                wanted = wanted.saturating_sub(passed);
            }
        }
        let may_have_missed = start.era % 2 == 1 && resumed.is_some() && !from.is_second_pass;
        if may_have_missed { Cursor { is_second_pass: true, ..start }.into() } else { 0 }
    }
}
