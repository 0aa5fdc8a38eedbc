//! What replies cost while they are written, and who pays for it.
//!
//! A reply costs the bytes that are copied into it. A value that it points at is free while the
//! keyspace has it too, and is paid for once only replies keep it alive.

use std::sync::{Arc, Weak};

use super::{Attachment, Reply};
use crate::{Blob, memory};

/// Copied bytes are charged in arrears, about this many at a time, so small replies pay nothing.
const CHARGED_STEP_BYTES: usize = 32 << 10;
/// Pins are looked over once this much has been newly pinned, and at least this much for each.
const AUDIT_STEP_BYTES: usize = 1 << 20;
const AUDIT_STEP_BYTES_PER_PIN: usize = 1 << 10;

/// Keeps count of the memory that clients' replies take.
pub trait Meter: Sync {
    /// Adds `bytes` to a client's count, and returns whether it may go on.
    fn charge(&self, client: u64, bytes: usize) -> bool;
}

#[derive(Clone, Copy)]
pub struct Account {
    pub meter: &'static dyn Meter,
    pub client: u64,
}

/// An account's part of one buffer.
pub(super) struct Tab {
    account: Account,
    first_attachment: usize,
    unaudited_bytes: usize,
    pinned_bytes: usize,
}

/// A reply's hold on a blob. Only pins make weak references to blobs, so a blob's weak count is the
/// number of its pins.
pub(super) struct Pin {
    _tally: Weak<Vec<u8>>,
    pub blob: Blob,
}

impl Pin {
    pub fn new(blob: &Blob) -> Self {
        Self { blob: blob.clone(), _tally: Arc::downgrade(blob) }
    }

    /// The blob's memory, divided among its pins.
    pub fn share(&self) -> usize {
        self.blob.capacity() / Arc::weak_count(&self.blob)
    }

    fn is_orphan(&self) -> bool {
        Arc::strong_count(&self.blob) <= Arc::weak_count(&self.blob)
    }
}

impl Reply {
    /// Lets the buffer grow by `bytes` more. Past that, values are left out, which
    /// [`overflowed`](Self::overflowed) reports: such replies must not be sent.
    #[inline]
    pub fn allow(&mut self, bytes: usize) {
        self.most_bytes = self.bytes.len().saturating_add(bytes);
        self.reset_ceiling(bytes.min(CHARGED_STEP_BYTES));
    }

    #[inline]
    pub(super) fn reset_ceiling(&mut self, bytes: usize) {
        self.ceiling = self.bytes.len().saturating_add(bytes);
        self.overflowed = false;
        self.tab = None;
    }

    /// Charges what is written from now on to `account`. The buffer overflows if that is refused.
    #[inline]
    pub fn charge_to(&mut self, account: Option<Account>) {
        self.reset_ceiling(if account.is_some() { CHARGED_STEP_BYTES } else { usize::MAX });
        self.tab = account.map(|account| Tab {
            account,
            first_attachment: self.attachments.len(),
            unaudited_bytes: 0,
            pinned_bytes: 0,
        });
    }

    pub fn account(&self) -> Option<Account> {
        self.tab.as_ref().map(|tab| tab.account)
    }

    /// Charges for what has been written, and returns whether any of it was over the limit.
    #[inline]
    pub fn overflowed(&mut self) -> bool {
        self.overflowed || !self.has_room(0)
    }

    /// Once it has overflowed, gives back all its memory. It stays overflowed.
    pub fn free_if_overflowed(&mut self) {
        if self.overflowed() {
            *self = Self { ceiling: 0, overflowed: true, ..Self::default() };
        }
    }

    /// Its share of the values that nothing but replies keeps alive. This visits every attachment.
    pub fn pinned_bytes(&self) -> usize {
        orphaned_bytes(&self.attachments)
    }

    #[inline(always)]
    pub(super) fn has_room(&mut self, bytes: usize) -> bool {
        self.bytes.len() + bytes <= self.ceiling || self.raise_ceiling(self.bytes.len() + bytes)
    }

    #[cold]
    fn raise_ceiling(&mut self, needed: usize) -> bool {
        let ceiling = needed + CHARGED_STEP_BYTES;
        let has_memory =
            || ceiling <= self.bytes.capacity() || memory::can_spare_copies_of(ceiling);
        if self.overflowed || !has_memory() {
            return self.overflow();
        }
        if self.tab.is_some() {
            let before = std::mem::replace(&mut self.ceiling, ceiling);
            return self.charge(ceiling - before);
        }
        self.ceiling = ceiling.min(self.most_bytes);
        needed <= self.ceiling || self.overflow()
    }

    /// A pipeline that reads a large value and changes it, over and over, orphans a copy each time.
    /// Looking whenever enough has been pinned anew catches that in time linear in the copies.
    pub(super) fn note_pinned(&mut self, bytes: usize) {
        let Some(tab) = &mut self.tab else { return };
        tab.unaudited_bytes += bytes;
        let own = self.attachments.get(tab.first_attachment..).unwrap_or_default();
        if tab.unaudited_bytes < AUDIT_STEP_BYTES.max(own.len() * AUDIT_STEP_BYTES_PER_PIN) {
            return;
        }
        let unpaid = orphaned_bytes(own).saturating_sub(tab.pinned_bytes);
        tab.pinned_bytes += unpaid;
        tab.unaudited_bytes = 0;
        if unpaid > 0 {
            self.charge(unpaid);
        }
    }

    fn charge(&mut self, bytes: usize) -> bool {
        self.account().is_some_and(|to| to.meter.charge(to.client, bytes)) || self.overflow()
    }

    /// Returns false, as whatever asked for room then does.
    fn overflow(&mut self) -> bool {
        self.reset_ceiling(0);
        self.overflowed = true;
        false
    }
}

fn orphaned_bytes(attachments: &[Attachment]) -> usize {
    let pins = attachments.iter().map(|attachment| &attachment.pin);
    pins.filter(|pin| pin.is_orphan()).map(Pin::share).sum()
}
