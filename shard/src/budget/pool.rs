//! What the shards that share one limit have in common. Any thread may use it.

use std::ops::AddAssign;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};

use crossbeam_utils::CachePadded;
use log::warn;

use super::{Scale, Worth};
use crate::settings::{Policy, Victims};
use crate::store::SEGMENT_BYTES;

/// A shard claims this share of an even split at a time, within bounds.
const STEPS_PER_SHARD: usize = 1024;
const MAX_STEP_BYTES: usize = 256 << 10;
const MARGIN_SHARE: usize = 256;
const MAX_MARGIN_BYTES: usize = 16 << 20;
const CUSHION_SHARE: usize = 16;
/// Larger limits are never reached, and would overflow the signed count.
const MAX_TOTAL_BYTES: u64 = 1 << 60;
const NOBODY: usize = usize::MAX;

pub struct Pool {
    total: usize,
    members: Vec<CachePadded<Member>>,
    pub(crate) scale: Scale,
    /// Whether a policy leaves any keys that it may not evict.
    pub(crate) has_pinned: bool,
    pub(super) step: usize,
    pub(super) headroom: usize,
    /// What repaying leaves unclaimed, for the next writes to borrow.
    margin: usize,
    /// Writes are refused once less than this is left beside the unevictable bytes.
    pub(crate) reserve: usize,
    /// What one value cannot have: the margin, and what the shards may claim and not use.
    pub(crate) slack: usize,
    /// Negative while the pool is in debt.
    unclaimed: CachePadded<AtomicIsize>,
    pinned: CachePadded<AtomicUsize>,
    /// The seat of the shard whose write the pool is being repaid for.
    borrower: AtomicUsize,
    shrinking: Mutex<Option<(Cause, Evicted)>>,
    /// A load goes on evicting after each repayment, so only its end concludes the shrinking.
    is_loading: AtomicBool,
    /// How many members have values that wait to be compressed.
    compressing: AtomicUsize,
}

struct Member {
    shard: usize,
    /// The two halves of a [`Worth`]. Reading one old and one new only makes a poorer estimate.
    weight: AtomicU32,
    at: AtomicU64,
    is_summoned: AtomicBool,
}

/// What has put a pool over its limit, other than a write.
#[derive(Clone, Copy, strum::Display)]
pub(crate) enum Cause {
    #[strum(to_string = "the limit was lowered")]
    LoweredLimit,
    #[strum(to_string = "the keys that were loaded did not fit")]
    Load,
    #[strum(to_string = "the keys that it held as a replica did not fit")]
    Promotion,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Evicted {
    pub keys: u64,
    pub bytes: usize,
}

impl AddAssign for Evicted {
    fn add_assign(&mut self, more: Self) {
        self.keys += more.keys;
        self.bytes += more.bytes;
    }
}

/// A client whose write has taken a pool past its limit.
pub struct Debtor {
    pub client: u64,
    pool: Arc<Pool>,
    unclaimed_before: isize,
}

impl Debtor {
    pub(super) fn new(client: u64, pool: Arc<Pool>, unclaimed_before: isize) -> Self {
        Self { client, pool, unclaimed_before }
    }

    /// Whether as much as it borrowed is still to be repaid, and will be.
    pub fn must_wait(&self) -> bool {
        self.pool.unclaimed() < self.unclaimed_before && self.pool.is_being_repaid()
    }
}

impl Pool {
    /// For the shards with these numbers and policies.
    pub(crate) fn new(total: u64, members: &[(usize, Policy)]) -> Self {
        let (total, len) = (total.min(MAX_TOTAL_BYTES) as usize, members.len());
        let policies = || members.iter().map(|&(_, policy)| policy);
        let evicting = || policies().filter(|policy| policy.victims() != Victims::None);
        let step = (total / len / STEPS_PER_SHARD).clamp(1, MAX_STEP_BYTES);
        let headroom = headroom(total / len);
        let has_margin = len > 1 && evicting().next().is_some();
        let margin = if has_margin { (total / MARGIN_SHARE).min(MAX_MARGIN_BYTES) } else { 0 };
        let member = |&(shard, _): &(usize, Policy)| Member {
            shard,
            weight: Worth::NO_VICTIMS.weight.to_bits().into(),
            at: 0.into(),
            is_summoned: false.into(),
        };
        Self {
            total,
            members: members.iter().map(member).map(CachePadded::new).collect(),
            scale: Scale::of(evicting()),
            has_pinned: policies().any(|policy| policy.victims() != Victims::All),
            step,
            headroom,
            margin,
            reserve: self::headroom(total) + (len - 1) * step,
            slack: margin + (len - 1) * (headroom + 2 * step),
            unclaimed: AtomicIsize::new(total as isize).into(),
            pinned: CachePadded::default(),
            borrower: NOBODY.into(),
            shrinking: Mutex::default(),
            is_loading: false.into(),
            compressing: 0.into(),
        }
    }

