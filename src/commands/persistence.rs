//! Commands that start snapshots.

use std::time::Duration;

use proto::{Args, Reply};
use shard::command::{Categories, Error, Family, Reach, Result};

use super::{ServerHandler, in_order};
use crate::call::Call;
use crate::persistence::{self, Purpose, Snapshot, aof, start_job};
use crate::server::Job;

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
    let persistence = &call.server.persistence;
    if persistence.status.lock().running(Job::Save).is_some() {
        return Err(SAVING);
    }
    let reply = call.defer(None);
    persistence.after_next_save(move |is_saved| {
        reply.set(true, |out| match is_saved {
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
    let guard = match call.is_nested() {
        true => Err(persistence.status.lock().job.map(|(job, _)| job)),
        false => start_job(server, Job::Save, Duration::ZERO).map_err(Some),
    };
    match guard {
        Ok(guard) => {
            let snapshot = Snapshot::begin(server, &mut call.loan.all(), Purpose::Dump);
            guard.run_in_background(|guard| drop(persistence::save(guard, Some(snapshot))));
            out.status("Background saving started");
        }
        Err(Some(Job::Save)) => return Err(SAVING),
        Err(_) if may_wait || call.is_nested() => {
            persistence.schedule_save();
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
    match start_job(call.server, Job::Rewrite, Duration::ZERO) {
        Ok(guard) => {
            guard.run_in_background(|guard| drop(aof::rewrite(guard)));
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
