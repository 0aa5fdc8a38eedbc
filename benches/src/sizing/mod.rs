//! Whether `slotcache replay` foretells the hit ratio that a server then gets.
//!
//! One application runs against three servers of one kind, which differ in their limits, and against
//! slotcache. Each gets requests of its own. The middle server is captured as the manual says, and
//! that one capture and snapshot must foretell all four.

mod application;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::net::Shutdown;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use socket2::Socket;

use self::application::{Application, Family, Kind};
use crate::client::Client;
use crate::scenario::{Figure, Figures, Scenario};
use crate::server::{Contender, Launch, Server};

const MB: u64 = 1 << 20;
const MOST_POINTS: f64 = 2.0;
const REQUESTS_PER_SECOND: f64 = 6000.0;
/// The replies to a larger batch would take a notable part of a peer's `maxmemory`.
const BATCH_REQUESTS: RangeInclusive<u32> = 30..=150;
const BEFORE_CAPTURE: Duration = Duration::from_secs(9);
const BEFORE_SNAPSHOT: Duration = Duration::from_secs(1);
/// The start of the capture that is not counted.
const WARMUP: Duration = Duration::from_secs(10);
const COUNTED: Duration = Duration::from_secs(12);
const NODES: u16 = 3;
const SHARDS: u32 = 4;
const OWN_POLICY: &str = "allkeys-adaptive";

const fn family(
    name: &'static str,
    kind: Kind,
    keys: u32,
    weight: u32,
    ttl_seconds: Option<u32>,
) -> Family {
    Family { name, kind, keys, weight, ttl_seconds }
}

static STRINGS: [Family; 2] = [
    family("page", Kind::Page, 40_000, 1, None),
    family("profile", Kind::Profile, 100_000, 1, None),
];
static MIXED: [Family; 10] = [
    family("page", Kind::Page, 20_000, 25, Some(15)),
    family("price", Kind::Profile, 5000, 10, Some(3)),
    family("profile", Kind::Profile, 50_000, 20, None),
    family("session", Kind::Session, 5000, 10, Some(6)),
    family("ban", Kind::Ban, 50_000, 3, None),
    family("visits", Kind::Counter, 10_000, 4, Some(5)),
    family("cart", Kind::Hash, 10_000, 12, Some(20)),
    family("feed", Kind::List, 5000, 8, None),
    family("tags", Kind::Set, 2000, 4, Some(12)),
    family("rank", Kind::Zset, 2000, 4, Some(30)),
];

#[derive(Clone, Copy)]
struct Case {
    families: &'static [Family],
    policy: &'static str,
    nodes: Option<u16>,
    /// In all, for each of the three servers.
    limits: [u64; 3],
}

/// `own` is the slotcache binary.
pub fn scenarios(own: Option<&PathBuf>) -> Vec<Scenario> {
    let lru = Case {
        families: &MIXED,
        policy: "allkeys-lru",
        nodes: None,
        limits: [4 * MB, 8 * MB, 16 * MB],
    };
    let cases = [
        ("sizing/strings/lru", Case { families: &STRINGS, ..lru }),
        ("sizing/mixed/lru", lru),
        ("sizing/mixed/lfu", Case { policy: "allkeys-lfu", ..lru }),
        (
            "sizing/mixed/volatile",
            Case { policy: "volatile-lru", limits: [10 * MB, 12 * MB, 16 * MB], ..lru },
        ),
        (
            "sizing/mixed/cluster",
            Case { nodes: Some(NODES), limits: [15 * MB, 18 * MB, 24 * MB], ..lru },
        ),
    ];
    let scenario = |(name, case): (&str, Case)| {
        let own = own.cloned();
        Scenario::new(name, move |contender| {
            let binary = own.clone().context("name the slotcache binary with --slotcache")?;
            case.measure(
                contender,
                &Contender { name: "slotcache", binary, is_peer: false, ..*contender },
            )
        })
    };
    cases.map(scenario).into()
}

/// One server whose hit ratio is to be foretold.
struct Target<'a> {
    contender: &'a Contender,
    case: Case,
    total: u64,
}

impl Case {
    fn measure(self, contender: &Contender, own: &Contender) -> Figures {
        let mut targets =
            Vec::from(self.limits.map(|total| Target { contender, case: self, total }));
        let case = Self { policy: OWN_POLICY, nodes: None, ..self };
        targets.push(Target { contender: own, case, total: self.limits[0] });
        let servers = targets.iter().map(Target::start).collect::<Result<Vec<_>>>()?;
        let begin = |((target, server), seed): ((&Target, &Server), u64)| {
            Application::new(self.families, server.port, target.case.nodes.is_some(), seed)
        };
        let mut applications =
            targets.iter().zip(&servers).zip(0..).map(begin).collect::<Result<Vec<_>>>()?;
        drive(&mut applications, BEFORE_CAPTURE)?;
        let mut capture = Capture::begin(&servers[1], self.nodes.filter(|_| contender.is_peer))?;
        drive(&mut applications, BEFORE_SNAPSHOT)?;
        capture.take_snapshots()?;
        drive(&mut applications, WARMUP)?;
        let (real, unsent) = drive(&mut applications, COUNTED)?;
        let inputs = capture.end()?;

        let labels = [
            ["least memory: misses, %", "least memory: points off"],
            ["memory as captured: misses, %", "memory as captured: points off"],
            ["most memory: misses, %", "most memory: points off"],
            ["slotcache, adaptive: misses, %", "slotcache, adaptive: points off"],
        ];
        let mut figures =
            vec![Figure::new("requests that there was no time for, %", 100.0 * unsent)];
        for ((target, real), [misses, error]) in targets.iter().zip(real).zip(labels) {
            let foretold =
                target.foretell(&own.binary, &inputs, &servers[1].path("replay.conf"))?;
            figures.push(Figure::new(misses, 100.0 * (1.0 - real)));
            figures.push(
                Figure::new(error, 100.0 * (foretold - real).abs()).at_most_for_all(MOST_POINTS),
            );
        }
        Ok(figures)
    }
}

