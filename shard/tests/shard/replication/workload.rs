//! A master under random commands of every family, with time passing, expiry and eviction.

use proto::Value;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy;

use super::contents::DATABASES;
use super::{Effect, Words};
use crate::cache::{Cache, KB};

/// Words that start with `%` are drawn by [`Workload::draw`], and `a|b` is either.
const COMMANDS: &str = "
    SET %string %value; SET %string %value NX|XX|GET|KEEPTTL; SET %string %number PX %ms
    SET %string %value EX 1 GET; SET %string %value PXAT %at; SET %string %value IFEQ|IFNE %number
    SETNX %string %value; SETEX %string 1 %value; PSETEX %string %ms %value; GETSET %string %value
    MSET %string %value %any %value; MSETNX %string %value %string %value
    MSETEX 2 %string %value %string %value PX %ms; MSETEX 2 %string %value %any %value PXAT %at
    MSETEX 1 %string %value XX KEEPTTL; GETDEL %string; GETEX %string PX %ms; GETEX %string PERSIST
    GETEX %string PXAT %at; DELEX %string; DELEX %string IFNE %number; DELIFEQ %string %number
    APPEND %string %value; SETRANGE %string %number %value; INCR|DECR %string
    INCRBY|DECRBY %string %number; INCRBYFLOAT %string 0.1; GET|EXISTS|TTL %any
    SETBIT %string %ms 0|1; BITFIELD %string INCRBY u8 %ms 7; BITOP AND|OR|XOR %string %string %string
    PFADD %sketch %member %ms; PFCOUNT %sketch; PFMERGE %sketch %sketch %sketch
    DEL|UNLINK %any %any; EXPIRE %any 1|0; PEXPIRE %any %ms; PEXPIRE %any %ms NX|XX|GT|LT
    PEXPIREAT %any %at; EXPIREAT %any 1|4000000000; PERSIST %any; RENAME|RENAMENX %any %any
    COPY %any %any; COPY %any %any DB %db REPLACE; MOVE %any %db; RANDOMKEY
    RESTORE %any 0|%ms %payload REPLACE; RESTORE %any %at %payload ABSTTL REPLACE IDLETIME 5
    RESTORE-ASKING %any 0 %payload REPLACE
    HSET|HMSET %hash %pairs; HSETNX %hash %member %value; HDEL %hash %member %member
    HINCRBY %hash %member 3; HINCRBYFLOAT %hash %member 0.1; HGETDEL %hash FIELDS %names
    HEXPIRE %hash 1|0 FIELDS %names; HPEXPIRE %hash %ms FIELDS %names
    HPEXPIRE %hash %ms NX|XX|GT|LT FIELDS %names; HPEXPIREAT %hash %at FIELDS %names
    HEXPIREAT %hash 0|4000000000 FIELDS %names; HPERSIST %hash FIELDS %names
    HGETEX %hash PX %ms FIELDS %names; HGETEX %hash PXAT %at FIELDS %names
    HGETEX %hash PERSIST FIELDS %names; HSETEX %hash PX %ms FIELDS %counted-pairs
    HSETEX %hash PXAT %at FIELDS %counted-pairs; HSETEX %hash KEEPTTL|FNX|FXX FIELDS %counted-pairs
    HGET %hash %member; HGETALL|HLEN|HRANDFIELD %hash
    LPUSH|RPUSH|LPUSHX|RPUSHX %list %members; LPOP|RPOP %list; LPOP|RPOP %list %number
    LSET %list %number %value; LINSERT %list BEFORE %member %value; LREM %list 0 %member
    LTRIM %list 1 %number; LMOVE %list %list LEFT|RIGHT LEFT|RIGHT; RPOPLPUSH %list %list
    LMPOP 2 %list %list LEFT|RIGHT COUNT 2; BLMPOP 0 2 %list %list LEFT|RIGHT
    BLPOP|BRPOP %list %list 0; BLMOVE %list %list LEFT|RIGHT LEFT|RIGHT 0; BRPOPLPUSH %list %list 0
    SADD %set %members; SREM %set %member %member; SMOVE %set %set %member; SPOP %set
    SPOP %set %number; SINTERSTORE|SUNIONSTORE|SDIFFSTORE %set %set %set
    SORT %set|%list ALPHA STORE %list; SORT %set BY nosort STORE %list
    SORT %set BY hash0->* ALPHA LIMIT 0 5 STORE %list; SORT %list BY string* GET hash1->* STORE %list
    SORT %set BY string* ALPHA STORE %list
    ZADD %zset %number %member 0.1 %member 7 %member; ZADD %zset GT|XX|INCR %number %member
    ZINCRBY %zset 0.1 %member; ZREM %zset %member; ZPOPMIN|ZPOPMAX %zset; BZPOPMIN|BZPOPMAX %zset 0
    ZMPOP 2 %zset %zset MIN|MAX COUNT 2; BZMPOP 0 2 %zset %zset MIN|MAX
    ZREMRANGEBYRANK|ZREMRANGEBYSCORE %zset 0 1; ZREMRANGEBYLEX %zset - +
    ZUNIONSTORE|ZINTERSTORE|ZDIFFSTORE %zset 2 %zset %set|%zset; ZRANGESTORE %zset %zset 0 %number
    GEOADD %places %number %number %member; GEORADIUS %places 1 1 500 km STORE %places
    GEORADIUSBYMEMBER %places %member 500 km STORE %places
    GEOSEARCHSTORE %places %places FROMLONLAT 1 1 BYRADIUS 400 km COUNT 3
    XADD %stream * a %value; XADD %stream * a %value; XADD %stream NOMKSTREAM %at-* a 1
    XADD %stream MAXLEN ~|= %number * a 1; XADD %stream MINID ~ %at LIMIT 4 * a 1
    XTRIM %stream MAXLEN ~|= %number; XTRIM %stream MINID ~|= %id; XDEL %stream %id; XSETID %stream %at
    XGROUP CREATE %stream %group 0|$ MKSTREAM; XGROUP SETID %stream %group 0|$
    XGROUP DESTROY %stream %group; XGROUP CREATECONSUMER|DELCONSUMER %stream %group %number
    XREADGROUP GROUP %group %number COUNT 2 STREAMS %stream %stream >|0 >
    XREADGROUP GROUP %group %number NOACK STREAMS %stream >; XACK %stream %group %id %id
    XREADGROUP GROUP %group %number BLOCK 0 STREAMS %stream >
    XCLAIM %stream %group %number 0|20 %id %id; XCLAIM %stream %group %number 0 %id IDLE 9 FORCE
    XCLAIM %stream %group %number 0 %id JUSTID LASTID %id; XAUTOCLAIM %stream %group %number 0|20 0
