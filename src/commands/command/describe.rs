//! One command's description in `COMMAND INFO` and in `COMMAND DOCS`.

use proto::Reply;
use shard::command::{
    ALL_SUCCEEDED, KeyAccess, KeyRun, KeySpec, Merge, Reach, SUM_OF_REPLIES, Spec,
};

use super::syntax::{self, Argument, Shape};
use crate::catalog::CommandInfo;

pub fn info(command: &CommandInfo, out: &mut Reply) {
    let spec = &command.spec;
    let movable = (matches!(spec.reach, Reach::Depends(_)) && !spec.keys.is_empty())
        || spec.keys.iter().any(|keys| !matches!(keys.run, KeyRun::One | KeyRun::ToEnd { .. }));
    out.array(10);
    out.bulk(spec.name);
    out.integer(spec.arity);
    let flags = spec.flags.iter_names().map(|(name, _)| name.to_lowercase());
    statuses(flags.chain(movable.then(|| "movablekeys".into())), out);
    fixed_key_range(spec).into_iter().for_each(|number| out.integer(number));
    let categories = command.categories.iter_names();
    statuses(categories.map(|(name, _)| format!("@{}", name.to_lowercase())), out);
    let tips = tips(command);
    out.set(tips.len());
    tips.iter().for_each(|tip| out.bulk(tip));
    out.set(spec.keys.len());
    spec.keys.iter().for_each(|keys| key_spec(keys, out));
    out.set(command.subcommands.len());
    command.subcommands.iter().for_each(|subcommand| info(subcommand, out));
}

pub fn key_access(access: KeyAccess, out: &mut Reply) {
    let spell = |name: &str| if name.len() == 2 { name.into() } else { name.to_lowercase() };
    statuses(access.iter_names().map(|(name, _)| spell(name)), out);
}

fn statuses(names: impl Iterator<Item = String>, out: &mut Reply) {
    let names: Vec<_> = names.collect();
    out.set(names.len());
    names.iter().for_each(|name| out.status(name));
}

/// How a cluster client should spread the command over the nodes and merge their replies.
fn tips(command: &CommandInfo) -> &'static [&'static str] {
    const BY_KEY: &str = "request_policy:multi_shard";
    match command.spec.reach {
        Reach::EachKey(Merge::Array) => &[BY_KEY],
        Reach::EachKey(Merge::Sum) => &[BY_KEY, SUM_OF_REPLIES],
        Reach::EachKey(Merge::Ok) => &[BY_KEY, ALL_SUCCEEDED],
        _ => command.spec.tips,
    }
}

/// The first key, the last and the step, for clients that predate key specs.
fn fixed_key_range(spec: &Spec) -> [i64; 3] {
    let ranges = spec.keys.iter().map_while(|keys| {
        let first = keys.first as i64;
        match keys.run {
            KeyRun::One | KeyRun::Migrated => Some([first, first, 1]),
            KeyRun::ToEnd { step, trailing } => Some([first, -1 - trailing as i64, step as i64]),
            _ => None,
        }
    });
    ranges.reduce(|[first, ..], [_, last, step]| [first, last, step]).unwrap_or_default()
}

fn key_spec(keys: &KeySpec, out: &mut Reply) {
    let range = |last, step| ("range", [("lastkey", last), ("keystep", step as i64), ("limit", 0)]);
    let (kind, fields) = match keys.run {
        KeyRun::One | KeyRun::OptionValue { .. } | KeyRun::Migrated => range(0, 1),
        KeyRun::MigratedList => range(-1, 1),
        KeyRun::ToEnd { step, trailing } => range(-1 - trailing as i64, step),
        KeyRun::Streams => ("range", [("lastkey", -1), ("keystep", 1), ("limit", 2)]),
        KeyRun::Counted { step } => {
            ("keynum", [("keynumidx", 0), ("firstkey", 1), ("keystep", step as i64)])
        }
    };
    out.map(3);
    key_access(keys.access, out.field("flags"));
    begin_search(keys, out.field("begin_search"));
    search_step(kind, &fields, out.field("find_keys"));
}

fn begin_search(keys: &KeySpec, out: &mut Reply) {
    let keyword = match keys.run {
        KeyRun::OptionValue { keyword, .. } => keyword,
        KeyRun::Streams => "STREAMS",
        KeyRun::MigratedList => "KEYS",
        _ => return search_step("index", &[("index", keys.first as i64)], out),
    };
    out.map(2);
    out.field("type").bulk("keyword");
    out.field("spec").map(2);
    out.field("keyword").bulk(keyword);
    out.field("startfrom").integer(keys.first);
}

fn search_step(kind: &str, fields: &[(&str, i64)], out: &mut Reply) {
    out.map(2);
    out.field("type").bulk(kind);
    out.field("spec").map(fields.len());
    fields.iter().for_each(|(name, value)| out.field(name).integer(*value));
}

pub fn docs<'a>(commands: impl ExactSizeIterator<Item = &'a CommandInfo>, out: &mut Reply) {
    out.map(commands.len());
    for CommandInfo { spec, group, subcommands, .. } in commands {
        let syntax = syntax::parse(if subcommands.is_empty() { spec.syntax } else { "" });
        let extras = usize::from(!syntax.is_empty()) + usize::from(!subcommands.is_empty());
        out.field(spec.name).map(2 + extras);
        out.field("summary").bulk(spec.summary);
        out.field("group").bulk(group);
        if !syntax.is_empty() {
            arguments(&syntax, out);
        }
        if !subcommands.is_empty() {
            docs(subcommands.iter(), out.field("subcommands"));
        }
    }
}

fn arguments(list: &[Argument], out: &mut Reply) {
    out.field("arguments").array(list.len());
    for argument in list {
        let flags = [
            (argument.optional, "optional"),
            (argument.multiple, "multiple"),
            (argument.repeats_token, "multiple_token"),
        ];
        let has_flags = flags.iter().any(|(is_set, _)| *is_set);
        out.map(3 + usize::from(argument.token.is_some()) + usize::from(has_flags));
        out.field("name").bulk(argument.name());
        out.field("type").bulk(match argument.shape {
            Shape::Token => "pure-token",
            Shape::Value(_) => "string",
            Shape::OneOf(_) => "oneof",
            Shape::Block(_) => "block",
        });
        if let Some(token) = argument.token {
            out.field("token").bulk(token);
        }
        if has_flags {
            let set = flags.into_iter().filter(|(is_set, _)| *is_set);
            statuses(set.map(|(_, name)| name.into()), out.field("flags"));
        }
        match &argument.shape {
            Shape::OneOf(parts) | Shape::Block(parts) => arguments(parts, out),
            _ => out.field("display_text").bulk(argument.name()),
        }
    }
}
