//! The server's own gates and mailboxes, under every schedule of a few threads.
//!
//! Loom also tries the stale values that each atomic load may return. Schedules are bounded by how
//! often they preempt a thread; `LOOM_MAX_PREEMPTIONS` raises the bound.

mod engine;
#[path = "../../src/handoff/gate.rs"]
mod gate;
mod layout;
#[path = "../../src/base/mailbox.rs"]
mod mailbox;
mod primitives;

/// Where the server has the primitives.
mod base {
    pub(crate) use crate::primitives;
}

use std::any::type_name;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use engine::{Batch, Message, Round, Scenario};
use mailbox::Mailbox;
use primitives::{AtomicBool, Events, Poll};

const PREEMPTIONS: usize = 2;

/// A mistake that a test puts in, to show that the model would find it.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    /// A round lets go of each gate as soon as it has the next.
    HandOverHand,
    /// Channels of the type with this name always claim to be empty.
    QueuesLookEmpty(&'static str),
    NoFence,
    /// Keys start to move without a wait for the rounds that were routed before the plan.
    NoQuiescing,
}

thread_local! {
    /// Loom runs all of a model's threads on the thread of its test.
    static FAULT: Cell<Option<Fault>> = const { Cell::new(None) };
}

impl Fault {
    fn is_present(self) -> bool {
        FAULT.get() == Some(self)
    }
}

fn explore(fault: Option<Fault>, model: impl Fn() + Send + Sync + 'static) {
    FAULT.set(fault);
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(PREEMPTIONS);
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = runs.clone();
    builder.check(move || {
        counted.fetch_add(1, Relaxed);
        model();
    });
    println!("{runs:?} schedules");
}

const fn batches(shards: &'static [usize]) -> Round {
    Round { shards, borrows: false }
}

const fn loan(shards: &'static [usize]) -> Round {
    Round { shards, borrows: true }
}

/// The second round has a gate fewer to pass, so it could overtake the first.
const OVERTAKING: Scenario = Scenario {
    threads: &[&[batches(&[0, 1, 2])], &[batches(&[0, 2])]],
    batches_per_visit: usize::MAX,
    shares_out: false,
};

const CROSSED_LOANS: Scenario =
    Scenario { threads: &[&[loan(&[0, 1])], &[loan(&[0, 1]), batches(&[1])]], ..OVERTAKING };

#[test]
fn all_shards_see_rounds_in_one_order() {
    explore(None, || OVERTAKING.run());
}

#[test]
fn loans_end_and_what_waited_for_them_runs() {
    explore(None, || CROSSED_LOANS.run());
}

#[test]
fn shards_that_go_to_their_owners_keep_the_order() {
    explore(None, || Scenario { batches_per_visit: 0, shares_out: true, ..CROSSED_LOANS }.run());
}

#[test]
fn a_ring_of_loans_does_not_deadlock() {
    const THREADS: &[&[Round]] = &[&[loan(&[0, 1])], &[loan(&[1, 2])], &[loan(&[0, 2])]];
    explore(None, || Scenario { threads: THREADS, ..OVERTAKING }.run());
}

/// One thread sends a message. Another moves a timer forward, as a shard's holder does when
/// background work falls due. The sleeper ends once it has seen both.
fn sleeper_and_two_wakers() {
    let mut poll = Poll::default();
    let shared = Arc::new((Mailbox::new(&poll).unwrap(), AtomicBool::default()));
    let (for_sender, for_timer) = (shared.clone(), shared.clone());
    loom::thread::spawn(move || for_sender.0.send(Message::Stop));
    loom::thread::spawn(move || {
        for_timer.1.store(true, Relaxed);
        for_timer.0.wake();
    });
    let (mailbox, is_due) = &*shared;
    let (mut has_message, mut was_due) = (false, false);
    while !(has_message && was_due) {
        let timeout = || {
            let falls_due = !was_due && is_due.load(Relaxed);
            was_due |= falls_due;
            falls_due.then_some(Duration::ZERO)
        };
        mailbox.wait(&mut poll, &mut Events, timeout).unwrap();
        has_message |= mailbox.receive().is_some();
    }
}

#[test]
fn no_wake_up_is_lost() {
    explore(None, sleeper_and_two_wakers);
}

#[test]
fn a_command_holds_its_key_through_a_change_of_layout() {
    explore(None, layout::a_key_moves_under_a_client());
}

#[test]
#[should_panic(expected = "without its key's shard")]
fn moving_keys_without_quiescing_is_caught() {
    explore(Some(Fault::NoQuiescing), layout::a_key_moves_under_a_client());
}

#[test]
#[should_panic(expected = "different orders")]
fn taking_gates_hand_over_hand_is_caught() {
    explore(Some(Fault::HandOverHand), || OVERTAKING.run());
}

#[test]
#[should_panic(expected = "deadlock")]
fn shelving_without_a_look_at_the_inbox_is_caught() {
    explore(Some(Fault::QueuesLookEmpty(type_name::<Batch>())), || CROSSED_LOANS.run());
}

#[test]
#[should_panic(expected = "deadlock")]
fn sleeping_without_a_look_at_the_mailbox_is_caught() {
    explore(Some(Fault::QueuesLookEmpty(type_name::<Message>())), sleeper_and_two_wakers);
}

#[test]
#[should_panic(expected = "deadlock")]
fn sleeping_without_the_fences_is_caught() {
    explore(Some(Fault::NoFence), sleeper_and_two_wakers);
}
