//! `ACL`.

use proto::{Args, Reply, Requests};
use rand::RngExt;
use shard::command::{Categories, Error, Family, Reach, Result};
use shard::commands::parse::integer;

use super::{ServerHandler, at_once, in_order};
use crate::acl::{DEFAULT_USER, Selector};
use crate::call::Call;
use crate::catalog::{self, error_about, find};
use crate::config::Config;

const ADMIN: &str = "admin noscript loading stale";
const ANYONE: &str = "noscript loading stale";

/// The commands that change users borrow every shard, which keeps other changes of the config out.
pub static FAMILY: Family<ServerHandler> = Family {
    group: "server",
    categories: Categories::empty(),
    commands: &[
        in_order("acl|setuser", -3, setuser)
            .flags(ADMIN)
            .reach(Reach::AllShards)
            .secrets(|_, index| index > 1)
            .doc("username [rule [rule ...]]", "Creates a user, or changes one."),
        in_order("acl|deluser", -3, deluser)
            .flags(ADMIN)
            .reach(Reach::AllShards)
            .secrets(|_, index| index > 1)
            .doc("username [username ...]", "Deletes users and closes their connections."),
        in_order("acl|load", 2, load)
            .flags(ADMIN)
            .reach(Reach::AllShards)
            .doc("", "Replaces the users by those in the aclfile."),
        in_order("acl|save", 2, save)
            .flags(ADMIN)
            .reach(Reach::AllShards)
            .doc("", "Writes the users to the aclfile."),
        in_order("acl|getuser", 3, getuser)
            .flags(ADMIN)
            .secrets(|_, index| index > 1)
            .doc("username", "Describes a user."),
        in_order("acl|list", 2, list).flags(ADMIN).doc("", "Returns every user's rules."),
        in_order("acl|users", 2, users).flags(ADMIN).doc("", "Returns the users' names."),
        in_order("acl|dryrun", -4, dryrun)
            .flags(ADMIN)
            .doc("username command [arg [arg ...]]", "Says whether a user could run a command."),
        in_order("acl|log", -2, log)
            .flags(ADMIN)
            .doc("[count | RESET]", "Returns the latest denials, or forgets them."),
        at_once("acl|whoami", 2, whoami).flags(ANYONE).doc("", "Returns the connection's user."),
        at_once("acl|cat", -2, cat)
            .flags(ANYONE)
            .doc("[category]", "Lists the categories, or the commands in one."),
        at_once("acl|genpass", -2, genpass)
            .flags(ANYONE)
            .doc("[bits]", "Returns a random password."),
    ],
};

fn setuser(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let mut config = Config::clone(&call.server.config());
    let rules = Vec::from_iter(args.iter_from(3));
    config
        .users
        .set(&args[2], &rules, call.config.new_users_get_all_channels(), false)
        .map_err(refusal)?;
    install(call, config);
    out.ok();
    Ok(())
}

fn deluser(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    if args.iter_from(2).any(|name| name == DEFAULT_USER.as_bytes()) {
        return Err(Error::fixed("ERR The 'default' user cannot be removed"));
    }
    let mut config = Config::clone(&call.server.config());
    out.integer(args.iter_from(2).filter(|name| config.users.remove(name)).count());
    install(call, config);
    Ok(())
}

fn load(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let config = with_file(&call.server.config())?.with_aclfile_loaded().map_err(refusal)?;
    install(call, config);
    out.ok();
    Ok(())
}

fn save(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    with_file(&call.server.config())?;
    super::admin::write_files(call, out, |config| {
        config.write_aclfile().map_err(|error| {
            refusal(format_args!("There was an error trying to save the ACLs: {error}"))
        })
    })
}

fn install(call: &mut Call, config: Config) {
    // A caller who has just deleted itself still gets its reply.
    if config.users.get(call.session.user_name()).is_none() {
        call.session.closing = true;
        call.session.client.activity().user = None;
    }
    call.server.reconfigure(config, &mut call.loan.all());
}

