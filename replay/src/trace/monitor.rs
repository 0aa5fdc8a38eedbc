//! The output of `redis-cli MONITOR`: `1700000000.123456 [0 10.0.0.1:5000] "SET" "key" "value"`.
//!
//! The command table says where a command's keys are and whether it reads or writes them. Every
//! value is replayed as a string, of the size last written.

use std::collections::HashMap;

use anyhow::{Context, Result};
use proto::{Args, Requests, parse_i64, words};
use shard::command::{Categories, Flags, Spec};
use shard::commands::FAMILIES;

use super::cells::{self, SECOND_MS};
use super::recorder::{Event, Recorder};
use super::shown;
use crate::Op;

pub struct Monitor {
    /// The commands that read or write values, by name.
    specs: HashMap<&'static [u8], &'static Spec>,
    requests: Requests,
}

impl Monitor {
    pub fn new() -> Self {
        let specs = FAMILIES.iter().flat_map(|family| {
            let uses_values = !family.categories.contains(Categories::KEYSPACE);
            let specs = family.commands.iter().map(|command| &command.spec);
            specs.filter(move |spec| uses_values || changes_key(spec.name).is_some())
        });
        let specs = specs.map(|spec| (spec.name.as_bytes(), spec)).collect();
        Self { specs, requests: Requests::default() }
    }

    pub fn parse(&mut self, line: &[u8], recorder: &mut Recorder) -> Result<()> {
        if line.trim_ascii() == b"OK" {
            return Ok(());
        }
        let (time_ms, db, command) =
            split(line).with_context(|| format!("{} is not a line of MONITOR", shown(line)))?;
        let mut words = words::split(command)?;
        words[0].make_ascii_lowercase();
        self.requests.clear(usize::MAX);
        let id = self.requests.push_words(&words);
        let args = self.requests.get(id);
        let spec = self.specs.get(&args[0]).filter(|spec| spec.accepts_arg_count(args.len()));
        let before = recorder.requests();
        if let Some(spec) = spec {
            for index in spec.key_indexes(args) {
                let read = Event { db, time_ms: Some(time_ms), ..Event::read(args.at(index)) };
                recorder.record(event(spec, args, index, read));
            }
        }
        recorder.skipped += u64::from(recorder.requests() == before);
        Ok(())
    }
}

pub fn is_command(line: &[u8]) -> bool {
    split(line).is_some()
}

/// The time, the database and the quoted words.
fn split(line: &[u8]) -> Option<(u64, u16, &[u8])> {
    let (head, command) = line.split_at(memchr::memmem::find(line, b"] \"")? + 1);
    let (time, origin) = str::from_utf8(head).ok()?.trim_start().split_once(" [")?;
    let time_ms = cells::time(time.as_bytes(), Some(SECOND_MS), false).ok()?;
    Some((time_ms, origin.split_once(' ')?.0.parse().ok()?, command))
}

fn changes_key(name: &str) -> Option<Op> {
    match name {
        "del" | "unlink" | "getdel" => Some(Op::Delete),
        "expire" | "pexpire" | "expireat" | "pexpireat" | "persist" => Some(Op::Expire),
        _ => None,
    }
}

/// What a command does to its key at `index`, given the event of merely reading it.
fn event<'a>(spec: &Spec, args: Args, index: usize, read: Event<'a>) -> Event<'a> {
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
    let write = |value: usize, ttl_ms| {
        let value_bytes = args.get(value).map(|value| value.len() as u32);
        Event { op: Op::Write, value_bytes, ttl_ms, ..read }
    };
    match spec.name {
        "set" if args.iter_from(3).any(|word| word.eq_ignore_ascii_case(b"keepttl")) => {
            write(2, None)
        }
        "set" => write(2, ttl_option(3).or(Some(0))),
        "setex" | "psetex" => write(3, ttl(&args[0], 2)),
        "setnx" | "getset" | "mset" | "msetnx" => write(index + 1, Some(0)),
        "msetex" => write(index + 1, ttl_option(args.len() - 2).or(Some(0))),
        "getex" => Event { ttl_ms: ttl_option(2), ..read },
        name => match changes_key(name) {
            Some(Op::Expire) => {
                Event { op: Op::Expire, ttl_ms: ttl(&args[0], 2).or(Some(0)), ..read }
            }
            Some(op) => Event { op, ..read },
            None if spec.flags.contains(Flags::WRITE) => {
                let bytes: usize = args.iter_from(index + 1).map(<[u8]>::len).sum();
                Event { op: Op::Write, value_bytes: Some(bytes as u32), ..read }
            }
            None => read,
        },
    }
}