";
const RARE_COMMANDS: &str = "FLUSHDB; FLUSHDB ASYNC; FLUSHALL; SWAPDB %db %db; SWAPDB 0 1";
const KINDS: [&str; 8] = ["string", "sketch", "hash", "list", "set", "zset", "places", "stream"];

pub fn templates(text: &'static str) -> Vec<&'static str> {
    text.split([';', '\n']).map(str::trim).filter(|line| !line.is_empty()).collect()
}

pub struct Workload {
    pub master: Cache,
    pub rng: SmallRng,
    templates: Vec<&'static str>,
    payload: Vec<u8>,
    /// Those that `XADD` gave lately.
    ids: Vec<Vec<u8>>,
}

impl Workload {
    /// The seed also chooses the shard count, the limit and the policy.
    pub fn new(seed: u64) -> Self {
        let mut master = Cache::journalled([1, 2, 5][seed as usize % 3], seed);
        master.configure(|settings| settings.stream_node.entries = 3);
        match seed % 4 {
            0 => {}
            1 => master.limit(12 * KB, Policy::AllkeysRandom),
            2 => master.limit(24 * KB, Policy::VolatileTtl),
            _ => master.limit(20 * KB, Policy::AllkeysLru),
        }
        let (rng, templates) = (SmallRng::seed_from_u64(seed), templates(COMMANDS));
        Self { master, rng, templates, payload: Vec::new(), ids: vec![b"1-1".to_vec()] }
    }

    /// The first word of every command that it may send.
    pub fn command_names() -> Vec<String> {
        let all = [templates(COMMANDS), templates(RARE_COMMANDS)].concat();
        let names = all.iter().flat_map(|template| template.split(' ').next().unwrap().split('|'));
        names.map(str::to_lowercase).collect()
    }

    /// Runs a command, and now and then moves the clock or does background work.
    pub fn step(&mut self) -> Vec<Effect> {
        let template = match self.rng.random_ratio(1, 400) {
            true => *templates(RARE_COMMANDS).choose(&mut self.rng).unwrap(),
            false => *self.templates.choose(&mut self.rng).unwrap(),
        };
        self.run(template)
    }

    pub fn run(&mut self, template: &str) -> Vec<Effect> {
        if self.rng.random_ratio(1, 8) {
            self.master.advance(self.rng.random_range(0..12));
        }
        if self.rng.random_ratio(1, 30) {
            self.master.shards.iter_mut().for_each(|shard| _ = shard.background_step());
        }
        let mut effects = self.master.take_effects();
        self.master.caller.db = usize::from(self.rng.random_ratio(1, 10));
        let words = self.fill(template);
        if template.starts_with("BL") || template.starts_with("BZ") || template.contains("BLOCK") {
            self.master.run_or_wait(&words);
        } else if let (Value::Bulk(id), true) = (self.master.run(&words), words[0] == b"XADD") {
            self.ids.insert(0, id);
            self.ids.truncate(8);
        }
        self.master.serve_waiters();
        effects.extend(self.master.take_effects());
        effects
    }

    fn fill(&mut self, template: &str) -> Words {
        let mut words = Words::new();
        for choices in template.split(' ') {
            let choices: Vec<_> = choices.split('|').collect();
            let word = choices.choose(&mut self.rng).unwrap();
            match word.strip_prefix('%') {
                Some("payload") => words.push(self.payload()),
                Some("id") => words.extend(self.ids.choose(&mut self.rng).cloned()),
                Some(kind) => words.extend(self.draw(kind).split(' ').map(Vec::from)),
                None => words.push(Vec::from(*word)),
            }
        }
        words
    }

    fn payload(&mut self) -> Vec<u8> {
        let key = self.draw("any");
        match self.master.run(&["DUMP", &key]) {
            Value::Bulk(payload) if self.payload.is_empty() => self.payload = payload,
            // An older one, whose fields may have expired by now.
            Value::Bulk(payload) => return std::mem::replace(&mut self.payload, payload),
            _ => {}
        }
        self.payload.clone()
    }

    fn draw(&mut self, kind: &str) -> String {
        let rng = &mut self.rng;
        match kind {
            "db" => rng.random_range(0..DATABASES).to_string(),
            "number" => rng.random_range(0..6).to_string(),
            "ms" => rng.random_range(1..300).to_string(),
            "at" => (self.master.now() - 20 + rng.random_range(0..100)).to_string(),
            "at-*" => self.draw("at") + "-*",
            "group" => format!("group{}", rng.random_range(0..2)),
            "member" => rng.random_range(0..12).to_string(),
            "filler" => format!("filler{}", rng.random_range(0..3000)),
            "value" => match rng.random_range(0..100) {
                0 => "v".repeat(17 * KB),
                1..20 => "v".repeat(rng.random_range(1..1500)),
                _ => self.draw("number"),
            },
            "members" | "names" | "pairs" | "counted-pairs" => self.draw_several(kind),
            "any" => {
                let kind = KINDS.choose(rng).unwrap();
                format!("{kind}{}", rng.random_range(0..3))
            }
            _ if rng.random_ratio(1, 30) => self.draw("any"),
            _ => format!("{kind}{}", rng.random_range(0..3)),
        }
    }

    /// A long run makes a collection large, with more fields than one lookup expires.
    fn draw_several(&mut self, kind: &str) -> String {
        let is_long = self.rng.random_ratio(1, 6);
        let count = if is_long { 150 } else { self.rng.random_range(1..4) };
        let items = (0..count).map(|index| {
            let name = match index {
                149 => "n".repeat(70),
                _ if is_long => index.to_string(),
                _ => self.draw("member"),
            };
            if kind.ends_with("pairs") { name + " " + &self.draw("number") } else { name }
        });
        let items = items.collect::<Vec<_>>().join(" ");
        if matches!(kind, "names" | "counted-pairs") { format!("{count} {items}") } else { items }
    }
}

/// An empty cache that differs from any master in its shards, seed, clock, limit and settings.
pub fn follower(seed: u64) -> Cache {
    let mut cache = Cache::journalled(3, seed + 1000);
    cache.advance(if seed % 8 < 4 { 3_600_000 } else { -3_600_000 });
    cache.limit(KB, Policy::AllkeysLru);
    cache.configure(|settings| settings.max_string_bytes = 4);
    cache.set_role(slotcache_shard::Role::Replaying);
    cache
}
