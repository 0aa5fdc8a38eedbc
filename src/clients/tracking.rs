//! `CLIENT TRACKING`: telling clients that what they have cached has changed.
//!
//! The shards remember who read which key. This is the other half: where each client's
//! invalidations go, and who follows which prefix.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, RwLock, RwLockReadGuard};

use dashmap::DashMap;
use proto::{Protocol, Reply};

use super::Clients;
use super::client::Client;
use crate::handoff::Shards;

const CHANNEL: &str = "__redis__:invalidate";

/// How one client is tracked.
#[derive(Clone, Default)]
pub struct Tracker {
    /// The client that gets its invalidations instead.
    pub redirect: Option<u64>,
    /// The target of the redirection turned out to be gone.
    pub is_broken: bool,
    pub mode: Mode,
    /// It is not told of its own changes.
    pub no_loop: bool,
    /// The prefixes that it follows. In broadcast mode there is at least one.
    pub prefixes: BTreeSet<Vec<u8>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    /// Every key that it reads.
    #[default]
    Reads,
    OptIn,
    OptOut,
    /// Every key with one of its prefixes.
    Broadcast,
}

type Followers = BTreeMap<Vec<u8>, BTreeSet<u64>>;

#[derive(Default)]
pub struct Tracking {
    trackers: DashMap<u64, (Arc<Client>, Tracker)>,
    followers: RwLock<Followers>,
}

impl Tracking {
    pub fn get(&self, client: u64) -> Option<Tracker> {
        self.trackers.get(&client).map(|entry| entry.1.clone())
    }

    pub fn client_count(&self) -> usize {
        self.trackers.len()
    }

    pub fn prefix_count(&self) -> usize {
        self.followers().len()
    }

    /// Starts, or goes on with new options and more prefixes.
    pub fn start(&self, client: &Arc<Client>, tracker: Tracker) {
        let mut followers = self.followers.write().expect("a panic aborts the process");
        for prefix in &tracker.prefixes {
            followers.entry(prefix.clone()).or_default().insert(client.id);
        }
        drop(followers);
        self.trackers.insert(client.id, (client.clone(), tracker));
    }

    fn followers(&self) -> RwLockReadGuard<'_, Followers> {
        self.followers.read().expect("a panic aborts the process")
    }

    pub fn stop(&'static self, shards: &Shards, client: u64) {
        let Some((_, (_, tracker))) = self.trackers.remove(&client) else { return };
        let mut followers = self.followers.write().expect("a panic aborts the process");
        for prefix in &tracker.prefixes {
            if followers.get_mut(prefix).is_some_and(|ids| ids.remove(&client) && ids.is_empty()) {
                followers.remove(prefix);
            }
        }
        if tracker.mode == Mode::Broadcast && followers.is_empty() {
            for shard in 0..shards.mailboxes.len() {
                shards.send_errand(shard, |shard| {
                    shard.observers.set_broadcast(self.prefix_count() > 0)
                });
            }
        }
    }
}

/// Tells those who read `key` that the client `by` has changed it.
pub fn invalidate(clients: &Clients, key: &[u8], readers: &[u64], by: u64) {
    for &reader in readers {
        send(clients, reader, |tracker| {
            let is_wanted = tracker.mode != Mode::Broadcast && !(tracker.no_loop && reader == by);
            is_wanted.then(|| Some(vec![key]))
        });
    }
}

/// Tells the followers of each prefix, in one message, which of `changes` have it.
pub fn broadcast(clients: &Clients, changes: &BTreeMap<Vec<u8>, u64>) {
    for (prefix, followers) in clients.tracking.followers().iter() {
        let under_prefix =
            changes.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(prefix));
        for &follower in followers.iter().filter(|_| under_prefix.clone().next().is_some()) {
            send(clients, follower, |tracker| {
                let wanted =
                    under_prefix.clone().filter(|(_, by)| !(tracker.no_loop && **by == follower));
                let keys: Vec<_> = wanted.map(|(key, _)| &key[..]).collect();
                (!keys.is_empty()).then_some(Some(keys))
            });
        }
    }
}

/// Tells every tracked client to drop all that it has cached.
pub fn invalidate_everything(clients: &Clients) {
    let tracked: Vec<_> = clients.tracking.trackers.iter().map(|entry| *entry.key()).collect();
    tracked.into_iter().for_each(|client| send(clients, client, |_| Some(None)));
}

/// `choose` gives the keys to name, `Some(None)` for all of them, or `None` to send nothing.
fn send<'k>(
    clients: &Clients,
    client: u64,
    choose: impl FnOnce(&Tracker) -> Option<Option<Vec<&'k [u8]>>>,
) {
    let Some(mut entry) = clients.tracking.trackers.get_mut(&client) else { return };
    let (client, tracker) = &mut *entry;
    let Some(keys) = choose(tracker) else { return };
    let target = match tracker.redirect.map(|id| (id, clients.get(id))) {
        None => client.clone(),
        Some((_, Some(target))) => target,
        Some((id, None)) => {
            tracker.is_broken = true;
            return client.push(|out| report_broken_redirect(id, out));
        }
    };
    let listens = tracker.redirect.is_some() && target.activity().is_subscriber();
    target.push(|out| {
        let heading: &[_] = match out.protocol() {
            Protocol::Resp3 => &["invalidate"],
            Protocol::Resp2 if listens => &["message", CHANNEL],
            Protocol::Resp2 => return,
        };
        out.push(heading.len() + 1);
        heading.iter().for_each(|word| out.bulk(word));
        let Some(keys) = keys else { return out.null() };
        out.array(keys.len());
        keys.iter().for_each(|key| out.bulk(key));
    });
}

fn report_broken_redirect(target: u64, out: &mut Reply) {
    if out.protocol() == Protocol::Resp3 {
        out.push(2);
        out.bulk("tracking-redir-broken");
        out.integer(target);
    }
}
