//! Throughput and latency.
//!
//! All servers stay up through a case and take short runs in turn, so that a slow spell of the
//! machine falls on each of them alike. Every figure is the median of a server's runs.

mod cases;
mod hashes_sets;
mod lists_zsets;
mod scripts;

use std::io::{self, Write};
use std::process;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::cluster;
use crate::cpus::{self, Cpus};
use crate::load::{self, Generator, Ids, Template, Until};
use crate::server::{Contender, Server};
use crate::table::{Table, verdict};
use cases::{Case, Setup};
pub use cases::{SET, SET_EX};

const WARM_UP: Duration = Duration::from_millis(50);

/// What one run measured, or the medians of several.
struct Sample {
    operations_per_second: f64,
    p99_micros: f64,
    /// CPU time as a share of the elapsed time.
    client_load: f64,
    /// The share of strings among the strings and nulls replied, if there were any.
    hit_rate: Option<f64>,
    server_micros_per_operation: f64,
}

pub fn cases() -> Vec<Case> {
    [cases::cases(), hashes_sets::cases(), lists_zsets::cases(), scripts::cases()]
        .into_iter()
        .flatten()
        .collect()
}

/// Prints the table, and returns how many cases failed.
pub fn compare(
    cases: &[Case],
    contenders: &[Contender],
    runs: usize,
    length: Duration,
) -> Result<usize> {
    let Some(name_width) = cases.iter().map(|case| case.name.len()).max() else { return Ok(0) };
    let heading = format!(
        "Thousands of operations a second: medians of {runs} interleaved runs of {length:?}. \
         Cells with slashes list the servers in the same order. Latency is that of a whole \
         pipeline. Where the client's CPU nears 100%, the client is the limit. A \
         per-cpu case counts operations for each second of the server's CPU time."
    );
    let mut columns = vec![("case", name_width)];
    columns.extend(contenders.iter().map(|contender| (contender.name, 7)));
    columns.extend([("ratio", 0), ("target", 0), ("p99 µs", 21), ("server CPU µs/op", 21)]);
    columns.extend([("client CPU %", 0), ("hits %", 15), ("verdict", 12)]);
    let table = Table::begin(&heading, &columns)?;

    let mut failures = 0;
    for group in cases.chunk_by(|a, b| a.setup == b.setup) {
        let mut servers = Vec::new();
        for case in group {
            match measure(case, contenders, &mut servers, runs, length) {
                Ok(medians) => table.row(row(case, &medians))?,
                Err(error) => {
                    table.failure(&case.name, &error)?;
                    failures += 1;
                    servers.clear();
                }
            }
        }
    }
    Ok(failures)
}

/// Runs `case` once against a server that someone else started.
pub fn profile(case: &Case, cpus: Cpus, port: u16, length: Duration, load: bool) -> Result<()> {
    cpus.move_to_client(case.setup.launch.placement)?;
    if load {
        preload(case.setup, port)?;
    }
    let sample = sample(&mut warm_generator(case, port)?, length, None)?;
    Ok(writeln!(
        io::stdout(),
        "{}: {:.0} operations a second, p99 {:.0} µs, client CPU {:.0}%, hits {}",
        case.name,
        sample.operations_per_second,
        sample.p99_micros,
        sample.client_load * 100.0,
        sample.hit_percent(),
    )?)
}

/// Each contender's medians. Starts the servers unless an earlier case left them running.
fn measure(
    case: &Case,
    contenders: &[Contender],
    servers: &mut Vec<Server>,
    runs: usize,
    length: Duration,
) -> Result<Vec<Sample>> {
    for contender in &contenders[servers.len()..] {
        let server = contender.start(case.setup.launch).context(contender.name)?;
        preload(case.setup, server.port).context(contender.name)?;
        servers.push(server);
    }
    let mut lanes = Vec::new();
    for (contender, server) in contenders.iter().zip(servers.iter()) {
        let generator = warm_generator(case, server.port).context(contender.name)?;
        lanes.push((generator, Vec::new()));
    }
    for run in 0..runs {
        for turn in 0..lanes.len() {
            let index = (run + turn) % lanes.len();
            let (generator, samples) = &mut lanes[index];
            let sample = sample(generator, length, Some(&servers[index]));
            samples.push(sample.context(contenders[index].name)?);
        }
    }
    Ok(lanes.iter().map(|(_, samples)| Sample::medians(samples)).collect())
}

