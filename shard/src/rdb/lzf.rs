//! LZF, the compression that RDB has for strings.
//!
//! ```text
//! 000lllll bytes...             l + 1 literal bytes
//! lllddddd dddddddd             l + 2 bytes from d + 1 back, for l from 1 to 6
//! 111ddddd llllllll dddddddd    l + 9 bytes from d + 1 back
//! ```
//!
//! The `lzf` crate clears a table of 256 KB or more for each string, which takes a hundred times as
//! long as compressing a typical value. The tests check this module against it.

const MAX_LITERALS: usize = 32;
const MAX_DISTANCE: usize = 1 << 13;
const MIN_MATCH: usize = 3;
/// The shortest match whose length has a byte of its own.
const LONG_MATCH: usize = 9;
const MAX_MATCH: usize = LONG_MATCH + u8::MAX as usize;
/// The most that compressed bytes can grow, since the longest match takes three.
pub const MAX_RATIO: usize = MAX_MATCH / 3;

const TABLE_BITS: u32 = 14;
/// A copy of this fixed length is one load and one store, where any other is a call.
const STRIDE: usize = 16;

pub struct Encoder {
    /// For a hash of three bytes, the low bits of the offset where they were last seen. An entry is
    /// only a guess, so those of earlier strings need no clearing.
    seen: Box<[u16; 1 << TABLE_BITS]>,
}

impl Default for Encoder {
    fn default() -> Self {
        Self { seen: Box::new([0; _]) }
    }
}

impl Encoder {
    /// Replaces `out` with the compressed form of `text`, which may be longer. The forms of several
    /// texts, one after another, are a form of those texts joined.
    pub fn compress(&mut self, text: &[u8], out: &mut Vec<u8>) {
        out.clear();
        let (mut at, mut written) = (0, 0);
        while let Some(triple) = triple_at(text, at) {
            let distance = usize::from((at as u16).wrapping_sub(self.note(triple, at)));
            if !(1..=MAX_DISTANCE.min(at)).contains(&distance)
                || triple_at(text, at - distance) != Some(triple)
            {
                // The longer that nothing has matched, the faster the search moves on.
                at += 1 + ((at - written) / 128).min(7);
                continue;
            }
            let rest = &text[at..text.len().min(at + MAX_MATCH)];
            let len = common_len(rest, &text[at - distance..]);
            push_literals(&text[written..], at - written, out);
            push_match(distance, len, out);
            at += len;
            written = at;
            for inside in [at - 2, at - 1] {
                if let Some(triple) = triple_at(text, inside) {
                    self.note(triple, inside);
                }
            }
        }
        push_literals(&text[written..], text.len() - written, out);
    }

    /// Returns where the triple may have been before.
    #[inline(always)]
    fn note(&mut self, triple: u32, at: usize) -> u16 {
        let place = triple.wrapping_mul(0x9e37_79b1) >> (u32::BITS - TABLE_BITS);
        std::mem::replace(&mut self.seen[place as usize], at as u16)
    }
}

/// Three bytes as a number, if there is a fourth.
#[inline(always)]
fn triple_at(text: &[u8], at: usize) -> Option<u32> {
    let quad = text.get(at..at + 4)?.try_into().ok()?;
    Some(u32::from_le_bytes(quad) & 0xff_ffff)
}

/// `earlier` is at least as long as `text`.
#[inline(always)]
fn common_len(text: &[u8], earlier: &[u8]) -> usize {
    let word_at =
        |bytes: &[u8], at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let mut len = 0;
    while let Some((a, b)) = word_at(text, len).zip(word_at(earlier, len)) {
        if a != b {
            return len + (a ^ b).trailing_zeros() as usize / 8;
        }
        len += size_of::<u64>();
    }
    len + text[len..].iter().zip(&earlier[len..]).take_while(|(a, b)| a == b).count()
}

