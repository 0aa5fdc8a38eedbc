//! The load generator: one thread that keeps one pipeline in flight on each connection.
//!
//! It has to cost less than the server it measures. A pipeline takes one `write` and, usually, one
//! `read`. All connections share one encoded pipeline and one read buffer, which therefore stay in
//! the CPU's cache; a connection keeps only its ids, and patches them in before each write.

mod crew;
mod ids;
mod scanner;
mod template;

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use hdrhistogram::Histogram;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::client::TIMEOUT;
use crate::transport::{Address, Stream};
pub use crew::Crew;
use ids::Digits;
pub use ids::{ID_LIMIT, Ids};
use scanner::{Contents, Scanner};
pub use template::{KEY_BYTES, Template, key};

const READ_BUFFER_BYTES: usize = 256 * 1024;
const SWEEP_CONNECTIONS: usize = 4;
const SWEEP_PIPELINE_BYTES: usize = 16 * 1024;

/// When a run stops sending. It then waits for the replies that are due.
#[derive(Clone, Copy)]
pub enum Until {
    Elapsed(Duration),
    Operations(usize),
}

/// The outcome of one run.
pub struct Tally {
    pub operations: usize,
    pub elapsed: Duration,
    pub contents: Contents,
    /// Nanoseconds from the first byte of a pipeline to the last byte of its replies.
    pub latency: Histogram<u64>,
}

impl Tally {
    pub fn without_errors(self) -> Result<Self> {
        match &self.contents.first_error {
            Some(error) => bail!("{} error replies, the first: {error}", self.contents.errors),
            None => Ok(self),
        }
    }

    pub fn latency_at(&self, quantile: f64) -> Duration {
        Duration::from_nanos(self.latency.value_at_quantile(quantile))
    }
}

/// Runs `operation` once for each of `ids`, as fast as modest client buffers allow.
pub fn sweep(port: u16, operation: Template, ids: Range<u32>) -> Result<Tally> {
    sweep_over(port, operation, Ids::starting_at(ids.start), ids.len())
}

/// [`sweep`] for the first `count` of any `ids`.
pub fn sweep_over(port: u16, operation: Template, ids: Ids, count: usize) -> Result<Tally> {
    let depth = SWEEP_PIPELINE_BYTES.div_ceil(operation.encoded_len());
    Generator::connect(port, operation, ids, SWEEP_CONNECTIONS, depth)?
        .run(Until::Operations(count))
}

pub struct Generator {
    poll: Poll,
    connections: Vec<Connection>,
    requests: Requests,
    read_buffer: Vec<u8>,
}

struct Requests {
    operation: Template,
    pipeline: Template,
    depth: usize,
    /// For each node.
    ids: Vec<Ids>,
}

impl Generator {
    pub fn connect(
        port: u16,
        operation: Template,
        ids: Ids,
        connections: usize,
        depth: usize,
    ) -> Result<Self> {
        Self::connect_to_nodes(vec![(Address::Tcp(port), ids)], operation, connections, depth)
    }

    /// Deals the connections out to `nodes`, each an address and the ids that go there.
    pub fn connect_to_nodes(
        nodes: Vec<(Address, Ids)>,
        operation: Template,
        connections: usize,
        depth: usize,
    ) -> Result<Self> {
        let poll = Poll::new()?;
        let (addresses, ids): (Vec<_>, _) = nodes.into_iter().unzip();
        let connections = (0..connections).map(|index| {
            let node = index % addresses.len();
            Connection::open(node, &addresses[node], &poll, Token(index))
        });
        Ok(Self {
            connections: connections.collect::<Result<_>>()?,
            poll,
            requests: Requests { pipeline: operation.repeat(depth), operation, depth, ids },
            read_buffer: vec![0; READ_BUFFER_BYTES],
        })
    }

