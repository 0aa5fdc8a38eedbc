//! Which shard threads serve connections.
//!
//! A pinned thread cannot dodge another busy process on its CPU, such as a client on the same
//! host, and its connections then wait out that process's time slices. So while its work fits on
//! another thread, it hands its connections over. It gets some back when the others saturate. Its
//! shard is not affected: whoever needs that takes it from the shelf.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crate::base::spawn;
use crate::handoff::Message;
use crate::server::Server;

const BUSY_PERIOD: Duration = Duration::from_millis(50);
const IDLE_PERIOD: Duration = Duration::from_millis(250);
/// Traffic comes in bursts, so the short period outlasts it by this much.
const WATCHFUL_FOR: Duration = Duration::from_secs(2);
/// Shares of a period: spent waiting for the CPU by a crowded thread, running by a saturated one,
/// and running by all threads when the server counts as idle.
const CROWDED_WAIT: f64 = 0.1;
const SATURATED_RUN: f64 = 0.9;
const IDLE_RUN: f64 = 0.02;
/// A thread that is crowded out again right after its return stays out twice as long.
const MIN_REST: Duration = Duration::from_millis(200);
const MAX_REST: Duration = Duration::from_secs(5);
/// It returns at once if the rate of commands grows this much, since the traffic has changed.
const NEW_WORKLOAD_FACTOR: f64 = 2.0;

/// Starts the thread that moves connections, if there is anywhere to move them.
pub fn start(server: &'static Server) {
    if server.placement.serving.len() > 1 {
        spawn("balancer", || watch(server));
    }
}

fn watch(server: &Server) {
    let placement = &server.placement;
    let commands = || server.total(|stats| &stats.commands);
    let (mut policy, mut period, mut last_busy) = (Policy::default(), BUSY_PERIOD, Instant::now());
    loop {
        let threads = 0..placement.candidates();
        if threads.len() < 2 {
            thread::sleep(MAX_REST);
            continue;
        }
        let sample = || -> Vec<_> {
            threads.clone().map(|n| placement.cpu_times(n).unwrap_or_default()).collect()
        };
        let (began, before, commands_before) = (Instant::now(), sample(), commands());
        thread::sleep(period);
        let (after, elapsed) = (sample(), began.elapsed());
        let share =
            |after: Duration, before| after.saturating_sub(before).div_duration_f64(elapsed);
        let loads: Vec<_> = (threads.clone())
            .map(|n| Load {
                serving: placement.serving[n].load(Relaxed),
                run: share(after[n].0, before[n].0),
                wait: share(after[n].1, before[n].1),
            })
            .collect();
        if loads.iter().map(|load| load.run).sum::<f64>() >= IDLE_RUN {
            last_busy = Instant::now();
        }
        period = if last_busy.elapsed() < WATCHFUL_FOR { BUSY_PERIOD } else { IDLE_PERIOD };
        let rate = commands().saturating_sub(commands_before) as f64 / elapsed.as_secs_f64();
        if let Some(thread) = policy.thread_to_switch(&loads, rate, elapsed) {
            placement.serving[thread].fetch_not(Relaxed);
            spread_connections(server);
        }
    }
}

/// Evens the connections out over the serving threads.
pub fn spread_connections(server: &Server) {
    let serving: Vec<_> = server.placement.serving().collect();
    let mut counts: Vec<_> =
        (0..server.shards.mailboxes.len()).map(|n| server.clients.on_thread(n)).collect();
    let fair = counts.iter().sum::<usize>().div_ceil(serving.len().max(1));
    for from in 0..counts.len() {
        let keeps = if serving.contains(&from) { fair } else { 0 };
        for &to in &serving {
            let count = counts[from].saturating_sub(keeps).min(fair.saturating_sub(counts[to]));
            if count > 0 {
                counts[from] -= count;
                counts[to] += count;
                server.shards.mailboxes[from].send(Message::Shed { count, to });
            }
        }
    }
}

/// A thread's last period, in shares of it.
#[derive(Clone, Copy)]
struct Load {
    serving: bool,
    run: f64,
    wait: f64,
}

#[derive(Default)]
struct Policy {
    since_switch: Duration,
    rest: Duration,
    /// In the last period, a crowded thread's work would have fitted elsewhere.
    was_crowded: bool,
    /// Commands a second when a thread last began to rest.
    rate_at_rest: f64,
}

impl Policy {
    /// The thread that should stop serving connections, or start again.
    fn thread_to_switch(&mut self, loads: &[Load], rate: f64, elapsed: Duration) -> Option<usize> {
        self.since_switch += elapsed;
        let serving = || loads.iter().enumerate().filter(|(_, load)| load.serving);
        let (most_waiting, crowded) = serving().max_by(|a, b| a.1.wait.total_cmp(&b.1.wait))?;
        let spare: f64 = serving()
            .filter(|(n, _)| *n != most_waiting)
            .map(|(_, load)| 1.0 - load.run - load.wait / 2.0)
            .sum();
        let is_crowded = crowded.wait > CROWDED_WAIT
            && crowded.run < spare + CROWDED_WAIT
            && serving().count() > 1;
        // One period proves little: if a burst began or ended in it, any load looks light.
        let stays_crowded = std::mem::replace(&mut self.was_crowded, is_crowded) && is_crowded;
        let switched = if stays_crowded {
            let rest = if self.since_switch < MAX_REST { self.rest * 2 } else { MIN_REST };
            self.rest = rest.clamp(MIN_REST, MAX_REST);
            self.rate_at_rest = rate;
            most_waiting
        } else if (self.since_switch >= self.rest || rate > self.rate_at_rest * NEW_WORKLOAD_FACTOR)
            && serving().any(|(_, load)| load.run + load.wait > SATURATED_RUN)
        {
            loads.iter().position(|load| !load.serving)?
        } else {
            return None;
        };
        self.since_switch = Duration::ZERO;
        Some(switched)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESTING: Load = Load { serving: false, run: 0.0, wait: 0.0 };

    fn serving(run: f64, wait: f64) -> Load {
        Load { serving: true, run, wait }
    }

    fn switch(policy: &mut Policy, loads: [Load; 2]) -> Option<usize> {
        policy.thread_to_switch(&loads, 1000.0, BUSY_PERIOD)
    }

    #[test]
    fn a_crowded_thread_rests_only_if_its_work_fits_elsewhere() {
        let policy = &mut Policy::default();
        assert_eq!(switch(policy, [serving(0.5, 0.01), serving(0.4, 0.02)]), None);
        assert_eq!(switch(policy, [serving(0.8, 0.1), serving(0.7, 0.25)]), None);
        assert_eq!(switch(policy, [RESTING, serving(0.2, 0.5)]), None);
        let crowded = [serving(0.55, 0.02), serving(0.35, 0.3)];
        assert_eq!([switch(policy, crowded), switch(policy, crowded)], [None, Some(1)]);
    }

    #[test]
    fn a_thread_returns_on_saturation_and_later_each_time_that_fails() {
        let policy = &mut Policy::default();
        let mut periods_of_rest = || {
            let crowded = [serving(0.35, 0.3), serving(0.55, 0.02)];
            assert_eq!([switch(policy, crowded), switch(policy, crowded)], [None, Some(0)]);
            (1..).find(|_| switch(policy, [RESTING, serving(0.97, 0.0)]) == Some(0))
        };
        assert_eq!([(); 3].map(|()| periods_of_rest()), [Some(4), Some(8), Some(16)]);
    }
}
