//! The deadlines of fields. A deadline that has come already deletes the field.

use proto::{Args, Reply};

use super::effects::{Retimed, record_deadline, record_kept_deadline};
use super::options::{self, Exchange, strict_fields, type_first};
use super::read::reply_value;
use crate::command::Result;
use crate::commands::members::growth;
use crate::commands::parse::TimeForm;
use crate::types::hash::{Field, Hash};
use crate::{Deadline, Draft, Keyspace};

// What the commands reply for each field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const CONDITION_UNMET: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

pub fn hexpire(keys: &mut Keyspace, args: Args, out: &mut Reply, form: TimeForm) -> Result {
    let (now, horizon, mut retimed) = (keys.now(), keys.horizon(), Retimed::new(keys));
    let (deadline, condition, names) = type_first(keys, args, options::expire(args, form, now))?;
    keys.edit_fields(&args[1], names.clone(), |hash| {
        out.array(names.len());
        for name in names {
            let is_wanted =
                |old: Field| condition.is_none_or(|it| it.holds(old.deadline, deadline));
            let outcome = expire(hash, name, (deadline, horizon), is_wanted);
            if matches!(outcome, CHANGED | DELETED) {
                retimed.note(name);
            }
            out.integer(outcome);
        }
        Ok(())
    })?;
    retimed.record(keys, &args[1], Deadline::At(deadline));
    Ok(())
}

pub fn hpersist(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let names = type_first(keys, args, strict_fields(args))?;
    keys.edit_fields(&args[1], names.clone(), |hash| {
        out.array(names.len());
        names.for_each(|name| out.integer(persist(hash, name)));
        Ok(())
    })
}

pub fn httl(keys: &mut Keyspace, args: Args, out: &mut Reply, form: TimeForm) -> Result {
    let (now, horizon) = (keys.now(), keys.horizon());
    let names = type_first(keys, args, strict_fields(args))?;
    let hash = keys.read_fields(&args[1], names.clone())?;
    out.array(names.len());
    for name in names {
        match hash.get(name).map(|field| field.deadline) {
            Some(Some(deadline)) if deadline > horizon => {
                out.integer(form.amount_up(deadline, now))
            }
            Some(None) => out.integer(NO_DEADLINE),
            _ => out.integer(NO_FIELD),
        }
    }
    Ok(())
}

pub fn hgetex(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (now, horizon, mut retimed) = (keys.now(), keys.horizon(), Retimed::new(keys));
    let Exchange { deadline, fields, .. } =
        type_first(keys, args, Exchange::parse(args, now, false))?;
    let names = fields.map(|at| args.at(at));
    keys.edit_fields(&args[1], names.clone(), |hash| {
        out.array(names.len());
        for name in names {
            let field = hash.view().get(name);
            reply_value(field, out);
            match deadline.filter(|_| field.is_some()) {
                Some(Deadline::At(deadline)) => {
                    _ = expire(hash, name, (deadline, horizon), |_| true)
                }
                Some(_) if persist(hash, name) == CHANGED => {}
                _ => continue,
            }
            retimed.note(name);
        }
        Ok(())
    })?;
    retimed.record(keys, &args[1], deadline.unwrap_or(Deadline::Keep));
    Ok(())
}

pub fn hsetex(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let Exchange { deadline, must_exist, fields } = Exchange::parse(args, keys.now(), true)?;
    let deadline = deadline.unwrap_or(Deadline::Clear);
    let names = fields.clone().step_by(2).map(|at| args.at(at));
    let pairs = fields.clone().map(|at| args.at(at));
    let has_come = matches!(deadline, Deadline::At(at) if at <= keys.horizon());
    let mut kept = (keys.is_recording() && deadline == Deadline::Keep).then(Vec::new);
    keys.admit_growth(&args[1], growth(pairs.clone()))?;
    keys.edit_fields(&args[1], names.clone(), |hash| {
        let is_allowed = must_exist.is_none_or(|must_exist| {
            names.clone().all(|name| hash.view().get(name).is_some() == must_exist)
        });
        out.flag(is_allowed);
        if !is_allowed {
            return Ok(());
        }
        hash.changed("hset");
        if has_come {
            names.clone().for_each(|name| _ = hash.remove(name));
            hash.changed("hdel");
            return Ok(());
        }
        fields.step_by(2).for_each(|at| _ = hash.set(&args[at], &args[at + 1], deadline));
        if let Deadline::At(_) = deadline {
            hash.changed("hexpire");
        }
        if let Some(kept) = &mut kept {
            kept.extend(
                names.clone().filter_map(|name| Some((name, hash.view().get(name)?.deadline?))),
            );
        }
        Ok(())
    })?;
    if !has_come {
        keys.record_list(&[b"HSET", &args[1]], pairs);
    }
    if keys.is_recording() && deadline != Deadline::Clear {
        record_deadline(keys, &args[1], names, deadline);
    }
    for (name, deadline) in kept.into_iter().flatten() {
        record_kept_deadline(keys, &args[1], name, deadline);
    }
    Ok(())
}

fn expire(
    hash: &mut Draft<Hash>,
    name: &[u8],
    (deadline, horizon): (u64, u64),
    is_wanted: impl FnOnce(Field) -> bool,
) -> i64 {
    let mut outcome = NO_FIELD;
    hash.retime(name, |field| {
        outcome = match is_wanted(field) {
            false => CONDITION_UNMET,
            true if deadline <= horizon => DELETED,
            true => CHANGED,
        };
        if outcome == CHANGED { Deadline::At(deadline) } else { Deadline::Keep }
    });
    if outcome == CHANGED {
        hash.changed("hexpire");
    } else if outcome == DELETED {
        hash.remove(name);
        hash.changed("hdel");
    }
    outcome
}

fn persist(hash: &mut Draft<Hash>, name: &[u8]) -> i64 {
    let mut outcome = NO_FIELD;
    hash.retime(name, |field| {
        outcome = if field.deadline.is_some() { CHANGED } else { NO_DEADLINE };
        Deadline::Clear
    });
    if outcome == CHANGED {
        hash.changed("hpersist");
    }
    outcome
}
