//! Shards under a clock that the test owns, driven by commands.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::LazyLock;

use proto::{Args, Reply, Requests, Value, words};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::command::{Command, DataHandler, Reach};
use slotcache_shard::commands::FAMILIES;
use slotcache_shard::{
    Caller, Keyspace, Layout, Policy, Settings, Shard, Stats, begin_move, configure_all, end_move,
    move_step,
};

pub const START_MS: u64 = 1_800_000_000_000;
pub const KB: usize = 1 << 10;
pub const MB: usize = 1 << 20;
pub const OOM: &str = "OOM command not allowed when used memory > 'maxmemory'.";

pub static COMMANDS: LazyLock<HashMap<&[u8], &Command<DataHandler>>> = LazyLock::new(|| {
    let commands = FAMILIES.iter().flat_map(|family| family.commands);
    commands.map(|command| (command.spec.name.as_bytes(), command)).collect()
});

pub struct Cache {
    pub shards: Vec<Box<Shard>>,
    pub layout: Layout,
    pub caller: Caller,
    pub out: Reply,
    /// Whether a command returns only once the shards have repaid what it borrowed.
    pub repays: bool,
    /// While keys move, the settings of the shards that will remain.
    settings_after_move: Option<Vec<Settings>>,
    requests: Requests,
}

impl Cache {
    pub fn seeded(shards: usize, seed: u64) -> Self {
        let shard =
            |number| Shard::new(number, Settings::default(), seed + number as u64, START_MS);
        Self {
            shards: (0..shards).map(shard).map(Box::new).collect(),
            layout: Layout::even(shards, 16),
            caller: Caller::default(),
            out: Reply::default(),
            repays: false,
            settings_after_move: None,
            requests: Requests::default(),
        }
    }

    pub fn new(shards: usize) -> Self {
        Self::seeded(shards, 1)
    }

    /// One shard with a budget.
    pub fn limited(bytes: usize, policy: Policy) -> Self {
        let mut cache = Self::new(1);
        cache.limit(bytes, policy);
        cache
    }

    /// Gives each shard this budget.
    pub fn limit(&mut self, bytes: usize, policy: Policy) {
        self.configure(|settings| {
            settings.maxmemory = Some(bytes as u64);
            settings.policy = policy;
        });
    }

    /// Shards that lend to each other.
    pub fn pooled(shards: usize, total: usize, policy: Policy) -> Self {
        let mut cache = Self::new(shards);
        cache.pool(total, policy);
        cache
    }

    pub fn pool(&mut self, total: usize, policy: Policy) {
        let maxmemory = Some((total / self.settings().len()) as u64);
        self.configure(|settings| {
            *settings = Settings { maxmemory, lends: true, policy, ..*settings }
        });
        self.repays = true;
    }

    pub fn configure(&mut self, change: impl Fn(&mut Settings)) {
        let mut settings = self.settings();
        settings.iter_mut().for_each(change);
        self.apply(settings);
    }

    fn settings(&self) -> Vec<Settings> {
        let in_effect = || self.shards.iter().map(|shard| *shard.settings()).collect();
        self.settings_after_move.clone().unwrap_or_else(in_effect)
    }

    fn apply(&mut self, settings: Vec<Settings>) {
        let in_effect = self.layout.settings(&settings, self.shards.len());
        configure_all(&mut self.shards, &in_effect);
        self.settings_after_move = self.layout.is_moving().then_some(settings);
    }

    /// Begins a change to `count` shards, which divide the same total limit.
    pub fn begin_move(&mut self, count: usize) {
        self.finish_move();
        let (in_use, now, first) = (self.shards.len(), self.now(), *self.shards[0].settings());
        let added = |number| Box::new(Shard::new(number, Settings::default(), number as u64, now));
        self.shards.extend((in_use..count).map(added));
        self.layout = self.layout.planning(&Layout::even(count, 16)).moving();
        begin_move(&mut self.shards, &self.layout, in_use);
        let maxmemory = first.maxmemory.map(|each| each * in_use as u64 / count as u64);
        self.apply(vec![Settings { maxmemory, ..first }; count]);
    }

