//! Going from four shards to six while clients read and write.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;

use crate::client::{Client, TIMEOUT, number_field};
use crate::load::{Generator, Ids, Template, Until};
use crate::scenario::{Figure, Figures, Scenario};
use crate::server::{Contender, Launch};
use crate::speed::{MIX, SET};

const KEYS: u32 = 5_000_000;
const VALUE_BYTES: usize = 64;
const CONNECTIONS: usize = 50;
/// How often the load pauses to ask whether the change is over.
const SPELL: Duration = Duration::from_millis(250);

pub fn scenarios() -> Vec<Scenario> {
    let scenario =
        |depth| Scenario::own(&format!("layout/4-to-6/p{depth}"), move |of| grow(of, depth));
    [1, 16].map(scenario).into()
}

fn grow(contender: &Contender, depth: usize) -> Figures {
    let flags = "--maxmemory 1gb --maxmemory-policy allkeys-lru";
    let server = contender.start(Launch { shards: Some(4), flags, ..Launch::DEFAULT })?;
    server.sweep(SET, 0..KEYS, VALUE_BYTES)?;
    let mut client = server.connect()?;
    let used = client.used_memory()?;
    // The tables that keys leave end up emptier, which takes a little room.
    client.set_maxmemory(used + used / 20)?;
    let (template, ids) = (Template::parse(MIX, VALUE_BYTES)?, Ids::uniform(KEYS));
    let depth = depth.div_ceil(template.commands());
    let mut load = Generator::connect(server.port, template, ids, CONNECTIONS, depth)?;
    let steady = load.run(Until::Elapsed(4 * SPELL))?.without_errors()?;

    let (started, mut nanos, mut misses) = (Instant::now(), Histogram::<u64>::new(3)?, 0);
    client.call(&["CONFIG", "SET", "shards", "6"])?;
    while is_changing(&mut client)? {
        ensure!(started.elapsed() < TIMEOUT, "keys are still moving after {TIMEOUT:?}");
        let tally = load.run(Until::Elapsed(SPELL))?.without_errors()?;
        nanos.add(&tally.latency)?;
        misses += tally.contents.misses;
    }
    let millis = |nanos: u64| nanos as f64 / 1e6;
    Ok(vec![
        Figure::new("time until the last key has moved, s", started.elapsed().as_secs_f64())
            .at_most(5.0),
        Figure::new("p99.9 latency before, ms", millis(steady.latency.value_at_quantile(0.999))),
        Figure::new("p99.9 latency meanwhile, ms", millis(nanos.value_at_quantile(0.999)))
            .at_most(5.0),
        Figure::new("longest wait meanwhile, ms", millis(nanos.max())),
        Figure::new("reads that missed", misses as f64).at_most(0.0),
        Figure::new("peak RSS, times what is used", server.peak_rss_bytes()? / used as f64)
            .at_most(1.25),
    ])
}

fn is_changing(client: &mut Client) -> Result<bool> {
    Ok(number_field(&client.info()?, "layout_changing")? == 1)
}
