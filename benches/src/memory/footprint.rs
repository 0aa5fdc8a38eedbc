//! What storing keys costs when there is no limit.

use std::thread;
use std::time::Duration;

use anyhow::ensure;

use super::{Figure, Figures, probe};
use crate::load::{self, Generator, Ids, KEY_BYTES, Template, Until};
use crate::server::{Contender, Launch};
use crate::speed::SET;

/// Time for a server to finish starting, or to release the buffers of a load.
const SETTLE: Duration = Duration::from_millis(300);
/// Time for every thread to give back the smaller blocks that growing collections have left.
const SWEEP: Duration = Duration::from_secs(6);

pub fn per_key(
    contender: &Contender,
    template: &str,
    keys: u32,
    value_bytes: usize,
    target: f64,
) -> Figures {
    let server = contender.start(Launch::DEFAULT)?;
    thread::sleep(SETTLE);
    let empty = server.rss_bytes()?;
    server.sweep(template, 0..keys, value_bytes)?;
    thread::sleep(SETTLE);
    let held = server.connect()?.key_count()?;
    ensure!(held == f64::from(keys), "holds {held} of {keys} keys");
    let overhead = (server.rss_bytes()? - empty) / held - (KEY_BYTES + value_bytes) as f64;
    Ok(vec![Figure::new("RSS per key beyond key and value, B", overhead).at_most(target)])
}

/// Collections that are too large to pack, whose members have `bytes` each.
pub fn per_member(
    contender: &Contender,
    template: &str,
    (keys, members): (u32, u32),
    bytes: usize,
    target: f64,
) -> Figures {
    const ID_BYTES: usize = 12;
    let server = contender.start(Launch::DEFAULT)?;
    thread::sleep(SETTLE);
    let empty = server.rss_bytes()?;
    let template = Template::parse(template, bytes - ID_BYTES)?.with_members(members);
    let ids = Ids::shuffled((0..keys * members).collect());
    let tally = load::sweep_over(server.port, template, ids, (keys * members) as usize)?
        .without_errors()?;
    thread::sleep(SWEEP);
    let overhead = (server.rss_bytes()? - empty) / tally.operations as f64 - bytes as f64;
    Ok(vec![Figure::new("RSS per member beyond its bytes, B", overhead).at_most(target)])
}

/// Grows to 5M keys through one connection, so that the probe meets stalls rather than a queue.
pub fn growth(contender: &Contender) -> Figures {
    let server = contender.start(Launch::DEFAULT)?;
    let template = Template::parse(SET, 64)?;
    let mut writer = Generator::connect(server.port, template, Ids::starting_at(0), 1, 64)?;
    let grow = || writer.run(Until::Operations(5_000_000))?.without_errors();
    let (_, latency) = probe::during(&server, grow)?;
    Ok(vec![latency])
}
