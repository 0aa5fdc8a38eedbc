//! Commands that run the server.

use proto::{Args, Reply};
use shard::Keyspace;
use shard::command::{Categories, DatabaseUse, Error, Family, Flags, Reach, Result};
use shard::commands::parse::{Word, integer};

use super::{ServerHandler, at_once, in_order, pipelined};
use crate::base::{REDIS_VERSION, VERSION, clock};
use crate::call::Call;
use crate::config::{self, Config, oom_score};
use crate::reconfigure::{self, Failure};
use crate::shutdown;

const ADMIN: &str = "admin noscript loading stale";

pub static FAMILY: Family<ServerHandler> = Family {
    group: "server",
    categories: Categories::empty(),
    commands: &[
        at_once("config|get", -3, config_get)
            .flags(ADMIN)
            .doc("pattern [pattern ...]", "Returns the directives that match."),
        in_order("config|set", -4, config_set)
            .flags(ADMIN)
            .reach(Reach::AllShards)
            .traits("audited")
            .secrets(follows_secret_directive)
            .doc(
                "directive value [directive value ...]",
                "Changes directives, all of them or none.",
            ),
        in_order("config|rewrite", 2, config_rewrite)
            .flags(ADMIN)
            .reach(Reach::AllShards)
            .doc("", "Saves the present settings to the config file."),
        in_order("config|resetstat", 2, config_resetstat)
            .flags(ADMIN)
            .reach(Reach::AllShards)
            .doc("", "Sets the counters of INFO to zero."),
        pipelined("time", 1, time)
            .flags("loading stale fast")
            .traits("reads_clock")
            .doc("", "Returns the Unix time, as seconds and microseconds."),
        at_once("lolwut", -1, lolwut)
            .flags("readonly fast")
            .doc("[VERSION version]", "Returns the server's version."),
        at_once("module|list", 2, module_list)
            .flags("admin noscript")
            .doc("", "Returns an empty list, since there are no modules."),
        in_order("shutdown", -1, shutdown)
            .flags("admin noscript loading stale no_multi allow_busy")
            // Stopping cuts a script short, so the caller must say that the keys do not matter.
            .only_with(Flags::ALLOW_BUSY, "nosave")
            .doc("[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]", "Stops the server."),
        at_once("shard|of", 3, shard_of)
            .flags("loading stale fast")
            .doc("key", "Returns the number of the shard that a key belongs to."),
        in_order("shard|flush", 3, shard_flush)
            .flags("write")
            .categories("keyspace dangerous")
            .traits("audited")
            .reach(Reach::AllShards)
            .databases(DatabaseUse::All)
            .doc("shard", "Deletes every key of one shard, in every database."),
    ],
};

fn config_get(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let settings =
        call.server.config().get(&Vec::from_iter(args.iter_from(2)), call.session.own_shard);
    out.map(settings.len());
    for (name, value) in settings {
        out.field(&name).bulk(value);
    }
    Ok(())
}

fn config_set(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    if !args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let changes: Vec<_> = args.iter_from(2).zip(args.iter_from(3)).step_by(2).collect();
    let running = call.server.config();
    let config = running.with(&changes, call.session.own_shard).map_err(refusal)?;
    if changes.iter().any(|(name, _)| name.to_ascii_lowercase().starts_with(b"oom-score-adj")) {
        oom_score::follow(&config).map_err(|error| {
            let reason = format!("Failed to set current oom_score_adj: {error}");
            refusal(config::Error::Set { name: "oom-score-adj".into(), reason })
        })?;
    }
    if config.has_layout_of(&running) {
        reconfigure::check_move(call.loan.layout, &running, &config).map_err(layout_refusal)?;
        call.server.reconfigure(config, &mut call.loan.all());
        out.ok();
        return Ok(());
    }
    if call.is_nested() {
        return Err(Error::fixed("ERR the layout cannot change inside a transaction"));
    }
    let own_shard = call.session.own_shard;
    let changes: Vec<_> =
        changes.iter().map(|(name, text)| (name.to_vec(), text.to_vec())).collect();
    reconfigure_later(call, move |running| {
        let changes: Vec<_> = changes.iter().map(|(name, text)| (&name[..], &text[..])).collect();
        running.with(&changes, own_shard).map_err(refusal)
    });
    Ok(())
}

