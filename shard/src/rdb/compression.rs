//! Compressing a snapshot's strings, on the thread that writes it.
//!
//! Shards write every string plain, and note where the long ones are. No other byte depends on a
//! string's length, so each can be replaced by its compressed form on the way out.

use super::lzf::Encoder;
use super::writer::{Encoded, SPILLED_BYTES};
use super::{Reader, Writer, prefix};

/// A longer string is compressed twice, a block at a time: to learn the length that comes first, and
/// to be written. So its compressed form is never held whole.
const BLOCK_BYTES: usize = 4 << 20;
/// The most that every server unpacks.
pub(super) const MAX_COMPRESSED_STRING_BYTES: usize = i32::MAX as usize;
/// A compressed string's header is longer than a plain one's.
const MIN_SAVED_BYTES: usize = 4;
/// Fewer bytes are gathered before they are passed on.
const DIRECT_BYTES: usize = 4 << 10;

/// After this many strings of about one size in a row did not shrink, only a sample of those that
/// follow is tried, until one does. So random tokens and ciphertext cost little.
const PATIENCE: u32 = 32;
const SAMPLE_PERIOD: u32 = 13;
/// Longer strings are always tried, since one of them could matter to the file's size.
const SAMPLED_BYTES: usize = 1 << 10;

pub struct Compressor {
    /// Absent if strings stay plain.
    encoder: Option<Encoder>,
    block: Vec<u8>,
    gathered: Writer<'static>,
    /// The strings since the last that shrank, by the logarithm of their length.
    failures: [u32; SAMPLED_BYTES.ilog2() as usize],
}

impl Compressor {
    pub fn new(is_enabled: bool) -> Self {
        let (block, gathered, failures) = Default::default();
        Self { encoder: is_enabled.then(Encoder::default), block, gathered, failures }
    }

    pub(super) fn write_encoded(&mut self, encoded: &Encoded, out: &mut impl FnMut(&[u8])) {
        let (bytes, mut passed) = (&encoded.bytes, 0);
        for &start in &encoded.long_strings {
            let mut input = Reader::new(&bytes[start..]);
            let text = input.string().expect("a writer noted where it put one");
            if let Some(compressed_len) = self.try_compress(&text) {
                self.pass(&bytes[passed..start], out);
                self.write_compressed(&text, compressed_len, out);
                passed = bytes.len() - input.remaining();
            }
        }
        self.pass(&bytes[passed..], out);
        self.flush(out);
    }

    pub(super) fn write_string(&mut self, text: &[u8], out: &mut impl FnMut(&[u8])) {
        if let Some(compressed_len) = self.try_compress(text) {
            self.write_compressed(text, compressed_len, out);
        } else {
            self.gathered.length(text.len() as u64);
            self.pass(text, out);
        }
        self.flush(out);
    }

    /// Returns the compressed length, if that saves anything, and leaves the last block in `block`.
    #[inline]
    fn try_compress(&mut self, text: &[u8]) -> Option<usize> {
        let encoder =
            self.encoder.as_mut().filter(|_| text.len() <= MAX_COMPRESSED_STRING_BYTES)?;
        let mut unsampled = 0;
        let failures =
            self.failures.get_mut(text.len().checked_ilog2()? as usize).unwrap_or(&mut unsampled);
        *failures = failures.wrapping_add(1);
        if *failures > PATIENCE && !failures.is_multiple_of(SAMPLE_PERIOD) {
            return None;
        }
        if text.len() > BLOCK_BYTES {
            // Both passes start from the same state, and so give the same bytes.
            *encoder = Encoder::default();
        }
        let mut len = 0;
        for block in text.chunks(BLOCK_BYTES) {
            encoder.compress(block, &mut self.block);
            len += self.block.len();
        }
        (len + MIN_SAVED_BYTES <= text.len()).then(|| {
            *failures = 0;
            len
        })
    }

    fn write_compressed(&mut self, text: &[u8], len: usize, out: &mut impl FnMut(&[u8])) {
        self.gathered.byte(prefix::LZF);
        self.gathered.length(len as u64);
        self.gathered.length(text.len() as u64);
        let mut compressed = std::mem::take(&mut self.block);
        if text.len() <= BLOCK_BYTES {
            self.pass(&compressed, out);
        } else {
            let mut encoder = Encoder::default();
            for block in text.chunks(BLOCK_BYTES) {
                encoder.compress(block, &mut compressed);
                self.pass(&compressed, out);
            }
        }
        self.block = compressed;
    }

    #[inline]
    fn pass(&mut self, bytes: &[u8], out: &mut impl FnMut(&[u8])) {
        if bytes.len() >= DIRECT_BYTES {
            self.flush(out);
            return bytes.chunks(SPILLED_BYTES).for_each(out);
        }
        self.gathered.bytes(bytes);
        if self.gathered.len() >= SPILLED_BYTES {
            self.flush(out);
        }
    }

    fn flush(&mut self, out: &mut impl FnMut(&[u8])) {
        self.gathered.drain(|gathered| out(&gathered.bytes));
    }
}
