//! One client's connection: reading its commands into a round, and the limits on its buffers.

use std::io;
use std::sync::Arc;

use proto::{Limits, Reply};
use shard::command::Error;

use super::round::Round;
use super::route::Router;
use crate::commands::Session;
use crate::net::{Input, Outbox, ReaderPool, Stream};
use crate::server::{Client, ConfigView, Server, ThreadStats};

/// With this much unread, a client's commands wait.
const PAUSE_AT_OUTPUT_BYTES: usize = 1 << 20;
/// A connection reads about this much at most before the others get a turn.
const BYTES_PER_TURN: usize = 1 << 20;
const QUERY_BYTES_BEFORE_AUTH: u64 = 1 << 20;
/// Values that replies point at count against a client only once it has read nothing for this long.
const STALLED_AFTER_MS: u64 = 1000;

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

pub struct Connection {
    pub stream: Stream,
    pub session: Session,
    input: Input,
    outbox: Outbox,
    /// It stopped with input left over, so it needs another turn though no event will come.
    has_more: bool,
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
            session: Session::new(client, &context.config),
            input: Input::default(),
            outbox: Outbox::default(),
            has_more: false,
            in_round: false,
            queued: false,
            fault: None,
            moving_to: None,
            last_active_ms: context.now,
            last_sent_ms: context.now,
            over_soft_limit_since_ms: None,
        }
    }

    /// Whether a turn would get anything done.
    #[inline]
    pub fn wants_turn(&self) -> bool {
        !self.in_round
            && !self.session.closing
            && (self.stream.is_readable() || (self.has_more && !self.is_paused()))
    }

    /// Whether it has said all it will and has been answered.
    #[inline]
    pub fn is_finished(&self) -> bool {
        (self.session.closing || (self.stream.is_at_end() && !self.has_more))
            && self.outbox.is_empty()
    }

    #[inline]
    pub fn has_output(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Routes up to about `quota` ops into `round`, and says how many.
    #[inline]
    pub fn take_turn(
        &mut self,
        round: &mut Round,
        quota: usize,
        context: &mut Context,
    ) -> Result<usize, Fault> {
        if self.session.client.is_killed() {
            return Err(Fault::Killed);
        }
        self.last_active_ms = context.now;
        let weight = if self.is_paused() {
            self.stash(context).map(|()| 0)
        } else {
            let weight = self.route_commands(round, quota, context);
            self.input.release(&mut context.readers);
            weight
        };
        let limit = match self.session.is_authenticated(&context.config) {
            true => context.config.client_query_buffer_limit,
            false => QUERY_BYTES_BEFORE_AUTH,
        };
        if self.input.held_bytes() as u64 > limit {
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
        let mut router = Router::new(server, config, &mut self.session, round);
        let mut commands = 0;
        self.has_more = loop {
            let limits = Limits {
                max_bulk_bytes: config.proto_max_bulk_len,
                authenticated: router.is_authenticated(),
            };
            let reader = self.input.reader(readers);
            match reader.parse(limits) {
                Ok(true) => {
                    router.route(reader.args());
                    reader.consume();
                    commands += 1;
                    if !router.is_open() || router.weight >= quota {
                        break true;
                    }
                }
                Ok(false) if received >= BYTES_PER_TURN => break true,
                Ok(false) => match self.input.fill(&mut self.stream, stats)? {
                    0 => break false,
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
        self.session.commands += commands;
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
        let hard_limit = context.config.output_limits.normal.hard;
        if hard_limit > 0 && (self.outbox.len() + replies.len()) as u64 >= hard_limit {
            return Err(Fault::OutputLimit);
        }
        if self.outbox.is_empty() {
            self.last_sent_ms = context.now;
        }
        self.outbox.send(replies, &mut self.stream, context.stats)?;
        self.check_soft_limit(context)
    }

    pub fn flush(&mut self, context: &Context) -> Result<(), Fault> {
        let before = self.outbox.len();
        self.outbox.flush(&mut self.stream, context.stats)?;
        if self.outbox.len() < before {
            (self.last_sent_ms, self.last_active_ms) = (context.now, context.now);
        }
        self.check_soft_limit(context)
    }

    /// The limits that time alone can break.
    pub fn check_clock(&mut self, context: &Context) -> Result<(), Fault> {
        let idle_ms = context.now.saturating_sub(self.last_active_ms);
        if context.config.timeout > 0 && !self.in_round && idle_ms > context.config.timeout * 1000 {
            return Err(Fault::Idle);
        }
        self.check_soft_limit(context)
    }

    /// Shows other threads how the connection stands. Returns whether its memory grew.
    #[inline]
    pub fn publish(&self, context: &Context) -> bool {
        let (session, query_bytes) = (&self.session, self.input.held_bytes());
        let mut activity = session.client.activity();
        session.describe(&mut activity);
        activity.last_active_ms = self.last_active_ms;
        activity.net_input_bytes = self.stream.received_bytes;
        activity.net_output_bytes = self.stream.sent_bytes;
        activity.query_bytes = query_bytes;
        activity.output_bytes = self.outbox.len();
        drop(activity);

        let is_stalled = context.now.saturating_sub(self.last_sent_ms) > STALLED_AFTER_MS;
        let output_bytes =
            self.outbox.copied_bytes().max(if is_stalled { self.outbox.len() } else { 0 });
        context.server.clients.set_memory(&session.client, query_bytes + output_bytes)
    }

    #[inline]
    fn is_paused(&self) -> bool {
        self.outbox.len() >= PAUSE_AT_OUTPUT_BYTES
    }

    #[inline]
    fn check_soft_limit(&mut self, context: &Context) -> Result<(), Fault> {
        let limit = context.config.output_limits.normal;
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
