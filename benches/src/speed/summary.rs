//! What the ratios of many cases come to.

use std::collections::BTreeMap;

use anyhow::Result;

use super::cases::Case;
use crate::table::{Table, verdict};

const DEPTH: usize = 16;
const WORST_SHOWN: usize = 15;

pub fn print(ratios: Vec<(&Case, f64)>) -> Result<()> {
    print_headline(&ratios)?;
    print_wide(ratios)
}

fn print_headline(ratios: &[(&Case, f64)]) -> Result<()> {
    let counted = ratios.iter().filter_map(|&(case, ratio)| Some((case.mean_target?, case, ratio)));
    let counted: Vec<_> = counted.collect();
    if counted.is_empty() {
        return Ok(());
    }
    let columns = [("from case", 28), ("cases", 0), ("mean", 0), ("target", 0), ("verdict", 0)];
    let table = Table::begin("The headline: geometric means of the ratios.", &columns)?;
    counted.chunk_by(|a, b| a.0 == b.0).try_for_each(|group| {
        let ((target, first, _), mean) = (group[0], geometric_mean(group.iter().map(|of| of.2)));
        let figures = [group.len().to_string(), format!("{mean:.2}"), format!("{target:.2}")];
        table.row(
            [first.name.clone()].into_iter().chain(figures).chain([verdict(mean >= target).into()]),
        )
    })
}

fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

fn wide_target(interface: Option<&str>) -> Option<f64> {
    match interface {
        None => Some(2.2),
        Some("multi" | "script") => Some(1.8),
        Some(_) => None,
    }
}

/// Prints the means and the worst ratios of the wide group.
fn print_wide(mut ratios: Vec<(&Case, f64)>) -> Result<()> {
    ratios.retain(|(case, _)| case.interface.is_some());
    let Some(name_width) = ratios.iter().map(|(case, _)| case.name.len()).max() else {
        return Ok(());
    };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (case, ratio) in &ratios {
        groups.entry((case.depth, case.interface)).or_default().push((*ratio, case.target));
        if case.depth == DEPTH {
            groups.entry((DEPTH, None)).or_default().push((*ratio, case.target));
        }
    }
    let columns = [
        ("interface", 0),
        ("pipeline", 0),
        ("cases", 0),
        ("mean", 0),
        ("missed", 0),
        ("verdict", 0),
    ];
    let table = Table::begin("The wide group: geometric means of the ratios.", &columns)?;
    for ((depth, interface), ratios) in groups {
        let mean = geometric_mean(ratios.iter().map(|&(ratio, _)| ratio));
        table.row([
            interface.unwrap_or("all").to_owned(),
            depth.to_string(),
            ratios.len().to_string(),
            format!("{mean:.2}"),
            ratios.iter().filter(|(ratio, target)| ratio < target).count().to_string(),
            wide_target(interface).map_or("", |target| verdict(mean >= target)).to_owned(),
        ])?;
    }

    ratios.sort_by(|a, b| a.1.total_cmp(&b.1));
    let table = Table::begin("Its worst ratios.", &[("case", name_width), ("ratio", 0)])?;
    let mut worst = ratios.iter().take(WORST_SHOWN);
    worst.try_for_each(|(case, ratio)| table.row([case.name.clone(), format!("{ratio:.2}")]))
}
