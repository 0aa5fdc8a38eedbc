//! A shard's share of a memory limit.
//!
//! Shards that lend to each other form a [`Pool`]; a shard with a fixed limit has a pool to itself.
//! A shard *claims* bytes from its pool in small steps, and writes within its claim without looking
//! further. When the pool has none to spare, a write evicts from its own shard if the keys there
//! are [worth](Worth) as little as any. Otherwise it *borrows*, and the shard with the cheapest keys
//! is *summoned* to repay the pool in the background. The pool keeps a margin so that borrowing
//! rarely passes the limit; a client whose write does pass it is a [`Debtor`], and waits.
//!
//! Refusal goes by a second count, of the bytes that no policy may evict. Compressing lowers that
//! only once it is done, so while values wait for it, a pool that can refuse holds back a *cushion*.
//! Writes then borrow and wait while there is still room, and none is admitted on a mere hope.

mod pool;
mod worth;

use std::sync::Arc;

pub(crate) use self::pool::{Cause, Evicted};
pub use self::pool::{Debtor, Pool};
pub(crate) use self::worth::{Scale, Worth};
use crate::store::KeyName;

/// A shard goes on evicting until its victims are worth this many times the cheapest elsewhere.
const CLEAR_DIFFERENCE: f32 = 1.25;
/// A single victim that is worth this many times as much is spared, whatever the others are worth.
const OUTLIER_DIFFERENCE: f32 = 4.0;
/// Past this many in a row they are no outliers, and sparing more could leave no shard to evict.
const MAX_SPARED_OUTLIERS: u32 = 16;
/// Where victims are many and small, one in so many is appraised.
const VICTIMS_PER_APPRAISAL: u32 = 8;
/// Writes that do not wait may borrow this share of an unpaid pool. Then their shard evicts.
const OVERDRAFT_SHARE: usize = 16;

/// How a shard can free memory for its pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Offer {
    Nothing,
    Victims,
    /// It loses no key, so it counts as victims that are worth nothing.
    Compression,
}

pub(crate) struct Budget {
    pub pool: Arc<Pool>,
    /// The shard's place among the pool's members.
    seat: usize,
    claimed: usize,
    /// What a write may fill without asking: the claim, or nothing while the pool is in debt or
    /// close to refusing.
    pub ceiling: usize,
    /// What every write asks for at least.
    pub headroom: usize,
    /// The shard's unevictable bytes, as the pool last heard of them.
    pinned: usize,
    /// A moving average of the victims' worth.
    typical: Option<Worth>,
    offer: Offer,
    /// The offer has changed, and the shard has yet to see that someone repays the pool. Until then
    /// a debtor could be waiting for victims that nobody has been summoned to evict.
    pub has_new_offer: bool,
    /// The cheapest victims of the other shards, and the appraisals until that is read again.
    cheapest_elsewhere: Worth,
    appraisals_until_review: usize,
    victims_until_appraisal: u32,
    /// Since a victim last went.
    spared_outliers: u32,
    /// What writes have borrowed without a wait since the pool was last seen within its limit.
    overdraft: usize,
    /// The key for which the shard last borrowed.
    borrowed_for: (usize, Vec<u8>),
    /// For the shard's holder to pass on.
    pub summoned: Vec<usize>,
    pub debtors: Vec<Debtor>,
}

impl Budget {
    pub fn new(pool: Arc<Pool>, seat: usize) -> Self {
        Self {
            headroom: pool.headroom,
            pool,
            seat,
            claimed: 0,
            ceiling: 0,
            pinned: 0,
            typical: None,
            offer: Offer::Nothing,
            has_new_offer: false,
            cheapest_elsewhere: Worth::LEAST,
            appraisals_until_review: 0,
            victims_until_appraisal: 0,
            spared_outliers: 0,
            overdraft: 0,
            borrowed_for: (0, Vec::new()),
            summoned: Vec::new(),
            debtors: Vec::new(),
        }
    }

    /// Leaves a pool that is being replaced, so that nobody waits for it to be repaid.
    pub fn disband(self) {
        self.pool.publish(self.seat, Worth::NO_VICTIMS);
        self.pool.end_shrinking();
    }

    /// The limit that the shard can expect to have once the pool is full.
    pub fn expected_limit(&self) -> usize {
        let (total, members) = (self.pool.total(), self.pool.len());
        let unclaimed = self.pool.unclaimed();
        let with_even_share = self.claimed.saturating_add_signed(unclaimed / members as isize);
        let scale = total as f64 / total.saturating_add_signed(-unclaimed).max(1) as f64;
        match self.claimed > total / members || unclaimed < 0 {
            true => (self.claimed as f64 * scale) as usize,
            false => with_even_share,
        }
    }
}

/// Claiming and giving back.
impl Budget {
    #[inline]
    pub fn claimed(&self) -> usize {
        self.claimed
    }

