//! What a connection's commands have set up.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use proto::{Protocol, key_slot};
use shard::{Caller, Nesting};

use super::caching::Caching;
use super::handshake::Handshake;
use super::subscriptions::Subscriptions;
use super::transaction::{Transaction, Watches};
use crate::acl::{DEFAULT_USER, User};
use crate::catalog::CommandInfo;
use crate::clients::pubsub::Space;
use crate::clients::{Activity, Client, Deferred, MemoryUse};
use crate::config::Config;
use crate::server::Server;

/// A connection that closes with more subscriptions leaves them to the reaper.
const MAX_RELEASED_AT_ONCE: usize = 1024;

/// `CLIENT REPLY`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyMode {
    On,
    Off,
    /// Neither the present command nor the next is answered.
    SkipNext,
    SkipThis,
}

/// `ASKING`, which holds for one command or one transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asking {
    No,
    ForNext,
    ForThis,
}

pub struct Session {
    pub client: Arc<Client>,
    /// The shard whose own port it came to.
    pub own_shard: Option<usize>,
    pub db: usize,
    pub protocol: Protocol,
    pub no_touch: bool,
    pub is_import_source: bool,
    pub reply_mode: ReplyMode,
    pub asking: Asking,
    /// Who it logged in as, unless that is the default user.
    pub user: Option<Arc<str>>,
    /// It logged in, or connected while there was no need to.
    pub authenticated: bool,
    /// No more commands are read; the connection closes once its replies are out.
    pub closing: bool,
    /// Between `MULTI` and `EXEC`.
    pub transaction: Option<Transaction>,
    /// Transactions whose `EXEC` has been routed and has yet to run.
    pub committed: VecDeque<Transaction>,
    pub watches: Watches,
    pub subscriptions: Subscriptions,
    pub caching: Caching,
    pub last_command: Option<&'static CommandInfo>,
    pub commands: u64,
    /// Set by a command whose reply comes later, with its timeout in milliseconds.
    pub deferred: Option<(Arc<Deferred>, Option<u64>)>,
    pub replica: Handshake,
}

impl Session {
    pub fn new(client: Arc<Client>, config: &Config) -> Self {
        Self {
            own_shard: client.endpoints.shard,
            client,
            db: 0,
            protocol: Protocol::Resp2,
            no_touch: false,
            is_import_source: false,
            reply_mode: ReplyMode::On,
            asking: Asking::No,
            user: None,
            authenticated: config.users.default_user().is_open(),
            closing: false,
            transaction: None,
            committed: VecDeque::new(),
            watches: Watches::default(),
            subscriptions: Subscriptions::default(),
            caching: Caching::default(),
            last_command: None,
            commands: 0,
            deferred: None,
            replica: Handshake::default(),
        }
    }

    /// Releases what it has registered, leaving to other threads what would keep its own waiting.
    pub fn close(&mut self, server: &'static Server) {
        if self.subscriptions.counts().iter().sum::<usize>() > MAX_RELEASED_AT_ONCE {
            let (abandoned, client) = (take(&mut self.subscriptions), self.client.clone());
            client.mark_closed();
            server.reaper.run(abandoned.bytes(), move || abandoned.release(server, &client));
        }
        self.release(server);
    }

    /// Shows other threads what it has registered, which may get its client evicted.
    #[inline]
    pub fn report_registrations(&self, server: &Server, budget: usize) {
        let (clients, client) = (&server.clients, &self.client);
        clients.set_roles(client, self.is_subscribed(), self.watches.bytes() > 0);
        let bytes = self.subscriptions.bytes() + self.watches.bytes() + self.caching.prefix_bytes;
        if clients.set_memory(client, MemoryUse::Registered, bytes) {
            server.clients.enforce_budget(budget);
        }
    }

    /// Undoes what it has registered elsewhere, because it closes or is reset.
    pub fn release(&mut self, server: &'static Server) {
        self.watches.release(server);
        take(&mut self.subscriptions).release(server, &self.client);
        self.stop_tracking(server);
        server.command_stats.monitors.set(&self.client, false);
        server.pause.forget(&self.client);
    }

