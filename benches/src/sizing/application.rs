//! A cache-aside application. It reacts to its misses, as no trace does.

use std::collections::HashSet;

use anyhow::{Result, bail};
use proto::{SLOT_COUNT, Value, key_slot};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::{LogNormal, Zipf};

use crate::client::Client;

const SKEW: f64 = 0.85;
/// One request in so many changes or deletes its key, where the family does that.
const CHANGE_ODDS: u32 = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A string from some tens of bytes to some tens of kilobytes, which changes by being deleted.
    Page,
    /// A short string, which is written through.
    Profile,
    /// A string that every request reads and writes back, with a fresh TTL.
    Session,
    /// Looked up, and never there.
    Ban,
    Counter,
    Hash,
    List,
    Set,
    Zset,
}

/// Keys that the application treats alike.
pub struct Family {
    pub name: &'static str,
    pub kind: Kind,
    pub keys: u32,
    /// Its part of the requests.
    pub weight: u32,
    pub ttl_seconds: Option<u32>,
}

type Command = Vec<String>;

fn command(line: String) -> Command {
    line.split(' ').map(String::from).collect()
}

impl Family {
    fn read(&self, key: &str) -> Option<Command> {
        Some(command(match self.kind {
            Kind::Page | Kind::Profile | Kind::Session | Kind::Ban => format!("GET {key}"),
            Kind::Counter => return None,
            Kind::Hash => format!("HGETALL {key}"),
            Kind::List => format!("LRANGE {key} 0 9"),
            Kind::Set => format!("SRANDMEMBER {key} 5"),
            Kind::Zset => format!("ZRANGE {key} 0 9"),
        }))
    }

    /// What writes the whole value, which is always the same for one `id`.
    fn fill(&self, key: &str, id: u32) -> Vec<Command> {
        let mut rng = SmallRng::seed_from_u64(id.into());
        let mut size = |median: f64| {
            let sizes = LogNormal::new(median.ln(), 1.1).expect("the deviation is finite");
            rng.sample(sizes).min(60.0 * median).ceil() as usize
        };
        let members = |count, member: fn(usize) -> String| {
            (0..count).map(member).collect::<Vec<_>>().join(" ")
        };
        let ttl = self.ttl_seconds.map(|seconds| format!(" EX {seconds}")).unwrap_or_default();
        let string = |len| vec![command(format!("SET {key} {}{ttl}", "x".repeat(len)))];
        let write = match self.kind {
            Kind::Page => return string(size(500.0)),
            Kind::Profile => return string(size(40.0)),
            Kind::Session => return string(size(200.0)),
            Kind::Ban => return Vec::new(),
            Kind::Counter => format!("INCR {key}"),
            Kind::Hash => {
                format!("HSET {key} {}", members(size(10.0), |n| format!("field:{n} {n:v>30}")))
            }
            Kind::List => format!("RPUSH {key} {}", members(size(20.0), |n| format!("{n:e>40}"))),
            Kind::Set => format!("SADD {key} {}", members(size(40.0), |n| format!("tag:{n}"))),
            Kind::Zset => {
                format!("ZADD {key} {}", members(size(40.0), |n| format!("{n} player:{n}")))
            }
        };
        let expire = self.ttl_seconds.map(|seconds| format!("EXPIRE {key} {seconds}"));
        [write].into_iter().chain(expire).map(command).collect()
    }

    fn change(&self, key: &str, id: u32) -> Vec<Command> {
        match self.kind {
            Kind::Profile | Kind::Counter => self.fill(key, id),
            Kind::List => vec![
                command(format!("LPUSHX {key} {id:e>40}")),
                command(format!("LTRIM {key} 0 199")),
            ],
            Kind::Zset => vec![command(format!("ZADD {key} XX INCR 1 player:0"))],
            _ => vec![command(format!("DEL {key}"))],
        }
    }
}

pub struct Application {
    families: &'static [Family],
    nodes: Vec<Client>,
    /// The node of each slot.
    owners: Vec<usize>,
    rng: SmallRng,
}

impl Application {
    pub fn new(
        families: &'static [Family],
        port: u16,
        is_cluster: bool,
        seed: u64,
    ) -> Result<Self> {
        let shares = if is_cluster {
            crate::cluster::shares(port)?
        } else {
            vec![(port, 0..=SLOT_COUNT - 1)]
        };
        let (mut nodes, mut owners) = (Vec::new(), vec![0; SLOT_COUNT]);
        for (port, slots) in shares {
            owners[slots].fill(nodes.len());
            nodes.push(Client::connect(port)?);
        }
        Ok(Self { families, nodes, owners, rng: SmallRng::seed_from_u64(seed) })
    }

    /// Returns the hits and the reads.
    pub fn run_batch(&mut self, requests: u32) -> Result<(usize, usize)> {
        let (mut reads, mut asked, mut writes) = (Vec::new(), Vec::new(), Vec::new());
        let mut keys = HashSet::new();
        for _ in 0..requests {
            let (family, id) = self.draw()?;
            let key = format!("{}:{id}", family.name);
            let is_change = self.rng.random_range(0..CHANGE_ODDS) == 0;
            match family.read(&key) {
                _ if !keys.insert(key.clone()) => {}
                Some(read) if !is_change => {
                    reads.push(read);
                    asked.push((family, key, id));
                }
                _ => writes.extend(family.change(&key, id)),
            }
        }
        let mut hits = 0;
        for (reply, (family, key, id)) in self.call(&reads)?.into_iter().zip(asked) {
            let is_hit = reply != Value::Null && reply.as_slice() != Some(&[]);
            hits += usize::from(is_hit);
            if !is_hit || family.kind == Kind::Session {
                writes.extend(family.fill(&key, id));
            }
        }
        self.call(&writes)?;
        Ok((hits, reads.len()))
    }

    fn draw(&mut self) -> Result<(&'static Family, u32)> {
        let family = self.families.choose_weighted(&mut self.rng, |family| family.weight)?;
        Ok((family, self.rng.sample(Zipf::new(family.keys.into(), SKEW)?) as u32))
    }

    /// A write that is refused for want of memory is dropped.
    fn call(&mut self, commands: &[Command]) -> Result<Vec<Value>> {
        let owner = |command: &Command| self.owners[usize::from(key_slot(command[1].as_bytes()))];
        commands.iter().try_for_each(|command| self.nodes[owner(command)].queue(command))?;
        self.nodes.iter_mut().try_for_each(|node| node.flush())?;
        let receive = |command| match self.nodes[owner(command)].receive()? {
            Value::Error(error) if !error.starts_with("OOM") => bail!("{}: {error}", command[0]),
            reply => Ok(reply),
        };
        commands.iter().map(receive).collect()
    }
}