    /// Claims about `bytes`, as far as the pool has them to spare. Returns whether it had any.
    #[inline]
    pub fn claim(&mut self, bytes: usize) -> bool {
        let taken = self.pool.take_spare(bytes.saturating_add(self.pool.step));
        if taken > 0 {
            self.set_claimed(self.claimed + taken);
        }
        taken > 0
    }

    /// Claims `bytes` whether or not the pool has them. Returns what it had unclaimed before.
    fn claim_regardless(&mut self, bytes: usize) -> isize {
        self.set_claimed(self.claimed + bytes);
        self.pool.take(bytes)
    }

    /// Claims `bytes` for a write to `key` that evicts no more. Repaying them spares that key.
    pub fn borrow(&mut self, bytes: usize, (db, key): KeyName, client: u64, now: u64) {
        let is_repeated = self.debtors.last().is_some_and(|last| last.client == client);
        // A large write of its own is bounded by its client's wait. Those of one script are not.
        let is_unchecked = is_repeated || bytes <= self.headroom + self.pool.step;
        let bytes = if self.pool.is_shared() { bytes.max(self.pool.step) } else { bytes };
        let before = self.claim_regardless(bytes);
        let is_past_limit = before < bytes as isize;
        self.overdraft =
            if before < 0 { self.overdraft + usize::from(is_unchecked) * bytes } else { 0 };
        if self.pool.is_low() {
            self.borrowed_for.0 = db;
            key.clone_into(&mut self.borrowed_for.1);
            self.pool.name_borrower(Some(self.seat), &mut self.summoned);
            self.summon_cheapest(now);
        }
        if is_past_limit && !is_repeated {
            self.debtors.push(Debtor::new(client, self.pool.clone(), before.min(0)));
        }
    }

    /// Whether the shard has borrowed so much that it must evict its own keys, however valuable.
    #[inline]
    pub fn is_overdrawn(&self) -> bool {
        self.overdraft > self.pool.total() / OVERDRAFT_SHARE && self.pool.unclaimed() < 0
    }

    /// Brings the claim to what covers `used`, with a little to spare.
    #[inline]
    pub fn fit(&mut self, used: usize) -> Fit {
        if used > self.claimed {
            self.claim_regardless(used - self.claimed);
            return Fit::Grown;
        }
        let is_in_debt = self.ceiling == 0 && self.give_back_if_in_debt(used);
        if !is_in_debt && self.claimed - used > self.headroom + 2 * self.pool.step {
            self.give_back(self.claimed - used - self.headroom - self.pool.step);
        }
        Fit::Enough
    }

    /// Keeps no more than `used` if the pool is in debt, and returns whether it is.
    #[inline]
    pub fn give_back_if_in_debt(&mut self, used: usize) -> bool {
        let is_in_debt = self.pool.unclaimed() < 0;
        if is_in_debt && self.claimed > used {
            self.give_back(self.claimed - used);
        }
        is_in_debt
    }

    pub fn give_back(&mut self, bytes: usize) {
        self.pool.give(bytes);
        self.set_claimed(self.claimed - bytes);
    }

    fn set_claimed(&mut self, claimed: usize) {
        self.claimed = claimed;
        self.update_ceiling();
    }
}

#[derive(PartialEq, Eq)]
pub(crate) enum Fit {
    Enough,
    Grown,
}

/// Unevictable bytes. The pool hears of them in steps, and at once while refusal is near, so that
/// every shard refuses at the same point.
impl Budget {
    /// The unevictable bytes of the whole pool, given the shard's own.
    #[inline]
    pub fn pinned_in_pool(&self, own: usize) -> usize {
        if self.pool.has_pinned { self.pool.pinned() + own - self.pinned } else { 0 }
    }

    #[inline]
    pub fn report_pinned(&mut self, own: usize) {
        let tolerated = if self.pool.is_near_refusal() { 0 } else { self.pool.step };
        if self.pool.has_pinned && own.abs_diff(self.pinned) > tolerated {
            self.pool.change_pinned(std::mem::replace(&mut self.pinned, own), own);
            self.update_ceiling();
        }
    }

    #[inline]
    pub fn update_ceiling(&mut self) {
        let must_ask = self.pool.is_near_refusal() || self.pool.unclaimed() < 0;
        self.ceiling = if must_ask { 0 } else { self.claimed };
    }
}

/// Choosing which shard evicts.
impl Budget {
    /// Tells the pool how the shard can free memory.
    #[inline]
    pub fn report_offer(&mut self, offer: Offer) {
        let old = std::mem::replace(&mut self.offer, offer);
        if old != offer {
            self.has_new_offer = true;
            if old == Offer::Compression || offer == Offer::Compression {
                self.pool.count_compressing(offer == Offer::Compression);
            }
            // Seeming cheapest gets the shard summoned, and it then finds out what they are worth.
            self.typical = None;
            let worth = if offer == Offer::Nothing { Worth::NO_VICTIMS } else { Worth::LEAST };
            self.pool.publish(self.seat, worth);
        }
    }

