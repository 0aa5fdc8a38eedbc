//! What follows when a node stops holding a slot: its keys, and the clients that wait or listen.

use proto::key_slot;

use super::{Redirect, SlotMap};
use crate::catalog;
use crate::clients::Blocker;
use crate::clients::pubsub::Space;
use crate::handoff::AllShards;
use crate::server::Server;

impl SlotMap {
    /// Each slot with a node that holds it in this map, and no longer in `new`.
    pub fn losses(&self, new: &Self) -> Vec<(u16, usize)> {
        let imports = self.open.iter().filter_map(|(&slot, marks)| Some((slot, marks.importer()?)));
        let mut held: Vec<_> = imports.collect();
        held.extend(self.reassigned(new).into_iter().map(|slot| (slot, self.owner_of(slot))));
        held.retain(|&(slot, node)| !new.is_holder(node, slot));
        held
    }
}

/// Gives each slot's owner the keys that other nodes may no longer have.
pub fn move_keys(losses: &[(u16, usize)], old: &SlotMap, new: &SlotMap, all: &mut AllShards) {
    for &(slot, node) in losses {
        all.shards[old.owner_of(slot)].node.straying.remove(&slot);
        let both = all.shards.get_disjoint_mut([node, new.owner_of(slot)]);
        let [giver, taker] = both.expect("a slot's owner holds it");
        giver.give_slot(taker, slot);
    }
}

impl Server {
    /// Answers the blocked clients that their nodes no longer serve, and has the subscribers of
    /// shard channels look at theirs.
    pub(super) fn redirect_clients(&self, map: &SlotMap) {
        if self.clients.blocked() == 0 && self.clients.pubsub.len(Space::ShardChannels) == 0 {
            return;
        }
        for client in self.clients.list() {
            let Some(node) = client.endpoints.shard else { continue };
            let activity = client.activity();
            let has_channels = activity.subscriptions[Space::ShardChannels as usize] > 0;
            let blocker = activity.blocker.clone();
            drop(activity);
            if has_channels {
                client.note_slot_change();
                client.alert();
            }
            let Some(Blocker::Keys(waiter)) = blocker else { continue };
            let (Some(key), Ok(command)) =
                (waiter.keys().next(), catalog::find_recorded(waiter.args()))
            else {
                continue;
            };
            if let Some(redirect) = Redirect::of_node(map, node, key_slot(key), command)
                && waiter.give_up(Some(redirect.error(self, &client)))
            {
                client.alert();
            }
        }
    }
}