    pub fn run(&mut self, until: Until) -> Result<Tally> {
        let Self { poll, connections, requests, read_buffer } = self;
        let mut events = Events::with_capacity(connections.len());
        let mut latency = Histogram::new(3)?;
        let mut contents = Contents::default();
        let (mut operations, depth) = (0, requests.depth);
        let start = Instant::now();
        let mut next_depth = |now: Instant| {
            let depth = match until {
                Until::Elapsed(limit) if now - start < limit => depth,
                Until::Elapsed(_) => 0,
                Until::Operations(limit) => depth.min(limit - operations),
            };
            operations += depth;
            depth
        };

        let mut in_flight = 0;
        for connection in connections.iter_mut() {
            let now = Instant::now();
            connection.begin(requests, next_depth(now), now)?;
            in_flight += usize::from(connection.is_waiting());
        }
        while in_flight > 0 {
            match poll.poll(&mut events, Some(TIMEOUT)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                outcome => outcome?,
            }
            ensure!(!events.is_empty(), "no reply for {TIMEOUT:?}");
            for event in &events {
                let connection = &mut connections[event.token().0];
                connection.send(&mut requests.pipeline)?;
                if event.is_readable() && connection.receive(read_buffer, &mut contents)? {
                    let now = Instant::now();
                    latency.record((now - connection.began).as_nanos() as u64)?;
                    connection.begin(requests, next_depth(now), now)?;
                    in_flight -= usize::from(!connection.is_waiting());
                }
            }
        }
        Ok(Tally { operations, elapsed: start.elapsed(), contents, latency })
    }
}

struct Connection {
    node: usize,
    stream: Stream,
    scanner: Scanner,
    ids: Vec<Digits>,
    unsent: Range<usize>,
    awaited_replies: usize,
    began: Instant,
}

impl Connection {
    fn open(node: usize, address: &Address, poll: &Poll, token: Token) -> Result<Self> {
        let mut stream = Stream::connect(address)?;
        // Awaiting an answer keeps many connections from overflowing the server's backlog.
        proto::Client::new(&mut stream).call(&["PING"])?;
        stream.socket().set_nonblocking(true)?;
        let source = &mut SourceFd(&stream.socket().as_raw_fd());
        poll.registry().register(source, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self {
            node,
            stream,
            scanner: Scanner::default(),
            ids: Vec::new(),
            unsent: 0..0,
            awaited_replies: 0,
            began: Instant::now(),
        })
    }

    fn is_waiting(&self) -> bool {
        self.awaited_replies > 0
    }

    fn begin(&mut self, requests: &mut Requests, depth: usize, now: Instant) -> Result<()> {
        let Requests { operation, pipeline, ids, .. } = requests;
        let ids = &mut ids[self.node];
        self.ids.clear();
        (0..depth).for_each(|_| operation.draw(ids, &mut self.ids));
        self.unsent = 0..depth * operation.encoded_len();
        self.awaited_replies = depth * operation.commands();
        self.began = now;
        self.send(pipeline)
    }

    fn send(&mut self, pipeline: &mut Template) -> Result<()> {
        while !self.unsent.is_empty() {
            let bytes = &pipeline.patch(&self.ids)[self.unsent.clone()];
            let Some(written) = unless_blocked(self.stream.write(bytes))? else { break };
            self.unsent.start += written;
        }
        unless_blocked(self.stream.flush())?;
        Ok(())
    }

    /// Reads what has arrived, and tells whether that completed the pipeline.
    fn receive(&mut self, buffer: &mut [u8], contents: &mut Contents) -> Result<bool> {
        while let Some(len) = unless_blocked(self.stream.read(buffer))? {
            ensure!(len > 0, "the server closed a connection");
            let replies = self.scanner.scan(&buffer[..len], contents)?;
            ensure!(self.is_waiting() && replies <= self.awaited_replies, "a reply to no request");
            self.awaited_replies -= replies;
            // A short read has drained the socket, so no second call is needed to learn that.
            if !self.is_waiting() || (len < buffer.len() && self.stream.drains_at_once()) {
                return Ok(!self.is_waiting());
            }
        }
        Ok(false)
    }
}

fn unless_blocked<T>(transfer: io::Result<T>) -> io::Result<Option<T>> {
    match transfer {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}
