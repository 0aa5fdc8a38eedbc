//! One client's connection: reading its commands into a round, and the limits on its buffers.

use std::io;
use std::sync::Arc;

use mio::{Registry, Token};
use proto::{Limits, Reply};
use shard::command::Error;

use super::round::Round;
use super::route::Router;
use crate::commands::Session;
use crate::config::OutputLimit;
use crate::net::{Input, Outbox, ReaderPool, Stream};
use crate::server::{Blocker, Client, ConfigView, Server, ThreadStats};

/// With this much unread, a client's commands wait.
const PAUSE_AT_OUTPUT_BYTES: usize = 1 << 20;
/// A connection reads about this much at most before the others get a turn.
const BYTES_PER_TURN: usize = 1 << 20;
/// Replies up to this size wait for those of the commands that have already arrived.
const CORKED_BYTES: usize = 16 << 10;
/// Under any limit, a client can still get the replies that it needs to raise it.
const MIN_OUTPUT_LIMIT_BYTES: u64 = 16 << 10;
const QUERY_BYTES_BEFORE_AUTH: u64 = 1 << 20;
/// Values that replies point at count against a client only once it has read nothing for this long.
const STALLED_AFTER_MS: u64 = 1000;

const SESSION_IS_HOME: &str = "a connection is left alone while it is in a round";

/// Why a connection must close at once.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its input passed client-query-buffer-limit")]
    QueryLimit,
    #[error("its replies passed client-output-buffer-limit or maxmemory-clients")]
    OutputLimit,
    #[error("it was idle for longer than timeout")]
    Idle,
    #[error("it was killed")]
    Killed,
}

/// What a thread lends to each connection that it serves.
pub struct Context {
    pub server: &'static Server,
    pub stats: &'static ThreadStats,
    pub config: ConfigView,
    pub readers: ReaderPool,
    /// Unix milliseconds, as of the start of the thread's turn.
    pub now: u64,
}

pub struct Blocked {
    pub blocker: Blocker,
    pub until_ms: Option<u64>,
}

pub struct Connection {
    pub stream: Stream,
    pub client: Arc<Client>,
    /// Absent only while one of its commands runs in a tail.
    session: Option<Box<Session>>,
    input: Input,
    outbox: Outbox,
    /// It stopped with input left over, so it needs another turn though no event will come.
    has_more: bool,
    /// The outbox holds replies that the socket has not been offered yet.
    corked: bool,
    pub blocked: Option<Blocked>,
    /// Its next command waits for the end of a `CLIENT PAUSE`.
    pub held: bool,
    pub in_round: bool,
    pub queued: bool,
    /// It is to be closed as soon as its round is back.
    pub fault: Option<Fault>,
    /// It is to go to that thread as soon as its round is back.
    pub moving_to: Option<usize>,
    last_active_ms: u64,
    last_sent_ms: u64,
    over_soft_limit_since_ms: Option<u64>,
}

impl Connection {
    pub fn new(stream: Stream, client: Arc<Client>, context: &Context) -> Self {
        Self {
            stream,
            session: Some(Box::new(Session::new(client.clone(), &context.config))),
            client,
            input: Input::default(),
            outbox: Outbox::default(),
            has_more: false,
            corked: false,
            blocked: None,
            held: false,
            in_round: false,
            queued: false,
            fault: None,
            moving_to: None,
            last_active_ms: context.now,
            last_sent_ms: context.now,
            over_soft_limit_since_ms: None,
        }
    }

    #[inline]
    pub fn session(&self) -> &Session {
        self.session.as_ref().expect(SESSION_IS_HOME)
    }

    pub fn lend_session(&mut self) -> Box<Session> {
        self.session.take().expect(SESSION_IS_HOME)
    }

    pub fn restore_session(&mut self, session: Box<Session>) {
        self.session = Some(session);
    }

    pub fn note_activity(&mut self, context: &Context) {
        self.last_active_ms = context.now;
    }

