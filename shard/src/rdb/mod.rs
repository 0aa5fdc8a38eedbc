//! Redis's RDB encoding.

pub mod payload;
mod reader;
mod writer;

pub use self::reader::Reader;
pub use self::writer::Writer;

/// Why some bytes cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("DUMP payload version or checksum are wrong")]
    Footer,
    #[error("Bad data format")]
    Corrupt,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl From<Error> for crate::command::Error {
    fn from(error: Error) -> Self {
        Self::new(format!("ERR {error}"))
    }
}

fn ensure(is_sound: bool) -> Result {
    if is_sound { Ok(()) } else { Err(Error::Corrupt) }
}

/// The first byte of a length or a string. Those below `LENGTH_14` are lengths themselves.
mod prefix {
    /// Its low six bits are the high ones of the length.
    pub const LENGTH_14: u8 = 0x40;
    pub const LENGTH_32: u8 = 0x80;
    pub const LENGTH_64: u8 = 0x81;
    pub const INTEGER_8: u8 = 0xc0;
    pub const INTEGER_16: u8 = 0xc1;
    pub const INTEGER_32: u8 = 0xc2;
    pub const LZF: u8 = 0xc3;
}
