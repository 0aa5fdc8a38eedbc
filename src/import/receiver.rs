//! The thread that is one master's replica, and spools what that sends.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use crossbeam_channel::Sender;
use proto::write_request;

use super::spool::{Chunk, Spool};
use super::{Endpoint, Event, SourceId};
use crate::base::{Locked, try_spawn};
use crate::log::Position;
use crate::replication::wire::{
    Backoff, Failure, Introduction, Offer, Socket, Transfer, introduce,
};

const BUFFER_BYTES: usize = 256 << 10;
/// How soon it notices an order, or that more has been applied.
const TICK: Duration = Duration::from_millis(50);
const REPORT_PERIOD: Duration = Duration::from_secs(1);
/// Redis's default `repl-timeout`.
const SILENCE: Duration = Duration::from_secs(60);

pub enum Received {
    /// The stream starts anew, after this.
    Snapshot(File, Position),
    /// The stream goes on where it broke off, perhaps under another id.
    Resumed {
        id: String,
    },
    Stream(Chunk),
    Broken {
        error: anyhow::Error,
        was_accepted: bool,
    },
    /// Trying again would not help.
    Failed(anyhow::Error),
}

/// Dropping it ends the thread.
pub struct Receiver(Arc<Locked<Shared>>);

struct Shared {
    endpoint: Endpoint,
    order: Option<Order>,
    /// How many snapshots the thread has passed on, which tells their streams apart.
    snapshots: u32,
    /// How much of the latest stream has been applied.
    applied: u64,
    received_bytes: u64,
}

/// What the session tells the thread. A later variant overrides an earlier one that is still pending.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Reconnect,
    StartOver,
    Stop,
}

impl Receiver {
    pub fn start(source: SourceId, endpoint: Endpoint, events: Sender<Event>) -> io::Result<Self> {
        let shared = Shared { endpoint, order: None, snapshots: 0, applied: 0, received_bytes: 0 };
        let shared = Arc::new(Locked::new(shared));
        let thread = Thread { source, events, shared: shared.clone(), position: None };
        try_spawn("receiver", move || thread.run()).map(|()| Self(shared))
    }

    /// Goes on with the replica that has taken over.
    pub fn move_to(&self, endpoint: Endpoint) {
        self.0.lock().endpoint = endpoint;
        self.order(Order::Reconnect);
    }

    /// Asks for a new snapshot.
    pub fn start_over(&self) {
        self.order(Order::StartOver);
    }

    /// The source's `WAIT` counts on this, so it must be true of the server.
    pub fn acknowledge(&self, snapshots: u32, applied: u64) {
        let mut shared = self.0.lock();
        if shared.snapshots == snapshots {
            shared.applied = applied;
        }
    }

    pub fn received_bytes(&self) -> u64 {
        self.0.lock().received_bytes
    }

