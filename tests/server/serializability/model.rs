//! What a server that runs one request at a time would answer.

use std::collections::{BTreeMap, VecDeque};

/// A command and its arguments.
pub type Words = Vec<String>;

/// Something that must seem to happen at one instant.
#[derive(Clone, Debug)]
pub enum Request {
    /// One that blocks happens when it is served. If it times out, it found nothing at some instant.
    Command(Words),
    Watch(Words),
    Transaction(Vec<Words>),
    Script {
        commands: Vec<Words>,
        declares_keys: bool,
    },
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Model<'a> {
    /// A string is a list of one. No key is used as both.
    keys: BTreeMap<&'a str, VecDeque<&'a str>>,
    /// Each watching client's keys, or `None` once one of them has changed.
    watches: BTreeMap<usize, Option<&'a [String]>>,
    /// Set by a write or a `WATCH`, for the caller to take.
    pub has_changed: bool,
}

impl<'a> Model<'a> {
    /// Returns the reply as [`show`](crate::harness::show) writes it.
    pub fn apply(&mut self, client: usize, request: &'a Request) -> String {
        match request {
            Request::Command(words) => self.run(words),
            Request::Watch(keys) => {
                self.watches.insert(client, Some(keys));
                self.has_changed = true;
                "OK".into()
            }
            Request::Transaction(_) if self.watches.remove(&client) == Some(None) => "nil".into(),
            Request::Transaction(commands) | Request::Script { commands, .. } => {
                array(commands.iter().map(|words| self.run(words)))
            }
        }
    }

    fn run(&mut self, words: &'a [String]) -> String {
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["GET", key] => bulk(self.first(key)),
            ["MGET", ref keys @ ..] => array(keys.iter().map(|key| bulk(self.first(key)))),
            ["EXISTS", ref keys @ ..] => {
                keys.iter().flat_map(|key| self.first(key)).count().to_string()
            }
            ["DBSIZE"] => self.keys.len().to_string(),
            ["SET" | "MSET", ref pairs @ ..] => {
                self.set_all(pairs);
                "OK".into()
            }
            ["MSETNX", ref pairs @ ..] => {
                let are_new = pairs.chunks(2).all(|pair| self.first(pair[0]).is_none());
                self.set_all(if are_new { pairs } else { &[] });
                u8::from(are_new).to_string()
            }
            ["GETSET", key, value] => {
                let old = self.first(key);
                self.set_all(&[key, value]);
                bulk(old)
            }
            ["DEL", ref keys @ ..] => {
                keys.iter().flat_map(|key| self.remove(key)).count().to_string()
            }
            ["RENAME", from, to] => match self.remove(from) {
                Some(value) => {
                    *self.change(to) = value;
                    "OK".into()
                }
                None => "-ERR no such key".into(),
            },
            ["RPUSH", key, element] => {
                self.change(key).push_back(element);
                self.keys[key].len().to_string()
            }
            ["LRANGE", key, "0", "-1"] => {
                array(self.keys.get(key).into_iter().flatten().map(|element| bulk(Some(element))))
            }
            ["LPOP", key] => bulk(self.pop(key)),
            ["BLPOP", ref keys @ .., _] => {
                let popped = keys.iter().find_map(|&key| Some([key, self.pop(key)?]));
                popped.map_or(bulk(None), |pair| array(pair.into_iter().map(Some).map(bulk)))
            }
            ["LMOVE" | "BLMOVE", from, to, "LEFT", "RIGHT", ..] => {
                bulk(self.pop(from).inspect(|element| self.change(to).push_back(element)))
            }
            _ => panic!("the model has no {words:?}"),
        }
    }

    fn first(&self, key: &str) -> Option<&'a str> {
        self.keys.get(key).map(|value| value[0])
    }

    fn set_all(&mut self, pairs: &[&'a str]) {
        pairs.chunks(2).for_each(|pair| *self.change(pair[0]) = [pair[1]].into());
    }

    fn pop(&mut self, key: &'a str) -> Option<&'a str> {
        let mut list = self.remove(key)?;
        let element = list.pop_front();
        if !list.is_empty() {
            self.keys.insert(key, list);
        }
        element
    }

    fn remove(&mut self, key: &str) -> Option<VecDeque<&'a str>> {
        self.keys.remove(key).inspect(|_| self.note_change(key))
    }

    fn change(&mut self, key: &'a str) -> &mut VecDeque<&'a str> {
        self.note_change(key);
        self.keys.entry(key).or_default()
    }

    fn note_change(&mut self, key: &str) {
        self.has_changed = true;
        for watch in self.watches.values_mut() {
            watch.take_if(|keys| keys.iter().any(|watched| watched == key));
        }
    }
}

fn bulk(value: Option<&str>) -> String {
    value.map_or("nil".into(), |value| format!("'{value}'"))
}

fn array(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}
