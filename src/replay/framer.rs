//! Cutting a stream of effects into runs that end between atomic commands.

use proto::{Args, Limits, RequestId, RequestReader, Requests, parse_i64};
use shard::command::Traits;

use crate::catalog::{self, CommandInfo};

/// How long a run keeps the shards from their clients: a few hundred microseconds.
const COMMANDS_PER_RUN: usize = 512;
/// The source once accepted each argument, under whatever limit it had.
const LIMITS: Limits = Limits { max_bulk_bytes: i64::MAX as u64 >> 16, authenticated: true };

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Has only arrays, and notes that start with `#`.
    File,
    Master,
    /// A master whose commands are not run here. One that is unknown is passed on like any other.
    Import,
}

#[derive(Debug, thiserror::Error)]
#[error("at offset {offset}: {reason}")]
pub struct Damage {
    pub offset: u64,
    pub reason: String,
    /// The bytes are not a request at all, as opposed to one that cannot be carried out.
    pub is_garbled: bool,
}

pub(super) struct Command {
    /// Only an import has commands without it.
    pub info: Option<&'static CommandInfo>,
    request: RequestId,
    pub db: usize,
    pub offset: u64,
    /// Its place in the run. The commands of a transaction share theirs.
    pub order: u32,
}

#[derive(Default)]
pub struct Run {
    requests: Requests,
    pub(super) commands: Vec<Command>,
    /// The offset after it, and the database that is selected there.
    pub end: u64,
    pub db: usize,
    /// The master has asked how far the stream has been applied.
    pub wants_ack: bool,
}

/// A command of an [import](Source::Import).
#[derive(Clone, Copy)]
pub struct Framed<'a> {
    /// Absent unless it is a write that slotcache has.
    pub info: Option<&'static CommandInfo>,
    pub args: Args<'a>,
    pub db: usize,
    /// The commands of a transaction share this.
    pub order: u32,
}

impl Run {
    pub fn commands(&self) -> impl Iterator<Item = Framed<'_>> {
        self.commands.iter().map(|command| {
            let Command { info, db, order, .. } = *command;
            Framed { info, args: self.args(command), db, order }
        })
    }

    pub(super) fn args(&self, command: &Command) -> Args<'_> {
        self.requests.get(command.request)
    }
}

pub struct Framer {
    source: Source,
    databases: usize,
    reader: RequestReader,
    /// The offsets of what has been received, of what has been parsed, and of the next run.
    received: u64,
    parsed: u64,
    start: u64,
    db: usize,
    run: Run,
    /// Where in `run` the commands of the open transaction start.
    transaction: Option<usize>,
}

impl Framer {
    pub fn new(source: Source, offset: u64, db: usize, databases: usize) -> Self {
        Self {
            source,
            databases,
            reader: RequestReader::default(),
            received: offset,
            parsed: offset,
            start: offset,
            db,
            run: Run { end: offset, db, ..Run::default() },
            transaction: None,
        }
    }

    /// Whether `bytes` are exactly one request for a command that exists.
    pub fn is_one_command(bytes: &[u8]) -> bool {
        let mut reader = RequestReader::default();
        reader.room().extend_from_slice(bytes);
        reader.parse(LIMITS) == Ok(true)
            && catalog::find_recorded(reader.args()).is_ok()
            && reader.consume() == bytes.len()
    }

    /// The offset after the last run.
    pub fn whole_bytes(&self) -> u64 {
        self.start
    }

    /// The offset after the last whole request, which may be inside a transaction.
    pub fn parsed_bytes(&self) -> u64 {
        self.parsed
    }