    fn order(&self, order: Order) {
        self.0.change(|shared| shared.order = shared.order.max(Some(order)));
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.order(Order::Stop);
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write in {} (set TMPDIR to use another)", std::env::temp_dir().display())]
struct NoRoom;

struct Thread {
    source: SourceId,
    events: Sender<Event>,
    shared: Arc<Locked<Shared>>,
    /// The end of what has been received.
    position: Option<Position>,
}

impl Thread {
    fn run(mut self) {
        let mut backoff = Backoff::default();
        loop {
            let (started, mut failure) = (Instant::now(), Failure::NoLink);
            let Err(error) = self.receive(&mut failure);
            if error.is::<NoRoom>() {
                return self.send(Received::Failed(error));
            }
            let order = self.shared.lock().order;
            match order {
                None => {
                    let was_accepted = !matches!(failure, Failure::NoLink);
                    self.send(Received::Broken { error, was_accepted });
                }
                Some(Order::StartOver) => failure = Failure::UnusableCommand,
                Some(Order::Reconnect | Order::Stop) => {}
            }
            let pause = backoff.pause_after(failure, started.elapsed());
            let is_urgent = |of: &Shared| matches!(of.order, Some(Order::Reconnect | Order::Stop));
            match self.shared.lock_when(pause, is_urgent).order.take() {
                Some(Order::Stop) => return,
                Some(Order::StartOver) => self.position = None,
                Some(Order::Reconnect) | None => {}
            }
        }
    }

    /// One connection, for as long as it lasts. `failure` is what its end would count as.
    fn receive(&mut self, failure: &mut Failure) -> anyhow::Result<Infallible> {
        let endpoint = self.shared.lock().endpoint.clone();
        let socket = endpoint.dial(TICK, SILENCE)?.socket;
        let socket = SourceSocket { socket, shared: self.shared.clone(), reported: None };
        let mut socket = BufReader::with_capacity(BUFFER_BYTES, socket);
        let (user, password) = (&endpoint.login.user, &endpoint.login.password);
        let introduction = Introduction { user, password, ..Introduction::default() };
        let position = match introduce(&mut socket, &introduction, self.position.clone())? {
            Offer::Rest(position) => {
                self.send(Received::Resumed { id: position.id.clone() });
                position
            }
            Offer::Snapshot(position) => {
                *failure = Failure::BrokenSnapshot;
                let file = spool_snapshot(Transfer::begin(&mut socket)?)?;
                self.shared.change(|of| (of.snapshots, of.applied) = (of.snapshots + 1, 0));
                self.send(Received::Snapshot(file, position.clone()));
                position
            }
        };
        *failure = Failure::BrokenStream;
        let (position, mut spool) = (self.position.insert(position), Spool::default());
        socket.get_mut().report()?;
        loop {
            let block = socket.fill_buf()?;
            let (len, chunk) = (block.len(), spool.append(block).context(NoRoom)?);
            socket.consume(len);
            position.offset += len as u64;
            let _ = self.events.send(Event::Received(self.source, Received::Stream(chunk)));
        }
    }

    fn send(&self, received: Received) {
        let _ = self.events.send(Event::Received(self.source, received));
    }
}

fn spool_snapshot(mut transfer: impl Read) -> anyhow::Result<File> {
    let (mut file, mut block) = (tempfile::tempfile().context(NoRoom)?, vec![0; BUFFER_BYTES]);
    loop {
        match transfer.read(&mut block)? {
            0 => return Ok(file),
            len => file.write_all(&block[..len]).context(NoRoom)?,
        }
    }
}

/// A reader that keeps up a replica's reports as it waits, and fails when there is an order.
struct SourceSocket {
    socket: Box<dyn Socket>,
    shared: Arc<Locked<Shared>>,
    /// What was last reported, and when. Absent until the stream begins.
    reported: Option<(u64, Instant)>,
}

impl SourceSocket {
    fn report(&mut self) -> io::Result<()> {
        let (applied, mut request) = (self.shared.lock().applied, Vec::new());
        self.reported = Some((applied, Instant::now()));
        write_request(&mut request, ["REPLCONF", "ACK", &applied.to_string()]);
        self.write_all(&request).and_then(|()| self.flush())
    }

    fn tick(&mut self) -> io::Result<()> {
        let (order, applied) = self.shared.change(|shared| (shared.order, shared.applied));
        if order.is_some() {
            return Err(io::Error::other("the link was called off"));
        }
        match self.reported {
            Some((last, at))
                if at.elapsed() >= if last == applied { REPORT_PERIOD } else { TICK } =>
            {
                self.report()
            }
            _ => Ok(()),
        }
    }
}

impl Read for SourceSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        while started.elapsed() < SILENCE {
            self.tick()?;
            match self.socket.read(buffer) {
                Ok(0) => return Err(io::Error::other("it hung up")),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                read => {
                    return read.inspect(|&len| self.shared.lock().received_bytes += len as u64);
                }
            }
        }
        Err(io::Error::other("it has been silent for a minute"))
    }
}

impl Write for SourceSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}