    #[inline]
    pub fn total(&self) -> usize {
        self.total
    }

    /// The numbers of its shards.
    pub fn shards(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|member| member.shard)
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.len() > 1
    }

    /// Whether any write would be refused, unless keys have expired meanwhile.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.pinned() + self.reserve > self.total
    }

    /// Whether it is over its limit, and a shard is doing something about that.
    pub fn is_in_arrears(&self) -> bool {
        self.unclaimed() < 0 && self.is_being_repaid()
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.members.len()
    }

    fn is_being_repaid(&self) -> bool {
        (0..self.len()).any(|seat| self.worth(seat).weight.is_finite())
    }
}

/// Claims.
impl Pool {
    #[inline]
    pub(crate) fn unclaimed(&self) -> isize {
        self.unclaimed.load(SeqCst)
    }

    /// What repaying still has to free.
    pub(crate) fn shortage(&self) -> usize {
        (self.margin as isize - self.unclaimed()).max(0) as usize
    }

    /// Whether repaying should start. Half the margin goes first, so that it has enough to do.
    pub(crate) fn is_low(&self) -> bool {
        self.shortage() > self.margin / 2
    }

    /// Takes up to `wanted` from beyond the margin, and says how much.
    #[inline]
    pub(super) fn take_spare(&self, wanted: usize) -> usize {
        let spare =
            |unclaimed: isize| ((unclaimed - self.margin as isize).max(0) as usize).min(wanted);
        let take =
            |unclaimed| (spare(unclaimed) > 0).then(|| unclaimed - spare(unclaimed) as isize);
        self.unclaimed.fetch_update(SeqCst, Relaxed, take).map_or(0, spare)
    }

    /// Returns what was unclaimed before.
    pub(super) fn take(&self, bytes: usize) -> isize {
        self.unclaimed.fetch_sub(bytes as isize, SeqCst)
    }

    pub(super) fn give(&self, bytes: usize) {
        self.unclaimed.fetch_add(bytes as isize, SeqCst);
    }

    #[inline]
    pub(crate) fn pinned(&self) -> usize {
        self.pinned.load(Relaxed)
    }

    pub(super) fn change_pinned(&self, old: usize, new: usize) {
        self.pinned.fetch_add(new.wrapping_sub(old), Relaxed);
    }

    /// Whether the claims that the shards have to spare could reach the point of refusal.
    #[inline]
    pub(super) fn is_near_refusal(&self) -> bool {
        self.has_pinned && self.pinned() + 2 * (self.reserve + self.slack) > self.total
    }
}

/// Repaying.
impl Pool {
    /// Whether a member is yet to free memory by compressing, so that none should evict. Only a load
    /// is sure to wait for that, so otherwise the debt must be moderate.
    #[inline]
    pub(crate) fn awaits_compression(&self) -> bool {
        self.compressing.load(Relaxed) > 0
            && (self.is_loading() || self.unclaimed() > -((self.total / 4) as isize))
    }

    /// Counts a member in or out of those with values to compress. The first takes the cushion, and
    /// the last gives it back.
    pub(super) fn count_compressing(&self, is_joining: bool) {
        let cushion = if self.has_pinned { self.total / CUSHION_SHARE } else { 0 };
        if is_joining && self.compressing.fetch_add(1, SeqCst) == 0 {
            self.take(cushion);
        } else if !is_joining && self.compressing.fetch_sub(1, SeqCst) == 1 {
            self.give(cushion);
        }
    }

    pub(super) fn publish(&self, seat: usize, worth: Worth) {
        self.members[seat].at.store(worth.at, Relaxed);
        self.members[seat].weight.store(worth.weight.to_bits(), SeqCst);
    }

