//! One client's connection: reading its commands into a round, and showing how it stands.

use std::io;
use std::sync::Arc;

use mio::{Registry, Token};
use proto::{Limits, Reply};
use shard::Layout;
use shard::command::Error;

use super::output::Output;
use super::pace::Pace;
use super::round::Round;
use super::route::Router;
use crate::base::{ThreadStats, View};
use crate::call::{Session, log_in_by_certificate};
use crate::clients::{Blocker, Client, MemoryUse};
use crate::config::ConfigView;
use crate::net::{Input, SpareReader, Stream};
use crate::server::Server;

/// A connection reads about this much at most in one turn of the event loop.
const BYTES_PER_TURN: usize = 1 << 20;
const QUERY_BYTES_BEFORE_AUTH: u64 = 1 << 20;

/// Why a connection must close at once.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its input passed client-query-buffer-limit")]
    QueryLimit,
    #[error(
        "its replies passed client-output-buffer-limit or maxmemory-clients, or the system's memory"
    )]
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
    /// As of the start of the round that is being routed.
    pub layout: View<Layout>,
    pub spare_reader: SpareReader,
    /// Unix milliseconds, as of the start of the thread's turn.
    pub now: u64,
}

pub struct Blocked {
    pub blocker: Blocker,
    pub until_ms: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Idle,
    /// It is in its thread's queue of connections to read.
    Queued,
    /// Its commands are in a round. Until that is back, only its output is touched.
    InRound,
}

pub struct Connection {
    pub stream: Stream,
    pub client: Arc<Client>,
    /// Absent while one of its commands runs in a tail, which may let the event loop run.
    session: Option<Box<Session>>,
    input: Input,
    pub output: Output,
    pub pace: Pace,
    /// It stopped with input left over, so it must be read again though no event will come.
    has_more: bool,
    pub blocked: Option<Blocked>,
    /// Its next command waits for the end of a `CLIENT PAUSE`.
    pub is_paused_by_admin: bool,
    pub phase: Phase,
    /// It is to be closed as soon as its round is back.
    pub fault: Option<Fault>,
    /// It is to go to that thread as soon as its round is back.
    pub moving_to: Option<usize>,
    last_active_ms: u64,
}

impl Connection {
    pub fn new(stream: Stream, client: Arc<Client>, context: &Context) -> Self {
        client.charge_pushes_to(context.server.clients.account_of(client.id));
        Self {
            stream,
            session: Some(Box::new(Session::new(client.clone(), &context.config))),
            client,
            input: Input::default(),
            output: Output::default(),
            pace: Pace::default(),
            has_more: false,
            blocked: None,
            is_paused_by_admin: false,
            phase: Phase::Idle,
            fault: None,
            moving_to: None,
            last_active_ms: context.now,
        }
    }

    #[inline]
    pub fn session(&self) -> Option<&Session> {
        self.session.as_deref()
    }

    pub fn session_mut(&mut self) -> Option<&mut Session> {
        self.session.as_deref_mut()
    }

    #[cold]
    pub fn follow_slots(&mut self, context: &Context) {
        if let Some(session) = &mut self.session {
            session.follow_slots(context.server);
        }
        self.follow_session(context);
    }

    pub fn lend_session(&mut self) -> Option<Box<Session>> {
        self.session.take()
    }

    pub fn restore_session(&mut self, session: Box<Session>, context: &Context) {
        self.session = Some(session);
        self.follow_session(context);
    }

    /// Copies what is needed without the session, before any reply tells of a change to it.
    #[inline]
    fn follow_session(&mut self, context: &Context) {
        if let Some(session) = &self.session {
            self.output.is_subscriber = session.is_subscribed();
            session.report_registrations(context.server, context.config.client_budget);
        }
    }

    pub fn note_activity(&mut self, context: &Context) {
        self.last_active_ms = context.now;
    }

    /// Whether reading its commands would get anything done.
    #[inline]
    pub fn wants_reading(&self) -> bool {
        self.phase != Phase::InRound
            && self.session().is_some_and(|session| !session.closing)
            && (self.stream.is_readable() || (self.has_more && !self.is_paused()))
    }

    /// Whether it has said all it will and has been answered.
    #[inline]
    pub fn is_finished(&self) -> bool {
        let has_no_more_to_run = || match &self.blocked {
            Some(blocked) => {
                self.input.buffered_bytes() == 0 || blocked.blocker.may_last_for_ever()
            }
            None => !self.has_more,
        };
        (self.session().is_some_and(|session| session.closing)
            || (self.stream.is_at_end() && has_no_more_to_run()))
            && !self.output.has_unsent(&self.stream)
    }

    /// Routes up to about `quota` ops into `round`, and says how many.
    #[inline]
    pub fn read_commands(
        &mut self,
        round: &mut Round,
        quota: usize,
        context: &mut Context,
    ) -> Result<usize, Fault> {
        if self.client.is_killed() {
            return Err(Fault::Killed);
        }
        self.note_activity(context);
        if self.stream.is_shaking_hands() && !self.shake_hands(context)? {
            return Ok(0);
        }
        let weight = if self.is_paused() {
            self.stash(context).map(|()| 0)
        } else {
            let weight = self.route_commands(round, quota.min(self.pace.window()), context);
            self.input.release(&mut context.spare_reader);
            self.follow_session(context);
            weight
        };
        let limit = match self.session().is_some_and(|it| it.is_authenticated(&context.config)) {
            true => context.config.client_query_buffer_limit,
            false => QUERY_BYTES_BEFORE_AUTH,
        };
        if self.query_bytes() as u64 > limit {
            return Err(Fault::QueryLimit);
        }
        Ok(weight?)
    }

