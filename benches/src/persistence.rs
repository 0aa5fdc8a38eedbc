//! Saving and loading snapshots. What the AOF and a replica cost is among the speed cases.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::SmallRng;
use tempfile::TempDir;

use crate::client::{TIMEOUT, number_field};
use crate::load::{self, Generator, Ids, Template, Until};
use crate::probe;
use crate::scenario::{Figure, Figures, Scenario};
use crate::server::{Contender, Launch, Server};

const SNAPSHOT: &str = "dump.rdb";
const POLL_PERIOD: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
struct Data {
    /// Writes one member of a key.
    template: &'static str,
    keys: u32,
    members: u32,
}

const STRINGS: Data = Data { template: "SET {key} {text}", keys: 2_000_000, members: 1 };
const HASHES: Data = Data {
    template: "HSET {key} a {text} b {text} c {text} d {text} e {text} f {text} g {text} h {text}",
    keys: 250_000,
    members: 1,
};
/// Near the most fields that are packed.
const LONG_HASHES: Data =
    Data { template: "HSET {key} {member} 1{other}", keys: 4000, members: 400 };
const SETS: Data = Data { template: "SADD {key} {member}", keys: 15_000, members: 100 };
const LISTS: Data = Data { template: "RPUSH {key} {member}", ..SETS };
const SHORT_SORTED_SETS: Data = Data { template: "ZADD {key} {other} {member}", ..SETS };
const SORTED_SETS: Data =
    Data { template: "ZADD {key} {other} {member}", keys: 100, members: 10_000 };
const HUGE_SORTED_SET: Data = Data { keys: 1, members: 3_000_000, ..SORTED_SETS };

pub fn scenarios() -> Vec<Scenario> {
    let mut scenarios = Vec::new();
    for (name, data) in [
        ("strings", STRINGS),
        ("hashes", HASHES),
        ("long-hashes", LONG_HASHES),
        ("sets", SETS),
        ("lists", LISTS),
        ("short-sorted-sets", SHORT_SORTED_SETS),
        ("sorted-sets", SORTED_SETS),
    ] {
        let name = format!("persistence/save-and-load/{name}");
        scenarios.push(Scenario::new(&name, move |contender| save_and_load(contender, data)));
    }
    scenarios.extend([
        Scenario::new("persistence/save-while-overwritten/strings", |contender| {
            save_while_overwritten(contender, STRINGS, STRINGS, false)
        }),
        Scenario::new("persistence/save-while-overwritten/sorted-set", |contender| {
            let rescored = Data { template: "ZINCRBY {key} {other} {member}", ..HUGE_SORTED_SET };
            save_while_overwritten(contender, HUGE_SORTED_SET, rescored, true)
        }),
    ]);
    scenarios
}

impl Data {
    /// Each `{text}` gets other letters, since the usual filler would compress to nearly nothing.
    fn template(self) -> Result<Template> {
        let rng = &mut SmallRng::seed_from_u64(1);
        let mut template = self.template.to_owned();
        while template.contains("{text}") {
            template = template.replacen("{text}", &Alphanumeric.sample_string(rng, 60), 1);
        }
        Ok(Template::parse(&template, 0)?.with_members(self.members))
    }

    fn load_into_new_server(self, contender: &Contender) -> Result<Server> {
        let server = contender.start(Launch::DEFAULT)?;
        load::sweep(server.port, self.template()?, 0..self.keys * self.members)?
            .without_errors()?;
        Ok(server)
    }
}

/// Repeats `meanwhile` until the snapshot has its name, which a peer's `INFO` tells only later.
fn save(server: &Server, mut meanwhile: impl FnMut() -> Result<()>) -> Result<Duration> {
    let mut client = server.connect()?;
    let start = Instant::now();
    client.call(&["BGSAVE"])?;
    while !server.path(SNAPSHOT).exists() {
        ensure!(start.elapsed() < TIMEOUT, "the snapshot was not written");
        meanwhile()?;
    }
    Ok(start.elapsed())
}

fn save_and_load(contender: &Contender, data: Data) -> Figures {
    let server = data.load_into_new_server(contender)?;
    let save_time = save(&server, || {
        thread::sleep(POLL_PERIOD);
        Ok(())
    })?;
    let file_bytes = fs::metadata(server.path(SNAPSHOT))?.len();
    let directory = TempDir::new()?;
    fs::rename(server.path(SNAPSHOT), directory.path().join(SNAPSHOT))?;
    drop(server);

    let server = contender.start_in(directory, Launch::DEFAULT)?;
    let keys = server.connect()?.key_count()?;
    ensure!(keys == f64::from(data.keys), "loaded {keys} of {} keys", data.keys);
    Ok(vec![
        Figure::new("time to save, s", save_time.as_secs_f64()).at_most_the_peers(),
        Figure::new("time to start and load, s", server.start_up_time.as_secs_f64())
            .at_most_the_peers(),
        Figure::new("size of the file, MB", file_bytes as f64 / f64::from(1 << 20))
            .at_most_times_the_peers(1.2),
    ])
}

/// One connection goes over the members in a random order, as fast as it can. The waits meanwhile are
/// judged by their p99.9, or by the longest.
fn save_while_overwritten(
    contender: &Contender,
    data: Data,
    written: Data,
    by_longest: bool,
) -> Figures {
    const DEPTH: usize = 256;
    let server = data.load_into_new_server(contender)?;
    let ids = Ids::shuffled((0..data.keys * data.members).collect());
    let mut writer = Generator::connect(server.port, written.template()?, ids, 1, DEPTH)?;
    let (before, mut writes) = (server.rss_bytes()?, 0);
    let overwrite = || {
        writes += writer.run(Until::Operations(16 * DEPTH))?.without_errors()?.operations;
        Ok(())
    };
    let work = || save(&server, overwrite);
    let (time, latency) =
        if by_longest { probe::longest_wait(&server, work) } else { probe::during(&server, work) }?;

    // A peer's own RSS does not show the pages that its child has had to itself.
    let mut client = server.connect()?;
    while number_field(&client.info()?, "rdb_bgsave_in_progress")? > 0 {
        thread::sleep(POLL_PERIOD);
    }
    let copied =
        if contender.is_peer { number_field(&client.info()?, "rdb_last_cow_size")? } else { 0 };
    let extra = server.peak_rss_bytes()? - before + copied as f64;
    Ok(vec![
        Figure::new("extra memory, % of RSS", extra / before * 100.0).at_most(10.0),
        latency.at_most(5.0),
        Figure::new("time to save, s", time.as_secs_f64()),
        Figure::new("time for a write meanwhile, µs", time.as_secs_f64() * 1e6 / writes as f64),
    ])
}
