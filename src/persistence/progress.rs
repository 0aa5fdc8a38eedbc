//! How far a load has got, for `INFO`, the log and systemd.

use std::time::{Duration, Instant};

use log::info;

use crate::systemd;
use crate::units::{human_bytes, percent};

const REPORT_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Progress {
    pub started: Instant,
    pub total_bytes: u64,
    pub loaded_bytes: u64,
    reported: Option<Instant>,
}

impl Progress {
    pub(super) fn new(total_bytes: u64) -> Self {
        Self { started: Instant::now(), total_bytes, loaded_bytes: 0, reported: None }
    }

    pub fn share(&self) -> f64 {
        self.loaded_bytes as f64 / self.total_bytes.max(1) as f64
    }

    pub(super) fn advance(&mut self, bytes: usize) {
        self.loaded_bytes += bytes as u64;
        if self.reported.is_none_or(|at| at.elapsed() >= REPORT_PERIOD) {
            self.reported = Some(Instant::now());
            let (share, total) = (percent(self.share()), human_bytes(self.total_bytes));
            let report = format!("loading: {share} of {total}");
            info!("{report}");
            systemd::report_progress(&report);
        }
    }
}
