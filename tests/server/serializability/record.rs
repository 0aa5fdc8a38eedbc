//! Sending requests from several clients at once, and noting when each began and ended.

use std::collections::HashMap;
use std::sync::Barrier;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use super::model::{Request, Words};
use super::search::Call;
use super::workload::{self, is_key};
use crate::harness::{self, Client, Server, show};

const CLIENTS: usize = 5;

static CLOCK: AtomicU64 = AtomicU64::new(0);

/// A reply, and when it came.
pub type Answer = (String, u64);

/// How a pipeline gets to the server: [`Link::exchange`], or something faulty around it.
pub type Exchange = fn(&mut Link, &[Request]) -> Vec<Answer>;

pub struct Link {
    client: Client,
    /// For an [`Exchange`] that remembers replies.
    pub cache: HashMap<Words, String>,
}

impl Link {
    pub fn exchange(&mut self, pipeline: &[Request]) -> Vec<Answer> {
        let requests: Vec<_> = pipeline.iter().map(lines).collect();
        let bytes = requests.iter().flatten().flat_map(|line| harness::request(line));
        self.client.send(bytes.collect::<Vec<_>>());
        let receive = |lines: &Vec<String>| {
            let mut replies: Vec<_> = lines.iter().map(|_| self.client.receive()).collect();
            answer(show(&replies.pop().unwrap()))
        };
        requests.iter().map(receive).collect()
    }

    fn record(&mut self, pipeline: Vec<Request>, exchange: Exchange) -> Vec<Call> {
        let sent = CLOCK.fetch_add(1, SeqCst);
        let answers = exchange(self, &pipeline);
        let call = |(request, (reply, answered))| Call { request, reply, sent, answered };
        pipeline.into_iter().zip(answers).map(call).collect()
    }
}

pub fn answer(reply: String) -> Answer {
    (reply, CLOCK.fetch_add(1, SeqCst))
}

/// Empties the server, and returns each client's calls.
pub fn history(server: &Server, seed: u64, exchange: Exchange) -> Vec<Vec<Call>> {
    server.client().talk("FLUSHALL => OK");
    let start = &Barrier::new(CLIENTS);
    let links = [(); CLIENTS].map(|()| Link { client: server.client(), cache: HashMap::new() });
    thread::scope(|scope| {
        let spawn = |(client, mut link): (usize, Link)| {
            let pipelines = workload::pipelines(seed, client);
            scope.spawn(move || {
                start.wait();
                pipelines.into_iter().flat_map(|pipeline| link.record(pipeline, exchange)).collect()
            })
        };
        let threads: Vec<_> = links.into_iter().enumerate().map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// The reply to the last line is the request's.
fn lines(request: &Request) -> Vec<String> {
    match request {
        Request::Command(words) => vec![words.join(" ")],
        Request::Watch(keys) => vec![format!("WATCH {}", keys.join(" "))],
        Request::Transaction(commands) => {
            let queued = commands.iter().map(|words| words.join(" "));
            ["MULTI".into()].into_iter().chain(queued).chain(["EXEC".into()]).collect()
        }
        Request::Script { commands, declares_keys } => vec![eval(commands, *declares_keys)],
    }
}

/// A script that declares its keys holds only their shards. Any other holds them all.
fn eval(commands: &[Words], declares_keys: bool) -> String {
    let mut keys = Vec::new();
    let mut argument = |word: &String| {
        if declares_keys && is_key(word) {
            keys.push(word.clone());
            format!("KEYS[{}]", keys.len())
        } else {
            format!("'{word}'")
        }
    };
    let call = |words: &Words| {
        format!("redis.pcall({})", words.iter().map(&mut argument).collect::<Vec<_>>().join(", "))
    };
    let calls = commands.iter().map(call).collect::<Vec<_>>().join(", ");
    format!("EVAL \"return {{{calls}}}\" {} {}", keys.len(), keys.join(" "))
}
