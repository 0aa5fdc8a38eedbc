//! Migrating to another node of this server, which is a move between two held shards.

use std::net::IpAddr;

use proto::{Requests, key_slot};
use shard::command::{Error, Result};
use shard::{Caller, Keyspace, Shard};

use super::{Migration, Outcome, remote, target_error};
use crate::acl::DEFAULT_USER;
use crate::call::{Call, Loan};
use crate::catalog;
use crate::config::Config;
use crate::net::Destination;
use crate::server::{Redirect, Server, announced_ip, hostname};

/// The node that a call names by the address that the cluster gives for it, with a login that
/// works. For any other address, it takes a connection to find that it leads back here.
pub fn obvious_target(call: &Call, migration: &Migration) -> Option<usize> {
    let (config, Destination { host, port, db, .. }) = (call.config, &migration.to);
    let (name, password) = login(migration);
    let (_, user) = config.users.find(name).filter(|_| migration.node.is_some() && *db == 0)?;
    let may_log_in = match password {
        None => user.is_open(),
        Some(password) => !user.has_no_password() && user.accepts(password),
    };
    let is_same = |own: &str| match (own.parse::<IpAddr>(), host.parse::<IpAddr>()) {
        (Ok(own), Ok(named)) => own.to_canonical() == named.to_canonical(),
        _ => own.eq_ignore_ascii_case(host),
    };
    let is_here = is_same(&announced_ip(config, &call.session.client))
        || hostname(config).is_some_and(is_same);
    (0..config.shards).find(|&node| may_log_in && is_here && config.announced_port(node) == *port)
}

/// The user that the target is to know the migration as, and its password.
fn login(migration: &Migration) -> (&[u8], Option<&[u8]>) {
    match &migration.to.credentials[..] {
        [] => (DEFAULT_USER.as_bytes(), None),
        [password] => (DEFAULT_USER.as_bytes(), Some(password)),
        [name, password, ..] => (name, Some(password)),
    }
}

/// Holds that user to the rules that would apply if the keys came over a connection.
fn check_user(config: &Config, migration: &Migration) -> Result {
    let command = catalog::named(b"restore-asking").expect("it is in the table");
    let (name, user) = config.users.find(login(migration).0).ok_or(remote::CANNOT_CONNECT)?;
    migration.keys.iter().try_for_each(|key| {
        let mut requests = Requests::default();
        let request = requests.push_words([&b"RESTORE-ASKING"[..], key, b"0", b""]);
        let checked = user.check(command, requests.get(request), 0);
        checked.map_err(|denial| target_error(&denial.in_brief(name, command)))
    })
}

/// The loan has the slot's owner and its importer, unless those have only just changed.
pub fn run(server: &Server, loan: &mut Loan, migration: &Migration, target: usize) -> Outcome {
    let Some(node) = migration.node.filter(|&node| node != target) else {
        return Err(remote::IS_THIS_SERVER);
    };
    let (map, slot) = (server.cluster.map(), key_slot(&migration.keys[0]));
    let owner = map.owner_of(slot);
    if map.nodes.get(target).is_none_or(|target| target.is_down) {
        return Err(remote::CANNOT_CONNECT);
    }
    check_user(&server.config(), migration)?;
    if !map.is_holder(target, slot) {
        let client = server.clients.get(migration.caller.client).ok_or(remote::CANNOT_CONNECT)?;
        return Err(target_error(
            Redirect::Moved { slot, to: owner }.error(server, &client).text(),
        ));
    }
    if migration.copies {
        return Err(Error::fixed(
            "ERR COPY is refused between nodes: they share one snapshot, so only one may have a key",
        ));
    }
    let place = |number| loan.shards.iter().position(|shard| shard.number() == number);
    let (Some(giver), Some(taker)) = (place(node), place(target)) else {
        return Err(Error::fixed("TRYAGAIN the slot has only just been marked"));
    };
    let mut has_moved = false;
    for key in &migration.keys {
        let [giver, taker] = loan.shards.get_disjoint_mut([giver, taker]).expect("two nodes");
        let shares_limit = giver.settings().lends && taker.settings().lends;
        let Some(found) = alone(giver, loan.layout, migration.caller).metadata(key) else {
            continue;
        };
        if !shares_limit {
            let admitted = alone(taker, loan.layout, migration.caller).admit(key, found.bytes);
            admitted.map_err(|error| target_error(error.text()))?;
        }
        giver.node.straying.extend((node == owner).then_some(slot));
        giver.give_key(taker, key);
        has_moved = true;
    }
    Ok(has_moved)
}

fn alone<'a>(shard: &'a mut Box<Shard>, layout: &'a shard::Layout, caller: Caller) -> Keyspace<'a> {
    Keyspace::new(std::slice::from_mut(shard), layout, caller)
}
