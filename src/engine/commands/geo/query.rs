//! The arguments of GEOSEARCH, GEORADIUS and their variants.

use super::{point, unit_meters};
use crate::engine::args::{Options, integer};
use crate::engine::{Args, Error, Outcome};
use crate::resp::float::parse_f64;
use crate::resp::number::parse_i64;
use crate::value::geo::{Area, Point, Shape};
use crate::value::sorted_set::SortedSetView;

/// How a command gives its area.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// `longitude latitude radius unit`
    AroundPoint,
    /// `member radius unit`
    AroundMember,
    /// In options.
    Search,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Nearest,
    Farthest,
}

#[derive(Clone, Copy)]
enum Center {
    Given(Point),
    /// `None` if the key is missing.
    Member(Option<Point>),
}

#[derive(Default)]
pub struct Query<'a> {
    center: Option<Center>,
    shape: Option<Shape>,
    pub unit_meters: f64,
    pub order: Option<Order>,
    pub count: Option<usize>,
    /// Whether the first `count` found will do, in place of the nearest.
    pub any: bool,
    pub with_distance: bool,
    pub with_score: bool,
    pub with_point: bool,
    pub destination: Option<&'a [u8]>,
    pub stores_distance: bool,
}

impl<'a> Query<'a> {
    /// `args` are the whole command's, and `set` is its source.
    pub fn parse(
        args: Args<'a>,
        form: Form,
        may_store: bool,
        set: SortedSetView,
    ) -> Result<Self, Error> {
        let mut query = Self::default();
        let options = match form {
            Form::AroundPoint => {
                query.center = Some(Center::Given(point(args[2], args[3])?));
                query.set_radius(args[4], args[5])?;
                &args[6..]
            }
            Form::AroundMember if set.is_empty() => &args[5..],
            Form::AroundMember => {
                query.set_member(set, args[2])?;
                query.set_radius(args[3], args[4])?;
                &args[5..]
            }
            Form::Search if may_store => {
                query.destination = Some(args[1]);
                &args[3..]
            }
            Form::Search => &args[2..],
        };
        let mut options = Options(options);
        while let Some(keyword) = options.keyword() {
            match keyword.as_str() {
                "WITHDIST" => query.with_distance = true,
                "WITHHASH" => query.with_score = true,
                "WITHCOORD" => query.with_point = true,
                "ANY" => query.any = true,
                "ASC" => query.order = Some(Order::Nearest),
                "DESC" => query.order = Some(Order::Farthest),
                "COUNT" => {
                    let count = usize::try_from(integer(options.value()?)?).ok().filter(|&n| n > 0);
                    query.count = Some(count.ok_or(Error::new("ERR COUNT must be > 0"))?);
                }
                "STOREDIST" if may_store && form == Form::Search => query.stores_distance = true,
                word if form == Form::Search => query.set_area(word, &mut options, set)?,
                word @ ("STORE" | "STOREDIST") if may_store => {
                    query.destination = Some(options.value()?);
                    query.stores_distance = word == "STOREDIST";
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        query.check(args[0], form)?;
        Ok(query)
    }

    /// `None` if it lies around a member of a missing key.
    pub fn take_area(&mut self) -> Option<Area> {
        match (self.shape.take()?, self.center) {
            (Shape::Polygon(vertices), _) => Some(Area::polygon(vertices)),
            (shape, Some(Center::Given(center) | Center::Member(Some(center)))) => {
                Some(Area { center, shape })
            }
            _ => None,
        }
    }

    /// A later option replaces an earlier one of its own kind, and conflicts with the others.
    fn set_area(&mut self, keyword: &str, options: &mut Options, set: SortedSetView) -> Outcome {
        let is_polygon = matches!(self.shape, Some(Shape::Polygon(_)));
        match (keyword, self.center, &self.shape) {
            ("FROMMEMBER", None | Some(Center::Member(_)), _) if !is_polygon => {
                self.set_member(set, options.value()?)
            }
            ("FROMLONLAT", None | Some(Center::Given(_)), _) if !is_polygon => {
                self.center = Some(Center::Given(point(options.value()?, options.value()?)?));
                Ok(())
            }
            ("BYRADIUS", _, None | Some(Shape::Circle { .. })) => {
                self.set_radius(options.value()?, options.value()?)
            }
            ("BYBOX", _, None | Some(Shape::Box { .. })) => {
                self.set_box(options.value()?, options.value()?, options.value()?)
            }
            ("BYPOLYGON", None, None | Some(Shape::Polygon(_))) => self.set_polygon(options),
            _ => Err(Error::SYNTAX),
        }
    }

    fn set_member(&mut self, set: SortedSetView, member: &[u8]) -> Outcome {
        let score = set.score(member);
        if score.is_none() && !set.is_empty() {
            return Err(Error::new("ERR could not decode requested zset member"));
        }
        self.center = Some(Center::Member(score.map(Point::from_score)));
        Ok(())
    }

    fn set_radius(&mut self, radius: &[u8], unit: &[u8]) -> Outcome {
        let radius = parse_f64(radius).ok_or(Error::new("ERR need numeric radius"))?;
        if radius < 0.0 {
            return Err(Error::new("ERR radius cannot be negative"));
        }
        self.unit_meters = unit_meters(unit)?;
        self.shape = Some(Shape::Circle { radius_meters: radius * self.unit_meters });
        Ok(())
    }

    fn set_box(&mut self, width: &[u8], height: &[u8], unit: &[u8]) -> Outcome {
        let width = parse_f64(width).ok_or(Error::new("ERR need numeric width"))?;
        let height = parse_f64(height).ok_or(Error::new("ERR need numeric height"))?;
        if width < 0.0 || height < 0.0 {
            return Err(Error::new("ERR height or width cannot be negative"));
        }
        self.unit_meters = unit_meters(unit)?;
        let [width_meters, height_meters] = [width, height].map(|side| side * self.unit_meters);
        self.shape = Some(Shape::Box { width_meters, height_meters });
        Ok(())
    }

    fn set_polygon(&mut self, options: &mut Options) -> Outcome {
        let count =
            parse_i64(options.value()?).ok_or(Error::new("ERR invalid number of vertices"))?;
        if count < 3 || count as usize > options.0.len() / 2 {
            return Err(Error::new("ERR GEOSEARCH BYPOLYGON must have at least 3 vertices"));
        }
        let vertices = (0..count).map(|_| point(options.value()?, options.value()?));
        self.shape = Some(Shape::Polygon(vertices.collect::<Result<_, _>>()?));
        self.unit_meters = 1.0;
        Ok(())
    }

    fn check(&self, command: &[u8], form: Form) -> Outcome {
        let is_search = form == Form::Search;
        if self.destination.is_some() && (self.with_distance || self.with_score || self.with_point)
        {
            return Err(Error::formatted(format_args!(
                "ERR {} is not compatible with WITHDIST, WITHHASH and WITHCOORD options",
                if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" }
            )));
        }
        let needs = |options: &[u8]| {
            Err(Error::joined(&[
                b"ERR exactly one of ",
                options,
                b" can be specified for ",
                command,
            ]))
        };
        if is_search && self.center.is_none() && !matches!(self.shape, Some(Shape::Polygon(_))) {
            return needs(b"FROMMEMBER or FROMLONLAT");
        }
        if is_search && self.shape.is_none() {
            return needs(b"BYRADIUS and BYBOX");
        }
        if self.any && self.count.is_none() {
            return Err(Error::new("ERR the ANY argument requires COUNT argument"));
        }
        Ok(())
    }
}
