//! The arguments of `GEOSEARCH` and of the older `GEORADIUS` commands.

use proto::Args;

use super::area::{Area, Extent};
use super::members::Unit;
use super::point::Point;
use crate::command::{Error, Result};
use crate::commands::parse::{Options, double};
use crate::types::View;
use crate::types::zset::{Order, Zset};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Coordinates,
    Member,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Search,
    SearchStore,
    Radius(Origin),
    RadiusReadOnly(Origin),
}

impl Form {
    pub fn source_index(self) -> usize {
        if self == Self::SearchStore { 2 } else { 1 }
    }
}

#[derive(Default)]
pub struct Query<'a> {
    center: Option<(Origin, Point)>,
    extent: Option<(Extent, Unit)>,
    pub order: Option<Order>,
    pub count: Option<usize>,
    /// Any `count` members will do, not only the nearest.
    pub any: bool,
    pub with_distance: bool,
    pub with_hash: bool,
    pub with_coordinates: bool,
    pub destination: Option<&'a [u8]>,
    pub stores_distance: bool,
}

impl<'a> Query<'a> {
    pub fn parse(args: Args<'a>, form: Form, source: View<Zset>) -> Result<(Self, Area, Unit)> {
        let mut query = Self::default();
        let mut options = Options::new(args, form.source_index() + 1);
        match form {
            Form::Search => {}
            Form::SearchStore => query.destination = Some(args.at(1)),
            Form::Radius(origin) | Form::RadiusReadOnly(origin) => {
                query.parse_center(origin, &mut options, source)?;
                let radius = options.values()?;
                // With no key there is no member, and Redis does not look at the radius around it.
                let is_moot = origin == Origin::Member && source.is_empty();
                query.extent = Some(circle(if is_moot { [b"0", b"m"] } else { radius })?);
            }
        }
        query.parse_options(options, form, source)?;

        if query.destination.is_some() && query.details() > 0 {
            let what = match form {
                Form::SearchStore => "GEOSEARCHSTORE",
                _ => "STORE option in GEORADIUS",
            };
            return Err(Error::new(format!(
                "ERR {what} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )));
        }
        let missing = |choice: &str| {
            let name = args[0].escape_ascii();
            Error::new(format!("ERR exactly one of {choice} can be specified for {name}"))
        };
        let (_, center) = query.center.ok_or_else(|| missing("FROMMEMBER or FROMLONLAT"))?;
        let (extent, unit) = query.extent.ok_or_else(|| missing("BYRADIUS and BYBOX"))?;
        if query.any && query.count.is_none() {
            return Err(Error::fixed("ERR the ANY argument requires COUNT argument"));
        }
        Ok((query, Area { center, extent }, unit))
    }

    /// How many things are told about each member.
    pub fn details(&self) -> usize {
        [self.with_distance, self.with_hash, self.with_coordinates].map(usize::from).iter().sum()
    }

    fn parse_options(
        &mut self,
        mut options: Options<'a>,
        form: Form,
        source: View<Zset>,
    ) -> Result {
        let is_search = matches!(form, Form::Search | Form::SearchStore);
        while let Some(word) = options.word() {
            let origin = self.center.map(|(origin, _)| origin);
            let is_box = self.extent.map(|(extent, _)| matches!(extent, Extent::Box { .. }));
            match word.name() {
                b"withdist" => self.with_distance = true,
                b"withhash" => self.with_hash = true,
                b"withcoord" => self.with_coordinates = true,
                b"any" => self.any = true,
                b"asc" => self.order = Some(Order::Ascending),
                b"desc" => self.order = Some(Order::Descending),
                b"count" => match options.integer()? {
                    ..=0 => return Err(Error::fixed("ERR COUNT must be > 0")),
                    count => self.count = Some(count as usize),
                },
                name @ (b"store" | b"storedist") if matches!(form, Form::Radius(_)) => {
                    self.destination = Some(options.value()?);
                    self.stores_distance = name == b"storedist";
                }
                b"storedist" if form == Form::SearchStore => self.stores_distance = true,
                b"frommember" if is_search && origin != Some(Origin::Coordinates) => {
                    self.parse_center(Origin::Member, &mut options, source)?;
                }
                b"fromlonlat" if is_search && origin != Some(Origin::Member) => {
                    self.parse_center(Origin::Coordinates, &mut options, source)?;
                }
                b"byradius" if is_search && is_box != Some(true) => {
                    self.extent = Some(circle(options.values()?)?);
                }
                b"bybox" if is_search && is_box != Some(false) => {
                    self.extent = Some(rectangle(options.values()?)?);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(())
    }

    fn parse_center(
        &mut self,
        origin: Origin,
        options: &mut Options,
        source: View<Zset>,
    ) -> Result {
        let center = match origin {
            Origin::Coordinates => Point::parse(options.value()?, options.value()?)?,
            Origin::Member => match source.score(options.value()?) {
                Some(score) => Point::of_score(score),
                None if source.is_empty() => Point::default(),
                None => return Err(Error::fixed("ERR could not decode requested zset member")),
            },
        };
        self.center = Some((origin, center));
        Ok(())
    }
}

fn circle([radius, unit]: [&[u8]; 2]) -> Result<(Extent, Unit)> {
    let radius = length(radius, "radius")?;
    if radius < 0.0 {
        return Err(Error::fixed("ERR radius cannot be negative"));
    }
    Unit::parse(unit).map(|unit| (Extent::Circle { radius: radius * unit.meters }, unit))
}

fn rectangle([width, height, unit]: [&[u8]; 3]) -> Result<(Extent, Unit)> {
    let sides = [length(width, "width")?, length(height, "height")?];
    if sides.iter().any(|&side| side < 0.0) {
        return Err(Error::fixed("ERR height or width cannot be negative"));
    }
    let unit = Unit::parse(unit)?;
    let [half_width, half_height] = sides.map(|side| side * unit.meters / 2.0);
    Ok((Extent::Box { half_width, half_height }, unit))
}

fn length(arg: &[u8], name: &str) -> Result<f64> {
    double(arg).map_err(|_| Error::new(format!("ERR need numeric {name}")))
}
