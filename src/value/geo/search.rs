//! Finds the members within an area, by reading the few grid cells that cover it.
//!
//! The cells and their order are Redis's, because unsorted replies and `COUNT ANY` show them.

use std::ops::{Bound, Range};

use super::{
    Cell, EARTH_RADIUS_METERS, MAX_LATITUDE, MAX_LONGITUDE, Point, RUN_MASKS, SCORE_LEVEL, degrees,
    radians,
};
use crate::value::sorted_set::SortedSetView;

const HALF_MAP_WIDTH_METERS: f64 = 20_037_726.37;

/// Steps east and north.
const NEIGHBOURHOOD: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

pub enum Shape {
    Circle {
        radius_meters: f64,
    },
    Box {
        width_meters: f64,
        height_meters: f64,
    },
    /// Its edges are straight in longitude and latitude.
    Polygon(Vec<Point>),
}

pub struct Area {
    pub center: Point,
    pub shape: Shape,
}

pub struct Found<'a> {
    pub member: &'a [u8],
    pub score: f64,
    /// From the area's center.
    pub meters: f64,
}

/// A box around an area, and how far the area reaches from its center.
struct Extent {
    longitudes: Range<f64>,
    latitudes: Range<f64>,
    reach_meters: f64,
}

impl Area {
    /// Centered on the mean direction of the vertices from the middle of the earth.
    pub fn polygon(vertices: Vec<Point>) -> Self {
        let [x, y, z] = vertices.iter().fold([0f64; 3], |[x, y, z], vertex| {
            let (longitude, latitude) = (radians(vertex.longitude), radians(vertex.latitude));
            [
                x + latitude.cos() * longitude.cos(),
                y + latitude.cos() * longitude.sin(),
                z + latitude.sin(),
            ]
        });
        let latitude = degrees(z.atan2((x * x + y * y).sqrt())).clamp(-MAX_LATITUDE, MAX_LATITUDE);
        Self {
            center: Point { longitude: degrees(y.atan2(x)), latitude },
            shape: Shape::Polygon(vertices),
        }
    }

