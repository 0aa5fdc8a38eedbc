//! A long run at the memory limit, which looks for leaks, wrong accounting and stalls.
//!
//! The run is five laps of the same steps. Each step has another eviction policy and another size
//! of values. Some start a snapshot, change the number of shards, or switch compression. The load is
//! paced, so the machine may be shared.

mod accounting;
mod churn;
mod gauges;
mod traffic;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::churn::Churn;
use self::gauges::Gauges;
use self::traffic::Traffic;
use crate::client::{Client, number_field};
use crate::server::{Contender, Launch, Server};
use crate::table::{Table, verdict};

const MB: f64 = (1 << 20) as f64;
const LIMIT_BYTES: u64 = 128 << 20;
const LAPS: usize = 5;
const POLICIES: [&str; 12] = [
    "allkeys-lru",
    "volatile-lru",
    "allkeys-lfu",
    "volatile-lfu",
    "allkeys-random",
    "volatile-random",
    "allkeys-lrm",
    "volatile-lrm",
    "volatile-ttl",
    "noeviction",
    "volatile-adaptive",
    "allkeys-adaptive",
];
const VALUE_BYTES: [usize; 4] = [2000, 100, 6000, 500];
const STEPS_PER_SNAPSHOT: usize = 3;
/// The settings of each third of a lap: the number of shards, and whether they compress.
const STAGES: [(&str, &str); 3] = [("6", "yes"), ("3", "yes"), ("4", "no")];
const COUNTERS: [&str; 6] = [
    "evicted_keys",
    "expired_keys",
    "oom_rejections",
    "rdb_saves",
    "total_compressions",
    "layout_moved_keys",
];
const BURST_EVERY: Duration = Duration::from_millis(40);
/// Long enough for every idle thread to give back its free pages.
const IDLE_SWEEP: Duration = Duration::from_secs(6);
const VISITS_PER_BURST: usize = 2;

/// Prints a row for each lap, then the verdicts. A missed target is an error.
pub fn run(slotcache: &Contender, length: Duration) -> Result<()> {
    let flags = &format!("--maxmemory {LIMIT_BYTES} --maxmemory-policy {}", POLICIES[0]);
    let server = slotcache.start(Launch { shards: Some(4), flags, ..Launch::DEFAULT })?;
    let mut admin = server.connect()?;
    let empty = admin.info()?;

    let mut traffic = Traffic::connect(&server)?;
    while number_field(&admin.info()?, "evicted_keys")? == 0 {
        (0..25).try_for_each(|_| traffic.burst(VALUE_BYTES[0]))?;
    }
    let mut soak = Soak { server: &server, admin, traffic, churn: Churn::default() };
    let laps = soak.laps(length / (LAPS * POLICIES.len()) as u32)?;
    let Soak { mut admin, .. } = { soak };
    let left = accounting::left_after_deleting(&mut admin, &empty)?;
    thread::sleep(IDLE_SWEEP);

    let worst = |figure: fn(&Gauges) -> f64| laps.iter().map(figure).fold(0.0, f64::max);
    // In the first lap the mix of keys is still settling.
    let growth = laps[LAPS - 1].mean_rss_bytes() / laps[1].mean_rss_bytes() - 1.0;
    judge(&[
        ("mean RSS, last lap over second, %", growth * 100.0, 3.0),
        ("peak RSS, times the limit", server.peak_rss_bytes()? / LIMIT_BYTES as f64, 1.25),
        ("longest that a shard was over its limit, ms", worst(Gauges::longest_excess_ms), 1000.0),
        ("longest wait but for a busy machine, ms", worst(Gauges::longest_stall_ms), 250.0),
        ("bytes in use after deleting every key", left.bytes as f64, 0.0),
        ("RSS then, times the limit", server.rss_bytes()? / LIMIT_BYTES as f64, 0.25),
        ("clients, watches, waits and subscriptions left", left.registrations as f64, 0.0),
    ])
}

