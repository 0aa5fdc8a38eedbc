//! What cannot be imported. Each is named once, on standard output.

use std::io::{self, IsTerminal, Write};

use ahash::AHashSet;
use anyhow::{Result, bail};

use super::ledger::Fingerprint;
use super::progress::Progress;

/// A terminal is spared more than this many.
const SHOWN: usize = 20;

/// What may be left out.
#[derive(Clone, Copy)]
pub struct Skips {
    pub clashes: bool,
    pub unsupported: bool,
}

#[derive(Clone, Copy)]
pub enum Finding {
    Clash,
    Unsupported,
}

pub struct Findings {
    pub skips: Skips,
    progress: Progress,
    clashes: AHashSet<Fingerprint>,
    unsupported: AHashSet<Fingerprint>,
    /// Writes that the server refused for what a key held there.
    pub refused: usize,
}

impl Findings {
    pub fn new(skips: Skips, progress: Progress) -> Self {
        let (clashes, unsupported) = Default::default();
        Self { skips, progress, clashes, unsupported, refused: 0 }
    }

    pub fn add(&mut self, finding: Finding, of: Fingerprint, text: impl FnOnce() -> String) {
        let (known, label) = match finding {
            Finding::Clash => (&mut self.clashes, "clash"),
            Finding::Unsupported => (&mut self.unsupported, "unsupported"),
        };
        if known.insert(of) {
            let count = known.len();
            self.name(label, count, text);
        }
    }

    pub fn add_refusal(&mut self, text: impl FnOnce() -> String) {
        self.refused += 1;
        self.name("refused", self.refused, text);
    }

    /// Fails if there is something that may not be left out.
    pub fn check(&self) -> Result<()> {
        let kinds = [
            (
                self.clashes.len(),
                self.skips.clashes,
                "clashing",
                "--skip-clashes keeps the first copy",
            ),
            (
                self.unsupported.len(),
                self.skips.unsupported,
                "unsupported",
                "--skip-unsupported leaves them out",
            ),
        ];
        let faults = kinds.into_iter().filter(|&(count, is_skipped, ..)| count > 0 && !is_skipped);
        let faults =
            faults.map(|(count, _, kind, remedy)| format!("{} ({remedy})", keys(count, kind)));
        match Vec::from_iter(faults).join(" and ") {
            none if none.is_empty() => Ok(()),
            faults => bail!("found {faults}"),
        }
    }

    /// Such as `, without 2 clashing keys`.
    pub fn describe_skipped(&self) -> String {
        let kinds = [(self.clashes.len(), "clashing"), (self.unsupported.len(), "unsupported")];
        let skipped = kinds.into_iter().filter(|&(count, _)| count > 0);
        match Vec::from_iter(skipped.map(|(count, kind)| keys(count, kind))).join(" and ") {
            none if none.is_empty() => none,
            skipped => format!(", without {skipped}"),
        }
    }

    fn name(&self, label: &str, count: usize, text: impl FnOnce() -> String) {
        let mut out = io::stdout();
        let text = match count {
            _ if count <= SHOWN || !out.is_terminal() => text(),
            _ if count == SHOWN + 1 => "and more; send the output to a file to get them all".into(),
            _ => return,
        };
        self.progress.make_way(|| _ = writeln!(out, "{label}: {text}"));
    }
}

fn keys(count: usize, kind: &str) -> String {
    format!("{count} {kind} key{}", if count == 1 { "" } else { "s" })
}
