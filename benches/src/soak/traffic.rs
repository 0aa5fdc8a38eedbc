//! The soak's commands: every type, with and without deadlines, in two databases.

use anyhow::{Result, bail};
use proto::Value;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::client::Client;
use crate::server::Server;

pub const DATABASES: [&str; 2] = ["0", "1"];
const REQUESTS_PER_BURST: usize = 256;
const KEYS_PER_TYPE: f64 = 1e6;
const MEMBERS: u32 = 1000;
const LARGEST_VALUE_BYTES: usize = 200 << 10;
/// What a full cache says, or a stream whose group already exists or has been evicted.
const EXPECTED_ERRORS: [&str; 4] = ["OOM ", "EXECABORT ", "BUSYGROUP ", "NOGROUP "];

/// Weights and commands. `type:` and `type:2` are two keys of that type, `#` is a member or a
/// number, and `$` and `$$` are a small value and a larger one.
const MIX: &[(u32, &str)] = &[
    (12, "SET string: $$"),
    (12, "SET string: $$ EX ttl"),
    (16, "GET string:"),
    (2, "APPEND string: $"),
    (2, "MSET string: $ string:2 $$"),
    (2, "MGET string: string:2"),
    (2, "INCR counter:; EXPIRE counter: ttl"),
    (1, "SETBIT bits: # 1"),
    (1, "PFADD estimate: # # # #"),
    (6, "HSET hash: # $ # $"),
    (2, "HSET hash: 7 $; HEXPIRE hash: ttl FIELDS 2 7 #"),
    (2, "HDEL hash: # #; HGET hash: #"),
    (6, "RPUSH list: $ $; LTRIM list: -1000 -1"),
    (2, "LMOVE list: list:2 LEFT RIGHT; LPOP list:2"),
    (4, "SADD set: # $"),
    (2, "SPOP set: 4"),
    (4, "ZADD zset: # # # #"),
    (1, "ZPOPMIN zset:; ZRANGE zset: 0 9"),
    (3, "XADD stream: MAXLEN ~ 500 * field $"),
    (1, "XGROUP CREATE stream: g 0 MKSTREAM; XREADGROUP GROUP g c COUNT 2 STREAMS stream: >"),
    (1, "EXPIRE hash: ttl; EXPIRE list: ttl; EXPIRE set: ttl; EXPIRE stream: ttl"),
    (1, "PERSIST string:; EXPIRE zset: ttl"),
    (1, "DEL string: counter:; UNLINK estimate: bits:"),
    (1, "COPY hash: copy: REPLACE; MOVE copy: other"),
    (1, "ZRANGESTORE copy: zset: 0 199"),
    (2, "WATCH counter:; MULTI; INCR counter:2; HSET hash: # $; EXEC"),
    (2, "EVAL return(redis.call('SET',KEYS[1],ARGV[1],'EX',ARGV[2])) 1 string: $$ ttl"),
    (1, "PUBLISH news $"),
];

pub struct Traffic {
    /// One for each database.
    clients: Vec<Client>,
    random: SmallRng,
    filler: String,
    pub commands: u64,
}

impl Traffic {
    pub fn connect(server: &Server) -> Result<Self> {
        let connect = |database| {
            let mut client = server.connect()?;
            client.call(&["SELECT", database])?;
            Ok(client)
        };
        let mut random = SmallRng::seed_from_u64(1);
        // Sixteen letters, so that values compress to about half.
        let filler = (0..LARGEST_VALUE_BYTES).map(|_| random.random_range('a'..='p')).collect();
        Ok(Self {
            clients: DATABASES.into_iter().map(connect).collect::<Result<_>>()?,
            random,
            filler,
            commands: 0,
        })
    }

    /// Sends a pipeline to each database. Strings are `value_bytes` long on average, but for a few.
    pub fn burst(&mut self, value_bytes: usize) -> Result<()> {
        let mut replies_due = [0; DATABASES.len()];
        for request in 0..REQUESTS_PER_BURST {
            let database = request % DATABASES.len();
            let (_, commands) = MIX.choose_weighted(&mut self.random, |&(weight, _)| weight)?;
            // Low ids are far likelier, so a few collections grow large and most stay small.
            let ids =
                [(); 2].map(|()| KEYS_PER_TYPE.powf(self.random.random::<f64>().sqrt()) as u32);
            for command in commands.split("; ") {
                let fill = |word| self.fill(word, ids, database, value_bytes);
                let words: Vec<_> = command.split(' ').map(fill).collect();
                self.clients[database].queue(&words)?;
                replies_due[database] += 1;
            }
        }
        self.clients.iter_mut().try_for_each(|client| client.flush())?;
        for (client, due) in self.clients.iter_mut().zip(replies_due) {
            (0..due).try_for_each(|_| check(&client.receive()?))?;
            self.commands += due;
        }
        Ok(())
    }

    fn fill(&mut self, word: &str, ids: [u32; 2], database: usize, value_bytes: usize) -> String {
        let Self { random, filler, .. } = self;
        let text = |random: &mut SmallRng, below: usize| {
            let len = random.random_range(1..below);
            filler[random.random_range(0..filler.len() - len)..][..len].into()
        };
        match (word, word.split_once(':')) {
            (_, Some((kind, ""))) => format!("{kind}:{}", ids[0]),
            (_, Some((kind, _))) => format!("{kind}:{}", ids[1]),
            ("#", _) => random.random_range(0..MEMBERS).to_string(),
            ("$", _) => text(random, 100),
            ("$$", _) if random.random_ratio(1, 500) => text(random, LARGEST_VALUE_BYTES),
            ("$$", _) => text(random, 2 * value_bytes),
            ("ttl", _) => random.random_range(1..120).to_string(),
            ("other", _) => DATABASES[1 - database].into(),
            _ => word.into(),
        }
    }
}

fn check(reply: &Value) -> Result<()> {
    match reply {
        Value::Error(error) if !EXPECTED_ERRORS.iter().any(|code| error.starts_with(code)) => {
            bail!("the server answered: {error}")
        }
        Value::Array(replies) => replies.iter().try_for_each(check),
        _ => Ok(()),
    }
}
