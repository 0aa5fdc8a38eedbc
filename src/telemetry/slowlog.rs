//! The most recent commands that took longer than `slowlog-log-slower-than`.

use std::collections::VecDeque;
use std::time::Duration;

use proto::Args;

use crate::base::clock;
use crate::catalog::CommandInfo;
use crate::clients::Client;
use crate::config::Config;

#[derive(Clone)]
pub struct SlowCall {
    pub id: u64,
    pub unix_seconds: u64,
    pub elapsed: Duration,
    pub args: Vec<Vec<u8>>,
    pub client_address: String,
    pub client_name: String,
}

#[derive(Default)]
pub struct Slowlog {
    /// The newest first.
    pub calls: VecDeque<SlowCall>,
    next_id: u64,
    pub totals: SlowTotals,
}

/// Of every call that was logged, whether or not it is still there.
#[derive(Clone, Copy, Default)]
pub struct SlowTotals {
    pub count: u64,
    pub time: Duration,
    pub longest: Duration,
}

impl SlowCall {
    pub fn new(
        command: &CommandInfo,
        args: Args,
        client: Option<&Client>,
        elapsed: Duration,
        config: &Config,
    ) -> Self {
        let (max_args, max_bytes) = (config.slowlog_max_args, config.slowlog_max_arg_bytes);
        let kept = if args.len() > max_args { max_args - 1 } else { args.len() };
        let shortened = command.redacted(args).take(kept).map(|arg| {
            match arg.split_at_checked(max_bytes).filter(|(_, rest)| !rest.is_empty()) {
                Some((start, rest)) => [start, &more(rest.len(), "bytes")].concat(),
                None => arg.to_vec(),
            }
        });
        let left_out = (kept < args.len()).then(|| more(args.len() - kept, "arguments"));
        Self {
            id: 0,
            unix_seconds: clock::since_epoch().as_secs(),
            elapsed,
            args: shortened.chain(left_out).collect(),
            client_address: client.map(|of| of.endpoints.peer.to_string()).unwrap_or_default(),
            client_name: client.map(|of| of.activity().name.clone()).unwrap_or_default(),
        }
    }
}

impl Slowlog {
    pub fn add(&mut self, call: SlowCall, max_len: usize) {
        self.totals.count += 1;
        self.totals.time += call.elapsed;
        self.totals.longest = self.totals.longest.max(call.elapsed);
        self.calls.push_front(SlowCall { id: self.next_id, ..call });
        self.next_id += 1;
        self.calls.truncate(max_len);
    }
}

fn more(count: usize, unit: &str) -> Vec<u8> {
    format!("... ({count} more {unit})").into_bytes()
}