    /// Moves a few keys from each shard. Returns false if none are left to move.
    pub fn move_some(&mut self) -> bool {
        let givers = 0..self.shards.len();
        givers.fold(false, |any, it| move_step(&mut self.shards, &self.layout, it, &mut 0) | any)
    }

    pub fn finish_move(&mut self) {
        let Some(settings) = self.settings_after_move.take() else { return };
        while self.move_some() {}
        end_move(&mut self.shards, &self.layout, settings.len());
        self.layout = self.layout.settled();
        assert!(self.shards.drain(settings.len()..).all(|shard| shard.key_count() == 0));
        self.apply(settings);
    }

    /// Runs a command holding only the shards that it declares.
    pub fn run(&mut self, words: &[impl AsRef<[u8]>]) -> Value {
        self.requests.clear(MB);
        let id = self.requests.push_words(words);
        let args = self.requests.get(id);
        let Command { spec, handler } = lookup(args);
        assert!(spec.accepts_arg_count(args.len()), "wrong arity for {}", spec.name);

        let wanted: Vec<_> =
            spec.key_indexes(args).flat_map(|at| self.layout.shards_for(0, &args[at])).collect();
        let is_held = |shard: &mut Box<Shard>| {
            spec.reach_for(args) == Reach::AllShards
                || wanted.is_empty()
                || wanted.contains(&shard.number())
        };
        let mut held: Vec<_> = self.shards.extract_if(.., is_held).collect();
        self.out.clear(MB);
        let mut keys = Keyspace::new(&mut held, &self.layout, self.caller);
        let result = keys.execute(spec, *handler, args, &mut self.out);
        held.iter_mut().for_each(|shard| shard.balance());
        self.shards.append(&mut held);
        self.shards.sort_by_key(|shard| shard.number());
        if self.repays {
            self.work_while(|shard| shard.background_due().is_some_and(|due| due <= shard.now()));
        }

        if let Err(error) = result {
            assert!(self.out.is_empty(), "{} replied before it failed", spec.name);
            self.out.error(error);
        }
        let wire = self.out.slices().collect::<Vec<_>>().concat();
        let mut unread = &wire[..];
        let reply = Value::read(&mut unread).unwrap();
        assert!(unread.is_empty(), "{} replied twice", spec.name);
        reply
    }

    /// Runs a command in inline form.
    pub fn call(&mut self, line: impl Display) -> Value {
        self.run(&words::split(line.to_string().as_bytes()).unwrap())
    }

    #[track_caller]
    pub fn integer(&mut self, line: impl Display) -> i64 {
        let reply = self.call(line);
        reply.as_integer().unwrap_or_else(|| panic!("not an integer: {reply:?}"))
    }

