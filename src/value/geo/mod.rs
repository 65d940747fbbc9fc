//! Places on the globe as sorted-set scores.
//!
//! Scores, coordinates and distances match Redis's to the last bit, so the order of the
//! floating-point operations here matters.

mod search;

use std::f64::consts::PI;
use std::ops::Range;

pub use search::{Area, Found, Shape};

const MAX_LONGITUDE: f64 = 180.0;
/// Where the Web Mercator projection ends.
const MAX_LATITUDE: f64 = 85.051_128_78;
const EARTH_RADIUS_METERS: f64 = 6_372_797.560_856;
const RADIANS_PER_DEGREE: f64 = PI / 180.0;
/// A score has this many bits of each coordinate.
const SCORE_LEVEL: u32 = 26;

/// In degrees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn is_on_map(self) -> bool {
        self.longitude.abs() <= MAX_LONGITUDE && self.latitude.abs() <= MAX_LATITUDE
    }

    pub fn score(self) -> f64 {
        Cell::containing(self, SCORE_LEVEL, MAX_LATITUDE).bits() as f64
    }

    /// The middle of the score's cell. Any score gives some point on the map.
    pub fn from_score(score: f64) -> Self {
        let bits = score_bits(score);
        let cell = Cell { column: even_bits(bits >> 1), row: even_bits(bits), level: SCORE_LEVEL };
        let middle =
            |edges: Range<f64>, max: f64| ((edges.start + edges.end) / 2.0).clamp(-max, max);
        Self {
            longitude: middle(cell.longitudes(), MAX_LONGITUDE),
            latitude: middle(cell.latitudes(), MAX_LATITUDE),
        }
    }

    /// The standard geohash, whose latitudes reach the poles. A score's bits fill ten characters.
    pub fn geohash(self) -> [u8; 11] {
        const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let bits = Cell::containing(self, SCORE_LEVEL, 90.0).bits();
        std::array::from_fn(|at| {
            if at < 10 { ALPHABET[(bits >> (47 - 5 * at)) as usize % 32] } else { b'0' }
        })
    }

    /// Along a great circle, by the haversine formula.
    pub fn meters_to(self, other: Self) -> f64 {
        self.meters_with(self.narrowing(), other)
    }

    /// The length of this point's circle of latitude, as a share of the equator's.
    fn narrowing(self) -> f64 {
        radians(self.latitude).cos()
    }

    /// As `meters_to`, for a caller that keeps this point's `narrowing`.
    fn meters_with(self, narrowing: f64, other: Self) -> f64 {
        let (from, to) = (radians(self.latitude), radians(other.latitude));
        let across = ((radians(other.longitude) - radians(self.longitude)) / 2.0).sin();
        if across == 0.0 {
            return EARTH_RADIUS_METERS * (to - from).abs();
        }
        let along = ((to - from) / 2.0).sin();
        let haversine = along * along + narrowing * other.narrowing() * across * across;
        2.0 * EARTH_RADIUS_METERS * haversine.sqrt().min(1.0).asin()
    }
}

/// The integer that a score stands for. A negative one wraps around.
pub fn score_bits(score: f64) -> u64 {
    if score < 0.0 { score as i64 as u64 } else { score as u64 }
}

fn radians(degrees: f64) -> f64 {
    degrees * RADIANS_PER_DEGREE
}

fn degrees(radians: f64) -> f64 {
    radians / RADIANS_PER_DEGREE
}

/// One square of a grid that has `2^level` rows and columns.
#[derive(Clone, Copy, PartialEq)]
struct Cell {
    column: u32,
    row: u32,
    level: u32,
}

impl Cell {
    fn containing(point: Point, level: u32, max_latitude: f64) -> Self {
        let index =
            |value: f64, max: f64| ((value + max) / (2.0 * max) * f64::from(1 << level)) as u32;
        Self {
            column: index(point.longitude, MAX_LONGITUDE),
            row: index(point.latitude, max_latitude),
            level,
        }
    }

    fn bits(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }

    /// The scores of the points inside.
    fn scores(self) -> Range<f64> {
        let score = |bits: u64| (bits << (2 * (SCORE_LEVEL - self.level))) as f64;
        score(self.bits())..score(self.bits() + 1)
    }

    fn longitudes(self) -> Range<f64> {
        self.edges(self.column, MAX_LONGITUDE)
    }

    fn latitudes(self) -> Range<f64> {
        self.edges(self.row, MAX_LATITUDE)
    }

    fn edges(self, index: u32, max: f64) -> Range<f64> {
        let edge = |index: u32| f64::from(index) / f64::from(1 << self.level) * (2.0 * max) - max;
        edge(index)..edge(index.wrapping_add(1))
    }

    /// A neighbour, wrapping around at the map's edges.
    fn moved(self, east: i32, north: i32) -> Self {
        let step = |index: u32, by: i32| match by {
            0 => index,
            _ => index.wrapping_add_signed(by) % (1 << self.level),
        };
        Self { column: step(self.column, east), row: step(self.row, north), ..self }
    }
}

/// The mask at index `n` keeps alternate runs of `2^n` bits.
const RUN_MASKS: [u64; 6] =
    [u64::MAX / 3, u64::MAX / 5, u64::MAX / 17, u64::MAX / 257, u64::MAX / 65_537, u32::MAX as u64];

/// Moves bit `n` to bit `2n`.
fn spread(bits: u32) -> u64 {
    (0..5).rfold(bits.into(), |bits, n| (bits | bits << (1 << n)) & RUN_MASKS[n])
}

/// Moves bit `2n` to bit `n`.
fn even_bits(bits: u64) -> u32 {
    (0..5).fold(bits & RUN_MASKS[0], |bits, n| (bits | bits >> (1 << n)) & RUN_MASKS[n + 1]) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_coordinates_and_distances_are_those_of_redis() {
        let palermo = Point { longitude: 13.361389, latitude: 38.115556 };
        assert_eq!(palermo.score(), 3_479_099_956_230_698.0);
        let stored = Point::from_score(palermo.score());
        assert_eq!(stored, Point { longitude: 13.361389338970184, latitude: 38.1155563954963 });
        assert_eq!(&stored.geohash(), b"sqc8b49rny0");
        let catania = Point::from_score(3_479_447_370_796_909.0);
        assert_eq!(format!("{:.4}", stored.meters_to(catania)), "166274.1516");
    }

    #[test]
    fn any_score_is_a_point_on_the_map() {
        let corner = Point { longitude: MAX_LONGITUDE, latitude: MAX_LATITUDE };
        assert_eq!(Point::from_score(corner.score()), corner);
        for score in [f64::NEG_INFINITY, -1.0, 0.5, 1e18, f64::INFINITY] {
            assert!(Point::from_score(score).is_on_map(), "{score}");
        }
    }
}
