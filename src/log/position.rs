//! Where in its master's stream a replica's snapshot was taken.

use shard::rdb::Writer;

/// Offsets are shown as signed numbers, and a stream must have room to grow.
pub const MAX_OFFSET: i64 = i64::MAX / 2;

#[derive(Clone, Default)]
pub struct Position {
    /// Empty if the snapshot does not say.
    pub id: String,
    pub offset: u64,
    /// The database that the stream has selected there.
    pub db: usize,
}

impl Position {
    pub fn write(&self, out: &mut Writer) {
        out.aux("repl-stream-db", self.db);
        out.aux("repl-id", &self.id);
        out.aux("repl-offset", self.offset);
    }

    /// Takes note of a snapshot's field, if it is one of these.
    pub fn read(&mut self, name: &[u8], value: &[u8]) {
        match (name, proto::parse_i64(value)) {
            (b"repl-stream-db", Some(db @ 0..)) => self.db = db as usize,
            (b"repl-offset", Some(offset @ 0..=MAX_OFFSET)) => self.offset = offset.cast_unsigned(),
            (b"repl-id", _) => self.id = parse_id(value).unwrap_or_default(),
            _ => {}
        }
    }
}

pub fn parse_id(text: &[u8]) -> Option<String> {
    let is_id = text.len() == 40 && text.iter().all(u8::is_ascii_alphanumeric);
    is_id.then(|| String::from_utf8_lossy(text).into_owned())
}
