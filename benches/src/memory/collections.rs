//! Whether the memory of large collections is used again when their members change.

use std::thread;
use std::time::{Duration, Instant};

use super::{Figure, Figures, MB, start_lru};
use crate::load::{self, Ids, Template};
use crate::server::{Contender, Launch};

/// 200 hashes fill 150 MB and lose nine fields in ten. Then others, with larger values, do the same.
pub fn thinned_hashes(contender: &Contender) -> Figures {
    const HASHES: u32 = 200;
    const FILLED_BYTES: u64 = 150 * MB;
    const PATIENCE: Duration = Duration::from_secs(5);
    let flags = &format!("--maxmemory {}", 200 * MB);
    let server = contender.start(Launch { flags, ..Launch::DEFAULT })?;
    let (mut client, mut worst) = (server.connect()?, (0.0, 0.0, 0.0));
    for value_bytes in [40, 150, 500, 1500] {
        let template =
            |text: &str| Template::parse(&text.replace('#', &value_bytes.to_string()), value_bytes);
        // The hashes take turns, so that their fields are mixed in memory.
        let send = |text: &str, fields: &mut dyn Iterator<Item = u32>| {
            let ids: Vec<_> =
                fields.flat_map(|field| (0..HASHES).flat_map(move |hash| [hash, field])).collect();
            let count = ids.len() / 2;
            load::sweep_over(server.port, template(text)?, Ids::cycle(ids), count)?.without_errors()
        };
        let (mut fields, step) = (0, 15_000 / value_bytes as u32);
        while client.used_memory()? < FILLED_BYTES {
            send("HSET #:{id} {id} {value}", &mut (fields..fields + step))?;
            fields += step;
        }
        send("HDEL #:{id} {id}", &mut (0..fields).filter(|field| field % 10 > 0))?;

        let started = Instant::now();
        let latest = loop {
            let (used, rss) = (client.used_memory()? as f64, server.rss_bytes()?);
            let ratio = (rss - (16 * MB) as f64) / used;
            if ratio <= 1.15 || started.elapsed() > PATIENCE {
                break (ratio, rss, used);
            }
            thread::sleep(Duration::from_millis(100));
        };
        worst = if latest > worst { latest } else { worst };
    }
    Ok(vec![
        Figure::new("RSS less 16 MB, times what is used", worst.0).at_most(1.15),
        Figure::new("RSS then, MB", worst.1 / MB as f64),
        Figure::new("used then, MB", worst.2 / MB as f64),
    ])
}

/// Writes twice the limit into hashes of so many fields, with values of each size in turn. Reads keep
/// some of the old hashes alive among the new.
pub fn shifting_fields(contender: &Contender, fields: u32) -> Figures {
    const LIMIT: u64 = 128 * MB;
    const STEPS: u32 = 32;
    let server = start_lru(contender, LIMIT)?;
    let (mut next, mut refused) = (0, 0);
    for value_bytes in [70, 1000, 200, 3000] {
        let template = |text| anyhow::Ok(Template::parse(text, value_bytes)?.with_members(fields));
        let step = (2 * LIMIT as usize / value_bytes) as u32 / STEPS;
        for _ in 0..STEPS {
            let write = template("HSET {key} {member} {value}")?;
            refused += load::sweep(server.port, write, next..next + step)?.contents.errors;
            next += step;
            let kept: Vec<_> = (0..next).step_by(40 * fields as usize).collect();
            let count = kept.len();
            load::sweep_over(server.port, template("HLEN {key}")?, Ids::cycle(kept), count)?;
        }
    }
    let peak = Figure::new("peak RSS, times the limit", server.peak_rss_bytes()? / LIMIT as f64);
    Ok(vec![peak.at_most(1.25), Figure::refused_writes(refused)])
}
