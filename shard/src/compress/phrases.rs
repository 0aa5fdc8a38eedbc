//! Choosing what goes into a dictionary: the phrases that several values have in common.
//!
//! A dictionary outlives the values that it was made from, and the size of a compressed value tells
//! how much of it is in there. So it must hold nothing that is particular to one value. A *phrase* is
//! a stretch of a value in which every [`GRAM_BYTES`] consecutive bytes occur in [`LEAST_VALUES`]
//! different values. Phrases are kept apart, so that neighbours cannot spell out what lay across them.

use std::ops::Range;

use ahash::HashMap;

const GRAM_BYTES: usize = 8;
const LEAST_VALUES: u16 = 4;
const SEPARATOR: u8 = 0;

type Gram = [u8; GRAM_BYTES];

#[derive(Default)]
struct Occurrences {
    /// How many values have the gram. It drops to zero once the dictionary has it.
    values: u16,
    /// The number of the latest of them, from 1.
    latest: u16,
}

/// At most `limit` bytes of the phrases of `values`, with the most useful last, where they are
/// cheapest to refer to.
pub fn common_phrases(values: &[&[u8]], limit: usize) -> Vec<u8> {
    let mut grams = count_grams(values);
    let mut phrases: Vec<_> = (values.iter())
        .flat_map(|value| phrases_in(value, &grams).map(|range| &value[range]))
        .collect();
    phrases.sort_unstable();
    let mut ranked: Vec<_> =
        phrases.chunk_by(|a, b| a == b).map(|same| (same.len(), same[0])).collect();
    ranked.sort_by_key(|&(count, phrase)| std::cmp::Reverse(count * phrase.len()));

    let (mut chosen, mut bytes) = (Vec::new(), 0);
    for (_, phrase) in ranked {
        let is_new = |gram: &&Gram| grams[*gram].values > 0;
        let new_grams = phrase.array_windows().filter(is_new).count();
        if new_grams > phrase.len() / 64 && bytes + phrase.len() < limit {
            for gram in phrase.array_windows() {
                grams.entry(*gram).or_default().values = 0;
            }
            bytes += phrase.len() + 1;
            chosen.push(phrase);
        }
    }
    chosen.reverse();
    chosen.join(&SEPARATOR)
}

/// Only those that enough values have. Most grams occur once, and a table of them all would take
/// thirty times the values' memory, so they are counted one share at a time.
fn count_grams(values: &[&[u8]]) -> HashMap<Gram, Occurrences> {
    const SHARE_BITS: u32 = 3;
    let share_of = |gram: Gram| {
        u64::from_le_bytes(gram).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SHARE_BITS)
    };
    let (mut common, mut grams) = (HashMap::default(), HashMap::<Gram, Occurrences>::default());
    for share in 0..1 << SHARE_BITS {
        for (value, number) in values.iter().zip(1..=u16::MAX) {
            for gram in value.array_windows().filter(|gram| share_of(**gram) == share) {
                let seen = grams.entry(*gram).or_default();
                seen.values += u16::from(seen.latest != number);
                seen.latest = number;
            }
        }
        common.extend(grams.drain().filter(|(_, seen)| seen.values >= LEAST_VALUES));
    }
    common
}

fn phrases_in(
    value: &[u8],
    common: &HashMap<Gram, Occurrences>,
) -> impl Iterator<Item = Range<usize>> {
    let mut grams = value.array_windows().map(|gram| common.contains_key(gram)).enumerate();
    std::iter::from_fn(move || {
        let (start, _) = grams.find(|&(_, is_common)| is_common)?;
        let more = grams.by_ref().take_while(|&(_, is_common)| is_common).count();
        Some(start..start + more + GRAM_BYTES)
    })
}
