//! Taking away, when users change, what connections already had.

use shard::command::Error;

use super::Clients;
use super::blocker::Blocker;
use super::client::Peer;
use super::pubsub::Space;
use crate::acl::Users;
use crate::catalog;

pub fn enforce(clients: &Clients, users: &Users) {
    for client in clients.list() {
        let (name, db, blocker) = {
            let activity = client.activity();
            if activity.peer == Some(Peer::Master) {
                continue;
            }
            (activity.user_name().to_owned(), activity.db, activity.blocker.clone())
        };
        let Some(user) = users.get(&name) else {
            client.kill();
            continue;
        };
        if let Some(Blocker::Keys(waiter)) = blocker
            && let Ok(command) = catalog::find_recorded(waiter.args())
            && let Err(denial) = user.check(command, waiter.args(), db)
            && waiter.give_up(Some(Error::new(denial.in_brief(&name, command))))
        {
            client.alert();
        }
    }
    for (space, name, client) in clients.pubsub.subscriptions() {
        let user = users.get(client.activity().user_name());
        if !user.is_some_and(|user| user.may_listen(&name, space == Space::Patterns)) {
            client.kill();
        }
    }
}
