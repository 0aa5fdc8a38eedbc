//! What many shards cost: the CPU for a request with sixteen of them, over that with one.
//!
//! Both servers have one CPU, so the ratio is the work of routing and batching alone. A thread with
//! few connections, as on a machine with many cores, has the smallest batches.

use std::time::Duration;

use anyhow::Result;

use crate::load::{Generator, Ids, Template, Until};
use crate::scenario::{Figure, Figures, Scenario};
use crate::server::{Contender, Launch};
use crate::speed::{GET, SET, median};

const KEYS: u32 = 1_000_000;
const RUNS: usize = 9;
const RUN_LENGTH: Duration = Duration::from_millis(150);

pub fn scenarios() -> Vec<Scenario> {
    let mget = format!("MGET{}", " {key}".repeat(12));
    let mut scenarios = Vec::new();
    for (name, template, depth) in [("get/p16", GET, 16), ("mget/p1", &mget, 1)] {
        for connections in [50, 3] {
            let template = template.to_owned();
            scenarios.push(Scenario::new(&format!("sharding/{name}/c{connections}"), move |of| {
                cost(of, &template, connections, depth)
            }));
        }
    }
    scenarios
}

fn cost(contender: &Contender, template: &str, connections: usize, depth: usize) -> Figures {
    let mut lanes = Vec::new();
    for shards in [1, 16] {
        let server = contender.start(Launch { shards: Some(shards), ..Launch::ONE_CORE })?;
        server.sweep(SET, 0..KEYS, 64)?;
        let (template, ids) = (Template::parse(template, 0)?, Ids::uniform(KEYS));
        lanes.push((Generator::connect(server.port, template, ids, connections, depth)?, server));
    }
    let mut seconds_each = |lane: usize| -> Result<f64> {
        let (generator, server) = &mut lanes[lane];
        let before = server.cpu_time()?;
        let tally = generator.run(Until::Elapsed(RUN_LENGTH))?.without_errors()?;
        Ok((server.cpu_time()? - before).as_secs_f64() / tally.operations as f64)
    };
    let ratios = (0..RUNS).map(|_| Ok(seconds_each(1)? / seconds_each(0)?));
    let ratio = median(ratios.collect::<Result<_>>()?);
    Ok(vec![Figure::new("CPU with 16 shards, times that with one", ratio).at_most(1.2)])
}
