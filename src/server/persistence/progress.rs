//! How far a load has got, for `INFO`, the log and systemd.

use std::time::{Duration, Instant};

use log::info;

use crate::base::{human_bytes, percent, systemd};

const REPORT_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Progress {
    pub started: Instant,
    pub total_bytes: u64,
    pub loaded_bytes: u64,
    reported: Option<Instant>,
}

impl Progress {
    pub fn new(total_bytes: u64) -> Self {
        Self { started: Instant::now(), total_bytes, loaded_bytes: 0, reported: None }
    }

    /// The share that has been loaded, or zero if the total is not known.
    pub fn share(&self) -> f64 {
        if self.total_bytes == 0 { 0.0 } else { self.loaded_bytes as f64 / self.total_bytes as f64 }
    }

    pub fn advance(&mut self, bytes: usize) {
        self.loaded_bytes += bytes as u64;
        if self.reported.is_none_or(|at| at.elapsed() >= REPORT_PERIOD) {
            self.reported = Some(Instant::now());
            let report = match self.total_bytes {
                0 => format!("loading: {} so far", human_bytes(self.loaded_bytes)),
                total => format!("loading: {} of {}", percent(self.share()), human_bytes(total)),
            };
            info!("{report}");
            systemd::report_progress(&report);
        }
    }
}