    /// Tells the pool that the shard's next victims are to go before any others.
    pub fn report_worthless_victims(&mut self) {
        self.typical = None;
        self.publish_victims(Worth::LEAST);
    }

    /// The offer follows, so that a later offer of nothing is news. Otherwise the pool would go on
    /// summoning a shard that has no victims.
    fn publish_victims(&mut self, worth: Worth) {
        if self.offer == Offer::Nothing {
            (self.offer, self.has_new_offer) = (Offer::Victims, true);
        }
        self.pool.publish(self.seat, worth);
    }

    /// Whether the next victim must be appraised. Among many small ones, a sample will do.
    #[inline]
    pub fn wants_appraisal(&mut self, is_ordinary: bool) -> bool {
        self.victims_until_appraisal = self.victims_until_appraisal.saturating_sub(1);
        self.pool.is_shared() && (self.victims_until_appraisal == 0 || !is_ordinary)
    }

    /// Whether a victim of this worth should go, and not another shard's.
    pub fn appraise(&mut self, victim: Worth, now: u64) -> bool {
        let typical = self.typical.map_or(victim, |typical| typical.blend(victim));
        self.typical = Some(typical);
        let scale = self.pool.scale;
        let value = |worth: Worth| worth.value(scale, now);
        let is_typically_cheap = |elsewhere| value(typical) <= CLEAR_DIFFERENCE * value(elsewhere);
        let may_spare = self.spared_outliers < MAX_SPARED_OUTLIERS;
        let is_spared =
            |elsewhere| may_spare && value(victim) > OUTLIER_DIFFERENCE * value(elsewhere);
        let is_cheap = |elsewhere| is_typically_cheap(elsewhere) && !is_spared(elsewhere);
        if self.appraisals_until_review == 0 || !is_cheap(self.cheapest_elsewhere) {
            self.publish_victims(typical);
            let cheapest = self.pool.cheapest(Some(self.seat), now);
            self.cheapest_elsewhere = cheapest.map_or(Worth::NO_VICTIMS, |(_, worth)| worth);
            self.appraisals_until_review = self.pool.len();
        }
        self.appraisals_until_review -= 1;
        let goes = is_cheap(self.cheapest_elsewhere);
        self.spared_outliers = match goes {
            true => 0,
            false => self.spared_outliers + u32::from(is_typically_cheap(self.cheapest_elsewhere)),
        };
        self.victims_until_appraisal = if goes { VICTIMS_PER_APPRAISAL } else { 0 };
        goes
    }

    pub fn summon_cheapest(&mut self, now: u64) {
        match self.pool.cheapest(None, now) {
            Some((seat, _)) => self.pool.summon(seat, &mut self.summoned),
            None => self.pool.end_shrinking(),
        }
    }

    #[inline]
    pub fn is_summoned(&self) -> bool {
        self.pool.is_summoned(self.seat)
    }

    /// The key that repaying must spare, since the pool's debt is its doing.
    pub fn spared_key(&self) -> Option<KeyName<'_>> {
        self.pool.is_borrower(self.seat).then_some((self.borrowed_for.0, &self.borrowed_for.1))
    }

    /// Ends the shard's turn at repaying, and passes on what is left to do.
    pub fn end_summons(&mut self, now: u64) {
        // A borrower that found the shard still summoned has relied on it, so the pool is read anew.
        self.pool.dismiss(self.seat);
        self.appraisals_until_review = 0;
        if self.pool.shortage() > 0 {
            self.summon_cheapest(now);
        } else {
            self.pool.name_borrower(None, &mut self.summoned);
            self.pool.end_shrinking();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Policy;

    /// The average of these two is worth far less than either.
    #[test]
    fn some_shard_evicts_though_every_victim_is_an_outlier() {
        const NOW: u64 = 10_000;
        let victims = [Worth { weight: 1.0, at: NOW }, Worth { weight: 2000.0, at: NOW - 2000 }];
        let pool = Arc::new(Pool::new(1 << 20, &[0, 1].map(|it| (it, Policy::AllkeysLfu))));
        let mut budgets = [0, 1].map(|seat| Budget::new(pool.clone(), seat));
        for budget in &mut budgets {
            budget.typical = Some(Worth { weight: 45.0, at: NOW - 1000 });
            pool.publish(budget.seat, budget.typical.unwrap());
        }
        let mut turns = (0..200).map(|turn| (turn % 2, victims[turn / 2 % 2]));
        assert!(turns.any(|(seat, victim)| budgets[seat].appraise(victim, NOW)));
    }
}
