//! A small set of integers: a tag, then the members in ascending order, each in as few bytes as
//! the widest needs. The tag gives that width, and is above any packed set's count of members.

use std::hint::select_unpredictable;

use crate::types::packed::{read_integer, width_of};

const TAG: u8 = 0xf0;

#[derive(Clone, Copy)]
pub struct Integers<'a> {
    width: usize,
    bytes: &'a [u8],
}

impl<'a> Integers<'a> {
    /// `None` if the packed set has the other form.
    #[inline]
    pub fn of(packed: &'a [u8]) -> Option<Self> {
        match packed {
            [] => Some(Self { width: 1, bytes: packed }),
            [tag, bytes @ ..] if *tag > TAG => Some(Self { width: (tag - TAG).into(), bytes }),
            _ => None,
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.bytes.len() / self.width
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> i64 {
        read_integer(&self.bytes[index * self.width..], self.width)
    }

    pub fn iter(self) -> impl Iterator<Item = i64> + Clone {
        (0..self.len()).map(move |index| self.at(index))
    }

    /// Where `value` is, or else where it belongs.
    #[inline]
    pub fn search(self, value: i64) -> Result<usize, usize> {
        let (mut index, mut len) = (0, self.len());
        while len > 1 {
            let middle = index + len / 2;
            index = select_unpredictable(self.at(middle) <= value, middle, index);
            len -= len / 2;
        }
        match (len > 0).then(|| self.at(index)) {
            Some(found) if found == value => Ok(index),
            found => Err(index + usize::from(found.is_some_and(|found| found < value))),
        }
    }
}

/// Packs distinct integers, given in ascending order.
pub fn pack(values: &[i64]) -> Vec<u8> {
    let Some(width) = values.iter().copied().map(width_of).max() else { return Vec::new() };
    let bytes = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width));
    [TAG + width as u8].into_iter().chain(bytes).collect()
}

/// `index` is what [`search`](Integers::search) gave.
pub fn insert(packed: &mut Vec<u8>, index: usize, value: i64) {
    let integers = Integers::of(packed).expect("the set holds integers");
    let width = integers.width;
    if packed.is_empty() || width_of(value) > width {
        let mut values: Vec<_> = integers.iter().collect();
        values.insert(index, value);
        packed.clone_from(&pack(&values));
    } else {
        let start = 1 + index * width;
        packed.splice(start..start, value.to_le_bytes()[..width].iter().copied());
    }
}

pub fn remove(packed: &mut Vec<u8>, index: usize) {
    let width = usize::from(packed[0] - TAG);
    packed.drain(1 + index * width..1 + (index + 1) * width);
    if packed.len() == 1 {
        packed.clear();
    }
}