fn preload(setup: Setup, port: u16) -> Result<()> {
    for template in setup.preload {
        let parse = || Template::parse(template, setup.value_bytes);
        if setup.launch.nodes.is_none() {
            let times = if parse()?.blanks() == 0 { 1 } else { setup.keys };
            load::sweep(port, parse()?, 0..times)?.without_errors()?;
            continue;
        }
        for (port, ids) in cluster::partition(port, setup.keys)? {
            let count = ids.len();
            load::sweep_over(port, parse()?, Ids::cycle(ids), count)?.without_errors()?;
        }
    }
    Ok(())
}

fn warm_generator(case: &Case, port: u16) -> Result<Generator> {
    let template = Template::parse(&case.template, case.setup.value_bytes)?;
    let nodes = if case.setup.launch.nodes.is_some() {
        let shares = cluster::partition(port, case.key_space)?;
        shares.into_iter().map(|(port, ids)| (port, Ids::shuffled(ids))).collect()
    } else if case.is_zipf {
        vec![(port, Ids::zipf(case.key_space)?)]
    } else {
        vec![(port, Ids::uniform(case.key_space))]
    };
    let mut generator = Generator::connect_to_nodes(nodes, template, case.connections, case.depth)?;
    generator.run(Until::Elapsed(WARM_UP))?.without_errors()?;
    Ok(generator)
}

fn sample(generator: &mut Generator, length: Duration, server: Option<&Server>) -> Result<Sample> {
    let server_time = || server.map_or(Ok(Duration::ZERO), Server::cpu_time);
    let client_time = || cpus::cpu_time(process::id());
    let (server_before, client_before) = (server_time()?, client_time()?);
    let tally = generator.run(Until::Elapsed(length))?.without_errors()?;
    let (client_used, server_used) =
        (client_time()? - client_before, server_time()? - server_before);
    let operations = tally.operations as f64;
    let lookups = tally.contents.hits + tally.contents.misses;
    Ok(Sample {
        operations_per_second: operations / tally.elapsed.as_secs_f64(),
        p99_micros: (tally.latency_at(0.99).as_secs_f64() * 1e6).round(),
        client_load: client_used.div_duration_f64(tally.elapsed),
        hit_rate: (lookups > 0).then(|| tally.contents.hits as f64 / lookups as f64),
        server_micros_per_operation: server_used.as_secs_f64() * 1e6 / operations,
    })
}

impl Sample {
    fn medians(samples: &[Self]) -> Self {
        let of = |figure: fn(&Self) -> f64| median(samples.iter().map(figure).collect());
        let hit_rates: Option<_> = samples.iter().map(|sample| sample.hit_rate).collect();
        Self {
            operations_per_second: of(|sample| sample.operations_per_second),
            p99_micros: of(|sample| sample.p99_micros),
            client_load: of(|sample| sample.client_load),
            hit_rate: hit_rates.map(median),
            server_micros_per_operation: of(|sample| sample.server_micros_per_operation),
        }
    }

    fn hit_percent(&self) -> String {
        self.hit_rate.map_or("-".to_owned(), |rate| format!("{:.0}", rate * 100.0))
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// `medians` holds slotcache's, then the peers'.
fn row(case: &Case, medians: &[Sample]) -> Vec<String> {
    let speed = |sample: &Sample| match case.is_per_cpu_second {
        true => 1e6 / sample.server_micros_per_operation,
        false => sample.operations_per_second,
    };
    let faster_peer = medians[1..].iter().max_by(|a, b| speed(a).total_cmp(&speed(b)));
    let (ratio, outcome) = faster_peer.map_or_else(Default::default, |peer| {
        // Rounded down, so that a near miss is not printed as the target.
        let ratio = (speed(&medians[0]) / speed(peer) * 100.0).floor() / 100.0;
        let lags = case.is_headline && medians[0].p99_micros > peer.p99_micros;
        let outcome = match ratio >= case.target {
            true if lags => "MISSED (p99)",
            met => verdict(met),
        };
        (format!("{ratio:.2}"), outcome.to_owned())
    });
    let each = |cell: fn(&Sample) -> String| Vec::from_iter(medians.iter().map(cell)).join(" / ");
    let mut cells = vec![case.name.clone()];
    cells.extend(medians.iter().map(|sample| format!("{:.1}", speed(sample) / 1e3)));
    cells.extend([
        ratio,
        format!("{:.2}", case.target),
        each(|sample| format!("{:.0}", sample.p99_micros)),
        each(|sample| format!("{:.2}", sample.server_micros_per_operation)),
        each(|sample| format!("{:.0}", sample.client_load * 100.0)),
        each(Sample::hit_percent),
        outcome,
    ]);
    cells
}
