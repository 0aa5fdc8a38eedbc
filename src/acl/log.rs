//! `ACL LOG`: the latest denials, with repeats counted together.

use std::collections::VecDeque;

use proto::Reply;

use crate::base::{Locked, clock};

const MERGED_WITHIN_MS: u64 = 60_000;
const MERGED_AMONG_LATEST: usize = 10;
const REASONS: [&str; 6] = ["auth", "command", "key", "channel", "tls-cert", "database"];

#[derive(PartialEq)]
pub struct Refusal {
    /// One of [`REASONS`].
    pub reason: &'static str,
    pub context: &'static str,
    pub object: String,
    pub user: String,
}

struct Record {
    refusal: Refusal,
    id: u64,
    count: u64,
    client: String,
    first_ms: u64,
    last_ms: u64,
}

#[derive(Default)]
struct State {
    /// The latest first.
    records: VecDeque<Record>,
    next_id: u64,
    totals: [u64; REASONS.len()],
}

#[derive(Default)]
pub struct Log(Locked<State>);

impl Log {
    pub fn add(&self, refusal: Refusal, client: String, max_len: usize) {
        let (now, state) = (clock::unix_ms(), &mut *self.0.lock());
        state
            .totals
            .iter_mut()
            .zip(REASONS)
            .for_each(|(total, reason)| *total += u64::from(reason == refusal.reason));
        let mut latest = state.records.iter().take(MERGED_AMONG_LATEST);
        let repeat = latest
            .position(|old| old.refusal == refusal && now.abs_diff(old.last_ms) < MERGED_WITHIN_MS);
        let record = match repeat.and_then(|at| state.records.remove(at)) {
            Some(old) => Record { count: old.count + 1, client, last_ms: now, ..old },
            None => {
                state.next_id += 1;
                Record {
                    refusal,
                    id: state.next_id - 1,
                    count: 1,
                    client,
                    first_ms: now,
                    last_ms: now,
                }
            }
        };
        state.records.push_front(record);
        state.records.truncate(max_len);
    }

    pub fn clear(&self) {
        self.0.lock().records.clear();
    }

    /// All denials so far, by their names in `INFO`.
    pub fn totals(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let names = [
            "acl_access_denied_auth",
            "acl_access_denied_cmd",
            "acl_access_denied_key",
            "acl_access_denied_channel",
            "acl_access_denied_tls_cert",
            "acl_access_denied_db",
        ];
        names.into_iter().zip(self.0.lock().totals)
    }

    pub fn reply(&self, count: usize, out: &mut Reply) {
        let (now, state) = (clock::unix_ms(), self.0.lock());
        out.array(count.min(state.records.len()));
        for Record { refusal, id, count, client, first_ms, last_ms } in
            state.records.iter().take(count)
        {
            out.map(10);
            out.field("count").integer(*count);
            out.field("reason").bulk(refusal.reason);
            out.field("context").bulk(refusal.context);
            out.field("object").bulk(&refusal.object);
            out.field("username").bulk(&refusal.user);
            out.field("age-seconds").double(now.saturating_sub(*last_ms) as f64 / 1000.0);
            out.field("client-info").bulk(client.trim_end());
            out.field("entry-id").integer(*id);
            out.field("timestamp-created").integer(*first_ms);
            out.field("timestamp-last-updated").integer(*last_ms);
        }
    }
}
