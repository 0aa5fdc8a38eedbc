//! The settings that concern the process: its CPUs, its OOM score and the system's log.

use std::collections::BTreeSet;

use nix::sched::CpuSet;
use strum::{Display, VariantArray};

use super::kinds::{Kind, Syntax, display};
use super::values::words;

/// CPUs as `taskset` takes them, such as `0,2,8-15:2`.
pub struct CpuList;

impl Syntax for CpuList {
    fn describe(&self) -> String {
        "CPUs, as in 0,2,8-15:2".into()
    }
}

impl Kind<BTreeSet<usize>> for CpuList {
    fn read(&self, text: &[u8], cpus: &mut BTreeSet<usize>) -> Result<(), String> {
        cpus.clear();
        for range in String::from_utf8_lossy(text).split_terminator(',') {
            cpus.extend(cpu_range(range).ok_or("argument must be CPUs, as in 0,2,8-15:2")?);
        }
        Ok(())
    }

    fn show(&self, cpus: &BTreeSet<usize>) -> Vec<u8> {
        display(Vec::from_iter(cpus.iter().map(usize::to_string)).join(","))
    }
}

fn cpu_range(text: &str) -> Option<impl Iterator<Item = usize>> {
    let (range, step) = text.split_once(':').unwrap_or((text, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let (first, last, step) = (first.parse().ok()?, last.parse().ok()?, step.parse().ok()?);
    (first <= last && last < CpuSet::count() && step > 0).then(|| (first..=last).step_by(step))
}

/// `oom-score-adj`.
#[derive(Clone, Copy, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum OomAdjustment {
    No,
    /// Means `Relative`.
    Yes,
    Relative,
    Absolute,
}

/// For a master, for a replica, and for the child processes that only Redis has.
pub struct OomScores;

impl Syntax for OomScores {
    fn describe(&self) -> String {
        "three numbers from -2000 to 2000".into()
    }

    fn is_list(&self) -> bool {
        true
    }
}

impl Kind<[i64; 3]> for OomScores {
    fn read(&self, text: &[u8], scores: &mut [i64; 3]) -> Result<(), String> {
        let score = |word| proto::parse_i64(word).filter(|score| (-2000..=2000).contains(score));
        let given: Vec<_> = (words(text).map(score).collect::<Option<_>>())
            .ok_or("Invalid oom-score-adj-values, elements must be between -2000 and 2000.")?;
        *scores = given.try_into().map_err(|_| "wrong number of arguments")?;
        Ok(())
    }

    fn show(&self, [master, replica, child]: &[i64; 3]) -> Vec<u8> {
        display(format_args!("{master} {replica} {child}"))
    }
}

/// `syslog-facility`, with its code in the protocol.
#[derive(Clone, Copy, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Facility {
    User = 1,
    Local0 = 16,
    Local1,
    Local2,
    Local3,
    Local4,
    Local5,
    Local6,
    Local7,
}
