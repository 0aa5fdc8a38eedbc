//! A counter that moves from one shard to another while a client raises it.

use std::sync::Arc;

use loom::thread;
use shard::Layout;

use crate::Fault;
use crate::gate::{self, Arrival, Gate};
use crate::mailbox::Mailbox;
use crate::primitives::{Events, Mutex, Poll};

/// It is on the only shard of one, and on the second of two.
const KEY: &[u8] = b"a";
const INCREMENTS: usize = 2;

struct Shard {
    number: usize,
    counter: Option<usize>,
}

struct Server {
    /// A batch is the number of the thread that borrows the shard.
    gates: [Gate<Shard, usize>; 2],
    mailboxes: [Mailbox<Shard>; 2],
    layout: Mutex<&'static Layout>,
    /// The client's thread has it from routing a round until that has passed the gates.
    routing: Mutex<()>,
}

impl Server {
    fn layout(&self) -> &'static Layout {
        *self.layout.lock().unwrap()
    }

    fn publish(&self, layout: &'static Layout) {
        *self.layout.lock().unwrap() = layout;
    }

    /// Returns the shards that were on their shelves.
    fn enqueue(&self, thread: usize, shards: &[usize]) -> Vec<Shard> {
        let mut arrivals =
            shards.iter().map(|&it| Arrival { gate: &self.gates[it], batch: thread });
        let mut shelved = Vec::new();
        gate::enqueue(&mut arrivals, || (), &|_, ()| {}, &mut shelved);
        shelved.into_iter().map(|(shard, _)| shard).collect()
    }

    /// Waits until `count` shards are `held`, runs `work` on them, and gives them back.
    fn run(
        &self,
        (thread, poll): (usize, &mut Poll),
        mut held: Vec<Shard>,
        count: usize,
        work: impl FnOnce(&mut [Shard]),
    ) {
        while held.len() < count {
            match self.mailboxes[thread].receive() {
                Some(shard) => held.push(shard),
                None => self.mailboxes[thread].wait(poll, &mut Events, || None).unwrap(),
            }
        }
        work(&mut held);
        for shard in held {
            self.gates[shard.number].serve(shard, None, usize::MAX, |shard, borrower| {
                self.mailboxes[borrower].send(shard);
                None
            });
        }
    }

    /// The counter, on the shard that the layout gives it to.
    fn fetch<'a>(&self, held: &'a mut [Shard]) -> &'a mut usize {
        let owner = self.layout().shard_of(0, KEY);
        let counter = held.iter_mut().find_map(|shard| shard.counter.take());
        let owner = held.iter_mut().find(|shard| shard.number == owner);
        let (owner, counter) = owner.zip(counter).expect("a command ran without its key's shard");
        owner.counter.insert(counter)
    }
}

/// The layouts are made beforehand, since loom's stacks are small.
pub fn a_key_moves_under_a_client() -> impl Fn() {
    let before = Layout::even(1, 1);
    let planned = before.planning(&Layout::even(2, 1));
    let (moving, settled) = (planned.moving(), planned.moving().settled());
    let stages = &*Box::leak(Box::new([before, planned, moving, settled]));
    move || run(stages)
}

fn run([before, planned, moving, settled]: &'static [Layout; 4]) {
    let [mut client_poll, mut operator_poll] = [Poll::default(), Poll::default()];
    let server = Arc::new(Server {
        gates: [0, 1]
            .map(|number| Gate::new(Shard { number, counter: (number == 0).then_some(0) })),
        mailboxes: [&client_poll, &operator_poll].map(|poll| Mailbox::new(poll).unwrap()),
        layout: Mutex::new(before),
        routing: Mutex::new(()),
    });
    let shared = server.clone();
    let client = thread::spawn(move || {
        for _ in 0..INCREMENTS {
            let routing = shared.routing.lock().unwrap();
            let mut needed: Vec<_> = shared.layout().shards_for(0, KEY).collect();
            needed.sort_unstable();
            let held = shared.enqueue(0, &needed);
            drop(routing);
            shared.run((0, &mut client_poll), held, needed.len(), |held| *shared.fetch(held) += 1);
        }
    });
    let mut with_all = |work: &dyn Fn(&mut [Shard])| {
        server.run((1, &mut operator_poll), server.enqueue(1, &[0, 1]), 2, work);
    };
    server.publish(planned);
    if !Fault::NoQuiescing.is_present() {
        drop(server.routing.lock().unwrap());
    }
    with_all(&|_| server.publish(moving));
    with_all(&|held| {
        server.fetch(held);
        server.publish(settled);
    });
    client.join().unwrap();
    with_all(&|held| assert_eq!(*server.fetch(held), INCREMENTS));
}
