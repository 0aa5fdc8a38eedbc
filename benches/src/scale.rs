//! Start-up, and what ten times the connections or subscribers cost.

use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::client::encode;
use crate::load::{Generator, Ids, Template, Until};
use crate::scenario::{Figure, Figures, Scenario};
use crate::server::{Contender, Launch, Server};
use crate::speed::{SET, median};

const MANY_CLIENTS: Launch = Launch { flags: "--maxclients 11000", ..Launch::DEFAULT };
const RUN_LENGTH: Duration = Duration::from_millis(600);

pub fn scenarios() -> Vec<Scenario> {
    let mut scenarios = vec![Scenario::new("scale/start-up", start_up)];
    for count in [1000, 10_000] {
        let name = format!("scale/connections/{count}");
        scenarios.push(Scenario::new(&name, move |contender| connections(contender, count)));
    }
    for count in [10, 100, 1000, 10_000] {
        let name = format!("scale/subscribers/{count}");
        scenarios.push(Scenario::new(&name, move |contender| subscribers(contender, count)));
    }
    scenarios
}

fn start_up(contender: &Contender) -> Figures {
    let millis = |_| Ok(contender.start(Launch::DEFAULT)?.start_up_time.as_secs_f64() * 1e3);
    let median = median((0..15).map(millis).collect::<Result<_>>()?);
    Ok(vec![Figure::new("time to the first reply, ms", median).at_most_the_peers()])
}

fn connections(contender: &Contender, count: usize) -> Figures {
    const KEYS: u32 = 100_000;
    let server = contender.start(MANY_CLIENTS)?;
    server.sweep(SET, 0..KEYS, 64)?;
    let (before, template) = (server.rss_bytes()?, Template::parse("GET {key}", 0)?);
    let mut readers = Generator::connect(server.port, template, Ids::uniform(KEYS), count, 1)?;
    let tally = readers.run(Until::Elapsed(RUN_LENGTH))?.without_errors()?;
    let micros = tally.elapsed.as_secs_f64() * 1e6 / tally.operations as f64;
    Ok(vec![
        Figure::new("time for a GET, µs", micros).at_most_the_peers(),
        rss_per_client(&server, before, count)?,
    ])
}

/// Publishes 16 messages at a time, and has every subscriber read them.
fn subscribers(contender: &Contender, count: usize) -> Figures {
    const BURST: usize = 16;
    let server = contender.start(MANY_CLIENTS)?;
    let (mut publisher, before) = (server.connect()?, server.rss_bytes()?);
    let subscribe = |_| {
        let mut client = server.connect()?;
        client.call(&["SUBSCRIBE", "news"])?;
        Ok(client.into_stream())
    };
    let mut subscribers = (0..count).map(subscribe).collect::<Result<Vec<_>>>()?;
    let message = "v".repeat(90);
    let burst = encode(&["PUBLISH", "news", &message]).repeat(BURST);
    let expected = encode(&["message", "news", &message]).repeat(BURST);
    let (mut received, mut deliveries) = (vec![0; expected.len()], 0);
    let start = Instant::now();
    while start.elapsed() < RUN_LENGTH {
        publisher.send(&burst)?;
        (0..BURST).try_for_each(|_| publisher.receive_success().map(drop))?;
        for subscriber in &mut subscribers {
            subscriber.read_exact(&mut received)?;
            ensure!(received == expected, "a subscriber got other messages");
        }
        deliveries += BURST * count;
    }
    let nanos = start.elapsed().as_nanos() as f64 / deliveries as f64;
    let mut figures = vec![Figure::new("time for a delivery, ns", nanos).at_most_the_peers()];
    // With fewer, the pages that the first request touches outweigh them.
    if count >= 1000 {
        figures.push(rss_per_client(&server, before, count)?);
    }
    Ok(figures)
}

fn rss_per_client(server: &Server, before: f64, count: usize) -> Result<Figure> {
    let bytes = (server.peak_rss_bytes()? - before) / count as f64;
    Ok(Figure::new("peak RSS for each client, KB", bytes / 1024.0).at_most_the_peers())
}