    pub fn search<'a>(&self, set: SortedSetView<'a>) -> impl Iterator<Item = Found<'a>> {
        let candidates = self.cells().into_iter().map(Cell::scores).flat_map(move |scores| {
            let ranks = set.ranks_by_score(Bound::Included(scores.start), Bound::Unbounded);
            set.range(ranks).take_while(move |&(_, score)| score < scores.end)
        });
        let (is_near, narrowing) = (self.rough_test(), self.center.narrowing());
        candidates.filter(move |&(_, score)| is_near(score)).filter_map(move |(member, score)| {
            let point = Some(Point::from_score(score)).filter(|&point| self.admits(point))?;
            let meters = self.center.meters_with(narrowing, point);
            let is_far =
                matches!(self.shape, Shape::Circle { radius_meters } if meters > radius_meters);
            (!is_far).then_some(Found { member, score, meters })
        })
    }

    /// Passes the score of every point inside and of few others. It need not take a score apart,
    /// since the bits of either coordinate alone compare as that coordinate does.
    fn rough_test(&self) -> impl Fn(f64) -> bool + use<> {
        const ROW_BITS: u64 = RUN_MASKS[0];
        let (half_width, half_height) = match self.shape {
            Shape::Circle { radius_meters } => (radius_meters, radius_meters),
            Shape::Box { width_meters, height_meters } => (width_meters / 2.0, height_meters / 2.0),
            Shape::Polygon(_) => (f64::INFINITY, f64::INFINITY),
        };
        // The margin is far above any error of rounding.
        let angle = |meters: f64| (meters * 1.001 + 1.0) / EARTH_RADIUS_METERS;
        let (center, rise) = (self.center, degrees(angle(half_height)));
        let narrowing = radians((center.latitude.abs() + rise).min(90.0)).cos();
        let run = degrees(2.0 * (angle(half_width) / 2.0 / narrowing).min(1.0).asin()) * 1.001;
        let corner = |longitude: f64, latitude: f64| {
            let longitude = (longitude + MAX_LONGITUDE).rem_euclid(360.0) - MAX_LONGITUDE;
            Cell::containing(Point { longitude, latitude }, SCORE_LEVEL, MAX_LATITUDE).bits()
        };
        let low = corner(center.longitude - run, center.latitude - rise);
        let high = corner(center.longitude + run, center.latitude + rise);
        let is_on_map = center.latitude + rise < MAX_LATITUDE;
        let rows = low & ROW_BITS..=if is_on_map { high & ROW_BITS } else { u64::MAX };
        // The subtractions wrap around as the longitudes do.
        let west = low & !ROW_BITS;
        let width = if run < 90.0 { (high & !ROW_BITS).wrapping_sub(west) } else { u64::MAX };
        move |score| {
            let bits = score as i64 as u64;
            rows.contains(&(bits & ROW_BITS)) & ((bits & !ROW_BITS).wrapping_sub(west) <= width)
        }
    }

    /// Whether the point is inside. A circle admits all, and is left to the distance.
    fn admits(&self, point: Point) -> bool {
        match &self.shape {
            Shape::Circle { .. } => true,
            Shape::Box { width_meters, height_meters } => {
                let corner = Point { longitude: self.center.longitude, latitude: point.latitude };
                let arc =
                    |from: f64, to: f64| EARTH_RADIUS_METERS * (radians(to) - radians(from)).abs();
                // No way between two points is shorter than the great circle, which takes longer to work out.
                let parallel_meters = arc(point.longitude, corner.longitude) * point.narrowing();
                arc(point.latitude, self.center.latitude) <= height_meters / 2.0
                    && (parallel_meters * 1.001 + 1.0 < width_meters / 2.0
                        || point.meters_to(corner) <= width_meters / 2.0)
            }
            Shape::Polygon(vertices) => encloses(vertices, point),
        }
    }

    fn extent(&self) -> Extent {
        let (half_width, half_height, reach_meters) = match self.shape {
            Shape::Circle { radius_meters } => (radius_meters, radius_meters, radius_meters),
            Shape::Box { width_meters, height_meters } => {
                let (width, height) = (width_meters / 2.0, height_meters / 2.0);
                (width, height, (width * width + height * height).sqrt())
            }
            Shape::Polygon(ref vertices) => return self.polygon_extent(vertices),
        };
        let Point { longitude, latitude } = self.center;
        let rise = degrees(half_height / EARTH_RADIUS_METERS);
        let poleward = if latitude < 0.0 { latitude - rise } else { latitude + rise };
        let run = degrees(half_width / EARTH_RADIUS_METERS / radians(poleward).cos());
        Extent {
            longitudes: longitude - run..longitude + run,
            latitudes: latitude - rise..latitude + rise,
            reach_meters,
        }
    }

    fn polygon_extent(&self, vertices: &[Point]) -> Extent {
        let span = |coordinate: fn(&Point) -> f64| {
            let values = vertices.iter().map(coordinate);
            values.clone().fold(f64::MAX, f64::min)..values.fold(f64::MIN, f64::max)
        };
        let (longitudes, latitudes) = (span(|point| point.longitude), span(|point| point.latitude));
        // Corners more than half way round the globe come closer again, and tell nothing.
        if longitudes.end - longitudes.start > MAX_LONGITUDE {
            return Extent { longitudes, latitudes, reach_meters: f64::INFINITY };
        }
        let corners = [longitudes.start, longitudes.end].map(|longitude| {
            [latitudes.start, latitudes.end]
                .map(|latitude| self.center.meters_to(Point { longitude, latitude }))
        });
        Extent {
            longitudes,
            latitudes,
            reach_meters: corners.into_iter().flatten().fold(0.0, f64::max),
        }
    }

    fn cells(&self) -> Vec<Cell> {
        let Extent { longitudes, latitudes, reach_meters } = self.extent();
        let level = level_for(reach_meters, self.center.latitude);
        let mut middle = Cell::containing(self.center, level, MAX_LATITUDE);
        let falls_short = middle.moved(0, 1).latitudes().end < latitudes.end
            || middle.moved(0, -1).latitudes().start > latitudes.start
            || middle.moved(1, 0).longitudes().end < longitudes.end
            || middle.moved(-1, 0).longitudes().start > longitudes.start;
        if falls_short && level > 1 {
            middle = Cell::containing(self.center, level - 1, MAX_LATITUDE);
        }
        let is_beyond = |step: i32, own: Range<f64>, wanted: &Range<f64>| {
            (step < 0 && own.start < wanted.start) || (step > 0 && own.end > wanted.end)
        };
        let mut cells = Vec::with_capacity(NEIGHBOURHOOD.len());
        for (east, north) in NEIGHBOURHOOD {
            let is_needless = middle.level > 1
                && (is_beyond(east, middle.longitudes(), &longitudes)
                    || is_beyond(north, middle.latitudes(), &latitudes));
            let cell = middle.moved(east, north);
            if !is_needless && !cells.contains(&cell) {
                cells.push(cell);
            }
        }
        cells
    }
}

