//! Finding the answers that hang on a guess. A confident wrong answer is worse than none.

use anyhow::Result;
use strum::IntoStaticStr;

use crate::offline::{Replayer, Trial};
use crate::report::Outcome;
use crate::traffic::Reading;

/// A hit ratio is given as one number only if no guess can move it further than this.
const TOLERANCE: f64 = 0.02;
/// Guesses about fewer of the keys than this are not tested.
const NOTABLE_KEY_SHARE: f64 = 0.01;
/// With more of its requests far out of turn, a trace is probably several that were joined.
const MAX_LATE_SHARE: f64 = 0.05;
/// A sample that leaves a full shard fewer keys says little about the whole.
const MIN_SAMPLED_KEYS_PER_SHARD: u64 = 250;

/// What an answer hangs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Doubt {
    /// Nothing shows any size, so the answer holds for the default and for no other.
    DefaultSize,
    GuessedSizes,
    ColdStart,
    Order,
    SmallSample,
}

impl Doubt {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::DefaultSize => {
                "the size of the values, which nothing shows: give --snapshot or --value-size"
            }
            Self::GuessedSizes => {
                "the sizes that were guessed: give --snapshot, or --value-size if you know them"
            }
            Self::ColdStart => {
                "how warm the cache starts. It had room for keys from before the capture, whose first \
                 reads count as misses: give a longer capture and --warmup, or --snapshot if you gave none"
            }
            Self::Order => {
                "the order of the requests, many of which go far back in time: give each node's trace \
                 as a file of its own, and they are merged by time"
            }
            Self::SmallSample => "the luck of a small sample: raise --sample",
        }
    }
}

/// The same trials with every guessed size at its largest, and then at its smallest.
pub fn leaning(trials: &[Trial]) -> Vec<Trial> {
    let with = |lean| trials.iter().map(move |trial| Trial { lean, ..trial.clone() });
    with(1).chain(with(-1)).collect()
}

/// The trials' outcomes, with their doubts. A pipe is read once, before it is known whether any size
/// is guessed, so unless `has_sizes` the [`leaning`] trials run in that same pass.
pub fn run(replayer: &Replayer, trials: &[Trial], has_sizes: bool) -> Result<Vec<Outcome>> {
    let is_hedged = !has_sizes && !replayer.traffic.is_repeatable();
    let hedges = if is_hedged { leaning(trials) } else { Vec::new() };
    let mut outcomes = replayer.run(&[trials, &hedges].concat())?;
    let leaned = outcomes.split_off(trials.len());
    assess(replayer, trials, &mut outcomes, Some(leaned).filter(|_| is_hedged))?;
    Ok(outcomes)
}

/// Gives `outcomes` their doubts. It runs the [`leaning`] trials if they are needed and not `leaned`.
pub fn assess(
    replayer: &Replayer,
    trials: &[Trial],
    outcomes: &mut [Outcome],
    leaned: Option<Vec<Outcome>>,
) -> Result<()> {
    let reading = replayer.traffic.reading();
    let is_notable = |keys: u64| keys as f64 > NOTABLE_KEY_SHARE * reading.guesses.keys as f64;
    let leaned = match leaned {
        _ if !is_notable(reading.guesses.spread_keys) => Vec::new(),
        Some(leaned) => leaned,
        None => replayer.run(&leaning(trials))?,
    };
    let sample = replayer.traffic.sample;
    for (index, outcome) in outcomes.iter_mut().enumerate() {
        let ratio = outcome.hit_ratio();
        let others = leaned.iter().skip(index).step_by(trials.len()).map(Outcome::hit_ratio);
        let (low, high) =
            others.fold((ratio, ratio), |(low, high), it| (low.min(it), high.max(it)));
        let (by_size, by_start) =
            ((ratio - low).max(high - ratio), outcome.reads.share(outcome.reads.cold_misses));
        let range = (low, (high + by_start).min(1.0));
        let is_wide = (ratio - range.0).max(range.1 - ratio) > TOLERANCE;
        let sampled_keys = sample.part_of(outcome.keys()) / outcome.shards.len() as u64;
        let doubts = [
            (
                Doubt::DefaultSize,
                is_notable(reading.guesses.default_keys) && (leaned.is_empty() || outcome.is_found),
            ),
            (Doubt::GuessedSizes, is_wide && by_size >= TOLERANCE / 2.0),
            (Doubt::ColdStart, is_wide && by_start >= TOLERANCE / 2.0),
            (Doubt::Order, is_disordered(&reading)),
            (Doubt::SmallSample, sample.share() < 1.0 && sampled_keys < MIN_SAMPLED_KEYS_PER_SHARD),
        ];
        outcome.doubts = doubts.into_iter().filter(|it| it.1).map(|it| it.0).collect();
        outcome.range = is_wide.then_some(range);
    }
    Ok(())
}

fn is_disordered(reading: &Reading) -> bool {
    reading.totals.very_late as f64 > MAX_LATE_SHARE * reading.totals.requests as f64
}
