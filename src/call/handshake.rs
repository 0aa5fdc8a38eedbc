//! What a replica tells its master before it is fed.

/// What a connection has said with `REPLCONF`, and then asked for.
#[derive(Default)]
pub struct Handshake {
    pub host: Option<String>,
    pub port: u16,
    /// It takes a snapshot whose length is not known ahead.
    pub takes_end_mark: bool,
    /// It understands a new name for the stream that it continues.
    pub takes_new_id: bool,
    pub wants_only_snapshot: bool,
    pub wants_only_functions: bool,
    pub request: Option<Request>,
}

pub enum Request {
    Sync,
    /// The stream that it has, and how many bytes of it.
    Psync(Option<(Vec<u8>, u64)>),
}
