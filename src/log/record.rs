//! Effects as a stream of requests, with the `MULTI`, `EXEC` and `SELECT` that they need.

use proto::write_request;
use shard::{Atomicity, Effect};

#[derive(Default)]
pub struct Record {
    bytes: Vec<u8>,
    /// Where the first effect is, and its database. What precedes it in the log is not yet known.
    first: Option<(usize, usize)>,
    last_db: usize,
}

impl Record {
    /// `effects` are in their order.
    pub fn of(effects: &[Effect]) -> Self {
        let bytes = effects.iter().map(|effect| effect.request.len()).sum();
        let mut record = Self { bytes: Vec::with_capacity(bytes), ..Self::default() };
        for of_command in effects.chunk_by(|a, b| a.order == b.order) {
            let is_bound = |effect: &Effect| effect.atomicity != Atomicity::Loose;
            let bounds =
                of_command.iter().position(is_bound).zip(of_command.iter().rposition(is_bound));
            let bounds = bounds.filter(|(first, last)| first < last);
            for (index, effect) in of_command.iter().enumerate() {
                if bounds.is_some_and(|(first, _)| index == first) {
                    write_request(&mut record.bytes, ["MULTI"]);
                }
                record.push(effect);
                if bounds.is_some_and(|(_, last)| index == last) {
                    write_request(&mut record.bytes, ["EXEC"]);
                }
            }
        }
        record
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    /// Continues a stream in which `selected` is the database.
    pub fn write(&self, selected: &mut Option<usize>, mut out: impl FnMut(&[u8])) {
        let Some((at, db)) = self.first else { return };
        if selected.replace(self.last_db) == Some(db) {
            return out(&self.bytes);
        }
        let mut start = self.bytes[..at].to_vec();
        select(&mut start, db);
        out(&start);
        out(&self.bytes[at..]);
    }

    fn push(&mut self, effect: &Effect) {
        match self.first {
            None => self.first = Some((self.bytes.len(), effect.db)),
            Some(_) if effect.db != self.last_db => select(&mut self.bytes, effect.db),
            Some(_) => {}
        }
        self.last_db = effect.db;
        self.bytes.extend_from_slice(effect.request);
    }
}

fn select(out: &mut Vec<u8>, db: usize) {
    write_request(out, ["SELECT", &db.to_string()]);
}
