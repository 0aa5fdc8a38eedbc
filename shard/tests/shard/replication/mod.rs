//! Effects, snapshots and roles: what persistence and replication ask of shards.

mod contents;
mod moves;
mod replay;
mod restarts;
mod rewrites;
mod roles;
mod snapshots;
mod workload;

use proto::{Reply, Requests, Value};
use slotcache_shard::observe::{Waiter, serve_waiters};
use slotcache_shard::{Atomicity, Journal, Keyspace, Role};

use crate::cache::{COMMANDS, Cache};

type Words = Vec<Vec<u8>>;

#[derive(Clone)]
struct Effect {
    atomicity: Atomicity,
    db: usize,
    words: Words,
}

impl Cache {
    fn journalled(shards: usize, seed: u64) -> Self {
        let mut cache = Self::seeded(shards, seed);
        cache.shards.iter_mut().for_each(|shard| shard.set_logged(true));
        cache
    }

    fn set_role(&mut self, role: Role) {
        self.shards.iter_mut().for_each(|shard| shard.set_role(role));
    }

    /// As the server does after each command.
    fn take_effects(&mut self) -> Vec<Effect> {
        let mut journal = Journal::default();
        self.shards.iter_mut().for_each(|shard| shard.take_effects(&mut journal));
        let effects = journal.effects().map(|mut effect| Effect {
            atomicity: effect.atomicity,
            db: effect.db,
            words: bulks(&Value::read(&mut effect.request).unwrap()),
        });
        effects.collect()
    }

    /// The cache must be [`Role::Replaying`].
    #[track_caller]
    fn replay(&mut self, effects: &[Effect]) {
        for Effect { db, words, .. } in effects {
            self.caller.db = *db;
            let reply = self.run(words);
            assert!(!matches!(reply, Value::Error(_)), "{}: {reply:?}", spell(words));
        }
    }

    /// Runs a blocking command, and queues it if it finds nothing.
    fn run_or_wait(&mut self, words: &[impl AsRef<[u8]>]) {
        let mut requests = Requests::default();
        let id = requests.push_words(words);
        let args = requests.get(id);
        let command = COMMANDS[&args[0].to_ascii_lowercase()[..]];
        let mut keys = Keyspace::new(&mut self.shards, &self.layout, self.caller);
        let mut reply = Reply::default();
        _ = keys.execute(&command.spec, command.handler, args, &mut reply);
        if let Some(wait) = keys.take_wait() {
            Waiter::enqueue(&mut keys, (&command.spec, command.handler), args, reply, wait, |_| {
                true
            });
        }
    }

    fn serve_waiters(&mut self) {
        serve_waiters(&mut self.shards, &self.layout);
    }
}

fn bulks(array: &Value) -> Words {
    let bytes = |item: &Value| match item {
        Value::Bulk(bytes) => bytes.clone(),
        other => panic!("not a string: {other:?}"),
    };
    array.as_slice().unwrap().iter().map(bytes).collect()
}

fn spell(words: &Words) -> String {
    let words: Vec<_> = words.iter().map(|word| word.escape_ascii().to_string()).collect();
    words.join(" ")
}
