//! A line in the log for each command that changes the whole server.

use log::info;
use proto::Args;
use shard::{Caller, Nesting};

use crate::catalog::{CommandInfo, quoted};
use crate::clients::{Clients, Peer};

const MAX_ARGS: usize = 64;

/// For a command that has succeeded.
#[cold]
pub fn log(clients: &Clients, command: &CommandInfo, caller: &Caller, args: Args) {
    let Some(client) = clients.get(caller.client) else { return };
    let sender = match (client.activity(), caller.nesting) {
        (activity, _) if activity.peer == Some(Peer::Master) => "the master".into(),
        // What a file replays happened long ago.
        (_, Nesting::Replay) => return,
        (activity, _) => {
            let (id, address, user) = (client.id, &client.endpoints.peer, activity.user_name());
            format!("client id={id} addr={address} name={} user={user}", activity.name)
        }
    };
    let name = command.spec.name.replace('|', " ").to_uppercase();
    let shown = command.redacted(args).take(MAX_ARGS).skip(name.split(' ').count());
    let shown: String = shown.map(|arg| format!(" {}", quoted(arg))).collect();
    let more = if args.len() > MAX_ARGS { " ..." } else { "" };
    info!("{name}{shown}{more} from {sender} db={}", caller.db);
}
