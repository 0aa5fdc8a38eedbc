//! What greedy clients cost a full cache.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use proto::Value;

use super::{Figure, Figures, MB, start_lru};
use crate::client::{Client, encode};
use crate::server::{Contender, Launch, Server};
use crate::speed::SET;

/// Time for a server to act on what a client has sent.
const SETTLE: Duration = Duration::from_secs(1);

/// A cache of 64 MB with one megabyte free, which holds a kilobyte under the key `hot`.
struct FullCache {
    server: Server,
    client: Client,
    keys: f64,
}

impl FullCache {
    fn start(contender: &Contender) -> Result<Self> {
        let server = start_lru(contender, 63 * MB)?;
        server.sweep(SET, 0..600_000, 100)?;
        let mut client = server.connect()?;
        client.set_maxmemory(64 * MB)?;
        client.call(&["SET", "hot", &"v".repeat(1024)])?;
        Ok(Self { keys: client.key_count()?, server, client })
    }

    /// Writes a few keys first, because a server may evict only when it is asked for room.
    fn keys_lost(&mut self) -> Result<Figure> {
        let mut expected = self.keys;
        for index in 0..32 {
            self.client.send(&encode(&["SET", &format!("new:{index}"), "v"]))?;
            expected += f64::from(!matches!(self.client.receive()?, Value::Error(_)));
        }
        thread::sleep(SETTLE);
        let lost = expected - self.client.key_count()?;
        Ok(Figure::new("keys lost", lost).at_most(0.0))
    }
}

pub fn oversized_set(contender: &Contender) -> Figures {
    let mut cache = FullCache::start(contender)?;
    let mut writer = cache.server.connect()?;
    writer.send(&encode(&["SET", "huge", &"v".repeat(100 * MB as usize)]))?;
    let accepted = !matches!(writer.receive()?, Value::Error(_));
    Ok(vec![cache.keys_lost()?, Figure::new("writes accepted", f64::from(accepted)).at_most(0.0)])
}

/// Asks for 300 MB of replies.
pub fn never_reads(contender: &Contender) -> Figures {
    let mut cache = FullCache::start(contender)?;
    let before = cache.server.rss_bytes()?;
    let mut stream = cache.server.connect()?.into_stream();
    stream.set_write_timeout(Some(SETTLE))?;
    let requests = encode(&["GET", "hot"]).repeat(1000);
    // The server is free to stop reading or to hang up.
    let batches = (0..300).take_while(|_| stream.write_all(&requests).is_ok()).count();
    thread::sleep(SETTLE);
    let growth = cache.server.peak_rss_bytes()? - before;
    let cost = (growth - (batches * requests.len()) as f64) / MB as f64;
    Ok(vec![
        cache.keys_lost()?,
        Figure::new("peak RSS growth beyond the bytes sent, MB", cost).at_most(32.0),
    ])
}

/// Twenty clients each announce a 16 MB value and send its first byte.
pub fn unsent_lengths(contender: &Contender) -> Figures {
    let mut cache = FullCache::start(contender)?;
    let opening = format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n${}\r\nv", 16 * MB);
    let mut clients = connect_many(&cache.server, 20)?;
    clients.iter_mut().try_for_each(|client| client.send(opening.as_bytes()))?;
    thread::sleep(SETTLE);
    Ok(vec![cache.keys_lost()?])
}

pub fn many_idle(contender: &Contender) -> Figures {
    const CLIENTS: usize = 5000;
    // On an empty server, because evictions would make room and hide the growth.
    let growth = {
        let server = contender.start(Launch::DEFAULT)?;
        let before = server.rss_bytes()?;
        let _clients = connect_many(&server, CLIENTS)?;
        thread::sleep(SETTLE);
        (server.rss_bytes()? - before) / MB as f64
    };
    let mut cache = FullCache::start(contender)?;
    let _clients = connect_many(&cache.server, CLIENTS)?;
    Ok(vec![cache.keys_lost()?, Figure::new("RSS growth, MB", growth).at_most(10.0)])
}

/// Writes a million commands before it reads the first of their 100 MB of replies.
pub fn long_pipeline(contender: &Contender) -> Figures {
    const COMMANDS: usize = 1_000_000;
    let mut cache = FullCache::start(contender)?;
    let mut client = cache.server.connect()?;
    let message = "v".repeat(100);
    client.call(&["SET", "hot", &message])?;
    let start = Instant::now();
    client.send(&encode(&["GET", "hot"]).repeat(COMMANDS))?;
    let mut answered = 0;
    while answered < COMMANDS
        && let Ok(reply) = client.receive()
    {
        ensure!(reply == Value::Null || reply.as_str() == Some(&message), "replied {reply:?}");
        answered += 1;
    }
    Ok(vec![
        Figure::new("commands left unanswered", (COMMANDS - answered) as f64).at_most(0.0),
        Figure::new("time to finish, s", start.elapsed().as_secs_f64()),
        cache.keys_lost()?,
    ])
}

fn connect_many(server: &Server, count: usize) -> Result<Vec<Client>> {
    (0..count).map(|_| server.connect()).collect()
}