/// Returns the hit ratio of each, and the share of the requests that there was no time for. They
/// keep in step, so a busy machine slows them all alike, and catch up in larger batches.
fn drive(applications: &mut [Application], length: Duration) -> Result<(Vec<f64>, f64)> {
    let (started, mut sent) = (Instant::now(), 0);
    let due = |time: Duration| (time.as_secs_f64() * REQUESTS_PER_SECOND) as u32;
    let mut counts = vec![(0, 0); applications.len()];
    while started.elapsed() < length {
        let requests = due(started.elapsed()).saturating_sub(sent).min(*BATCH_REQUESTS.end());
        if !BATCH_REQUESTS.contains(&requests) {
            thread::sleep(Duration::from_millis(1));
            continue;
        }
        let batches = thread::scope(|scope| {
            let runs: Vec<_> = applications
                .iter_mut()
                .map(|it| scope.spawn(move || it.run_batch(requests)))
                .collect();
            runs.into_iter()
                .map(|run| run.join().expect("it does not panic"))
                .collect::<Result<Vec<_>>>()
        })?;
        for ((hits, reads), batch) in counts.iter_mut().zip(batches) {
            (*hits, *reads) = (*hits + batch.0, *reads + batch.1);
        }
        sent += requests;
    }
    let ratios = counts.into_iter().map(|(hits, reads)| hits as f64 / reads as f64);
    Ok((ratios.collect(), 1.0 - f64::from(sent) / f64::from(due(length))))
}

impl Target<'_> {
    fn start(&self) -> Result<Server> {
        let Case { policy, nodes, .. } = self.case;
        let processes = nodes.filter(|_| self.contender.is_peer).unwrap_or(1);
        let flags = &format!(
            "--maxmemory {} --maxmemory-policy {policy}",
            self.total / u64::from(processes)
        );
        self.contender.start(Launch { shards: Some(SHARDS), nodes, flags, ..Launch::DEFAULT })
    }

    /// It writes a config to `config`.
    fn foretell(&self, slotcache: &Path, inputs: &[PathBuf], config: &Path) -> Result<f64> {
        let Case { policy, nodes, .. } = self.case;
        let is_cluster = if nodes.is_some() { "yes" } else { "no" };
        fs::write(
            config,
            format!(
                "maxmemory {}\nmaxmemory-policy {policy}\ncluster-enabled {is_cluster}\n",
                self.total
            ),
        )?;
        let shards = nodes.map_or(if self.contender.is_peer { 1 } else { SHARDS }, u32::from);
        let server = self.contender.name.to_lowercase();
        let flags =
            format!("replay --json --as {server} --shards {shards} --warmup {}", WARMUP.as_secs());
        let mut command = Command::new(slotcache);
        let output =
            command.args(flags.split(' ')).arg("--config").arg(config).args(inputs).output()?;
        ensure!(
            output.status.success(),
            "replay failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let outcomes: serde_json::Value = serde_json::from_slice(&output.stdout)?;
        // The best estimate must be close even where the table would show a range.
        outcomes[0]["hit_ratio"].as_f64().context("replay gave no hit ratio")
    }
}

/// The output of `MONITOR` from each node, and a snapshot of each from just after that began.
struct Capture<'a> {
    server: &'a Server,
    ports: Range<u16>,
    monitors: Vec<(Socket, JoinHandle<Result<()>>)>,
    /// The arguments that give all that to `slotcache replay`.
    inputs: Vec<PathBuf>,
}

impl<'a> Capture<'a> {
    fn begin(server: &'a Server, nodes: Option<u16>) -> Result<Self> {
        let ports = server.port..server.port + nodes.unwrap_or(1);
        let (mut monitors, mut inputs) = (Vec::new(), Vec::new());
        for port in ports.clone() {
            let mut socket = Client::connect(port)?.into_stream();
            socket.write_all(b"MONITOR\r\n")?;
            let path = server.path(&format!("{port}.trace"));
            let (from, to) = (socket.try_clone()?, File::create(&path)?);
            monitors.push((socket, thread::spawn(|| copy_lines(from, to))));
            inputs.push(path);
        }
        Ok(Self { server, ports, monitors, inputs })
    }

    fn take_snapshots(&mut self) -> Result<()> {
        self.inputs.push("--snapshot".into());
        for port in self.ports.clone() {
            Client::connect(port)?.call(&["SAVE"])?;
            let path = self.server.path(&format!("{port}.rdb"));
            fs::rename(self.server.path("dump.rdb"), &path)?;
            self.inputs.push(path);
        }
        Ok(())
    }

    fn end(self) -> Result<Vec<PathBuf>> {
        for (socket, copier) in self.monitors {
            socket.shutdown(Shutdown::Read)?;
            copier.join().expect("it does not panic")?;
        }
        Ok(self.inputs)
    }
}

/// Writes the whole lines as `redis-cli` prints them, without the `+` of a status reply.
fn copy_lines(from: Socket, to: File) -> Result<()> {
    let (mut from, mut to, mut line) = (BufReader::new(from), BufWriter::new(to), Vec::new());
    while from.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        to.write_all(&line[1..])?;
        line.clear();
    }
    Ok(to.flush()?)
}
