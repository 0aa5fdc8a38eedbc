//! A replica's socket as a blocking writer that also takes in the replica's reports.

use std::io::{self, ErrorKind, IoSlice, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::{Events, Poll, Token};
use proto::{Limits, RequestReader, parse_i64};

use crate::base::{Mailbox, ThreadStats, descriptors};
use crate::clients::Client;
use crate::log::{Replica, Stage};
use crate::net::Stream;
use crate::server::Server;

/// How soon it notices that it has been killed or dropped.
const TICK: Duration = Duration::from_millis(100);
const SOCKET: Token = Token(0);
/// Reports are tiny.
const LIMITS: Limits = Limits { max_bulk_bytes: 1024, authenticated: false };

pub struct ReplicaSocket {
    server: &'static Server,
    pub client: Arc<Client>,
    pub mailbox: Arc<Mailbox<()>>,
    stream: Stream,
    poll: Poll,
    events: Events,
    reports: RequestReader,
    stats: ThreadStats,
    has_acked: bool,
    runs_job: bool,
    checked: Instant,
}

pub fn dropped() -> io::Error {
    io::Error::other("it was dropped")
}

impl ReplicaSocket {
    pub fn new(
        server: &'static Server,
        mut stream: Stream,
        client: Arc<Client>,
    ) -> io::Result<Self> {
        let poll = Poll::new()?;
        if descriptors::is_reserved(&poll) {
            return Err(io::Error::other("too many files are open for another replica"));
        }
        stream.register(poll.registry(), SOCKET)?;
        Ok(Self {
            server,
            client,
            mailbox: Arc::new(Mailbox::new(&poll)?),
            stream,
            poll,
            events: Events::with_capacity(4),
            reports: RequestReader::default(),
            stats: ThreadStats::default(),
            has_acked: false,
            runs_job: false,
            checked: Instant::now(),
        })
    }

    pub fn update<R>(&self, work: impl FnOnce(&mut Replica) -> R) -> io::Result<R> {
        let replica =
            self.server.log.change_stream(|stream| stream.replica(self.client.id).map(work));
        replica.ok_or_else(dropped)
    }

    /// Runs `work`, during which writes fail if another job preempts the snapshot.
    pub fn while_running_job<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        self.runs_job = true;
        let result = work(self);
        self.runs_job = false;
        result
    }

    pub fn await_first_ack(&mut self) -> io::Result<()> {
        self.update(|replica| replica.heard = Instant::now())?;
        while !self.has_acked {
            self.wait(false, || false)?;
            self.give_up_after(self.update(|replica| replica.heard)?)?;
        }
        Ok(())
    }

    /// Sleeps for a tick, unless the stream has more for it.
    pub fn await_stream(&mut self) -> io::Result<()> {
        let (log, client) = (&self.server.log, self.client.id);
        self.wait(false, || !log.read_stream(|stream| stream.has_sent_all(client)))
    }

    /// Takes in what has come, without waiting.
    pub fn look(&mut self) -> io::Result<()> {
        self.wait(false, || true)
    }

    fn wait(&mut self, for_room: bool, has_work: impl FnOnce() -> bool) -> io::Result<()> {
        self.stream.flush()?;
        self.stream.await_writable(self.poll.registry(), SOCKET, for_room)?;
        if for_room {
            // If it waited in the mailbox, each write to the stream would wake it in vain.
            self.poll.poll(&mut self.events, Some(TICK)).or_else(unless_interrupted)?;
        } else {
            let timeout = || Some(if has_work() { Duration::ZERO } else { TICK });
            self.mailbox.wait(&mut self.poll, &mut self.events, timeout)?;
        }
        for event in self.events.iter().filter(|event| event.token() == SOCKET) {
            self.stream.note(event);
        }
        self.take_reports()?;
        self.check()
    }

    fn take_reports(&mut self) -> io::Result<()> {
        while self.stream.is_readable()
            && self.stream.receive(self.reports.room(), &self.stats)? > 0
        {
            // Even a bare newline, which it sends while it loads, shows that it is there.
            let mut ack = None;
            while self.reports.parse(LIMITS).map_err(io::Error::other)? {
                let args = self.reports.args();
                let after = |word: &[u8]| {
                    let at = args.iter_from(0).position(|arg| arg.eq_ignore_ascii_case(word))?;
                    u64::try_from(parse_i64(args.get(at + 1)?)?).ok()
                };
                ack = after(b"ack").map(|applied| (applied, after(b"fack"))).or(ack);
                self.reports.consume();
            }
            self.has_acked |= ack.is_some();
            self.update(|replica| {
                replica.heard = Instant::now();
                if let Some((applied, synced)) = ack {
                    (replica.applied, replica.synced) = (applied.max(replica.applied), synced);
                }
            })?;
        }
        if self.stream.is_at_end() { Err(io::Error::other("it hung up")) } else { Ok(()) }
    }

    fn check(&mut self) -> io::Result<()> {
        if self.client.is_killed() {
            return Err(io::Error::other("it was killed"));
        }
        if self.checked.elapsed() < TICK {
            return Ok(());
        }
        self.checked = Instant::now();
        if self.runs_job && self.server.persistence.is_job_cancelled() {
            return Err(io::Error::other("its snapshot was called off"));
        }
        let must_report = |of: &Replica| of.stage == Stage::Online && !of.is_mute;
        let heard = self.update(|replica| must_report(replica).then_some(replica.heard))?;
        heard.map_or(Ok(()), |heard| self.give_up_after(heard))
    }

    fn give_up_after(&self, since: Instant) -> io::Result<()> {
        match since.elapsed().as_secs() > self.server.config().repl_timeout {
            true => Err(io::Error::other("it stalled for longer than repl-timeout")),
            false => Ok(()),
        }
    }
}

impl Write for ReplicaSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let started = Instant::now();
        loop {
            if let sent @ 1.. = self.stream.send(&[IoSlice::new(bytes)], &self.stats)? {
                self.server.stats.repl_output_bytes.add_shared(sent as u64);
                return Ok(sent);
            }
            self.wait(true, || false)?;
            self.give_up_after(started)?;
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        let started = Instant::now();
        while self.stream.flush().map(|()| self.stream.has_unsent())? {
            self.wait(true, || false)?;
            self.give_up_after(started)?;
        }
        Ok(())
    }
}

fn unless_interrupted(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::Interrupted { Ok(()) } else { Err(error) }
}
