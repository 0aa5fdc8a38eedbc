//! The geo commands.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::cache::{Cache, converse, strings};

#[test]
fn places_and_searches() {
    converse(
        r#"
        GEOADD g -9.1393 38.7223 lisbon -8.6291 41.1579 porto -3.7038 40.4168 madrid -> 3
        GEOADD g 0 86 pole -> ERR invalid longitude,latitude pair 0.000000,86.000000
        GEOADD g NX XX 0 0 x -> ERR syntax error
        ZSCORE g lisbon -> "1966377783327353"
        GEOPOS g porto none -> [["-8.629098236560822", "41.15790109197375"], nil]
        GEOHASH g madrid none -> ["ezjmgtwuzj0", nil]
        GEODIST g lisbon porto km -> "274.3731"
        GEODIST g lisbon porto yd -> ERR unsupported unit provided. please use M, KM, FT, MI
        GEOSEARCH g FROMMEMBER porto BYRADIUS 300 km DESC WITHDIST -> [["lisbon", "274.3731"], ["porto", "0.0000"]]
        GEOSEARCH g FROMLONLAT -4 40 BYBOX 2000 300 km COUNT 1 WITHHASH -> [["madrid", 1969393810321282]]
        GEOSEARCH g FROMMEMBER none BYRADIUS 1 m -> ERR could not decode requested zset member
        GEOSEARCH g FROMMEMBER porto BYRADIUS 1 m ANY -> ERR the ANY argument requires COUNT argument
        GEORADIUSBYMEMBER g porto 0 m -> ["porto"]
        GEORADIUSBYMEMBER g porto far m -> ERR need numeric radius
        GEORADIUSBYMEMBER none porto far yd -> []
        GEORADIUSBYMEMBER g porto inf m ASC -> ["porto", "lisbon", "madrid"]
        GEORADIUS g -9 39 400 km STORE unused STOREDIST store -> 2
        ZRANGEBYSCORE store 0 100 -> ["lisbon"]
        GEOSEARCHSTORE store g FROMLONLAT 0 0 BYRADIUS 1 km -> 0
        EXISTS store unused -> 0
        "#,
    );
}

#[test]
fn searches_miss_nothing_at_the_edges_of_the_map() {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut cache = Cache::new(1);
    cache.check("GEOADD g 180 85.05112878 0 -180 -85.05112878 1 -> 2");
    for id in 2..300 {
        let longitude = (180.0 - 180.0 * rng.random::<f64>().powi(4)) * [1.0, -1.0][id % 2];
        let latitude = (85.0 - 85.0 * rng.random::<f64>().powi(4)) * [1.0, -1.0][id / 2 % 2];
        cache.call(format!("GEOADD g {longitude} {latitude} {id}"));
    }
    for center in 0..100 {
        let radius = 10f64.powf(rng.random_range(0.0..4.4));
        let is_near = |id: &usize| {
            let distance = cache.call(format!("GEODIST g {center} {id} km"));
            distance.as_str().unwrap().parse::<f64>().unwrap() <= radius
        };
        let expected: Vec<_> = (0..300).filter(is_near).collect();
        let found = strings(&cache.call(format!("GEORADIUSBYMEMBER g {center} {radius} km")));
        let mut found: Vec<usize> = found.iter().map(|id| id.parse().unwrap()).collect();
        found.sort_unstable();
        assert_eq!(found, expected, "{radius} km around {center}");
    }
}
