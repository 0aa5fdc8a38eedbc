//! What a pass through the traffic read and what it had to guess, in figures and in words.

use super::merge::Totals;
use super::{Assumptions, DEFAULT_VALUE_BYTES};
use crate::report::{duration, percent};

/// How the time of the snapshots lies to that of the traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// The capture goes on from the snapshot, once its start is dropped.
    InStep {
        skipped_ms: u64,
    },
    /// The snapshot is from this many milliseconds before the capture began.
    Earlier(u64),
    Later(u64),
    /// The trace is no capture, so the times do not compare.
    Unrelated,
}

/// Counts of the keys in the sample, and of their reads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guesses {
    pub keys: u64,
    pub reads: u64,
    /// Those whose size was guessed.
    pub guessed_keys: u64,
    pub guessed_reads: u64,
    /// The guessed keys for which no size at all had been shown.
    pub default_keys: u64,
    /// The guessed keys that may well be larger or smaller.
    pub spread_keys: u64,
    /// Values that were changed before anything showed them whole.
    pub partial_keys: u64,
    /// Of keys that neither the snapshot nor any write has had.
    pub unheard_of_reads: u64,
    pub has_forgotten_keys: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub totals: Totals,
    pub guesses: Guesses,
    /// Present if there are snapshots.
    pub alignment: Option<Alignment>,
    pub loaded_keys: u64,
    /// Those of the sources.
    pub notes: Vec<String>,
}

impl Guesses {
    /// The share of the keys that have a guessed size.
    pub fn share(&self) -> f64 {
        self.guessed_keys as f64 / self.keys.max(1) as f64
    }
}

impl Reading {
    /// What the user should know, a sentence at a time.
    pub fn remarks(&self, assumptions: &Assumptions) -> Vec<String> {
        let Totals { requests, span_ms, has_times, late, .. } = self.totals;
        let span = duration(span_ms);
        let mut remarks = vec![match has_times {
            true => format!("read {requests} requests, which span {span}"),
            false => format!(
                "read {requests} requests, which at {} a second span {span}",
                assumptions.rate
            ),
        }];
        remarks.extend(self.notes.iter().cloned());
        if late > 0 {
            remarks.push(format!("requests that go back in time, replayed in file order: {late}"));
        }
        remarks.extend(self.alignment.map(|alignment| self.on_snapshot(alignment)));
        remarks.extend(self.on_guesses());
        remarks
    }

    fn on_snapshot(&self, alignment: Alignment) -> String {
        let advice = "take it just after the capture has begun";
        let timing = match alignment {
            Alignment::InStep { skipped_ms: 0 } | Alignment::Unrelated => String::new(),
            Alignment::InStep { skipped_ms } => {
                format!(", and left out the {} of the capture before it", duration(skipped_ms))
            }
            Alignment::Earlier(ms) => format!(
                ", which is from {} before the capture and lacks what was written meanwhile; {advice}",
                duration(ms)
            ),
            Alignment::Later(ms) => format!(
                ", which is from {} after the capture began and has what that wrote, so hit ratios \
                 may be too high; {advice}",
                duration(ms)
            ),
        };
        format!("started from the {} keys of the snapshot{timing}", self.loaded_keys)
    }

    fn on_guesses(&self) -> impl Iterator<Item = String> {
        let guesses = self.guesses;
        let of_reads = |count: u64| percent(count as f64 / guesses.reads.max(1) as f64, 1);
        let basis = match guesses.default_keys == guesses.guessed_keys {
            true => format!(
                "as {DEFAULT_VALUE_BYTES} bytes, since none is shown; give --snapshot or --value-size"
            ),
            false => "from those shown for keys with like names".into(),
        };
        let remarks = [
            (
                guesses.guessed_keys > 0,
                format!(
                    "sizes were guessed for {} of the keys and {} of the reads, {basis}",
                    percent(guesses.share(), 1),
                    of_reads(guesses.guessed_reads)
                ),
            ),
            (
                guesses.partial_keys > 0,
                format!(
                    "keys that count only what the trace added to them, for want of a snapshot: {}",
                    guesses.partial_keys
                ),
            ),
            (
                guesses.unheard_of_reads > 0,
                format!(
                    "{} of the reads miss because their key was never there",
                    of_reads(guesses.unheard_of_reads)
                ),
            ),
            (
                guesses.has_forgotten_keys,
                "there were too many keys to remember, so some that came back were taken for new; \
                 --sample avoids that"
                    .into(),
            ),
        ];
        remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark)
    }
}
