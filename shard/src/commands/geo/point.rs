//! Places on a spherical Earth, and the scores that stand for them.
//!
//! The map is a grid of 2^26 by 2^26 cells. A score interleaves the bits of a cell's column and
//! row, so each cell of a coarser grid is one range of scores. The constants are Redis's, as
//! scores and distances must be.

use std::ops::Range;

use crate::command::{Error, Result};
use crate::commands::parse::double;

pub const EARTH_RADIUS_METERS: f64 = 6_372_797.560_856;
pub const MAX_LONGITUDE: f64 = 180.0;
/// Where the Web Mercator map ends.
pub const MAX_LATITUDE: f64 = 85.051_128_78;
/// Bits of a column or a row.
pub const PRECISION: u32 = 26;

#[derive(Clone, Copy, Default)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn parse(longitude: &[u8], latitude: &[u8]) -> Result<Self> {
        let (longitude, latitude) = (double(longitude)?, double(latitude)?);
        if longitude.abs() > MAX_LONGITUDE || latitude.abs() > MAX_LATITUDE {
            return Err(Error::new(format!(
                "ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}"
            )));
        }
        Ok(Self { longitude, latitude })
    }

    /// The middle of a score's cell.
    pub fn of_score(score: f64) -> Self {
        let middle = |index: u64, max: f64| {
            let edge = |index| -max + index as f64 / f64::from(1 << PRECISION) * (2.0 * max);
            ((edge(index) + edge(index + 1)) / 2.0).min(max)
        };
        let bits = score as u64;
        Self {
            longitude: middle(gather(bits >> 1), MAX_LONGITUDE),
            latitude: middle(gather(bits), MAX_LATITUDE),
        }
    }

    pub fn score(self) -> f64 {
        self.cell(PRECISION, MAX_LATITUDE).bits() as f64
    }

    /// Its cell in the grid of a map that ends at `max_latitude`.
    pub fn cell(self, precision: u32, max_latitude: f64) -> Cell {
        let index = |degrees, max| grid_line(degrees, max, precision).min((1 << precision) - 1);
        let column = index(self.longitude, MAX_LONGITUDE);
        Cell { column, row: index(self.latitude, max_latitude), precision }
    }

    /// The standard geohash, whose map reaches the poles. As in Redis, it always ends with 0.
    pub fn geohash(self) -> [u8; 11] {
        const DIGITS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let bits = self.cell(PRECISION, 90.0).bits() >> 2 << 5;
        std::array::from_fn(|nth| DIGITS[(bits >> (50 - 5 * nth)) as usize % 32])
    }

    /// By the haversine formula.
    pub fn meters_to(self, other: Self) -> f64 {
        let across = ((other.longitude.to_radians() - self.longitude.to_radians()) / 2.0).sin();
        let (from, to) = (self.latitude.to_radians(), other.latitude.to_radians());
        if across == 0.0 {
            return EARTH_RADIUS_METERS * (to - from).abs();
        }
        let along = ((to - from) / 2.0).sin();
        let haversine = along * along + from.cos() * to.cos() * across * across;
        2.0 * EARTH_RADIUS_METERS * haversine.min(1.0).sqrt().asin()
    }
}

/// The column or row of a coordinate that runs from `-max` to `max`, even if it is off the map.
pub fn grid_line(degrees: f64, max: f64, precision: u32) -> i64 {
    ((degrees + max) / (2.0 * max) * f64::from(1 << precision)).floor() as i64
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    pub column: i64,
    pub row: i64,
    pub precision: u32,
}

impl Cell {
    pub fn scores(self) -> Range<f64> {
        let score = |bits: u64| (bits << (2 * (PRECISION - self.precision))) as f64;
        score(self.bits())..score(self.bits() + 1)
    }

    fn bits(self) -> u64 {
        spread(self.column as u64) << 1 | spread(self.row as u64)
    }
}

/// Mask `n` keeps every other group of 2^n bits.
const MASKS: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

/// Moves bit `n` to bit `2n`.
fn spread(bits: u64) -> u64 {
    (0..5).rev().fold(bits, |bits, level| (bits | bits << (1 << level)) & MASKS[level])
}

/// Moves bit `2n` to bit `n`.
fn gather(bits: u64) -> u64 {
    (0..5).fold(bits & MASKS[0], |bits, level| (bits | bits >> (1 << level)) & MASKS[level + 1])
}
