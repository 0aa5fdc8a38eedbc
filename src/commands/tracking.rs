//! The `CLIENT` subcommands for client-side caching.

use proto::{Args, Reply};
use shard::command::{Categories, Error, Family, Reach, Result, has_word};
use shard::commands::parse::{Options, Word};

use super::{ServerHandler, at_once, in_order};
use crate::call::{Caching, Call, redirect_id};
use crate::catalog::{ECHOED_BYTES, echo};
use crate::clients::tracking::{Mode, Tracker};

const FLAGS: &str = "noscript loading stale";
/// Each new prefix is compared with all the others.
const MAX_PREFIXES: usize = 4096;
/// What a prefix takes in the tables, apart from the two copies of its text.
const PREFIX_OVERHEAD_BYTES: usize = 256;

pub static FAMILY: Family<ServerHandler> = Family {
    group: "connection",
    categories: Categories::CONNECTION,
    commands: &[
        in_order("client|tracking", -3, switch).flags(FLAGS).reach(Reach::Depends(broadcasts)).doc(
            "<ON | OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] \
             [OPTOUT] [NOLOOP]",
            "Has the server say when keys that the connection may have cached change.",
        ),
        at_once("client|caching", 3, caching)
            .flags(FLAGS)
            .doc("<YES | NO>", "Opts the next command's keys in to tracking, or out of it."),
        in_order("client|getredir", 2, getredir)
            .flags(FLAGS)
            .doc("", "Returns the client that gets the connection's invalidations."),
        in_order("client|trackinginfo", 2, info)
            .flags(FLAGS)
            .doc("", "Describes how the connection is tracked."),
    ],
};

fn broadcasts(args: Args) -> bool {
    has_word(args, 3, "bcast")
}