    /// Returns whether the handshake is over. No command is read before the user is settled.
    #[cold]
    fn shake_hands(&mut self, context: &mut Context) -> io::Result<bool> {
        if !self.stream.shake_hands()? {
            return Ok(false);
        }
        if let Some((certificate, session)) =
            self.stream.peer_certificate().zip(self.session.as_mut())
        {
            context.config.refresh();
            log_in_by_certificate(context.server, &context.config, session, certificate)?;
        }
        Ok(true)
    }

    #[inline(never)]
    fn route_commands(
        &mut self,
        round: &mut Round,
        quota: usize,
        context: &mut Context,
    ) -> io::Result<usize> {
        let Context { server, stats, config, layout, spare_reader, .. } = context;
        config.refresh();
        let mut received = 0;
        let Some(session) = &mut self.session else { return Ok(0) };
        let mut router = Router::new(server, config, layout, session, round);
        let mut commands = 0;
        self.has_more = loop {
            let limits = Limits {
                max_bulk_bytes: config.proto_max_bulk_len,
                authenticated: router.is_authenticated(),
            };
            let reader = self.input.reader(spare_reader);
            commands += router.route_directly(reader, quota) as u64;
            match if reader.is_empty() { Ok(false) } else { reader.parse(limits) } {
                Ok(_) if router.weight >= quota => break true,
                Ok(true) if router.must_wait(reader.args()) => {
                    self.is_paused_by_admin = true;
                    break true;
                }
                Ok(true) => {
                    router.route(reader.args());
                    reader.consume();
                    commands += 1;
                    if !router.is_open() {
                        break true;
                    }
                }
                Ok(false) if received >= BYTES_PER_TURN => break true,
                Ok(false) => match self.input.fill(&mut self.stream, stats)? {
                    0 => break false,
                    _ if self.input.buffered_bytes() as u64 > config.client_query_buffer_limit => {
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
        self.pace.note_ops(weight);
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
        // A command that halts its connection would otherwise cost a system call of its own.
        let more_will_follow = self.has_more && self.input.buffered_bytes() > 0;
        self.output.send(replies, more_will_follow, &mut self.stream, context)
    }

    pub fn flush(&mut self, context: &Context) -> Result<(), Fault> {
        let before = self.output.len();
        self.output.flush(&mut self.stream, context)?;
        if self.output.len() < before {
            self.note_activity(context);
        }
        Ok(())
    }

    /// Sends corked replies unless more are about to follow, and waits for room for the rest.
    #[inline]
    pub fn settle_output(
        &mut self,
        registry: &Registry,
        token: Token,
        context: &Context,
    ) -> Result<(), Fault> {
        if self.output.is_corked()
            && !(self.wants_reading() && !self.is_paused() && self.input.buffered_bytes() > 0)
        {
            self.flush(context)?;
        }
        let needs_room = !self.output.is_corked() && self.output.has_unsent(&self.stream);
        Ok(self.stream.await_writable(registry, token, needs_room)?)
    }

    /// The limits that time alone can break.
    pub fn check_clock(&mut self, context: &Context) -> Result<(), Fault> {
        let idle_ms = context.now.saturating_sub(self.last_active_ms);
        if context.config.timeout > 0
            && self.blocked.is_none()
            && !self.output.is_subscriber
            && !self.is_paused_by_admin
            && !context.server.command_stats.monitors.includes(&self.client)
            && idle_ms > context.config.timeout * 1000
        {
            return Err(Fault::Idle);
        }
        self.output.check_soft_limit(context)
    }

    /// Shows other threads how the connection stands, now that the replies in flight have reached
    /// it. Returns whether its memory grew.
    #[inline]
    pub fn update_activity(&self, context: &Context) -> bool {
        let query_bytes = self.query_bytes();
        let mut activity = self.client.activity();
        if let Some(session) = self.session() {
            session.describe(&mut activity);
        }
        activity.last_active_ms = self.last_active_ms;
        activity.net_input_bytes = self.stream.received_bytes;
        activity.net_output_bytes = self.stream.sent_bytes;
        activity.query_bytes = query_bytes;
        activity.output_bytes = self.output.len();
        activity.output_buffers = self.output.buffer_count();
        let name_bytes = activity.name.len() + activity.lib_name.len() + activity.lib_version.len();
        drop(activity);

        let blocked_bytes = self.blocked.as_ref().map_or(0, |blocked| blocked.blocker.bytes());
        let (output_bytes, pinned_bytes) = self.output.memory(context.now);
        let set = |purpose, bytes| context.server.clients.set_memory(&self.client, purpose, bytes);
        set(MemoryUse::InFlight, 0);
        set(MemoryUse::Buffers, query_bytes + output_bytes + blocked_bytes + name_bytes)
            | set(MemoryUse::Pinned, pinned_bytes)
    }

    #[inline]
    fn is_paused(&self) -> bool {
        self.output.is_backed_up() || self.blocked.is_some() || self.is_paused_by_admin
    }

    #[inline]
    fn query_bytes(&self) -> usize {
        let transaction = self.session().and_then(|session| session.transaction.as_ref());
        self.input.buffered_bytes() + transaction.map_or(0, |queued| queued.bytes)
    }
}