    /// Whether a turn would get anything done.
    #[inline]
    pub fn wants_turn(&self) -> bool {
        !self.in_round
            && !self.session().closing
            && (self.stream.is_readable() || (self.has_more && !self.is_paused()))
    }

    /// Whether it has said all it will and has been answered.
    #[inline]
    pub fn is_finished(&self) -> bool {
        (self.session().closing
            || (self.stream.is_at_end() && (!self.has_more || self.blocked.is_some())))
            && self.outbox.is_empty()
            && !self.stream.has_unsent()
    }

    /// Routes up to about `quota` ops into `round`, and says how many.
    #[inline]
    pub fn take_turn(
        &mut self,
        round: &mut Round,
        quota: usize,
        context: &mut Context,
    ) -> Result<usize, Fault> {
        if self.client.is_killed() {
            return Err(Fault::Killed);
        }
        self.note_activity(context);
        let weight = if self.is_paused() {
            self.stash(context).map(|()| 0)
        } else {
            let weight = self.route_commands(round, quota, context);
            self.input.release(&mut context.readers);
            weight
        };
        let limit = match self.session().is_authenticated(&context.config) {
            true => context.config.client_query_buffer_limit,
            false => QUERY_BYTES_BEFORE_AUTH,
        };
        if self.query_bytes() as u64 > limit {
            return Err(Fault::QueryLimit);
        }
        Ok(weight?)
    }

    #[inline]
    fn route_commands(
        &mut self,
        round: &mut Round,
        quota: usize,
        context: &mut Context,
    ) -> io::Result<usize> {
        let Context { server, stats, config, readers, .. } = context;
        config.refresh(server);
        let mut received = 0;
        let session = self.session.as_mut().expect(SESSION_IS_HOME);
        let mut router = Router::new(server, config, session, round);
        let mut commands = 0;
        self.has_more = loop {
            let limits = Limits {
                max_bulk_bytes: config.proto_max_bulk_len,
                authenticated: router.is_authenticated(),
            };
            let reader = self.input.reader(readers);
            match reader.parse(limits) {
                Ok(true) if router.must_wait(reader.args()) => {
                    self.held = true;
                    break true;
                }
                Ok(true) => {
                    router.route(reader.args());
                    reader.consume();
                    commands += 1;
                    if router.is_open() && !reader.is_empty() {
                        commands += router.route_repeats(reader, limits, quota);
                    }
                    if !router.is_open() || router.weight >= quota {
                        break true;
                    }
                }
                Ok(false) if received >= BYTES_PER_TURN => break true,
                Ok(false) => match self.input.fill(&mut self.stream, stats)? {
                    0 => break false,
                    _ if self.input.held_bytes() as u64 > config.client_query_buffer_limit => {
                        break true;
                    }
                    len => received += len,
                },
                Err(error) => {
                    router.fail(Error::new(format!("ERR Protocol error: {error}")));
                    break false;
                }
            }
        };
        let weight = router.weight;
        stats.commands.add(commands);
        session.commands += commands;
        Ok(weight)
    }

    fn stash(&mut self, context: &Context) -> io::Result<()> {
        let mut received = 0;
        while self.stream.is_readable() && received < BYTES_PER_TURN {
            received += self.input.stash(&mut self.stream, context.stats)?;
        }
        self.has_more = true;
        Ok(())
    }

    #[inline]
    pub fn send(&mut self, replies: &mut Reply, context: &Context) -> Result<(), Fault> {
        if replies.is_empty() {
            return Ok(());
        }
        let hard_limit = self.output_limit(context).hard;
        let pending = (self.outbox.len() + replies.len()) as u64;
        if hard_limit > 0 && pending >= hard_limit.max(MIN_OUTPUT_LIMIT_BYTES) {
            return Err(Fault::OutputLimit);
        }
        if self.outbox.is_empty() {
            self.last_sent_ms = context.now;
        }
        // A command that halts its connection would otherwise cost a system call of its own.
        let more_will_follow = self.has_more && self.input.held_bytes() > 0;
        if self.corked
            || (more_will_follow && self.outbox.is_empty() && replies.len() < CORKED_BYTES / 4)
        {
            self.corked = true;
            self.outbox.keep(replies, 0);
            if self.outbox.len() >= CORKED_BYTES {
                return self.flush(context);
            }
        } else {
            self.outbox.send(replies, &mut self.stream, context.stats)?;
        }
        self.check_soft_limit(context)
    }

