//! Setting and reading deadlines.

use proto::{Args, Reply};

use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::{Options, TimeForm, integer};

/// What the key's present deadline must be like. No deadline counts as an infinitely late one.
#[derive(Default)]
struct Conditions {
    absent: bool,
    present: bool,
    earlier: bool,
    later: bool,
}

impl Conditions {
    fn parse(mut options: Options) -> Result<Self> {
        let mut parsed = Self::default();
        while let Some(word) = options.word() {
            match word.name() {
                b"nx" => parsed.absent = true,
                b"xx" => parsed.present = true,
                b"gt" => parsed.earlier = true,
                b"lt" => parsed.later = true,
                _ => {
                    let shown = String::from_utf8_lossy(&word.raw[..word.raw.len().min(128)]);
                    return Err(Error::new(format!("ERR Unsupported option {shown}")));
                }
            }
        }
        if parsed.absent && (parsed.present || parsed.earlier || parsed.later) {
            return Err(Error::fixed(
                "ERR NX and XX, GT or LT options at the same time are not compatible",
            ));
        }
        if parsed.earlier && parsed.later {
            return Err(Error::fixed("ERR GT and LT options at the same time are not compatible"));
        }
        Ok(parsed)
    }

    fn allow(&self, old: Option<u64>, new: u64) -> bool {
        match old {
            None => !self.present && !self.earlier,
            Some(old) => !self.absent && (!self.earlier || old < new) && (!self.later || old > new),
        }
    }
}

pub fn expire(keys: &mut Keyspace, args: Args, out: &mut Reply, form: TimeForm) -> Result {
    let conditions = Conditions::parse(Options::new(args, 3))?;
    let deadline = form.instant(integer(&args[2])?, keys.now(), &args[0])?.max(0) as u64;
    let allowed =
        keys.metadata(&args[1]).is_some_and(|old| conditions.allow(old.deadline, deadline));
    if allowed {
        keys.expire_at(&args[1], deadline);
    }
    out.flag(allowed);
    Ok(())
}

pub fn ttl(keys: &mut Keyspace, args: Args, out: &mut Reply, form: TimeForm) -> Result {
    match keys.inspect(&args[1]).map(|entry| entry.deadline) {
        None => out.integer(-2),
        Some(None) => out.integer(-1),
        Some(Some(deadline)) => out.integer(form.amount(deadline, keys.now())),
    }
    Ok(())
}

pub fn persist(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let volatile = keys.metadata(&args[1]).is_some_and(|entry| entry.deadline.is_some());
    if volatile {
        keys.persist(&args[1]);
    }
    out.flag(volatile);
    Ok(())
}
