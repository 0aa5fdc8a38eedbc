//! The output of `redis-cli MONITOR`: `1700000000.123456 [0 10.0.0.1:5000] "SET" "key" "value"`.
//!
//! The command table says where a command's keys are and whether it reads or writes them. Reads, and
//! writes that replace a string, delete a key or set its TTL, become an event for each key. Any
//! other write is kept whole, to be run.

use std::sync::Arc;

use ahash::{HashMap, RandomState};
use anyhow::{Context, Result};
use proto::{Args, Requests, parse_i64, words};
use shard::Stored;
use shard::command::{Categories, Flags, has_word};
use shard::commands::FAMILIES;

use super::cells::{self, SECOND_MS};
use super::shown;
use crate::request::{Command, CommandRow};
use crate::{Chunk, Event, Op, Payload};

const REMEMBERED_CLIENTS: usize = 1 << 16;

pub struct Monitor {
    /// The commands that read or write values, by name.
    rows: HashMap<&'static [u8], &'static CommandRow>,
    requests: Requests,
    /// For each client whose last event was a change: the key. Both are hashed.
    changing: HashMap<u64, u64>,
    hasher: RandomState,
    /// Commands that use no value.
    pub skipped: u64,
}

struct Line<'a> {
    time_ms: u64,
    db: u16,
    client: &'a str,
    words: &'a [u8],
}

impl Monitor {
    pub fn new() -> Self {
        let rows = FAMILIES.iter().flat_map(|family| {
            let reads_values = !family.categories.contains(Categories::KEYSPACE);
            let rows = family.commands.iter();
            rows.filter(move |row| reads_values || row.spec.flags.contains(Flags::WRITE))
        });
        Self {
            rows: rows.map(|row| (row.spec.name.as_bytes(), row)).collect(),
            requests: Requests::default(),
            changing: HashMap::default(),
            hasher: RandomState::new(),
            skipped: 0,
        }
    }

    pub fn parse(&mut self, line: &[u8], out: &mut Chunk<Event>) -> Result<()> {
        if line.trim_ascii() == b"OK" {
            return Ok(());
        }
        let Line { time_ms, db, client, words } =
            split(line).with_context(|| format!("{} is not a line of MONITOR", shown(line)))?;
        let mut words = words::split(words)?;
        words[0].make_ascii_lowercase();
        let subcommand = || self.rows.get(&words.get(..2)?.join(&b'|').to_ascii_lowercase()[..]);
        let row = self.rows.get(&words[0][..]).or_else(subcommand);
        let Some(&row) = row.filter(|row| row.spec.accepts_arg_count(words.len())) else {
            self.skipped += 1;
            return Ok(());
        };
        if self.changing.len() > REMEMBERED_CLIENTS {
            self.changing.clear();
        }
        self.requests.clear(usize::MAX);
        let id = self.requests.push_words(&words);
        let (client, before) = (self.hasher.hash_one(client), out.len());
        let read = Event { db, time_ms: Some(time_ms), is_captured: true, ..Event::FETCH };
        events(row, self.requests.get(id), &read, &mut |key, event| {
            let changed = (!event.op.is_read()).then(|| self.hasher.hash_one((db, key)));
            let last = match changed {
                Some(key) => self.changing.insert(client, key),
                None => self.changing.remove(&client),
            };
            let continues = last.is_some() && last == changed;
            let bytes = event.payload.bytes();
            out.push(key, Event { continues, ..event }, bytes);
        });
        self.skipped += u64::from(out.len() == before);
        Ok(())
    }
}

pub fn is_command(line: &[u8]) -> bool {
    split(line).is_some()
}

fn split(line: &[u8]) -> Option<Line<'_>> {
    let (head, words) = line.split_at(memchr::memmem::find(line, b"] \"")? + 1);
    let (time, origin) = str::from_utf8(head).ok()?.trim_start().split_once(" [")?;
    let ms = time.parse::<f64>().ok()? * SECOND_MS;
    let time_ms = (0.0..cells::MAX_MS).contains(&ms).then_some(ms.round() as u64)?;
    let (db, client) = origin.split_once(' ')?;
    Some(Line { time_ms, db: db.parse().ok()?, client, words })
}

/// What a command does to each of its keys, given the event of merely reading one.
fn events(row: &'static CommandRow, args: Args, read: &Event, emit: &mut dyn FnMut(&[u8], Event)) {
    let now_ms = read.time_ms.unwrap_or(0);
    let ttl = |form: &[u8], at: usize| {
        let number = args.get(at).and_then(parse_i64)?.max(0) as f64;
        let ms = match &form.to_ascii_lowercase()[..] {
            b"ex" | b"setex" | b"expire" => number * SECOND_MS,
            b"px" | b"psetex" | b"pexpire" => number,
            b"exat" | b"expireat" => number * SECOND_MS - now_ms as f64,
            b"pxat" | b"pexpireat" => number - now_ms as f64,
            _ => return None,
        };
        Some(ms.clamp(1.0, cells::MAX_MS) as u64)
    };
    let ttl_option = |first| (first..args.len()).find_map(|at| ttl(&args[at], at + 1));
    let change = |op, ttl_ms| Event { op, ttl_ms, ..read.clone() };
    let write = |op, value: usize, ttl_ms| {
        let value = args.get(value).unwrap_or_default();
        let payload = Payload::Value(Arc::new(Stored::from(value.to_vec())));
        Event { value_bytes: Some(value.len() as u32), payload, ..change(op, ttl_ms) }
    };
    let is_write = row.spec.flags.contains(Flags::WRITE);
    let run = || Event {
        payload: Payload::Command(Arc::new(Command::new(row, args))),
        ..change(Op::Run, None)
    };
    if is_write && row.spec.keys.is_empty() {
        return emit(b"", run());
    }
    for index in row.spec.key_indexes(args) {
        let key = args.at(index);
        let event = match row.spec.name {
            "set" if has_word(args, 3, "keepttl") => write(Op::Write, 2, None),
            "set" if has_word(args, 3, "nx") => write(Op::Add, 2, ttl_option(3).or(Some(0))),
            "set" => write(Op::Write, 2, ttl_option(3).or(Some(0))),
            "setex" | "psetex" => write(Op::Write, 3, ttl(&args[0], 2)),
            "setnx" | "msetnx" => write(Op::Add, index + 1, Some(0)),
            "getset" | "mset" => write(Op::Write, index + 1, Some(0)),
            "msetex" => write(Op::Write, index + 1, ttl_option(args.len() - 2).or(Some(0))),
            "getex" if args.len() == 2 => read.clone(),
            "getex" => {
                emit(key, read.clone());
                change(Op::Expire, ttl_option(2).or(Some(0)))
            }
            "del" | "unlink" | "getdel" => change(Op::Delete, None),
            "expire" | "pexpire" | "expireat" | "pexpireat" | "persist" if args.len() <= 3 => {
                change(Op::Expire, ttl(&args[0], 2).or(Some(0)))
            }
            _ if is_write => return emit(key, run()),
            _ => read.clone(),
        };
        emit(key, event);
    }
}
