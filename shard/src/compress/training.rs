//! Making a dictionary from a sample, and trying it out. This takes milliseconds, so a server does
//! it away from its shards.

use std::time::{Duration, Instant};

use zstd::zstd_safe::zstd_sys::{ZDICT_finalizeDictionary, ZDICT_isError, ZDICT_params_t};

use super::codec::{Encoder, Encoding, LEVEL};
use super::phrases::common_phrases;
use super::sample::Sample;

const DICTIONARY_BYTES: usize = 64 << 10;
/// What Zstandard's entropy tables may take of that.
const TABLE_BYTES: usize = 1 << 10;
/// One piece in so many is kept out of the training, to try the result on.
const PIECES_PER_TRIAL: usize = 5;
/// A new dictionary replaces the current one if it leaves values at most this share of their size.
const CLEARLY_SMALLER: f32 = 0.95;

/// What a sample has shown.
pub struct Verdict {
    /// Present unless the current one is about as good.
    pub encoder: Option<Encoder>,
    /// The share of their bytes that such values save with the better of the two.
    pub saved_share: f32,
    pub elapsed: Duration,
}

pub fn assess(sample: &Sample, current: Option<Encoder>) -> Verdict {
    let started = Instant::now();
    let part = |is_trial: bool| {
        let pieces = sample.pieces().enumerate();
        let chosen = pieces.filter(|(index, _)| index.is_multiple_of(PIECES_PER_TRIAL) == is_trial);
        chosen.map(|(_, piece)| piece).collect::<Vec<_>>()
    };
    let trial = part(true);
    let share_left = |encoder: &mut Encoder| {
        let mut encoding = Encoding::default();
        let stored: usize =
            trial.iter().map(|piece| encoder.stored_len(piece, &mut encoding)).sum();
        (stored + 1) as f32 / (trial.iter().map(|piece| piece.len()).sum::<usize>() + 1) as f32
    };
    let mut fresh = Encoder::new(&train_dictionary(&part(false)));
    let fresh_share = share_left(&mut fresh);
    let (encoder, share) = match current.map(|mut current| share_left(&mut current)) {
        Some(share) if fresh_share > CLEARLY_SMALLER * share => (None, share),
        _ => (Some(fresh), fresh_share),
    };
    Verdict { encoder, saved_share: 1.0 - share, elapsed: started.elapsed() }
}

/// A dictionary in Zstandard's format: the phrases that `values` have in common, and how often each
/// byte and each length occurs in the rest. It is empty if they are too few to learn from.
#[allow(unsafe_code)]
pub fn train_dictionary(values: &[&[u8]]) -> Vec<u8> {
    let phrases = common_phrases(values, DICTIONARY_BYTES - TABLE_BYTES);
    let lens: Vec<usize> = values.iter().map(|value| value.len()).collect();
    let (joined, mut trained) = (values.concat(), vec![0; DICTIONARY_BYTES]);
    let parameters = ZDICT_params_t { compressionLevel: LEVEL, notificationLevel: 0, dictID: 0 };
    // SAFETY: each pointer comes with the length of its own buffer, and `lens` adds up to the length
    // of `joined`. The call keeps none of them.
    let (len, is_error) = unsafe {
        let len = ZDICT_finalizeDictionary(
            trained.as_mut_ptr().cast(),
            trained.len(),
            phrases.as_ptr().cast(),
            phrases.len(),
            joined.as_ptr().cast(),
            lens.as_ptr(),
            lens.len() as u32,
            parameters,
        );
        (len, ZDICT_isError(len) != 0)
    };
    trained.truncate(if is_error { 0 } else { len });
    trained
}