    /// Ends its subscriptions to shard channels that its node no longer serves, and closes it if
    /// that node is down.
    #[cold]
    pub fn follow_slots(&mut self, server: &Server) {
        let (Some(node), map) = (self.own_shard, server.cluster.map()) else { return };
        self.closing |= server.cluster.is_node_down(node);
        let space = Space::ShardChannels;
        let names = self.subscriptions.names[space as usize].iter();
        let is_lost = |slot| !map.is_holder(node, slot) || map.marks(slot).is_unassigned;
        for name in Vec::from_iter(names.filter(|name| is_lost(key_slot(name))).cloned()) {
            self.subscriptions.remove(space, &name);
            server.clients.pubsub.unsubscribe(space, &name, &self.client);
            self.client
                .push(|out| self.subscriptions.confirm(space, "unsubscribe", Some(&name), out));
        }
    }

    pub fn stop_tracking(&mut self, server: &'static Server) {
        if take(&mut self.caching).mode.is_some() {
            server.clients.tracking.stop(&server.shards, self.client.id);
        }
    }

    #[inline]
    pub fn is_subscribed(&self) -> bool {
        !self.subscriptions.is_empty()
    }

    /// Whether it is a RESP2 subscriber, which may send few commands: replies look like messages.
    #[inline]
    pub fn only_listens(&self) -> bool {
        self.is_subscribed() && self.protocol == Protocol::Resp2
    }

    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
        self.client.set_protocol(protocol);
    }

    #[inline]
    pub fn is_authenticated(&self, config: &Config) -> bool {
        self.authenticated || config.users.default_user().is_open()
    }

    pub fn user_name(&self) -> &str {
        self.user.as_deref().unwrap_or(DEFAULT_USER)
    }

    /// The connection's user, or `None` once that has been deleted.
    #[inline]
    pub fn user<'a>(&self, config: &'a Config) -> Option<&'a User> {
        self.user.as_ref().map_or(Some(config.users.default_user()), |name| config.users.get(name))
    }

    pub fn set_user(&mut self, name: &str) {
        self.user = (name != DEFAULT_USER).then(|| name.into());
        self.client.activity().user = self.user.clone();
    }

    #[inline]
    pub fn caller(&self) -> Caller {
        Caller {
            client: self.client.id,
            db: self.db,
            no_touch: self.no_touch,
            is_import_source: self.is_import_source,
            tracks: self.caching.tracks(),
            admitted: false,
            nesting: Nesting::None,
        }
    }

    #[inline]
    pub fn begin_command(&mut self) {
        self.caching.begin_command(self.transaction.is_some());
        if self.asking != Asking::No {
            let goes_on = self.asking == Asking::ForNext || self.transaction.is_some();
            self.asking = if goes_on { Asking::ForThis } else { Asking::No };
        }
        self.reply_mode = match self.reply_mode {
            ReplyMode::SkipNext => ReplyMode::SkipThis,
            ReplyMode::SkipThis => ReplyMode::On,
            lasting => lasting,
        };
    }

    /// Whether [`begin_command`](Self::begin_command) has nothing to do, and replies are sent.
    #[inline]
    pub fn is_steady(&self) -> bool {
        self.reply_mode == ReplyMode::On
            && self.asking == Asking::No
            && !self.caching.has_exception()
    }

    /// Whether the present command's reply is dropped.
    #[inline]
    pub fn is_silent(&self) -> bool {
        self.reply_mode != ReplyMode::On
    }

    #[inline]
    pub fn describe(&self, activity: &mut Activity) {
        activity.db = self.db;
        activity.protocol = self.protocol;
        activity.no_touch = self.no_touch;
        activity.is_import_source = self.is_import_source;
        activity.last_command = self.last_command;
        activity.queued = self.transaction.as_ref().map(|queued| queued.commands().len());
        activity.watched_keys = self.watches.keys().len();
        activity.subscriptions = self.subscriptions.counts();
        activity.commands = self.commands;
    }
}