    pub fn flush(&mut self, context: &Context) -> Result<(), Fault> {
        self.corked = false;
        let before = self.outbox.len();
        self.outbox.flush(&mut self.stream, context.stats)?;
        if self.outbox.len() < before {
            (self.last_sent_ms, self.last_active_ms) = (context.now, context.now);
        }
        self.check_soft_limit(context)
    }

    /// Sends corked replies unless more are about to follow, and waits for room for the rest.
    #[inline]
    pub fn settle_output(
        &mut self,
        registry: &Registry,
        token: Token,
        context: &Context,
    ) -> Result<(), Fault> {
        if self.corked && !(self.wants_turn() && !self.is_paused() && self.input.held_bytes() > 0) {
            self.flush(context)?;
        }
        Ok(self.stream.await_writable(registry, token, !self.corked && !self.outbox.is_empty())?)
    }

    /// The limits that time alone can break.
    pub fn check_clock(&mut self, context: &Context) -> Result<(), Fault> {
        let idle_ms = context.now.saturating_sub(self.last_active_ms);
        if context.config.timeout > 0
            && self.blocked.is_none()
            && !self.session().is_subscribed()
            && !self.held
            && !context.server.observer.monitors.includes(&self.client)
            && idle_ms > context.config.timeout * 1000
        {
            return Err(Fault::Idle);
        }
        self.check_soft_limit(context)
    }

    /// Shows other threads how the connection stands. Returns whether its memory grew.
    #[inline]
    pub fn publish(&self, context: &Context) -> bool {
        let (session, query_bytes) = (self.session(), self.query_bytes());
        let mut activity = session.client.activity();
        session.describe(&mut activity);
        activity.last_active_ms = self.last_active_ms;
        activity.net_input_bytes = self.stream.received_bytes;
        activity.net_output_bytes = self.stream.sent_bytes;
        activity.query_bytes = query_bytes;
        activity.output_bytes = self.outbox.len();
        activity.output_buffers = self.outbox.buffer_count();
        drop(activity);

        let is_stalled = context.now.saturating_sub(self.last_sent_ms) > STALLED_AFTER_MS;
        let output_bytes =
            self.outbox.copied_bytes().max(if is_stalled { self.outbox.len() } else { 0 });
        context.server.clients.set_memory(&session.client, query_bytes + output_bytes)
    }

    #[inline]
    fn is_paused(&self) -> bool {
        self.outbox.len() >= PAUSE_AT_OUTPUT_BYTES || self.blocked.is_some() || self.held
    }

    #[inline]
    fn output_limit(&self, context: &Context) -> OutputLimit {
        let limits = &context.config.output_limits;
        if self.session().is_subscribed() { limits.pubsub } else { limits.normal }
    }

    #[inline]
    fn query_bytes(&self) -> usize {
        self.input.held_bytes()
            + self.session().transaction.as_ref().map_or(0, |queued| queued.bytes)
    }

    #[inline]
    fn check_soft_limit(&mut self, context: &Context) -> Result<(), Fault> {
        let limit = self.output_limit(context);
        if limit.soft == 0 || (self.outbox.len() as u64) < limit.soft {
            self.over_soft_limit_since_ms = None;
            return Ok(());
        }
        let since = *self.over_soft_limit_since_ms.get_or_insert(context.now);
        if context.now.saturating_sub(since) > limit.soft_seconds.saturating_mul(1000) {
            return Err(Fault::OutputLimit);
        }
        Ok(())
    }
}
