//! Instructions for each command, as cachegrind counts them in user space.
//!
//! The count repeats to a fraction of a percent on a noisy machine, so it shows what a change costs
//! where a timing cannot. It is the difference between a short run and a long one, which leaves out
//! starting, loading the keys and stopping.

use std::fs;

use anyhow::{Context, Result};

use crate::load::{Generator, Ids, Template, Until};
use crate::scenario::{Figure, Figures, Scenario};
use crate::server::{Contender, Launch};
use crate::speed::{GET, MIX, SET};

const KEYS: u32 = 100_000;
const VALUE_BYTES: usize = 64;
const CONNECTIONS: usize = 50;
const DEPTH: usize = 16;
const COMMANDS: [usize; 2] = [48_000, 288_000];

pub fn scenarios() -> Vec<Scenario> {
    let one = Launch { counts_instructions: true, ..Launch::ONE_CORE };
    let sixteen = Launch { shards: Some(16), ..one };
    let full = Launch { flags: "--maxmemory 4mb --maxmemory-policy allkeys-lru", ..one };
    let cases = [
        ("get", GET, one, Some(900.0)),
        ("set", SET, one, Some(1150.0)),
        ("mix", MIX, one, Some(1100.0)),
        ("16-shards/get", GET, sixteen, None),
        ("full/set", SET, full, None),
    ];
    let scenario = |(name, template, launch, target): (&str, &'static str, Launch<'static>, _)| {
        Scenario::new(&format!("instructions/{name}"), move |contender| {
            per_command(contender, launch, template, target)
        })
    };
    cases.map(scenario).into()
}

fn per_command(
    contender: &Contender,
    launch: Launch,
    template: &str,
    target: Option<f64>,
) -> Figures {
    let [short, long] = COMMANDS.map(|commands| count(contender, launch, template, commands));
    let each = (long? - short?) / (COMMANDS[1] - COMMANDS[0]) as f64;
    let figure = Figure::new("instructions a command, at pipeline 16", each.round());
    Ok(vec![target.into_iter().fold(figure, Figure::at_most)])
}

fn count(contender: &Contender, launch: Launch, template: &str, commands: usize) -> Result<f64> {
    let mut server = contender.start(launch)?;
    server.sweep(SET, 0..KEYS, VALUE_BYTES)?;
    let template = Template::parse(template, VALUE_BYTES)?;
    let (operations, depth) = (commands / template.commands(), DEPTH / template.commands());
    let mut load =
        Generator::connect(server.port, template, Ids::uniform(KEYS), CONNECTIONS, depth)?;
    load.run(Until::Operations(operations))?.without_errors()?;
    server.shut_down()?;
    let counts = fs::read_to_string(server.path(Launch::COUNTS_FILE))?;
    let total = counts.lines().find_map(|line| line.strip_prefix("summary:"));
    Ok(total.context("cachegrind wrote no summary")?.trim().parse()?)
}
