//! Deciding where in a round each command goes.

use proto::{Args, Reply};
use shard::command::{Error, Flags, KeyRun, Merge, Reach, Result};

use super::batch::Origin;
use super::round::{Round, Source, Use};
use crate::commands::{self, Call, Entry, Handler, Session, Timing};
use crate::config::Config;
use crate::server::Server;

const NOAUTH: Error = Error::fixed("NOAUTH Authentication required.");
/// More than a key can cost beyond its own bytes and its value's.
const KEY_OVERHEAD_BYTES: usize = 1024;

/// Routes one connection's commands into a round.
pub struct Router<'a> {
    server: &'static Server,
    config: &'a Config,
    session: &'a mut Session,
    round: &'a mut Round,
    /// Once one command is in the tail, those after it must follow it there.
    in_tail: bool,
    /// The last command changes how the next is understood, or is too heavy to pipeline.
    halted: bool,
    /// Ops added so far.
    pub weight: usize,
}

impl<'a> Router<'a> {
    #[inline]
    pub fn new(
        server: &'static Server,
        config: &'a Config,
        session: &'a mut Session,
        round: &'a mut Round,
    ) -> Self {
        Self { server, config, session, round, in_tail: false, halted: false, weight: 0 }
    }

    /// Whether the connection's next command may join this round.
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.halted && !self.session.closing
    }

    #[inline]
    pub fn is_authenticated(&self) -> bool {
        self.session.is_authenticated(self.config)
    }

    #[inline]
    pub fn route(&mut self, args: Args) {
        self.weight += 1;
        self.session.begin_command();
        let command = match self.check(args) {
            Ok(command) => command,
            Err(error) => return self.answer(|_, _| Err(error)),
        };
        if let Some(shard) = self.session.own_shard
            && self.route_on_own_port(shard, command, args)
        {
            return;
        }
        match (command.handler, command.only_key) {
            (Handler::Data(_), Some(index)) if !self.in_tail => {
                self.send_to(self.server.layout.shard_of(&args[index]), command, args);
            }
            (Handler::Data(_), _) => self.route_by_reach(command, args),
            (Handler::Server(handler, Timing::AtOnce), _) => {
                self.answer(|call, out| handler(call, args, out));
            }
            (Handler::Server(..), _) => {
                self.defer(command, args);
                self.halted = true;
            }
        }
    }

    /// Replies with an error and closes the connection.
    pub fn fail(&mut self, error: Error) {
        self.answer(|_, _| Err(error));
        self.session.closing = true;
    }

    #[inline]
    fn check(&mut self, args: Args) -> Result<&'static Entry> {
        let command = commands::find(args, self.session.last_command).inspect_err(|_| {
            // A web page can make a browser send commands in the body of a request.
            self.session.closing |= commands::looks_like_http(&args[0]);
        })?;
        self.session.last_command = Some(command);
        if !command.spec.accepts_arg_count(args.len()) {
            return Err(Error::arity(command.spec.name));
        }
        if !self.is_authenticated() && !command.spec.flags.contains(Flags::NO_AUTH) {
            return Err(NOAUTH);
        }
        Ok(command)
    }

    /// Says whether the port made a difference to the command, which is then dealt with.
    #[inline(never)]
    fn route_on_own_port(&mut self, shard: usize, command: &'static Entry, args: Args) -> bool {
        let layout = &self.server.layout;
        match commands::stays_on_shard(shard, command, args, layout, self.config, self.session) {
            Ok(false) => return false,
            Ok(true) => {
                self.halted = command.spec.reach == Reach::AllShards;
                self.send_to(shard, command, args);
            }
            Err(error) => self.answer(|_, _| Err(error)),
        }
        true
    }

    fn route_by_reach(&mut self, command: &'static Entry, args: Args) {
        let layout = &self.server.layout;
        match command.spec.reach {
            Reach::AllShards => self.halted = command.spec.flags.contains(Flags::READONLY),
            _ if self.in_tail => {}
            Reach::EachKey(merge) if self.can_split(command, args, merge) => {
                return self.split(command, args, merge);
            }
            _ => {
                let mut shards =
                    command.spec.key_indexes(args).map(|index| layout.shard_of(&args[index]));
                // With no keys the arguments are malformed, and any shard can say so.
                let first = shards.next().unwrap_or(self.session.client.thread());
                if shards.all(|shard| shard == first) {
                    return self.send_to(first, command, args);
                }
            }
        }
        self.defer(command, args);
    }

    #[inline(always)]
    fn send_to(&mut self, shard: usize, command: &'static Entry, args: Args) {
        let origin = self.origin();
        self.round.batch(shard).work.push(command, args, origin);
        self.expect(Source::Shard(shard as u8), Use::Send);
    }

    /// Puts a command in the tail, and borrows the shards that it needs.
    fn defer(&mut self, command: &'static Entry, args: Args) {
        let layout = &self.server.layout;
        if command.spec.reach == Reach::AllShards {
            (0..layout.shards()).for_each(|shard| self.round.batch(shard).borrows = true);
        } else {
            let mut shards = command
                .spec
                .key_indexes(args)
                .map(|index| layout.shard_of(&args[index]))
                .peekable();
            if shards.peek().is_none() && matches!(command.handler, Handler::Data(_)) {
                self.round.batch(self.session.client.thread()).borrows = true;
            }
            shards.for_each(|shard| self.round.batch(shard).borrows = true);
        }
        let origin = self.origin();
        self.round.tail.push(command, args, origin);
        self.expect(Source::Tail, Use::Send);
        self.in_tail = true;
        // The next command may be one that must see a single shard, which only a batch gives.
        self.halted |= self.session.own_shard.is_some();
    }

    fn can_split(&self, command: &Entry, args: Args, merge: Merge) -> bool {
        let step = key_step(command);
        let keys = (args.len() - 1) / step;
        if keys < 2 || !(args.len() - 1).is_multiple_of(step) {
            return false;
        }
        merge != Merge::Ok || {
            let bytes =
                args.iter_from(1).map(<[u8]>::len).sum::<usize>() + keys * KEY_OVERHEAD_BYTES;
            self.server.stations.iter().all(|station| station.always_admits(bytes))
        }
    }

    /// The parts are still atomic together, since they are all in one round.
    fn split(&mut self, command: &'static Entry, args: Args, merge: Merge) {
        let step = key_step(command);
        let keys = (args.len() - 1) / step;
        if merge == Merge::Array {
            self.answer(|_, out| {
                out.array(keys);
                Ok(())
            });
        }
        let mut origin = self.origin();
        origin.caller.admitted = true;
        for key in (1..args.len()).step_by(step) {
            let shard = self.server.layout.shard_of(&args[key]);
            self.round.batch(shard).work.push_part(command, args, key..key + step, origin);
            let action = match (merge, key + step == args.len()) {
                (Merge::Array, _) => Use::Unwrap,
                (Merge::Sum, false) => Use::Add,
                (Merge::Sum, true) => Use::AddAndSend,
                (Merge::Ok, false) => Use::Drop,
                (Merge::Ok, true) => Use::Send,
            };
            self.expect(Source::Shard(shard as u8), action);
        }
        self.weight += keys - 1;
    }

    #[inline]
    fn answer(&mut self, write: impl FnOnce(&mut Call, &mut Reply) -> Result) {
        let protocol = self.session.protocol;
        let mut call = Call {
            server: self.server,
            config: self.config,
            session: self.session,
            shards: &mut [],
        };
        self.round.immediate.push(protocol, |out| write(&mut call, out));
        self.expect(Source::Immediate, Use::Send);
    }

    #[inline(always)]
    fn expect(&mut self, source: Source, action: Use) {
        self.round.expect(source, if self.session.is_silent() { Use::Drop } else { action });
    }

    #[inline(always)]
    fn origin(&self) -> Origin {
        let sender = self.round.senders.len() as u16;
        Origin { caller: self.session.caller(), protocol: self.session.protocol, sender }
    }
}

fn key_step(command: &Entry) -> usize {
    match command.spec.keys[0].run {
        KeyRun::ToEnd { step, .. } | KeyRun::Counted { step } => step,
        _ => 1,
    }
}
