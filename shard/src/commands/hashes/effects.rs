//! The effects of the commands on fields, in forms that Redis 7.4 and Valkey 9 know too.

use super::options::Names;
use crate::keyspace::digits;
use crate::{Deadline, Keyspace};

/// The fields whose deadline a command changed. None is kept while the journal is off.
pub struct Retimed<'a>(Option<Vec<&'a [u8]>>);

impl<'a> Retimed<'a> {
    #[inline]
    pub fn new(keys: &Keyspace) -> Self {
        Self(keys.is_recording().then(Vec::new))
    }

    #[inline]
    pub fn note(&mut self, name: &'a [u8]) {
        if let Some(names) = &mut self.0 {
            names.push(name);
        }
    }

    #[inline]
    pub fn record(self, keys: &mut Keyspace, key: &[u8], deadline: Deadline) {
        if let Some(names) = self.0 {
            record_deadline(keys, key, names.into_iter(), deadline);
        }
    }
}

/// Records that fields were given a deadline, or deleted by one that has come.
pub fn record_deadline<'a>(
    keys: &mut Keyspace,
    key: &[u8],
    names: impl Names<'a>,
    deadline: Deadline,
) {
    let count = digits(names.len());
    let names = names.map(|name| -> &[u8] { name });
    match deadline {
        Deadline::Keep => {}
        Deadline::Clear => keys.record_list(&[b"HPERSIST", key, b"FIELDS", &count], names),
        Deadline::At(at) if at <= keys.horizon() => keys.record_list(&[b"HDEL", key], names),
        Deadline::At(at) => {
            keys.record_list(&[b"HPEXPIREAT", key, &digits(at), b"FIELDS", &count], names);
        }
    }
}

/// Follows an `HSET`, which clears a deadline. This one may be the present moment.
pub fn record_kept_deadline(keys: &mut Keyspace, key: &[u8], name: &[u8], deadline: u64) {
    if keys.is_recording() {
        keys.record(&[b"HPEXPIREAT", key, &digits(deadline), b"FIELDS", b"1", name]);
    }
}