fn config_rewrite(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    write_files(call, out, |config| config.rewrite().map_err(refusal))
}

/// Has `write` save the running config, and return it with the new file noted. Only the caller
/// waits for the disk, unless it is in a transaction, which holds every shard to its end.
pub(super) fn write_files(
    call: &mut Call,
    out: &mut Reply,
    write: fn(&Config) -> Result<Config>,
) -> Result {
    let server = call.server;
    if call.is_nested() {
        server.reconfigure(write(&server.config())?, &mut call.loan.all());
        out.ok();
        return Ok(());
    }
    reconfigure_later(call, write);
    Ok(())
}

/// Replies once the config that `derive` makes is in effect.
fn reconfigure_later(call: &mut Call, derive: impl Fn(&Config) -> Result<Config> + Send + 'static) {
    let (server, reply) = (call.server, call.defer(None));
    server.config_writer.run(move || {
        let applied = reconfigure::apply(server, |running| derive(running).map(|new| (new, ())));
        reply.set(true, |out| match applied {
            Ok(()) => out.ok(),
            Err(Failure::Config(error)) => out.error(error),
            Err(Failure::Layout(why)) => out.error(layout_refusal(why)),
        });
    });
}

fn layout_refusal(why: reconfigure::Refusal) -> Error {
    Error::new(format!("ERR CONFIG SET failed - {why}"))
}

fn refusal(error: config::Error) -> Error {
    Error::new(error.to_string())
}

fn config_resetstat(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    if let Some(shard) = call.session.own_shard {
        call.loan.shards[shard].reset_stats();
        call.loan.shards[shard].node.traffic.clear();
    } else {
        call.loan.shards.iter_mut().for_each(|shard| shard.reset_stats());
        call.server.thread_stats.iter().for_each(|stats| stats.reset());
        call.server.stats.reset();
        call.server.reaper.freed_objects.reset();
        call.server.clients.evictions.reset();
        call.server.scripting.cache.evictions.reset();
        call.server.command_stats.reset_tallies();
    }
    out.ok();
    Ok(())
}

fn time(_: &mut Call, _: Args, out: &mut Reply) -> Result {
    let now = clock::since_epoch();
    out.array(2);
    out.bulk(now.as_secs().to_string());
    out.bulk(now.subsec_micros().to_string());
    Ok(())
}

fn lolwut(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    if args.len() > 2 && args[1].eq_ignore_ascii_case(b"version") {
        integer(&args[2])?;
    }
    out.verbatim(&format!("slotcache ver. {VERSION}, for Redis ver. {REDIS_VERSION}\n"));
    Ok(())
}

fn module_list(_: &mut Call, _: Args, out: &mut Reply) -> Result {
    out.array(0);
    Ok(())
}

/// Success has no reply: the connection closes.
fn shutdown(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let [mut save, mut nosave, mut now, mut force, mut abort] = [false; 5];
    for arg in args.iter_from(1) {
        *match Word::new(arg).name() {
            b"save" => &mut save,
            b"nosave" => &mut nosave,
            b"now" => &mut now,
            b"force" => &mut force,
            b"abort" => &mut abort,
            _ => return Err(Error::SYNTAX),
        } = true;
    }
    if (save && nosave) || (abort && (save || nosave || now || force)) {
        return Err(Error::SYNTAX);
    }
    if abort {
        shutdown::abort(call.server)?;
        out.ok();
        return Ok(());
    }
    let terms = config::ShutdownTerms { saves: (save || nosave).then_some(save), now, force };
    shutdown::begin(call.server, "SHUTDOWN", terms, Some(call.defer(None)));
    Ok(())
}

fn shard_of(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    out.integer(call.loan.layout.shard_of(call.caller.db, &args[2]));
    Ok(())
}

fn shard_flush(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    if call.loan.layout.is_moving() {
        return Err(Error::fixed("TRYAGAIN keys are moving between the shards"));
    }
    let shard = call.shard_named(&args[2])?;
    Keyspace::new(&mut call.loan.shards[shard..=shard], call.loan.layout, call.caller)
        .flush(None, None);
    out.ok();
    Ok(())
}

fn follows_secret_directive(args: Args, index: usize) -> bool {
    index > 1 && config::is_secret_directive(&args[index - 1])
}