/// The grid whose cells are about as large as the reach. Cells narrow towards the poles.
fn level_for(reach_meters: f64, latitude: f64) -> u32 {
    let doublings =
        (0..32).take_while(|&n| reach_meters * f64::from(1u32 << n) < HALF_MAP_WIDTH_METERS);
    let coarser = 1 + u32::from(latitude.abs() > 66.0) + u32::from(latitude.abs() > 80.0);
    (doublings.count() as u32).saturating_sub(coarser).clamp(1, SCORE_LEVEL)
}

/// Whether a ray going east from the point crosses an odd number of edges.
fn encloses(vertices: &[Point], point: Point) -> bool {
    let edges = vertices.iter().cycle().skip(1).zip(vertices);
    let crossed = edges.filter(|(a, b)| {
        (a.latitude > point.latitude) != (b.latitude > point.latitude)
            && point.longitude
                < (b.longitude - a.longitude) * (point.latitude - a.latitude)
                    / (b.latitude - a.latitude)
                    + a.longitude
    });
    crossed.count() % 2 == 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Encodings;
    use crate::value::sorted_set::SortedSet;

    fn is_inside(Area { center, shape }: &Area, point: Point) -> bool {
        let corner = Point { longitude: center.longitude, latitude: point.latitude };
        match *shape {
            Shape::Circle { radius_meters } => center.meters_to(point) <= radius_meters,
            Shape::Box { width_meters, height_meters } => {
                corner.meters_to(*center) <= height_meters / 2.0
                    && point.meters_to(corner) <= width_meters / 2.0
            }
            Shape::Polygon(ref vertices) => encloses(vertices, point),
        }
    }

    #[test]
    fn the_rough_test_passes_every_point_inside_even_at_the_edges_of_the_map() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut near_edges = |max: f64| {
            let inset = if rng.u8(..4) == 0 { 0.0 } else { rng.f64().powi(8) };
            max * (1.0 - inset) * if rng.bool() { 1.0 } else { -1.0 }
        };
        let mut point =
            || Point { longitude: near_edges(180.0), latitude: near_edges(MAX_LATITUDE) };
        for _ in 0..20_000 {
            let (center, score) = (point(), point().score());
            let radius_meters = center.meters_to(Point::from_score(score));
            let area = Area { center, shape: Shape::Circle { radius_meters } };
            assert!(area.rough_test()(score), "{center:?} {score}");
        }
    }

    #[test]
    fn the_cells_cover_every_point_of_an_area() {
        for seed in 0..150 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let center =
                Point { longitude: rng.f64() * 320.0 - 160.0, latitude: rng.f64() * 130.0 - 65.0 };
            let spread = 10f64.powf(rng.f64() * 5.0 - 4.0);
            let mut nearby = || Point {
                longitude: center.longitude + (rng.f64() - 0.5) * spread,
                latitude: center.latitude + (rng.f64() - 0.5) * spread,
            };
            let mut set = SortedSet::default();
            for member in 0..100u8 {
                set.upsert(&[member], &Encodings::default(), |_| Some(nearby().score()));
            }
            let meters = spread * 30_000.0;
            let area = match seed % 3 {
                0 => Area { center, shape: Shape::Circle { radius_meters: meters } },
                1 => Area {
                    center,
                    shape: Shape::Box { width_meters: meters, height_meters: 2.0 * meters },
                },
                _ => Area::polygon((0..5).map(|_| nearby()).collect()),
            };
            let points = set.view().iter().map(|(_, score)| Point::from_score(score));
            let inside = points.filter(|&point| is_inside(&area, point));
            assert_eq!(area.search(set.view()).count(), inside.count(), "seed {seed}");
        }
    }
}