fn with_file(config: &Config) -> Result<&Config> {
    config.aclfile.as_ref().map(|_| config).ok_or(Error::fixed(
        "ERR This instance is not configured to use an ACL file. Set aclfile, or keep the users \
         in the config file with CONFIG REWRITE.",
    ))
}

fn refusal(reason: impl std::fmt::Display) -> Error {
    Error::new(format!("ERR {reason}"))
}

fn getuser(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let config = call.server.config();
    let Some((_, user)) = config.users.find(&args[2]) else {
        out.null();
        return Ok(());
    };
    let permissions = |selector: &Selector, out: &mut Reply| {
        out.field("commands").bulk(selector.commands());
        out.field("keys").bulk(selector.keys());
        out.field("channels").bulk(selector.channels());
        if let Some(databases) = selector.databases() {
            out.field("databases").bulk(databases);
        }
    };
    let fields = |selector: &Selector| 3 + usize::from(selector.databases().is_some());
    out.map(3 + fields(&user.selectors()[0]));
    out.field("flags").set(user.flags().len());
    user.flags().iter().for_each(|flag| out.bulk(flag));
    bulks(user.password_hashes().iter(), out.field("passwords"));
    permissions(&user.selectors()[0], out);
    out.field("selectors").array(user.selectors().len() - 1);
    for selector in &user.selectors()[1..] {
        out.map(fields(selector));
        permissions(selector, out);
    }
    Ok(())
}

fn list(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    bulks(call.server.config().users.lines(), out);
    Ok(())
}

fn users(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    bulks(call.server.config().users.iter().map(|(name, _)| name), out);
    Ok(())
}

fn whoami(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    out.bulk(call.session.user_name());
    Ok(())
}

fn dryrun(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let user = call.config.users.find(&args[2]);
    let (name, user) = user.ok_or_else(|| error_about("ERR User '{}' not found", &args[2]))?;
    let mut requests = Requests::default();
    let request = requests.push_words(args.iter_from(3));
    let request = requests.get(request);
    let command = find(request).map_err(|_| error_about("ERR Command '{}' not found", &args[3]))?;
    if !command.spec.accepts_arg_count(request.len()) {
        return Err(Error::arity(command.spec.name));
    }
    match user.check(command, request, call.caller.db) {
        Ok(()) => out.ok(),
        Err(denial) => out.bulk(denial.in_full(name, command)),
    }
    Ok(())
}

fn log(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    match optional_argument(args)? {
        Some(word) if word.eq_ignore_ascii_case(b"reset") => {
            call.server.acl_log.clear();
            out.ok();
        }
        count => call.server.acl_log.reply(count.map_or(Ok(10), integer)?.max(0) as usize, out),
    }
    Ok(())
}

fn cat(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    let names: Vec<_> = match optional_argument(args)? {
        None => Categories::all().iter_names().map(|(name, _)| name.to_lowercase()).collect(),
        Some(name) => {
            let category = Categories::from_name(&String::from_utf8_lossy(name).to_uppercase());
            let category =
                category.ok_or_else(|| error_about("ERR Unknown category '{}'", name))?;
            let members =
                catalog::every_command().filter(|info| info.categories.contains(category));
            members.map(|info| info.spec.name.to_owned()).collect()
        }
    };
    bulks(names.iter(), out);
    Ok(())
}

fn genpass(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    let bits @ 1..=4096 = optional_argument(args)?.map_or(Ok(256), integer)? else {
        return Err(Error::fixed(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a \
             positive number up to 4096",
        ));
    };
    // The thread's generator is a cryptographic one, seeded by the system.
    let digits = (0..(bits as usize).div_ceil(4))
        .map(|_| b"0123456789abcdef"[rand::rng().random_range(0..16)]);
    out.bulk(Vec::from_iter(digits));
    Ok(())
}

fn optional_argument(args: Args<'_>) -> Result<Option<&[u8]>> {
    if args.len() > 3 { Err(Error::subcommand_syntax(args)) } else { Ok(args.get(2)) }
}

fn bulks(items: impl ExactSizeIterator<Item: AsRef<[u8]>>, out: &mut Reply) {
    out.array(items.len());
    items.for_each(|item| out.bulk(item));
}