fn switch(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let (mut tracker, mut prefixes) = (Tracker::default(), Vec::new());
    let (mut broadcast, mut opt_in, mut opt_out) = (false, false, false);
    let mut options = Options::new(args, 3);
    while let Some(word) = options.word() {
        match word.name() {
            b"redirect" if tracker.redirect.is_some() => {
                return Err(Error::fixed(
                    "ERR A client can only redirect to a single other client",
                ));
            }
            b"redirect" => {
                let target = call.server.clients.get(options.integer()?.cast_unsigned());
                let missing = Error::fixed("ERR The client ID you want redirect to does not exist");
                tracker.redirect = Some(target.ok_or(missing)?.id);
            }
            b"prefix" => prefixes.push(options.value()?),
            b"bcast" => broadcast = true,
            b"optin" => opt_in = true,
            b"optout" => opt_out = true,
            b"noloop" => tracker.no_loop = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    match Word::new(&args[2]).name() {
        b"off" => call.session.stop_tracking(call.server),
        b"on" if !broadcast && !prefixes.is_empty() => {
            return Err(Error::fixed("ERR PREFIX option requires BCAST mode to be enabled"));
        }
        b"on" => {
            let old = call.server.clients.tracking.get(call.session.client.id);
            tracker.mode =
                choose_mode(old.as_ref().map(|old| old.mode), broadcast, opt_in, opt_out)?;
            tracker.prefixes = old.unwrap_or_default().prefixes;
            if broadcast {
                add_prefixes(&mut tracker, &prefixes)?;
                call.loan.shards.iter_mut().for_each(|shard| shard.observers.set_broadcast(true));
            }
            let prefix_bytes =
                tracker.prefixes.iter().map(|it| 2 * it.len() + PREFIX_OVERHEAD_BYTES).sum();
            call.session.caching = Caching { mode: Some(tracker.mode), exception: 0, prefix_bytes };
            call.server.clients.tracking.start(&call.session.client, tracker);
        }
        _ => return Err(Error::SYNTAX),
    }
    out.ok();
    Ok(())
}

fn choose_mode(old: Option<Mode>, broadcast: bool, opt_in: bool, opt_out: bool) -> Result<Mode> {
    let needs_restart = |what: &str| {
        Err(Error::new(format!(
            "ERR You can't switch {what} before disabling tracking for this client, and then \
             re-enabling it with a different mode."
        )))
    };
    if old.is_some_and(|old| (old == Mode::Broadcast) != broadcast) {
        return needs_restart("BCAST mode on/off");
    }
    match (broadcast, opt_in, opt_out, old) {
        (true, false, false, _) => Ok(Mode::Broadcast),
        (true, ..) => Err(Error::fixed("ERR OPTIN and OPTOUT are not compatible with BCAST")),
        (_, true, true, _) => Err(Error::fixed("ERR You can't use both OPTIN and OPTOUT")),
        (_, true, _, Some(Mode::OptOut)) | (_, _, true, Some(Mode::OptIn)) => {
            needs_restart("OPTIN/OPTOUT mode")
        }
        (_, true, ..) => Ok(Mode::OptIn),
        (_, _, true, _) => Ok(Mode::OptOut),
        _ => Ok(Mode::Reads),
    }
}

fn add_prefixes(tracker: &mut Tracker, added: &[&[u8]]) -> Result {
    if tracker.prefixes.len() + added.len() > MAX_PREFIXES {
        return Err(Error::new(format!("ERR A client can follow at most {MAX_PREFIXES} prefixes")));
    }
    for (index, prefix) in added.iter().enumerate() {
        let existing = tracker.prefixes.iter().map(|other| (&other[..], "an existing"));
        let mut others =
            existing.chain(added[index + 1..].iter().map(|other| (*other, "another provided")));
        if let Some((other, which)) =
            others.find(|(other, _)| other.starts_with(prefix) || prefix.starts_with(other))
        {
            let [prefix, other] = [prefix, other].map(|text| echo(text, ECHOED_BYTES));
            return Err(Error::new(format!(
                "ERR Prefix '{prefix}' overlaps with {which} prefix '{other}'. Prefixes for a \
                 single client must not overlap."
            )));
        }
    }
    tracker.prefixes.extend(added.iter().map(|prefix| prefix.to_vec()));
    if added.is_empty() {
        tracker.prefixes.insert(Vec::new());
    }
    Ok(())
}

fn caching(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let caching = &mut call.session.caching;
    let refusal = match (Word::new(&args[2]).name(), caching.mode) {
        (_, None) => {
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN \
             or OPTOUT mode enabled"
        }
        (b"yes", Some(Mode::OptIn)) | (b"no", Some(Mode::OptOut)) => {
            caching.exception = 2;
            out.ok();
            return Ok(());
        }
        (b"yes", _) => {
            "ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode."
        }
        (b"no", _) => {
            "ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode."
        }
        _ => return Err(Error::SYNTAX),
    };
    Err(Error::fixed(refusal))
}

fn getredir(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    out.integer(redirect_id(call.server.clients.tracking.get(call.session.client.id).as_ref()));
    Ok(())
}

fn info(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let tracker = call.server.clients.tracking.get(call.session.client.id);
    let (redirect, Caching { mode, exception, .. }) =
        (redirect_id(tracker.as_ref()), call.session.caching);
    let Tracker { no_loop, is_broken, prefixes, .. } = tracker.unwrap_or_default();
    let flags = [
        ("off", mode.is_none()),
        ("on", mode.is_some()),
        ("bcast", mode == Some(Mode::Broadcast)),
        ("optin", mode == Some(Mode::OptIn)),
        ("caching-yes", mode == Some(Mode::OptIn) && exception > 0),
        ("optout", mode == Some(Mode::OptOut)),
        ("caching-no", mode == Some(Mode::OptOut) && exception > 0),
        ("noloop", no_loop),
        ("broken_redirect", is_broken),
    ];
    let flags = flags.iter().filter(|(_, is_set)| *is_set);
    out.map(3);
    out.field("flags").set(flags.clone().count());
    flags.for_each(|(name, _)| out.bulk(name));
    out.field("redirect").integer(redirect);
    out.field("prefixes").array(prefixes.len());
    prefixes.iter().for_each(|prefix| out.bulk(prefix));
    Ok(())
}