    /// The seat with the cheapest victims, if any has some.
    pub(super) fn cheapest(&self, except: Option<usize>, now: u64) -> Option<(usize, Worth)> {
        let seats = (0..self.len()).filter(|&seat| Some(seat) != except);
        let offers = seats.map(|seat| (seat, self.worth(seat)));
        // The bits of positive floats are in the order of their values.
        let value = |(_, worth): &(usize, Worth)| worth.value(self.scale, now).to_bits();
        offers.filter(|(_, worth)| worth.weight.is_finite()).min_by_key(value)
    }

    /// Adds the shard to `to_wake` unless it has been summoned already.
    pub(super) fn summon(&self, seat: usize, to_wake: &mut Vec<usize>) {
        let member = &self.members[seat];
        if !member.is_summoned.swap(true, SeqCst) && !to_wake.contains(&member.shard) {
            to_wake.push(member.shard);
        }
    }

    #[inline]
    pub(super) fn is_summoned(&self, seat: usize) -> bool {
        self.members[seat].is_summoned.load(Relaxed)
    }

    pub(super) fn dismiss(&self, seat: usize) {
        self.members[seat].is_summoned.store(false, SeqCst);
    }

    /// The previous borrower's key is no longer spared. If that was all it had, it is summoned, to
    /// find that it has a victim again.
    pub(super) fn name_borrower(&self, seat: Option<usize>, to_wake: &mut Vec<usize>) {
        let previous = self.borrower.swap(seat.unwrap_or(NOBODY), SeqCst);
        if previous != NOBODY && Some(previous) != seat && !self.worth(previous).weight.is_finite()
        {
            self.summon(previous, to_wake);
        }
    }

    pub(super) fn is_borrower(&self, seat: usize) -> bool {
        self.borrower.load(SeqCst) == seat
    }

    fn worth(&self, seat: usize) -> Worth {
        let Member { weight, at, .. } = &*self.members[seat];
        Worth { weight: f32::from_bits(weight.load(SeqCst)), at: at.load(Relaxed) }
    }
}

/// Evictions that no client's write has caused are logged once they are over.
impl Pool {
    pub(crate) fn begin_shrinking(&self, cause: Cause) {
        self.shrinking().get_or_insert((cause, Evicted::default()));
    }

    pub(crate) fn is_shrinking(&self) -> bool {
        self.shrinking().is_some()
    }

    pub(crate) fn count_shrinking(&self, evicted: Evicted) {
        if let Some((_, total)) = &mut *self.shrinking() {
            *total += evicted;
        }
    }

    pub(crate) fn begin_load(&self) {
        self.is_loading.store(true, SeqCst);
        self.shrinking().get_or_insert((Cause::Load, Evicted::default()));
    }

    /// Whether a loader sends the writes. It waits between them while the pool is in arrears.
    pub(crate) fn is_loading(&self) -> bool {
        self.is_loading.load(Relaxed)
    }

    pub(crate) fn end_load(&self) {
        let is_repaying = || (0..self.len()).any(|seat| self.is_summoned(seat));
        if self.is_loading.swap(false, SeqCst) && !is_repaying() {
            self.end_shrinking();
        }
    }

    pub(super) fn end_shrinking(&self) {
        if self.is_loading.load(SeqCst) {
            return;
        }
        let Some((cause, Evicted { keys: keys @ 1.., bytes })) = self.shrinking().take() else {
            return;
        };
        let (total, name) = (self.total, self.name());
        warn!("evicted {keys} keys of {bytes} bytes to keep within {name}, {total} bytes: {cause}");
    }

    /// What its limit is called in messages.
    pub(crate) fn name(&self) -> String {
        match &self.members[..] {
            [only] => format!("the limit of shard {}", only.shard),
            several => format!("the limit that {} shards share", several.len()),
        }
    }

    fn shrinking(&self) -> MutexGuard<'_, Option<(Cause, Evicted)>> {
        self.shrinking.lock().expect("nothing panics under this lock")
    }
}

/// Every write asks for at least this much room, so that a full shard refuses small writes and
/// ordinary ones alike instead of accepting whichever happens to fit the last gap.
fn headroom(limit: usize) -> usize {
    const TINY_LIMIT_BYTES: usize = 128 << 10;
    let least = if limit < TINY_LIMIT_BYTES { 64 } else { 2 * SEGMENT_BYTES };
    (limit / 256).clamp(least, 64 << 10)
}
