//! Redis's RDB encoding.
//!
//! ```text
//! file              the items of a file, around its values
//! history           how a key has been used, which comes before it
//! foreign           passing over values of other types
//! image             keys on their way into a file
//! shared            large collections among them
//! compression, lzf  their strings, compressed on the way out
//! payload           a body with its version and checksum
//! encode, decode,
//! skip              one value, after its [`Form`]
//! pack, unpack      packed collections and lists, to and from the compact forms
//! stream            the forms of streams, in both directions
//! compact, zipmap   listpacks, ziplists and zipmaps, which travel inside strings
//! Writer, Reader    lengths and strings
//! ```
//!
//! Values are written in the forms that Redis would give them. Every element that is read is checked
//! and written anew by the type's own code, so no foreign byte is kept. Nothing is allocated by a
//! claimed count beyond a small bound, and reading stops at a [`Limit`].

mod compact;
mod compression;
mod decode;
mod encode;
pub mod file;
mod foreign;
mod form;
mod history;
mod image;
mod limit;
mod lzf;
mod pack;
pub mod payload;
mod reader;
mod shared;
mod skip;
mod stream;
mod unpack;
mod writer;
mod zipmap;

pub use self::compression::Compressor;
pub use self::decode::decode;
pub use self::encode::{encode, version_for};
pub use self::foreign::Foreign;
pub use self::form::Form;
pub use self::history::{History, Lesson, PRECISE_IDLE_MS};
pub(crate) use self::image::Image;
pub use self::image::Piece;
pub use self::limit::Limit;
pub use self::reader::Reader;
pub use self::shared::SharedCollection;
pub use self::skip::skip;
pub use self::writer::Writer;

/// Why some bytes cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("DUMP payload version or checksum are wrong")]
    Footer,
    #[error("Bad data format")]
    Corrupt,
    #[error("Bad data format: RDB type {0} is not supported")]
    Unsupported(u8),
    #[error("Bad data format: the stream's entries share field names that are too long")]
    Inflated,
    #[error("Bad data format: a collection of {0} members is too large")]
    TooManyMembers(u64),
    #[error("the value unpacks to {0} bytes or more, which is more than there is memory for")]
    TooLarge(usize),
    #[error("it is not an RDB file")]
    NotRdb,
    #[error("RDB version {0} is not supported")]
    Version(u16),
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
