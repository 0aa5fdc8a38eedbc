//! The geo commands, which keep places in sorted sets.

mod area;
mod members;
mod point;
mod query;
mod search;

use self::query::Form;
use self::query::Origin::{Coordinates, Member};
use self::search::search;
use super::Command;
use crate::command::{Categories, DataHandler, Family, KeyRun, KeySpec};

const READ: &[KeySpec] = &[KeySpec::one(1, "RO access")];

const fn source_and_stores(first_option: usize) -> [KeySpec; 3] {
    let store = KeyRun::OptionValue { keyword: "STORE", others: &["STOREDIST"] };
    let store_distance = KeyRun::OptionValue { keyword: "STOREDIST", others: &["STORE"] };
    [
        READ[0],
        KeySpec::new(first_option, store, "OW update"),
        KeySpec::new(first_option, store_distance, "OW update"),
    ]
}

pub static FAMILY: Family<DataHandler> = Family {
    group: "geo",
    categories: Categories::GEO,
    commands: &[
        Command::new("geoadd", -5, members::geoadd).flags("write denyoom").keys(&[KeySpec::one(1, "RW update")]).doc("key [NX | XX] [CH] longitude latitude member [longitude latitude member ...]", "Adds places to a sorted set, or moves them."),
        Command::new("geopos", -2, members::geopos).flags("readonly").keys(READ).doc("key [member ...]", "Returns the longitudes and latitudes of places."),
        Command::new("geohash", -2, members::geohash).flags("readonly").keys(READ).doc("key [member ...]", "Returns the standard geohashes of places."),
        Command::new("geodist", -4, members::geodist).flags("readonly").keys(READ).doc("key member1 member2 [M | KM | FT | MI]", "Returns the distance between two places."),
        Command::new("geosearch", -7, |keys, args, out| search(keys, args, out, Form::Search)).flags("readonly").keys(READ).doc("key <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | \
             FT | MI> | BYBOX width height <M | KM | FT | MI>> [COUNT count [ANY]] [ASC | DESC] \
             [WITHCOORD] [WITHDIST] [WITHHASH]", "Returns the places inside a circle or a box."),
        Command::new("geosearchstore", -8, |keys, args, out| search(keys, args, out, Form::SearchStore)).flags("write denyoom").keys(&[KeySpec::one(1, "OW update"), KeySpec::one(2, "RO access")]).doc("destination source <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS \
             radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> [COUNT count \
             [ANY]] [ASC | DESC] [STOREDIST]", "Stores the places inside a circle or a box."),
        Command::new("georadius", -6, |keys, args, out| search(keys, args, out, Form::Radius(Coordinates))).flags("write denyoom").keys(&const { source_and_stores(6) }).doc("key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]", "Returns or stores the places near a point."),
        Command::new("georadius_ro", -6, |keys, args, out| search(keys, args, out, Form::RadiusReadOnly(Coordinates))).flags("readonly").keys(READ).doc("key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC]", "Returns the places near a point."),
        Command::new("georadiusbymember", -5, |keys, args, out| search(keys, args, out, Form::Radius(Member))).flags("write denyoom").keys(&const { source_and_stores(5) }).doc("key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count \
             [ANY]] [ASC | DESC] [STORE key | STOREDIST key]", "Returns or stores the places near another."),
        Command::new("georadiusbymember_ro", -5, |keys, args, out| search(keys, args, out, Form::RadiusReadOnly(Member))).flags("readonly").keys(READ).doc("key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count \
             [ANY]] [ASC | DESC]", "Returns the places near another."),
    ],
};
