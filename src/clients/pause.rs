//! `CLIENT PAUSE`.
//!
//! A connection whose next command is paused leaves it unread, and is alerted when the pause ends.
//! A thread of its own ends the pause on time, so the shard threads need no timer for it.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use ahash::AHashMap;

use super::client::Client;
use super::debtors::Debtors;
use crate::base::{Executor, Locked};
use crate::handoff::Mailboxes;

/// Longer than a server runs, and short enough to add to an `Instant`.
const LONGEST: Duration = Duration::from_secs(1 << 32);

/// Which commands must wait.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
#[repr(u8)]
pub enum PauseMode {
    #[default]
    Off,
    Writes,
    All,
}

/// What the server itself holds writes for. No client can end that.
#[derive(Clone, Copy)]
pub enum Hold {
    Shutdown,
    Failover,
}

pub struct Pause {
    /// A [`PauseMode`]. It is written only under the lock.
    mode: AtomicU8,
    state: Locked<State>,
    timer: Executor,
    mailboxes: Mailboxes,
    debtors: &'static Debtors,
}

#[derive(Default)]
struct State {
    /// When the pause ends. It is present for as long as the timer runs.
    until: Option<Instant>,
    /// What clients have asked for.
    asked: PauseMode,
    /// For each [`Hold`], whether it is on.
    holds: [bool; 2],
    waiting: AHashMap<u64, Arc<Client>>,
}

impl Pause {
    pub fn new(mailboxes: Mailboxes, debtors: &'static Debtors) -> Self {
        Self {
            mode: AtomicU8::default(),
            state: Locked::default(),
            timer: Executor::start("pause"),
            mailboxes,
            debtors,
        }
    }

    #[inline]
    pub fn mode(&self) -> PauseMode {
        PauseMode::from_repr(self.mode.load(Acquire)).unwrap_or(PauseMode::Off)
    }

    /// Starts a pause. One that is under way can only grow longer and stricter.
    pub fn begin(&'static self, mode: PauseMode, length: Duration) {
        let mut state = self.state.lock();
        if state.until.is_none() {
            self.timer.run(|| self.time());
        }
        state.until = state.until.max(Some(Instant::now() + length.min(LONGEST)));
        state.asked = state.asked.max(mode);
        self.apply(&mut state);
    }

    pub fn hold_writes(&self, hold: Hold, is_on: bool) {
        let mut state = self.state.lock();
        state.holds[hold as usize] = is_on;
        self.apply(&mut state);
    }

    pub fn end(&self) {
        let mut state = self.state.lock();
        state.until = state.until.map(|_| Instant::now());
        state.asked = PauseMode::Off;
        self.apply(&mut state);
        self.state.notify();
    }

    /// Has a client alerted when the pause ends. Returns false if it has ended already.
    pub fn enlist(&self, client: &Arc<Client>) -> bool {
        let mut state = self.state.lock();
        let is_on = self.mode() != PauseMode::Off;
        state.waiting.extend(is_on.then(|| (client.id, client.clone())));
        is_on
    }

    pub fn forget(&self, client: &Client) {
        if self.mode() != PauseMode::Off {
            self.state.lock().waiting.remove(&client.id);
        }
    }

    fn time(&self) {
        let mut state = self.state.lock();
        while let Some(left) = state.until.and_then(|at| at.checked_duration_since(Instant::now()))
        {
            let until = state.until;
            drop(state);
            state = self.state.lock_when(left, |state| state.until != until);
        }
        state.until = None;
        state.asked = PauseMode::Off;
        self.apply(&mut state);
    }

    /// Publishes the mode and alerts the waiting clients. Those still paused enlist again.
    fn apply(&self, state: &mut State) {
        let least = if state.holds.contains(&true) { PauseMode::Writes } else { PauseMode::Off };
        self.mode.store(state.asked.max(least) as u8, Release);
        state.waiting.drain().for_each(|(_, client)| client.alert());
        self.debtors.excuse(self.mode() != PauseMode::Off);
        // The shards' background work has waited too.
        self.mailboxes.iter().for_each(|mailbox| mailbox.wake());
    }
}
