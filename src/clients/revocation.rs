//! Taking away, when users change, what connections already had.

use shard::command::Error;

use super::blocker::Blocker;
use super::client::Peer;
use super::pubsub::Space;
use crate::acl::Users;
use crate::catalog;
use crate::server::Server;

pub fn enforce(server: &Server, users: &Users) {
    for client in server.clients.list() {
        let (name, blocker) = {
            let activity = client.activity();
            if activity.peer == Some(Peer::Master) {
                continue;
            }
            (activity.user_name().to_owned(), activity.blocker.clone())
        };
        let Some(user) = users.get(&name) else {
            client.kill(server);
            continue;
        };
        if let Some(Blocker::Keys(waiter)) = blocker
            && let Ok(command) = catalog::find(waiter.args())
            && let Err(denial) = user.check(command, waiter.args())
            && waiter.give_up(Some(Error::new(denial.in_brief(&name, command))))
        {
            client.alert(server);
        }
    }
    for (space, name, client) in server.pubsub.subscriptions() {
        let user = users.get(client.activity().user_name());
        if !user.is_some_and(|user| user.may_listen(&name, space == Space::Patterns)) {
            client.kill(server);
        }
    }
}
