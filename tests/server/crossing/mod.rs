//! Every feature at once, on a machine that fails.
//!
//! A run is a series of *acts* on one master and its replica. In each act all the [actors](actors)
//! visit over and over, a few [events](events) happen, and the machine has an [outage](outages).
//! Then all comes to rest, and the [checks](checks) are made. A feature joins with a row in the
//! table of one of those files, or of [`commands`].
//!
//! The seed settles what is sent and what fails. How the threads interleave is left to chance.

mod actors;
mod checks;
mod commands;
mod events;
mod outages;
mod stage;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, thread};

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rustix::process::{Signal, kill_process};
use shard::Policy;
use strum::VariantArray;

use self::actors::ACTORS;
use self::checks::Watch;
use self::events::EVENTS;
use self::outages::OUTAGES;
use self::stage::{Role, Stage, Visit};

/// How many times memory is checked during an outage, and the pause before each.
const LOOKS_PER_OUTAGE: usize = 12;
const PAUSE: Duration = Duration::from_millis(20);

#[test]
fn features_cross_while_keys_are_evicted() {
    run(1, "allkeys-adaptive", false, 1);
}

#[test]
fn features_cross_while_writes_are_refused() {
    run(2, "noeviction", false, 1);
}

#[test]
fn features_cross_while_values_are_compressed() {
    run(3, "allkeys-lru", true, 1);
}

#[test]
#[ignore = "it runs for minutes: see docs/testing.md"]
fn at_length() {
    let number = |name| env::var(name).ok().map(|text| text.parse().expect(name));
    let length = Duration::from_secs(number("CROSSING_SECONDS").unwrap_or(600));
    let (started, policies) = (Instant::now(), Policy::VARIANTS);
    for seed in number("CROSSING_SEED").unwrap_or_else(|| rand::random::<u32>().into()).. {
        run(seed, &policies[seed as usize % policies.len()].to_string(), seed % 5 < 2, 3);
        if started.elapsed() >= length {
            break;
        }
    }
}

/// A row of a table: what it is called in the output, and what it does.
type Row<F> = (&'static str, F);

#[derive(Clone, Copy, Debug)]
enum Ending {
    Calm,
    /// In the middle of the outage.
    Crash(Role),
    /// `SIGTERM` under traffic, once the outage is over.
    Stop(Role),
}

const ENDINGS: &[Ending] = &[
    Ending::Calm,
    Ending::Calm,
    Ending::Crash(Role::Master),
    Ending::Crash(Role::Replica),
    Ending::Stop(Role::Master),
    Ending::Stop(Role::Replica),
];

struct Act {
    outages: Vec<(Row<outages::Begin>, Role)>,
    events: Vec<Row<events::Event>>,
    ending: Ending,
}

/// In each lap the master meets every outage, and every event and ending happens.
fn run(seed: u64, policy: &str, compresses: bool, laps: usize) {
    println!("seed {seed}, {policy}, compression {compresses}");
    let rng = &mut SmallRng::seed_from_u64(seed);
    let mut stage = Stage::new(policy, compresses);
    let mut compressed_keys = 0;
    for act in Vec::from_iter((0..laps).flat_map(|_| plan_lap(rng))) {
        let outages = Vec::from_iter(act.outages.iter().map(|((name, _), role)| (name, role)));
        let events = Vec::from_iter(act.events.iter().map(|(name, _)| name));
        println!("  {outages:?}, {events:?}, {:?}", act.ending);
        stage.fill();
        compressed_keys += stage.server(Role::Master).client().figure("compressed_keys");
        play(&stage, &act, rng);
        match act.ending {
            Ending::Calm => {}
            Ending::Crash(role) => stage.restart(role),
            Ending::Stop(role) => {
                assert!(
                    stage.server_mut(role).wait().success(),
                    "the {role:?} did not stop cleanly"
                );
                stage.restart(role);
            }
        }
        checks::at_rest(&mut stage, rng);
    }
    assert!(!compresses || compressed_keys > 0);
}

fn plan_lap(rng: &mut SmallRng) -> Vec<Act> {
    let (outages, events) = (shuffled(OUTAGES, rng), shuffled(EVENTS, rng));
    let endings = shuffled(ENDINGS, rng);
    let acts = outages.len().max(endings.len());
    let plan_act = |number: usize| {
        let own = outages[number % outages.len()];
        let mut outages = vec![(own, Role::Master)];
        let other = *OUTAGES.choose(rng).unwrap();
        let role = if other.0 == own.0 || rng.random() { Role::Replica } else { Role::Master };
        outages.extend(rng.random::<bool>().then_some((other, role)));
        let events = events.iter().copied().skip(number).step_by(acts).collect();
        Act { outages, events, ending: endings[number % endings.len()] }
    };
    (0..acts).map(plan_act).collect()
}

fn shuffled<T: Copy>(table: &[T], rng: &mut SmallRng) -> Vec<T> {
    let mut rows = table.to_vec();
    rows.shuffle(rng);
    rows
}

fn play(stage: &Stage, act: &Act, rng: &mut SmallRng) {
    let is_over = &AtomicBool::new(false);
    let mut watch = Watch::new(stage);
    let signal = |role, signal| kill_process(stage.server(role).pid(), signal).unwrap();
    thread::scope(|scope| {
        // A failed check must stop the actors too.
        let _curtain = OnDrop(|| is_over.store(true, Relaxed));
        for &(name, actor) in ACTORS {
            let mut visit = Visit::new(stage, rng);
            scope.spawn(move || {
                visit.perform(name, actor);
                while !is_over.load(Relaxed) {
                    thread::sleep(PAUSE / 4);
                    visit.perform(name, actor);
                }
            });
        }
        let begin = |&((_, begin), role): &(Row<outages::Begin>, _)| begin(stage, role, rng);
        let outages = Vec::from_iter(act.outages.iter().map(begin));
        let mut visit = Visit::new(stage, rng);
        let events = scope.spawn(move || {
            for &(name, event) in &act.events {
                thread::sleep(PAUSE);
                visit.perform(name, event);
            }
        });
        for _ in 0..LOOKS_PER_OUTAGE {
            thread::sleep(PAUSE);
            watch.look();
        }
        if let Ending::Crash(role) = act.ending {
            return signal(role, Signal::KILL);
        }
        drop(outages);
        while !events.is_finished() {
            thread::sleep(PAUSE);
            watch.look();
        }
        if let Ending::Stop(role) = act.ending {
            signal(role, Signal::TERM);
        }
    });
    println!("    {watch}");
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
