//! What the ratios of many cases come to.

use std::collections::BTreeMap;

use anyhow::Result;

use super::cases::Case;
use crate::table::{Table, verdict};

const DEPTH: usize = 16;
const MEAN_TARGET: f64 = 1.5;
const WORST_SHOWN: usize = 15;

/// Prints the means and the worst ratios of the wide group.
pub fn print(mut ratios: Vec<(&Case, f64)>) -> Result<()> {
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
        let mean =
            (ratios.iter().map(|(ratio, _)| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        table.row([
            interface.unwrap_or("all").to_owned(),
            depth.to_string(),
            ratios.len().to_string(),
            format!("{mean:.2}"),
            ratios.iter().filter(|(ratio, target)| ratio < target).count().to_string(),
            interface.map_or(verdict(mean >= MEAN_TARGET), |_| "").to_owned(),
        ])?;
    }

    ratios.sort_by(|a, b| a.1.total_cmp(&b.1));
    let table = Table::begin("Its worst ratios.", &[("case", name_width), ("ratio", 0)])?;
    let mut worst = ratios.iter().take(WORST_SHOWN);
    worst.try_for_each(|(case, ratio)| table.row([case.name.clone(), format!("{ratio:.2}")]))
}
