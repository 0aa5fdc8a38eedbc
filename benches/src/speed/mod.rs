//! Throughput and latency.
//!
//! All servers stay up through a case and take short runs in turn, so that a slow spell of the
//! machine falls on each of them alike. Every figure is the median of a server's runs.

mod cases;
mod hashes_sets;
mod lists_zsets;
mod scripts;
mod summary;
mod wide;

use std::io::{self, Write};
use std::process;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::client::Client;
use crate::cluster;
use crate::cpus::{self, Cpus};
use crate::load::{self, Crew, Generator, Ids, Until};
use crate::server::{Contender, Launch, Server};
use crate::table::{Table, verdict};
use crate::transport::{Address, Transport};
use cases::{Case, Setup};
pub use cases::{GET, MIX, SET, SET_EX};

/// Or half a run, if that is shorter.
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

pub fn cases() -> Result<Vec<Case>> {
    let groups = [
        cases::cases(),
        hashes_sets::cases(),
        lists_zsets::cases(),
        scripts::cases(),
        wide::cases()?,
    ];
    Ok(groups.into_iter().flatten().collect())
}

/// Prints the table, and returns how many cases failed.
pub fn compare(cases: &[Case], contenders: &[Contender]) -> Result<usize> {
    let Some(name_width) = cases.iter().map(|case| case.name.len()).max() else { return Ok(0) };
    let heading = "Thousands of operations a second: medians of interleaved runs. Cells with \
         slashes list the servers in the same order. Latency is that of a whole pipeline. Where \
         the client's CPU nears 100%, the client is the limit. A per-cpu case counts operations \
         for each second of the server's CPU time.";
    let mut columns = vec![("case", name_width)];
    columns.extend(contenders.iter().map(|contender| (contender.name, 7)));
    columns.extend([("ratio", 0), ("target", 0), ("p99 µs", 21), ("server CPU µs/op", 21)]);
    columns.extend([("client CPU %", 0), ("hits %", 15), ("verdict", 12)]);
    let table = Table::begin(heading, &columns)?;

    let (mut failures, mut ratios) = (0, Vec::new());
    let mut stage = Stage { contenders, servers: Vec::new(), setup: None };
    for case in cases {
        match stage.set_for(case).and_then(|()| measure(case, contenders, &stage.servers)) {
            Ok(medians) => {
                table.row(row(case, &medians))?;
                ratios.extend(against_faster_peer(case, &medians).map(|(ratio, _)| (case, ratio)));
            }
            Err(error) => {
                table.failure(&case.name, &error)?;
                failures += 1;
                stage.setup = None;
            }
        }
    }
    summary::print(ratios)?;
    Ok(failures)
}

/// Runs `case` once against a server that someone else started.
pub fn profile(case: &Case, cpus: Cpus, port: u16, load: bool) -> Result<()> {
    ensure!(case.transport == Transport::Tcp, "--port is for plain TCP");
    cpus.move_to_client(case.setup.launch.placement)?;
    if load {
        preload(case.setup, port)?;
    }
    let sample =
        sample(&mut warm_generator(case, cpus, port, Address::Tcp(port))?, case.run_length, None)?;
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

/// The running servers, one for each contender.
struct Stage<'a> {
    contenders: &'a [Contender],
    servers: Vec<Server>,
    setup: Option<(Setup, Transport)>,
}

impl Stage<'_> {
    /// Starts servers and loads them, unless the last case left the right ones.
    fn set_for(&mut self, case: &Case) -> Result<()> {
        let Case { setup, transport, .. } = *case;
        let previous = self.setup.replace((setup, transport));
        if previous == self.setup {
            return Ok(());
        }
        // A cluster takes seconds to form, so it is emptied instead.
        if previous.is_some_and(|(old, _)| old.launch == setup.launch && old.launch.nodes.is_some())
        {
            self.servers.iter().try_for_each(Server::flush)?;
        } else {
            self.servers.clear();
            let launch = Launch { transport, ..setup.launch };
            for contender in self.contenders {
                self.servers.push(contender.start(launch).context(contender.name)?);
            }
        }
        let mut servers = self.servers.iter().zip(self.contenders);
        servers.try_for_each(|(server, of)| preload(setup, server.port).context(of.name))
    }
}