/// Writes the first `len` bytes of `text`.
#[inline(always)]
fn push_literals(text: &[u8], len: usize, out: &mut Vec<u8>) {
    if let (1..=STRIDE, Some(stride)) = (len, text.first_chunk::<STRIDE>()) {
        out.push(len as u8 - 1);
        out.extend_from_slice(stride);
        return out.truncate(out.len() - (STRIDE - len));
    }
    for run in text[..len].chunks(MAX_LITERALS) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

#[inline(always)]
fn push_match(distance: usize, len: usize, out: &mut Vec<u8>) {
    debug_assert!((MIN_MATCH..=MAX_MATCH).contains(&len));
    let [high, low] = (distance as u16 - 1).to_be_bytes();
    match len.checked_sub(LONG_MATCH) {
        None => out.extend_from_slice(&[(len as u8 - 2) << 5 | high, low]),
        Some(more) => out.extend_from_slice(&[7 << 5 | high, more as u8, low]),
    }
}

/// Fills `out`. Returns `None` unless `input` is sound and has exactly that length.
pub fn decompress(mut input: &[u8], out: &mut [u8]) -> Option<()> {
    let mut at = 0;
    while let Some(&first) = input.split_off_first() {
        let (kind, low_bits) = (usize::from(first >> 5), usize::from(first & 0x1f));
        if kind == 0 {
            let len = low_bits + 1;
            // Bytes past the run are overwritten by what follows it.
            match (input.first_chunk::<MAX_LITERALS>(), out[at..].first_chunk_mut()) {
                (Some(from), Some(to)) => *to = *from,
                _ => out.get_mut(at..at + len)?.copy_from_slice(input.get(..len)?),
            }
            (at, input) = (at + len, &input[len..]);
            continue;
        }
        let len = 2 + kind + if kind == 7 { usize::from(*input.split_off_first()?) } else { 0 };
        let distance = (low_bits << 8 | usize::from(*input.split_off_first()?)) + 1;
        repeat(out.get_mut(at.checked_sub(distance)?..)?, distance, len)?;
        at += len;
    }
    (at == out.len()).then_some(())
}

/// Continues the first `distance` bytes of `window` with `len` more, each a copy of the one that far
/// before it.
#[inline(always)]
fn repeat(window: &mut [u8], distance: usize, len: usize) -> Option<()> {
    if len <= distance.min(STRIDE) && window.len() >= distance + STRIDE {
        let stride: [u8; STRIDE] = *window.first_chunk()?;
        *window[distance..].first_chunk_mut()? = stride;
        return Some(());
    }
    let (window, mut filled) = (window.get_mut(..distance + len)?, distance);
    while filled < window.len() {
        let more = filled.min(window.len() - filled);
        window.copy_within(..more, filled);
        filled += more;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Literal runs and repeats of every length, at distances on both sides of the limit.
    fn sample(rng: &mut SmallRng) -> Vec<u8> {
        let (mut text, len) = (vec![0], 1 << rng.random_range(0..18));
        while text.len() < len {
            let (run, distance) = (rng.random_range(1..=1 << 9), 1 << rng.random_range(0..15));
            let (run, distance) =
                (run >> rng.random_range(0..8), distance + rng.random_range(0..2));
            let is_repeat = distance <= text.len() && rng.random();
            for _ in 0..run {
                text.push(if is_repeat { text[text.len() - distance] } else { rng.random() });
            }
        }
        text
    }

    fn decompressed(input: &[u8], len: usize) -> Option<Vec<u8>> {
        let mut out = vec![0; len];
        decompress(input, &mut out).map(|()| out)
    }

    #[test]
    fn another_implementation_agrees_in_both_directions() {
        let (rng, mut encoder) = (&mut SmallRng::seed_from_u64(1), Encoder::default());
        let (mut ours, mut our_bytes, mut their_bytes) = (Vec::new(), 0, 0);
        for _ in 0..300 {
            let text = sample(rng);
            encoder.compress(&text, &mut ours);
            assert!(::lzf::decompress(&ours, text.len()).unwrap() == text);
            assert!(decompressed(&ours, text.len()).unwrap() == text);
            if let Ok(theirs) = ::lzf::compress(&text) {
                assert!(decompressed(&theirs, text.len()).unwrap() == text);
                (our_bytes, their_bytes) = (our_bytes + ours.len(), their_bytes + theirs.len());
            }
        }
        assert!(our_bytes < their_bytes * 11 / 10, "{our_bytes} against {their_bytes}");
    }

    #[test]
    fn damaged_input_is_refused_or_read_as_another_implementation_reads_it() {
        let (rng, mut encoder) = (&mut SmallRng::seed_from_u64(2), Encoder::default());
        let mut input = Vec::new();
        for _ in 0..1000 {
            let mut text = sample(rng);
            text.truncate(500);
            encoder.compress(&text, &mut input);
            assert_eq!(decompressed(&input, text.len() + 1), None);
            assert_eq!(decompressed(&input, text.len() - 1), None);
            assert_eq!(decompressed(&input[..input.len() - 1], text.len()), None);
            let damaged = rng.random_range(0..input.len());
            input[damaged] = rng.random();
            let theirs = ::lzf::decompress(&input, text.len()).ok();
            let theirs = theirs.filter(|theirs| theirs.len() == text.len());
            assert_eq!(decompressed(&input, text.len()), theirs);
        }
    }
}
