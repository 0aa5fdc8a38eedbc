//! Random requests on a few keys, so that they collide. No value is written twice.

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::model::{Request, Words};

/// `s` is a string's key, `l` a list's, `v` a value and `t` a timeout.
const ON_STRINGS: &[&str] = &[
    "GET s",
    "GET s",
    "SET s v",
    "SET s v",
    "GETSET s v",
    "MGET s s",
    "MGET s s s s",
    "MSET s v s v",
    "MSET s v s v s v",
    "MSETNX s v s v",
    "DEL s s",
    "EXISTS s s s",
    "RENAME s s",
];
const ON_LISTS: &[&str] = &[
    "RPUSH l v",
    "RPUSH l v",
    "RPUSH l v",
    "RPUSH l v",
    "LPOP l",
    "LRANGE l 0 -1",
    "LMOVE l l LEFT RIGHT",
    "BLPOP l t",
    "BLPOP l l t",
    "BLPOP l l l t",
    "BLMOVE l l LEFT RIGHT t",
    "DEL l l",
];
const ON_BOTH: &[&str] = &["EXISTS l l s s", "DBSIZE"];

const KEYS_OF_A_TYPE: usize = 4;
const PIPELINES: usize = 12;
const LONGEST_PIPELINE: usize = 4;

struct Workload {
    random: SmallRng,
    templates: Vec<&'static str>,
    seed: u64,
    client: usize,
    values: usize,
}

/// What one client sends. The seed also names the keys, which puts them on other shards each time.
pub fn pipelines(seed: u64, client: usize) -> Vec<Vec<Request>> {
    let templates = match seed % 3 {
        0 => ON_STRINGS.to_vec(),
        1 => ON_LISTS.to_vec(),
        _ => [ON_STRINGS, ON_LISTS, ON_BOTH].concat(),
    };
    let random = SmallRng::seed_from_u64(seed << 8 | client as u64);
    let mut workload = Workload { random, templates, seed, client, values: 0 };
    let mut is_watching = false;
    let pipeline = |_| {
        let length = workload.random.random_range(1..=LONGEST_PIPELINE);
        (0..length).map(|_| workload.request(&mut is_watching)).collect()
    };
    (0..PIPELINES).map(pipeline).collect()
}

pub fn is_key(word: &str) -> bool {
    word.starts_with("s:") || word.starts_with("l:")
}

impl Workload {
    fn request(&mut self, is_watching: &mut bool) -> Request {
        match (self.random.random_range(0..16), *is_watching) {
            (0, false) | (0..8, true) => {
                *is_watching = false;
                Request::Transaction(self.commands())
            }
            (1, false) => {
                *is_watching = true;
                let mut keys = self.commands().concat();
                keys.retain(|word| is_key(word));
                Request::Watch(if keys.is_empty() { self.keys("s") } else { keys })
            }
            (2, false) => {
                Request::Script { commands: self.commands(), declares_keys: self.random.random() }
            }
            _ => Request::Command(self.command()),
        }
    }

    fn commands(&mut self) -> Vec<Words> {
        (0..self.random.random_range(1..=3)).map(|_| self.command()).collect()
    }

    /// No key is named twice.
    fn command(&mut self) -> Words {
        let template = *self.templates.choose(&mut self.random).unwrap();
        let (mut strings, mut lists) = (self.keys("s"), self.keys("l"));
        let fill = |word: &str| match word {
            "s" => strings.pop().unwrap(),
            "l" => lists.pop().unwrap(),
            "t" => "0.002".into(),
            "v" => {
                self.values += 1;
                format!("{}.{}", self.client, self.values)
            }
            _ => word.into(),
        };
        template.split(' ').map(fill).collect()
    }

    fn keys(&mut self, kind: &str) -> Words {
        let mut keys: Words =
            (0..KEYS_OF_A_TYPE).map(|number| format!("{kind}:{number}:{}", self.seed)).collect();
        keys.shuffle(&mut self.random);
        keys
    }
}
