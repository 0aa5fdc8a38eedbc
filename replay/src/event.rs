//! What a trace says, before anything is assumed.

use anyhow::Result;

use crate::{Chunk, Op, Payload};

/// What one line says about one key.
#[derive(Clone, Debug)]
pub struct Event {
    pub op: Op,
    pub db: u16,
    /// On the trace's own clock.
    pub time_ms: Option<u64>,
    pub value_bytes: Option<u32>,
    /// Zero is no TTL.
    pub ttl_ms: Option<u64>,
    pub payload: Payload,
    /// How many times in a row it happened.
    pub count: u32,
    /// It comes from a record of all that a server was sent, which has the application's own
    /// writes after its misses.
    pub is_captured: bool,
    /// It is a change, and its client's last command changed the same key.
    pub continues: bool,
}

impl Event {
    /// A read, of which only the key is known.
    pub const FETCH: Self = Self {
        op: Op::Fetch,
        db: 0,
        time_ms: None,
        value_bytes: None,
        ttl_ms: None,
        payload: Payload::None,
        count: 1,
        is_captured: false,
        continues: false,
    };
}

/// One pass over a trace: chunks, none of them empty.
pub type Stream<'a> = Box<dyn Iterator<Item = Result<Chunk<Event>>> + 'a>;

/// A trace that can be read from its start.
pub trait Source {
    fn open(&self) -> Result<Stream<'_>>;

    /// What share of the trace the present pass has read, if that is known.
    fn progress(&self) -> Option<f64>;

    /// Whether it can be opened only once.
    fn is_pipe(&self) -> bool {
        false
    }

    /// Does what it takes to be opened more than once.
    fn make_repeatable(&mut self) -> Result<()> {
        Ok(())
    }

    /// What the user should know about how the last pass read the trace.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}
