//! Measurements other than throughput: each runs once for each contender, and gives figures.

use anyhow::{Context, Result};

use crate::server::Contender;
use crate::table::{Table, verdict};

/// The same labels in the same order, whichever contender they describe.
pub type Figures = Result<Vec<Figure>>;

pub struct Scenario {
    pub name: String,
    is_for_peers: bool,
    run: Box<dyn Fn(&Contender) -> Figures>,
}

impl Scenario {
    pub fn new(name: &str, run: impl Fn(&Contender) -> Figures + 'static) -> Self {
        Self { name: name.to_owned(), is_for_peers: true, run: Box::new(run) }
    }

    /// For what the peers cannot do.
    pub fn own(name: &str, run: impl Fn(&Contender) -> Figures + 'static) -> Self {
        Self { is_for_peers: false, ..Self::new(name, run) }
    }
}

/// One measurement. Less is better.
pub struct Figure {
    label: &'static str,
    value: f64,
    target: Option<Target>,
}

#[derive(Clone, Copy)]
enum Target {
    Fixed(f64),
    /// It holds for the peers' figures too.
    ForAll(f64),
    /// A multiple of the best peer's figure.
    BestPeer(f64),
}

impl Figure {
    pub fn new(label: &'static str, value: f64) -> Self {
        Self { label, value, target: None }
    }

    pub fn refused_writes(count: u64) -> Self {
        Self::new("writes refused", count as f64).at_most(0.0)
    }

    pub fn at_most(self, target: f64) -> Self {
        Self { target: Some(Target::Fixed(target)), ..self }
    }

    pub fn at_most_for_all(self, target: f64) -> Self {
        Self { target: Some(Target::ForAll(target)), ..self }
    }

    pub fn at_most_the_peers(self) -> Self {
        self.at_most_times_the_peers(1.0)
    }

    pub fn at_most_times_the_peers(self, factor: f64) -> Self {
        Self { target: Some(Target::BestPeer(factor)), ..self }
    }
}

/// Prints the table, and returns how many scenarios failed.
pub fn compare(scenarios: &[Scenario], contenders: &[Contender]) -> Result<usize> {
    let name_widths = scenarios.iter().map(|scenario| scenario.name.len());
    let Some(name_width) = name_widths.max() else { return Ok(0) };
    let mut columns = vec![("case", name_width), ("figure", 44)];
    columns.extend(contenders.iter().map(|contender| (contender.name, 7)));
    columns.extend([("at most", 0), ("verdict", 0)]);
    let table = Table::begin("One run on each server. Less is better.", &columns)?;

    let mut failures = 0;
    for Scenario { name, is_for_peers, run } in scenarios {
        let able = contenders.iter().filter(|contender| *is_for_peers || !contender.is_peer);
        let results = able.map(|contender| run(contender).context(contender.name));
        match results.collect::<Result<Vec<_>>>() {
            Ok(results) => (0..results[0].len())
                .try_for_each(|index| table.row(row(name, &results, contenders.len(), index)))?,
            Err(error) => {
                table.failure(name, &error)?;
                failures += 1;
            }
        }
    }
    Ok(failures)
}

/// `results` holds slotcache's figures, then the peers'.
fn row(name: &str, results: &[Vec<Figure>], contenders: usize, index: usize) -> Vec<String> {
    let number = |value: f64| ((value * 100.0).round() / 100.0).to_string();
    let Figure { label, value, target } = results[0][index];
    let value = match target {
        Some(Target::ForAll(_)) => results.iter().map(|it| it[index].value).fold(value, f64::max),
        _ => value,
    };
    let target = target.and_then(|target| match target {
        Target::Fixed(most) | Target::ForAll(most) => Some(most),
        Target::BestPeer(factor) => {
            results[1..].iter().map(|peer| peer[index].value * factor).reduce(f64::min)
        }
    });
    let mut cells = vec![name.to_owned(), label.to_owned()];
    cells.extend(results.iter().map(|figures| number(figures[index].value)));
    cells.resize(2 + contenders, String::new());
    cells.push(target.map(number).unwrap_or_default());
    cells.push(target.map_or("", |target| verdict(value <= target)).to_owned());
    cells
}