    /// Takes bytes from the front of `input` until it has a run. Call it until it has none.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Run>, Damage> {
        while self.run.commands.len() < COMMANDS_PER_RUN || self.transaction.is_some() {
            if self.parse()? {
                continue;
            }
            if input.is_empty() {
                break;
            }
            let room = self.reader.room();
            let taken = input.split_off(..input.len().min(room.capacity() - room.len()));
            room.extend_from_slice(taken.unwrap_or_default());
            self.received += taken.map_or(0, <[u8]>::len) as u64;
        }
        Ok(self.whole_run())
    }

    /// The whole commands and transactions that are not yet in a run, such as those before damage.
    pub fn whole_run(&mut self) -> Option<Run> {
        (self.run.end > self.start).then(|| self.take_run())
    }

    /// Parses the next request, and returns whether all of it had arrived.
    fn parse(&mut self) -> Result<bool, Damage> {
        let offset = self.parsed;
        let garbled = |reason| Damage { offset, reason, is_garbled: true };
        let is_note = match (self.source, self.reader.unconsumed()) {
            (Source::File, [b'#', ..]) => true,
            // The reader would skip it, and what follows would pass these checks unseen.
            (Source::File, [b'*', b'0' | b'-', ..]) => {
                return Err(garbled("a request is empty".into()));
            }
            (Source::Master | Source::Import, _) | (_, [] | [b'*', ..]) => false,
            (_, [other, ..]) => {
                return Err(garbled(format!("expected '*', got '{}'", other.escape_ascii())));
            }
        };
        if !self.reader.parse(LIMITS).map_err(|error| garbled(error.to_string()))? {
            return Ok(false);
        }
        if !is_note {
            self.accept().map_err(|reason| Damage { offset, reason, is_garbled: false })?;
        }
        self.reader.consume();
        self.parsed = self.received - self.reader.unconsumed().len() as u64;
        if self.transaction.is_none() {
            (self.run.end, self.run.db) = (self.parsed, self.db);
        }
        Ok(true)
    }

    fn accept(&mut self) -> Result<(), String> {
        let args = self.reader.args();
        let info = catalog::find_recorded(args)
            .ok()
            .filter(|info| info.spec.accepts_arg_count(args.len()));
        let Some(info) = info else { return self.accept_unknown() };
        let (spec, is_open) = (&info.spec, self.transaction.is_some());
        if spec.is(Traits::BEGINS_TRANSACTION) || info.is_commit() {
            if is_open != info.is_commit() {
                return Err("MULTI and EXEC do not pair up".into());
            }
            self.transaction = (!is_open).then_some(self.run.commands.len());
        } else if spec.is(Traits::SELECTS_DATABASE) {
            let db = parse_i64(&args[1]).and_then(|db| usize::try_from(db).ok());
            self.db = db.filter(|&db| db < self.databases).ok_or_else(|| {
                format!("it selects a database beyond the {} here", self.databases)
            })?;
        } else if spec.is(Traits::ASKS_FOR_ACK) {
            self.run.wants_ack = true;
        } else if info.may_write() || spec.is(Traits::REPLAYED) {
            self.push(Some(info));
        } else if !spec.is(Traits::HEALTH_CHECK) {
            return self.accept_unknown();
        }
        Ok(())
    }

    fn accept_unknown(&mut self) -> Result<(), String> {
        if self.source != Source::Import {
            let name = self.reader.args().at(0);
            let name = name[..name.len().min(32)].escape_ascii();
            return Err(format!("the command '{name}' is not supported, or is malformed"));
        }
        self.push(None);
        Ok(())
    }

    fn push(&mut self, info: Option<&'static CommandInfo>) {
        let order = self.transaction.unwrap_or(self.run.commands.len()) as u32;
        let (args, scratch) = (self.reader.args(), &mut None);
        let args = info.map_or(args, |info| catalog::under_own_name(info, args, scratch));
        let request = self.run.requests.push(args);
        self.run.commands.push(Command { info, request, db: self.db, offset: self.parsed, order });
    }

    /// The commands of an open transaction stay behind.
    fn take_run(&mut self) -> Run {
        let next = Run { end: self.run.end, db: self.run.db, ..Run::default() };
        let mut run = std::mem::replace(&mut self.run, next);
        if let Some(first) = self.transaction.as_mut().map(std::mem::take) {
            for command in run.commands.drain(first..) {
                let request = self.run.requests.push(run.requests.get(command.request));
                self.run.commands.push(Command { request, order: 0, ..command });
            }
        }
        self.start = run.end;
        run
    }
}
