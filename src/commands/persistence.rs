//! Commands that start snapshots.

use std::time::Duration;

use proto::{Args, Reply};
use shard::command::{Categories, Error, Family, Reach, Result};

use super::{Call, ServerHandler, in_order};
use crate::persistence::{self, Job, Purpose, Snapshot, aof};
use crate::threads::spawn;

const SAVING: Error = Error::fixed("ERR Background save already in progress");

pub static FAMILY: Family<ServerHandler> = Family {
    group: "server",
    categories: Categories::empty(),
    commands: &[
        in_order("save", 1, save)
            .flags("admin noscript no_multi")
            .doc("", "Saves a snapshot, and answers once it is on the disk."),
        in_order("bgsave", -1, bgsave)
            .flags("admin noscript")
            .reach(Reach::AllShards)
            .doc("[SCHEDULE]", "Starts saving a snapshot of this moment."),
        in_order("lastsave", 1, lastsave)
            .flags("loading stale fast")
            .categories("admin dangerous")
            .doc("", "Returns the Unix time of the last snapshot that was saved."),
        in_order("bgrewriteaof", 1, bgrewriteaof)
            .flags("admin noscript")
            .doc("", "Starts rewriting the append-only file."),
    ],
};

fn save(call: &mut Call, _: Args, _: &mut Reply) -> Result {
    let (server, persistence) = (call.server, &call.server.persistence);
    let mut status = persistence.status.lock();
    if status.running(Job::Save).is_some() || std::mem::replace(&mut status.is_save_awaited, true) {
        return Err(SAVING);
    }
    drop(status);
    let reply = call.defer(None);
    spawn("save", move || {
        let turn = persistence.take_turn(server, Job::Save, Duration::MAX);
        persistence.status.lock().is_save_awaited = false;
        let is_saved = turn.is_ok_and(|turn| persistence::save(turn, None).is_ok());
        reply.set(server, true, |out| match is_saved {
            true => out.ok(),
            false => out.error("ERR the snapshot could not be saved; the log says why"),
        });
    });
    Ok(())
}

fn bgsave(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let may_wait = args.get(1).is_some_and(|arg| arg.eq_ignore_ascii_case(b"schedule"));
    if args.len() > 1 + usize::from(may_wait) {
        return Err(Error::SYNTAX);
    }
    let (server, persistence) = (call.server, &call.server.persistence);
    // A snapshot must not cut a transaction in two.
    let turn = match call.is_nested() {
        true => Err(persistence.status.lock().job.map(|(job, _)| job)),
        false => persistence.take_turn(server, Job::Save, Duration::ZERO).map_err(Some),
    };
    match turn {
        Ok(turn) => {
            let snapshot = Snapshot::begin(&mut call.hold(), Purpose::Dump);
            spawn("save", || drop(persistence::save(turn, Some(snapshot))));
            out.status("Background saving started");
        }
        Err(Some(Job::Save)) => return Err(SAVING),
        Err(_) if may_wait || call.is_nested() => {
            persistence.status.lock().is_save_scheduled = true;
            persistence.wake_keeper();
            out.status("Background saving scheduled");
        }
        Err(Some(Job::Sync)) => return Err(SAVING),
        Err(_) => {
            return Err(Error::fixed(
                "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE \
                 SCHEDULE in order to schedule a BGSAVE whenever possible.",
            ));
        }
    }
    Ok(())
}

fn lastsave(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    out.integer(call.server.persistence.status.lock().saved_at.as_secs());
    Ok(())
}

fn bgrewriteaof(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let persistence = &call.server.persistence;
    match persistence.take_turn(call.server, Job::Rewrite, Duration::ZERO) {
        Ok(turn) => {
            spawn("rewrite", || drop(aof::rewrite(turn)));
            out.status("Background append only file rewriting started");
        }
        Err(Job::Rewrite) => {
            return Err(Error::fixed(
                "ERR Background append only file rewriting already in progress",
            ));
        }
        Err(_) => {
            persistence.status.lock().is_rewrite_scheduled = true;
            out.status("Background append only file rewriting scheduled");
        }
    }
    Ok(())
}
