//! Commands on places, which are members of sorted sets.

mod query;
mod search;

use query::Form;
use search::{search, search_and_store};

use super::sorted_sets::{AddOptions, add_all, read};
use crate::engine::args::{Keyword, after_keywords, float, source_and_destination};
use crate::engine::{Args, Call, Command, Elements, Error, KeyIndexes, Keys, Outcome};
use crate::resp::Reply;
use crate::value::geo::Point;

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    Command::write("geoadd", -5, geoadd).elements(Elements::every(3, 4).ranked()),
    Command::read("geopos", -2, geopos).elements(Elements::ALL),
    Command::read("geohash", -2, geohash).elements(Elements::ALL),
    Command::read("geodist", -4, geodist).elements(Elements::ALL),
    Command::read("geosearch", -7, |call, args| search(call, args, Form::Search)),
    Command::write("geosearchstore", -8, |call, args| search_and_store(call, args, Form::Search))
        .keys(Keys::FIRST_TWO),
    Command::read("georadius_ro", -6, |call, args| search(call, args, Form::AroundPoint)),
    Command::write("georadius", -6, |call, args| search_and_store(call, args, Form::AroundPoint))
        .keys(Keys::Found(|args| radius_keys(args, 6))),
    Command::read("georadiusbymember_ro", -5, |call, args| search(call, args, Form::AroundMember)),
    Command::write("georadiusbymember", -5, |call, args| search_and_store(call, args, Form::AroundMember))
        .keys(Keys::Found(|args| radius_keys(args, 5))),
];

fn radius_keys(args: Args, first_option: usize) -> KeyIndexes {
    source_and_destination(args, after_keywords(args, first_option, &["STORE", "STOREDIST"], &[]))
}

/// `GEOADD key [NX|XX] [CH] longitude latitude member ...`
fn geoadd(call: &mut Call, args: Args) -> Outcome {
    let (options, rest) = AddOptions::parse(&args[2..], false);
    let (places, surplus) = rest.as_chunks();
    if !surplus.is_empty() || (options.only_new && options.only_existing) {
        return Err(Error::SYNTAX);
    }
    add_all(call, args[1], places, options, |&[longitude, latitude, member]| {
        Ok((member, point(longitude, latitude)?.score()))
    })
}

fn geopos(call: &mut Call, args: Args) -> Outcome {
    describe_each(call, args, |reply, place| match place {
        Some(place) => reply_point(reply, place),
        None => reply.null_array(),
    })
}

fn geohash(call: &mut Call, args: Args) -> Outcome {
    describe_each(call, args, |reply, place| reply.bulk_or_null(place.map(Point::geohash)))
}

fn describe_each(call: &mut Call, args: Args, describe: fn(&mut Reply, Option<Point>)) -> Outcome {
    let (set, members) = (read(call.db, args[1])?, &args[2..]);
    call.reply.array(members.len());
    members
        .iter()
        .for_each(|member| describe(call.reply, set.score(member).map(Point::from_score)));
    Ok(())
}

/// `GEODIST key member member [unit]`
fn geodist(call: &mut Call, args: Args) -> Outcome {
    let unit_meters = match args[4..] {
        [] => 1.0,
        [unit] => unit_meters(unit)?,
        _ => return Err(Error::SYNTAX),
    };
    let set = read(call.db, args[1])?;
    match [args[2], args[3]].map(|member| set.score(member).map(Point::from_score)) {
        [Some(from), Some(to)] => reply_distance(call.reply, from.meters_to(to) / unit_meters),
        _ => call.reply.null(),
    }
    Ok(())
}

fn point(longitude: &[u8], latitude: &[u8]) -> Result<Point, Error> {
    let point @ Point { longitude, latitude } =
        Point { longitude: float(longitude)?, latitude: float(latitude)? };
    if !point.is_on_map() {
        let text = format_args!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}");
        return Err(Error::formatted(text));
    }
    Ok(point)
}

fn unit_meters(unit: &[u8]) -> Result<f64, Error> {
    match Keyword::new(unit).as_str() {
        "M" => Ok(1.0),
        "KM" => Ok(1000.0),
        "FT" => Ok(0.3048),
        "MI" => Ok(1609.34),
        _ => Err(Error::new("ERR unsupported unit provided. please use M, KM, FT, MI")),
    }
}

fn reply_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

/// With four decimals, rounded after scaling as Redis does.
fn reply_distance(reply: &mut Reply, distance: f64) {
    let scaled = (distance * 10_000.0).round_ties_even() as u64;
    let (mut whole, mut fraction) = (itoa::Buffer::new(), itoa::Buffer::new());
    let whole = whole.format(scaled / 10_000).as_bytes();
    // The added digit keeps the fraction's leading zeros.
    let fraction = &fraction.format(10_000 + scaled % 10_000).as_bytes()[1..];
    reply.bulk_from(whole.len() + 1 + fraction.len(), [whole, b".", fraction]);
}