/// Each contender's medians.
fn measure(case: &Case, contenders: &[Contender], servers: &[Server]) -> Result<Vec<Sample>> {
    let mut lanes = Vec::new();
    for (contender, server) in contenders.iter().zip(servers) {
        let generator = warm_generator(case, contender.cpus, server.port, server.address.clone());
        lanes.push((generator.context(contender.name)?, Vec::new()));
    }
    for run in 0..case.runs {
        for turn in 0..lanes.len() {
            let index = (run + turn) % lanes.len();
            let (generator, samples) = &mut lanes[index];
            let sample = sample(generator, case.run_length, Some(&servers[index]));
            samples.push(sample.context(contenders[index].name)?);
            // Its backlog must not run into the next server's turn.
            servers[index].await_replica().context(contenders[index].name)?;
        }
    }
    Ok(lanes.iter().map(|(_, samples)| Sample::medians(samples)).collect())
}

fn preload(setup: Setup, port: u16) -> Result<()> {
    for template in setup.preload {
        let parse = || setup.parse(template);
        let is_for_each_key = parse()?.blanks() > 0;
        if setup.launch.nodes.is_none() {
            let times = if is_for_each_key { setup.keys * setup.members } else { 1 };
            load::sweep(port, parse()?, 0..times)?.without_errors()?;
            continue;
        }
        for (port, ids) in cluster::partition(port, setup.keys, setup.members)? {
            // No case uses named keys through a cluster.
            let count = if is_for_each_key { ids.len() } else { 0 };
            load::sweep_over(port, parse()?, Ids::cycle(ids), count)?.without_errors()?;
        }
    }
    Ok(())
}

fn warm_generator(case: &Case, cpus: Cpus, port: u16, address: Address) -> Result<Crew> {
    if let Some(script) = &case.script {
        Client::connect(port)?.call(&["SCRIPT", "LOAD", script])?;
    }
    let connect = |thread| {
        let nodes = if case.setup.launch.nodes.is_some() {
            let shares = cluster::partition(port, case.setup.keys, case.setup.members)?;
            shares.into_iter().map(|(port, ids)| (Address::Tcp(port), Ids::shuffled(ids))).collect()
        } else if case.is_zipf {
            vec![(address.clone(), Ids::zipf(case.key_space)?)]
        } else {
            vec![(address.clone(), Ids::uniform_for(thread, case.key_space))]
        };
        let template = case.setup.parse(&case.template)?;
        Generator::connect_to_nodes(nodes, template, case.connections, case.depth)
    };
    let threads = 0..cpus.generators(case.setup.launch.placement);
    let mut generator = Crew(threads.map(connect).collect::<Result<_>>()?);
    generator.run(Until::Elapsed(WARM_UP.min(case.run_length / 2)))?.without_errors()?;
    Ok(generator)
}

fn sample(generator: &mut Crew, length: Duration, server: Option<&Server>) -> Result<Sample> {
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

    fn speed(&self, case: &Case) -> f64 {
        match case.is_per_cpu_second {
            true => 1e6 / self.server_micros_per_operation,
            false => self.operations_per_second,
        }
    }

    fn hit_percent(&self) -> String {
        self.hit_rate.map_or("-".to_owned(), |rate| format!("{:.0}", rate * 100.0))
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The ratio to the faster peer, and that peer's medians. `medians` holds slotcache's first.
fn against_faster_peer<'a>(case: &Case, medians: &'a [Sample]) -> Option<(f64, &'a Sample)> {
    let peer = medians[1..].iter().max_by(|a, b| a.speed(case).total_cmp(&b.speed(case)))?;
    // Rounded down, so that a near miss is not printed as the target.
    Some(((medians[0].speed(case) / peer.speed(case) * 100.0).floor() / 100.0, peer))
}

fn row(case: &Case, medians: &[Sample]) -> Vec<String> {
    let compared = against_faster_peer(case, medians);
    let (ratio, outcome) = compared.map_or_else(Default::default, |(ratio, peer)| {
        let lags = case.is_headline && medians[0].p99_micros > peer.p99_micros;
        let outcome = match ratio >= case.target {
            true if lags => "MISSED (p99)",
            met => verdict(met),
        };
        (format!("{ratio:.2}"), outcome.to_owned())
    });
    let each = |cell: fn(&Sample) -> String| Vec::from_iter(medians.iter().map(cell)).join(" / ");
    let mut cells = vec![case.name.clone()];
    cells.extend(medians.iter().map(|sample| format!("{:.1}", sample.speed(case) / 1e3)));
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
