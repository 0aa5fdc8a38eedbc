//! The longest common subsequence of two strings.
//!
//! In the textbook table, each cell is equal to the one on its left or one more. So a row is kept
//! as one bit a cell, and the next row comes from one long addition, 64 cells at a time (the
//! bit-vector method of Crochemore, Iliopoulos, Pinzon and Reid).

use proto::{Args, Blob, Reply};

use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::Options;

/// Redis's table takes this much a cell, and it refuses one larger than `proto-max-bulk-len`.
const NOMINAL_CELL_BYTES: u64 = 4;
/// The bound on time and memory however high that setting is.
const MAX_CELLS: u64 = 1 << 28;
const WORD_BITS: usize = u64::BITS as usize;

/// Bytes that follow one another in both strings.
struct Run {
    starts: [usize; 2],
    len: usize,
}

pub fn lcs(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let mut operand = |key| -> Result<Blob> {
        let text = keys.read_string(key);
        let text =
            text.map_err(|_| Error::fixed("ERR The specified keys must contain string values"));
        Ok(text?.map(|text| text.to_blob()).unwrap_or_default())
    };
    let (first, second) = (operand(&args[1])?, operand(&args[2])?);

    let (mut wants_len, mut wants_runs, mut with_run_len, mut min_run_len) =
        (false, false, false, 0);
    let mut options = Options::new(args, 3);
    while let Some(word) = options.word() {
        match word.name() {
            b"len" => wants_len = true,
            b"idx" => wants_runs = true,
            b"withmatchlen" => with_run_len = true,
            b"minmatchlen" => min_run_len = options.integer()?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        }
    }
    if wants_len && wants_runs {
        return Err(Error::fixed(
            "ERR If you want both the length and indexes, please just use IDX.",
        ));
    }
    check_size(&first, &second, keys.shard(&args[1]).settings().max_string_bytes)?;

    let mut runs = common_runs(&first, &second);
    let len: usize = runs.iter().map(|run| run.len).sum();
    if wants_runs {
        runs.retain(|run| run.len >= min_run_len);
        out.map(2);
        out.bulk("matches");
        out.array(runs.len());
        runs.iter().for_each(|run| run.reply(with_run_len, out));
        out.bulk("len");
        out.integer(len);
    } else if wants_len {
        out.integer(len);
    } else {
        let bytes = runs.iter().rev().flat_map(|run| &first[run.starts[0]..][..run.len]);
        out.bulk(bytes.copied().collect::<Vec<_>>());
    }
    Ok(())
}

impl Run {
    fn reply(&self, with_len: bool, out: &mut Reply) {
        out.array(2 + usize::from(with_len));
        for start in self.starts {
            out.array(2);
            out.integer(start);
            out.integer(start + self.len - 1);
        }
        if with_len {
            out.integer(self.len);
        }
    }
}

fn check_size(first: &[u8], second: &[u8], max_bytes: u64) -> Result {
    match (first.len() as u64 + 1).saturating_mul(second.len() as u64 + 1) {
        cells if cells > max_bytes / NOMINAL_CELL_BYTES => Err(Error::fixed(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        )),
        cells if cells > MAX_CELLS => Err(Error::fixed("ERR String too long for LCS")),
        _ => Ok(()),
    }
}

/// The runs of one longest common subsequence, last first. Ties break as they do in Redis.
fn common_runs(first: &[u8], second: &[u8]) -> Vec<Run> {
    let words = second.len().div_ceil(WORD_BITS);
    let rows = table(first, second, words);
    let mut runs = Vec::<Run>::new();
    let mut ends = [first.len(), second.len()];
    while let [Some(row), Some(column)] = ends.map(|end| end.checked_sub(1)) {
        if first[row] == second[column] {
            let starts = [row, column];
            match runs.last_mut().filter(|run| run.starts == ends) {
                Some(run) => *run = Run { starts, len: run.len + 1 },
                None => runs.push(Run { starts, len: 1 }),
            }
            ends = starts;
        } else {
            let same_as_left = rows[row * words + column / WORD_BITS] >> (column % WORD_BITS) & 1;
            ends[same_as_left as usize] -= 1;
        }
    }
    runs
}

/// A row of `words` for each byte of `first`. A set bit is a cell equal to the one on its left.
fn table(first: &[u8], second: &[u8], words: usize) -> Vec<u64> {
    // Where each byte of `first` occurs in `second`.
    let mut occurrences = vec![Vec::new(); 256];
    for &byte in first {
        occurrences[usize::from(byte)].resize(words, 0u64);
    }
    for (column, &byte) in second.iter().enumerate() {
        if let Some(word) = occurrences[usize::from(byte)].get_mut(column / WORD_BITS) {
            *word |= 1 << (column % WORD_BITS);
        }
    }

    let mut rows = Vec::with_capacity(first.len() * words);
    let mut row = vec![u64::MAX; words];
    for &byte in first {
        let mut carry = false;
        for (word, matching) in row.iter_mut().zip(&occurrences[usize::from(byte)]) {
            let sum;
            (sum, carry) = word.carrying_add(*word & matching, carry);
            *word = sum | (*word & !matching);
        }
        rows.extend_from_slice(&row);
    }
    rows
}
