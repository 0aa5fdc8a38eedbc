//! The latency that a light client sees while the server is busy with something else.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;

use crate::scenario::Figure;
use crate::server::Server;

/// Without a pause, the quick replies between two stalls would crowd them out of the percentile.
const PAUSE: Duration = Duration::from_millis(1);
const TARGET_MILLIS: f64 = 3.0;

/// What `work` gives, and the p99.9 of the waits meanwhile.
pub fn during<T>(server: &Server, work: impl FnOnce() -> Result<T>) -> Result<(T, Figure)> {
    let (outcome, micros) = waits(server, work)?;
    let millis = micros.value_at_quantile(0.999) as f64 / 1e3;
    Ok((outcome, Figure::new("p99.9 latency meanwhile, ms", millis).at_most(TARGET_MILLIS)))
}

pub fn longest_wait<T>(server: &Server, work: impl FnOnce() -> Result<T>) -> Result<(T, Figure)> {
    let (outcome, micros) = waits(server, work)?;
    Ok((outcome, Figure::new("longest wait meanwhile, ms", micros.max() as f64 / 1e3)))
}

/// Does `work` while another thread times reads of absent keys, which reach every shard.
fn waits<T>(server: &Server, work: impl FnOnce() -> Result<T>) -> Result<(T, Histogram<u64>)> {
    let mut client = server.connect()?;
    let mut micros = Histogram::<u64>::new(3)?;
    let done = AtomicBool::new(false);
    let mut probed = Ok(());
    let mut probe = || -> Result<()> {
        while !done.load(Ordering::Relaxed) {
            let key = format!("probe:{}", micros.len());
            let sent = Instant::now();
            client.call(&["GET", &key])?;
            micros.record(sent.elapsed().as_micros() as u64)?;
            thread::sleep(PAUSE);
        }
        Ok(())
    };
    let outcome = thread::scope(|scope| {
        scope.spawn(|| probed = probe());
        let outcome = work();
        done.store(true, Ordering::Relaxed);
        outcome
    })?;
    probed?;
    Ok((outcome, micros))
}