    /// Checks lines of the form `request -> reply`, with replies as [`show`] writes them.
    #[track_caller]
    pub fn check(&mut self, conversation: &str) {
        for line in conversation.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (request, expected) = line.split_once(" -> ").unwrap();
            assert_eq!(show(&self.call(request)), expected, "{request}");
        }
    }

    /// Stores `len` bytes, with `options` such as `EX 10`, and says whether that was accepted.
    pub fn try_set(&mut self, key: impl Display, len: usize, options: &str) -> bool {
        let (key, value) = (key.to_string(), "v".repeat(len));
        let words: Vec<_> =
            ["SET", &key, &value].into_iter().chain(options.split_whitespace()).collect();
        match self.run(&words) {
            Value::Error(error) if error.starts_with(OOM) => false,
            reply => {
                assert_eq!(show(&reply), "OK");
                true
            }
        }
    }

    /// Reads a key, writes it if that misses, and says whether it missed.
    pub fn fetch(&mut self, key: &str, len: usize, options: &str) -> bool {
        let missed = self.run(&["GET", key]) == Value::Null;
        if missed {
            self.try_set(key, len, options);
        }
        missed
    }

    /// Stores `prefix:0` and so on.
    #[track_caller]
    pub fn set_many(&mut self, prefix: &str, count: usize, len: usize, options: &str) {
        for index in 0..count {
            assert!(self.try_set(format_args!("{prefix}:{index}"), len, options), "key {index}");
        }
    }

    /// Stores `prefix:0` and so on until one is refused, and returns how many were not.
    pub fn fill(&mut self, prefix: &str, len: usize, options: &str) -> usize {
        let mut keys = (0..1_000_000).map(|index| format!("{prefix}:{index}"));
        keys.position(|key| !self.try_set(key, len, options)).expect("the shard never filled")
    }

    pub fn keys(&mut self, pattern: &str) -> Vec<String> {
        let mut keys = strings(&self.run(&["KEYS", pattern]));
        keys.sort();
        keys
    }

    pub fn now(&self) -> u64 {
        self.shards[0].now()
    }

    pub fn advance(&mut self, ms: i64) {
        let now = self.now().strict_add_signed(ms);
        self.shards.iter_mut().for_each(|shard| shard.set_time(now));
    }

    /// Does all the background work there is, and checks that it ends.
    pub fn settle(&mut self) {
        self.work_while(|_| true);
        for shard in &mut self.shards {
            assert!(shard.background_due().is_none_or(|due| due > shard.now()));
            shard.take_garbage();
            shard.audit();
        }
    }

    /// The shards take turns, since one's work may summon another.
    fn work_while(&mut self, is_due: impl Fn(&Shard) -> bool) {
        let mut step = || {
            let due = self.shards.iter_mut().filter(|shard| is_due(shard));
            due.fold(false, |any, shard| shard.background_step() | any)
        };
        let ends = (0..1_000_000).any(|_| !step());
        assert!(ends, "background work never ends under {}", self.shards[0].settings().policy);
    }

    pub fn used_memory(&self) -> usize {
        self.shards.iter().map(|shard| shard.used_memory()).sum()
    }

    pub fn stat(&self, counter: impl Fn(Stats) -> u64) -> u64 {
        self.shards.iter().map(|shard| counter(shard.stats)).sum()
    }

    pub fn evicted(&self) -> u64 {
        self.stat(|stats| stats.evicted_keys)
    }
}

fn lookup(args: Args) -> &'static Command<DataHandler> {
    let find = |name: &[u8]| COMMANDS.get(&name.to_ascii_lowercase()[..]);
    find(&args[0]).or_else(|| find(&[&args[0], b"|", &args[1]].concat())).expect("no such command")
}

/// A value of about `len` bytes. Those of one `kind` share their words, and no others do.
pub fn document(kind: u64, id: usize, len: usize) -> Vec<u8> {
    let word = |number: u64| (kind << 8 | number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let (mut rng, mut text) = (SmallRng::seed_from_u64(id as u64), Vec::new());
    while text.len() < len {
        let (name, value) = (word(text.len() as u64 / 40 % 20), word(rng.random_range(20..28)));
        text.extend(
            format!("\"{name:016x}\":\"{value:016x}{:03}\",", rng.random_range(0..1000)).bytes(),
        );
    }
    text.truncate(len);
    text
}

pub fn strings(array: &Value) -> Vec<String> {
    array.as_slice().unwrap().iter().map(|item| item.as_str().unwrap().to_owned()).collect()
}

pub fn show(reply: &Value) -> String {
    match reply {
        Value::Null => "nil".into(),
        Value::Status(text) | Value::Error(text) => text.clone(),
        Value::Integer(value) => value.to_string(),
        Value::Bulk(bytes) => words::quote(bytes),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(", "))
        }
        other => format!("{other:?}"),
    }
}

/// Checks a conversation with an empty cache, on one shard and on several.
#[track_caller]
pub fn converse(conversation: &str) {
    for shards in [1, 2, 7] {
        let mut cache = Cache::new(shards);
        cache.check(conversation);
        cache.settle();
    }
}
