//! The area that a search covers, and the grid cells in which to look for it.

use std::f64::consts::FRAC_PI_2;

use arrayvec::ArrayVec;

use super::point::{
    Cell, EARTH_RADIUS_METERS, MAX_LATITUDE, MAX_LONGITUDE, PRECISION, Point, grid_line,
};

/// Steps east and north, in the order in which Redis looks, which unsorted results show.
const NEIGHBOURHOOD: [(i64, i64); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// In meters.
#[derive(Clone, Copy)]
pub enum Extent {
    Circle { radius: f64 },
    Box { half_width: f64, half_height: f64 },
}

#[derive(Clone, Copy)]
pub struct Area {
    pub center: Point,
    pub extent: Extent,
}

impl Area {
    /// A point's distance from the center, if it is inside.
    #[inline]
    pub fn meters_to(self, point: Point) -> Option<f64> {
        let Point { longitude, .. } = self.center;
        let corner = Point { longitude, ..point };
        let (half_width, half_height) = self.half_sides();
        if self.center.meters_to(corner) > half_height {
            return None;
        }
        match self.extent {
            Extent::Circle { radius } => {
                Some(self.center.meters_to(point)).filter(|&m| m <= radius)
            }
            Extent::Box { .. } => {
                (point.meters_to(corner) <= half_width).then(|| self.center.meters_to(point))
            }
        }
    }

    /// Distinct cells that together cover it: the center's, and some of the eight around that.
    pub fn cells(self) -> ArrayVec<Cell, 9> {
        let Point { longitude, latitude } = self.center;
        let (half_longitude, half_latitude) = self.half_degrees();
        let (west, east) = (longitude - half_longitude, longitude + half_longitude);
        let (south, north) = (latitude - half_latitude, latitude + half_latitude);
        let mut precision = self.finest_precision();
        loop {
            let lines = 1 << precision;
            let column = |degrees| grid_line(degrees, MAX_LONGITUDE, precision);
            let row = |degrees| grid_line(degrees, MAX_LATITUDE, precision).clamp(0, lines - 1);
            let home = self.center.cell(precision, MAX_LATITUDE);
            let eastward = (column(west) - home.column).min(0)..=column(east) - home.column;
            let northward = row(south) - home.row..=row(north) - home.row;
            let edges = [eastward.start(), eastward.end(), northward.start(), northward.end()];
            if precision > 1 && edges.iter().any(|steps| steps.abs() > 1) {
                precision -= 1;
                continue;
            }
            let mut cells = ArrayVec::new();
            for (east, north) in NEIGHBOURHOOD {
                let column = (home.column + east).rem_euclid(lines);
                let cell = Cell { column, row: home.row + north, precision };
                if eastward.contains(&east) && northward.contains(&north) && !cells.contains(&cell)
                {
                    cells.push(cell);
                }
            }
            return cells;
        }
    }

    fn half_sides(self) -> (f64, f64) {
        match self.extent {
            Extent::Circle { radius } => (radius, radius),
            Extent::Box { half_width, half_height } => (half_width, half_height),
        }
    }

    /// No point inside is further from the center in longitude and in latitude.
    fn half_degrees(self) -> (f64, f64) {
        let (half_width, half_height) = self.half_sides();
        let latitude = (half_height / EARTH_RADIUS_METERS).to_degrees();
        let poleward = (self.center.latitude.abs() + latitude).min(MAX_LATITUDE);
        let half_angle = (half_width / EARTH_RADIUS_METERS / 2.0).min(FRAC_PI_2);
        let sine = (half_angle.sin() / poleward.to_radians().cos()).min(1.0);
        (2.0 * sine.asin().to_degrees(), latitude)
    }

    /// That of a grid whose cells are about as wide as the area.
    fn finest_precision(self) -> u32 {
        const HALF_EQUATOR_METERS: f64 = 20_037_726.37;
        let reach = match self.extent {
            Extent::Circle { radius } => radius,
            Extent::Box { half_width, half_height } => half_width.hypot(half_height),
        };
        let narrowing = [66.0, 80.0].iter().filter(|&&at| self.center.latitude.abs() > at).count();
        let halvings = (HALF_EQUATOR_METERS / reach.abs()).log2().ceil() as u32;
        halvings.saturating_sub(1 + narrowing as u32).clamp(1, PRECISION)
    }
}
