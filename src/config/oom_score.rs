//! `oom-score-adj`: how readily the kernel kills this process when memory runs out.

use std::{fs, io};

use log::warn;

use super::process::OomAdjustment;
use super::table::Config;
use crate::base::Locked;

const FILE: &str = "/proc/self/oom_score_adj";

/// The score from before the first adjustment, for as long as there is one.
static ORIGINAL: Locked<Option<i64>> = Locked::new(None);

/// For where there is nobody to refuse. Only a privileged process may lower its score.
pub fn follow_or_warn(config: &Config) {
    if let Err(error) = follow(config) {
        warn!("cannot apply oom-score-adj: {error}");
    }
}

/// Sets the score for the server's role, or puts the original back.
pub fn follow(config: &Config) -> io::Result<()> {
    let mut saved = ORIGINAL.lock();
    let original = match *saved {
        Some(score) => score,
        None if config.oom_adjustment == OomAdjustment::No => return Ok(()),
        None => fs::read_to_string(FILE)?.trim().parse().map_err(io::Error::other)?,
    };
    let [as_master, as_replica, _] = config.oom_scores;
    let given = if config.master.is_some() { as_replica } else { as_master };
    let score = match config.oom_adjustment {
        OomAdjustment::No => original,
        OomAdjustment::Yes | OomAdjustment::Relative => original + given,
        OomAdjustment::Absolute => given,
    };
    fs::write(FILE, score.clamp(-1000, 1000).to_string())?;
    *saved = (config.oom_adjustment != OomAdjustment::No).then_some(original);
    Ok(())
}
