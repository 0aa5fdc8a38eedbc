//! Values as bytes that other servers understand.

use std::sync::Arc;

use proto::{Args, Reply};

use crate::command::{Error, Result};
use crate::commands::parse::{Options, TimeForm, integer};
use crate::commands::scratch::Scratch;
use crate::keyspace::digits;
use crate::observe::Class;
use crate::rdb::{self, Form, History, Limit, payload};
use crate::types::hash::Live;
use crate::{Keyspace, Removal, Stored};

pub fn dump(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    match keys.dump(&args[1])?.map(Arc::new) {
        Some(payload) => out.blob(&payload, 0..payload.len()),
        None => out.null(),
    }
    Ok(())
}

/// What `MIGRATE` shares with `DUMP` and `DEL`.
impl Keyspace<'_> {
    pub fn dump(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.expire_all_fields(key);
        let (horizon, scratch) = (self.horizon(), Scratch::of(self));
        let Some(entry) = self.read(key) else { return Ok(None) };
        // The payload grows by doubling.
        scratch.take(3 * entry.value.bytes())?;
        Ok(Some(match entry.value.as_hash() {
            Some(all) if all.has_expired_fields(horizon) => {
                payload::dump(Stored::from(Live { all, horizon }.to_owned()).as_value())
            }
            _ => payload::dump(entry.value),
        }))
    }

    /// Deletes a key that another server now has, and records that.
    pub fn remove_migrated(&mut self, key: &[u8]) {
        if self.remove(key, Removal::Implicit) {
            let (db, shard) = (self.caller.db, self.shard(key));
            shard.journal.record(shard.atomicity, db, [b"DEL", key]);
        }
    }
}

/// The value is built before it is admitted, so a bad payload evicts nothing. Building stops as soon
/// as it is larger than any value that could be admitted.
pub fn restore(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (key, db, now) = (&args[1], keys.caller.db, keys.now());
    let Terms { replaces, time_form, history } = Terms::parse(args)?;
    if !replaces && keys.peek(key).is_some() {
        return Err(Error::fixed("BUSYKEY Target key name already exists."));
    }
    let deadline = match integer(&args[2])? {
        ..0 => return Err(Error::fixed("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        _ => Some(time_form.deadline(&args[2], now, &args[0])?),
    };
    let (version, value) = match unseal(&args[3], Limit::about(largest_value_bytes(keys, key))) {
        Err(error @ rdb::Error::TooLarge(bytes)) => {
            keys.refuse_if_too_large(key, bytes)?;
            return Err(error.into());
        }
        other => other?,
    };
    if deadline.is_some_and(|deadline| deadline <= keys.horizon()) {
        keys.remove(key, Removal::Implicit);
        keys.record(&[b"DEL", key]);
    } else {
        keys.admit_built(key, value.as_value().bytes())?;
        // Redis and Valkey cannot read each other's later versions.
        let is_resealed = keys.is_recording() && version > payload::COMMON_VERSION;
        let resealed = is_resealed.then(|| payload::dump(value.as_value()));
        // The key is a new one, which inherits no usage from the one that it replaces.
        keys.shard(key).remove(db, key, Removal::Implicit);
        keys.set(key, value, deadline.into());
        record_restore(keys, args, resealed.as_deref().unwrap_or(&args[3]), deadline, time_form);
        if history != History::default() {
            keys.shard(key).set_history(db, key, history);
        }
        keys.notify(Class::GENERIC, "restore", key);
    }
    out.ok();
    Ok(())
}

fn largest_value_bytes(keys: &mut Keyspace, key: &[u8]) -> usize {
    let shard = keys.shard(key);
    shard.pool().map_or(shard.settings().possible_bytes as usize, |pool| pool.total())
}

fn record_restore(
    keys: &mut Keyspace,
    args: Args,
    payload: &[u8],
    deadline: Option<u64>,
    time_form: TimeForm,
) {
    if keys.is_recording() {
        let time = digits(deadline.unwrap_or(0));
        let mut words = vec![b"RESTORE", &args[1], &time, payload];
        words.extend(args.iter_from(4));
        words.extend((deadline.is_some() && time_form == TimeForm::Px).then_some(&b"ABSTTL"[..]));
        keys.record(&words);
    }
}

/// With its version.
fn unseal(payload: &[u8], limit: Limit) -> rdb::Result<(u16, Stored<'_>)> {
    let (version, mut body) = payload::open(payload)?;
    body.limit = limit;
    let value = rdb::decode(Form::numbered(body.byte()?, version)?, &mut body)?;
    if body.is_empty() { Ok((version, value)) } else { Err(rdb::Error::Corrupt) }
}

struct Terms {
    replaces: bool,
    time_form: TimeForm,
    history: History,
}

impl Terms {
    fn parse(args: Args) -> Result<Self> {
        const BAD_IDLETIME: Error = Error::fixed("ERR Invalid IDLETIME value, must be >= 0");
        const BAD_FREQ: Error = Error::fixed("ERR Invalid FREQ value, must be >= 0 and <= 255");

        let mut terms =
            Self { replaces: false, time_form: TimeForm::Px, history: History::default() };
        let mut options = Options::new(args, 4);
        while let Some(word) = options.word() {
            let history = &mut terms.history;
            match word.name() {
                b"replace" => terms.replaces = true,
                b"absttl" => terms.time_form = TimeForm::PxAt,
                b"idletime" if history.frequency.is_none() => {
                    let seconds: u64 = options.integer()?.try_into().map_err(|_| BAD_IDLETIME)?;
                    history.idle_ms = Some(seconds.saturating_mul(1000));
                }
                b"freq" if history.idle_ms.is_none() => {
                    let counter = options.integer()?.try_into().map_err(|_| BAD_FREQ)?;
                    history.frequency = Some(counter);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(terms)
    }
}