struct Soak<'a> {
    server: &'a Server,
    admin: Client,
    traffic: Traffic,
    churn: Churn,
}

impl Soak<'_> {
    fn laps(&mut self, step_length: Duration) -> Result<Vec<Gauges>> {
        let titles = [
            "lap",
            "commands",
            "connections",
            "evicted",
            "expired",
            "refused",
            "snapshots",
            "compressed",
            "moved",
            "mean RSS, MB",
            "p99 wait, ms",
            "longest, ms",
            "server's CPU, s",
        ];
        let table = Table::begin("Counts and CPU time are totals.", &titles.map(|it| (it, 8)))?;
        let lap = |number: usize| {
            let gauges = self.lap(step_length)?;
            let info = self.admin.info()?;
            ensure!(info.contains("rdb_last_bgsave_status:ok"), "a snapshot failed");
            let mut counts = vec![number as u64, self.traffic.commands, self.churn.visits as u64];
            for name in COUNTERS {
                counts.push(number_field(&info, name)?);
            }
            let cpu_seconds = self.server.cpu_time()?.as_secs_f64();
            let figures = [
                gauges.mean_rss_bytes() / MB,
                gauges.wait_ms(0.99),
                gauges.wait_ms(1.0),
                cpu_seconds,
            ];
            let counts = counts.iter().map(u64::to_string);
            table.row(counts.chain(figures.map(|figure| format!("{figure:.1}"))))?;
            Ok(gauges)
        };
        (1..=LAPS).map(lap).collect()
    }

    fn lap(&mut self, step_length: Duration) -> Result<Gauges> {
        let (server, is_over) = (self.server, AtomicBool::new(false));
        thread::scope(|scope| {
            let gauges = scope.spawn(|| Gauges::follow(server, &is_over));
            let stepped = (0..POLICIES.len()).try_for_each(|step| self.step(step, step_length));
            is_over.store(true, Relaxed);
            stepped.and(gauges.join().expect("reading the gauges does not panic"))
        })
    }

    fn step(&mut self, step: usize, length: Duration) -> Result<()> {
        self.admin.call(&["CONFIG", "SET", "maxmemory-policy", POLICIES[step]])?;
        let (shards, compression) = STAGES[step * STAGES.len() / POLICIES.len()];
        let info = self.admin.info()?;
        if number_field(&info, "layout_changing")? == 0 {
            self.admin.call(&["CONFIG", "SET", "compression", compression])?;
            // Values that would be expanded may not fit. Then a later step tries again.
            if let Err(error) = self.admin.call(&["CONFIG", "SET", "shards", shards]) {
                ensure!(error.to_string().contains("may not be evicted"), error);
            }
        }
        if step.is_multiple_of(STEPS_PER_SNAPSHOT)
            && number_field(&info, "rdb_bgsave_in_progress")? == 0
        {
            self.admin.call(&["BGSAVE"])?;
        }
        let started = Instant::now();
        while started.elapsed() < length {
            let next = Instant::now() + BURST_EVERY;
            self.traffic.burst(VALUE_BYTES[step % VALUE_BYTES.len()])?;
            (0..VISITS_PER_BURST).try_for_each(|_| self.churn.turn(self.server))?;
            thread::sleep(next.saturating_duration_since(Instant::now()));
        }
        Ok(())
    }
}

/// Each check is a label, a figure and the most that it may be.
fn judge(checks: &[(&str, f64, f64)]) -> Result<()> {
    let columns = [("figure", 46), ("slotcache", 0), ("at most", 0), ("verdict", 0)];
    let table = Table::begin("Over the whole soak.", &columns)?;
    for &(label, figure, most) in checks {
        let verdict = verdict(figure <= most).into();
        table.row([label.into(), format!("{figure:.2}"), most.to_string(), verdict])?;
    }
    ensure!(checks.iter().all(|(_, figure, most)| figure <= most), "the soak missed a target");
    Ok(())
}
