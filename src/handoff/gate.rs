//! One order for all shards.
//!
//! Each shard has an inbox behind a gate, a mutex locked only while enqueuing. A round takes all its
//! gates, in ascending order, before it lets go of any, so every shard sees any two rounds in the
//! same order.
//!
//! No lock guards the shard itself: it is a value, and whoever has it runs its inbox. When nobody
//! needs it, it lies on a shelf in its gate, and the next sender takes it and runs its own batch
//! instead of waking anyone. The invariant: a shard is shelved only while its inbox is empty.

use crate::base::primitives::{Mutex, MutexGuard, Receiver, Sender, unbounded};

pub struct Gate<Shard, Batch> {
    shelf: Mutex<Option<Shard>>,
    sender: Sender<Batch>,
    inbox: Receiver<Batch>,
}

impl<Shard, Batch> Gate<Shard, Batch> {
    pub fn new(shard: Shard) -> Self {
        let (sender, inbox) = unbounded();
        Self { shelf: Mutex::new(Some(shard)), sender, inbox }
    }

    /// Runs `first` and whatever else waits for the shard, then shelves it. `run` gives the shard
    /// back unless the batch borrowed it.
    ///
    /// Returns the shard if batches still wait after `most` have run. Someone must serve it again.
    #[inline]
    pub fn serve(
        &self,
        mut shard: Shard,
        mut first: Option<Batch>,
        most: usize,
        mut run: impl FnMut(Shard, Batch) -> Option<Shard>,
    ) -> Option<Shard> {
        let mut served = 0;
        loop {
            let batch = match first.take() {
                Some(batch) => batch,
                None => {
                    shard = self.shelve(shard).err()?;
                    if served >= most {
                        return Some(shard);
                    }
                    self.next().expect("a shard that cannot be shelved has a batch waiting")
                }
            };
            shard = run(shard, batch)?;
            served += 1;
        }
    }

    /// The next batch in line. Only the thread that has the shard may ask.
    #[inline]
    pub fn next(&self) -> Option<Batch> {
        self.inbox.try_recv().ok()
    }

    /// Leaves the shard on the shelf, or gives it back if batches are waiting.
    #[inline]
    fn shelve(&self, shard: Shard) -> Result<(), Shard> {
        let mut shelf = self.lock();
        if !self.inbox.is_empty() {
            return Err(shard);
        }
        *shelf = Some(shard);
        Ok(())
    }

    pub fn is_shelved(&self) -> bool {
        self.lock().is_some()
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, Option<Shard>> {
        self.shelf.lock().expect("a panic aborts the process")
    }
}

/// One batch on its way into a gate.
pub struct Arrival<'a, Shard, Batch> {
    pub gate: &'a Gate<Shard, Batch>,
    pub batch: Batch,
}

/// Puts a round's batches in line. `arrivals` must be in ascending order of shard.
///
/// `make_stamp` runs once, while all the gates are locked, and `apply_stamp` marks each batch.
/// A batch that is first in line for a shelved shard goes to `run_now` with that shard.
#[inline]
pub fn enqueue<'a, Shard: 'a, Batch: 'a, Stamp: Copy>(
    arrivals: &mut impl Iterator<Item = Arrival<'a, Shard, Batch>>,
    make_stamp: impl FnOnce() -> Stamp,
    apply_stamp: &impl Fn(&mut Batch, Stamp),
    run_now: &mut Vec<(Shard, Batch)>,
) -> Stamp {
    let Some(Arrival { gate, mut batch }) = arrivals.next() else { return make_stamp() };
    let mut shelf = gate.lock();
    let stamp = enqueue(arrivals, make_stamp, apply_stamp, run_now);
    apply_stamp(&mut batch, stamp);
    match shelf.take() {
        Some(shard) => run_now.push((shard, batch)),
        None => gate.sender.send(batch).unwrap_or_else(|_| unreachable!("a gate owns its inbox")),
    }
    stamp
}
