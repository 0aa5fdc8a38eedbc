//! The sorted set commands.

use std::collections::{BTreeSet, HashMap};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::cache::{Cache, converse, strings};

#[test]
fn adding_obeys_its_conditions() {
    converse(
        r#"
        ZADD z XX 1 a -> 0
        EXISTS z -> 0
        ZADD z 1 a 2.5 b 0.1234567 10 -inf c -> 4
        ZADD z GT CH 0 a 3 b 0x10 d -> 2
        ZADD z NX INCR 1 a -> nil
        ZADD z NX XX 1 a -> ERR XX and NX options at the same time are not compatible
        ZADD z GT LT 1 a -> ERR GT, LT, and/or NX options at the same time are not compatible
        ZADD z 5 a 1e400 b -> ERR value is not a valid float
        ZADD z 5 a nan b -> ERR value is not a valid float
        ZINCRBY z inf c -> ERR resulting score is not a number (NaN)
        ZINCRBY z 0.1 a -> "1.1"
        ZMSCORE z a b c d 10 none -> ["1.1", "3", "-inf", "16", "0.1234567", nil]
        ZREVRANK z a WITHSCORE -> [2, "1.1"]
        ZRANK z none -> nil
        ZREM z a none -> 1
        ZSCAN z 0 MATCH 1* -> ["0", ["10", "0.1234567"]]
        ZRANDMEMBER none -3 -> []
        OBJECT ENCODING z -> "listpack"
        "#,
    );
}

#[test]
fn ranges() {
    converse(
        r#"
        ZADD z 1 a 2 b 2 c 3 d inf e -> 5
        ZRANGE z 1 -2 REV WITHSCORES -> ["d", "3", "c", "2", "b", "2"]
        ZRANGE z (1 +inf BYSCORE LIMIT 1 2 -> ["c", "d"]
        ZREVRANGEBYSCORE z (inf -inf LIMIT 1 9223372036854775807 -> ["c", "b", "a"]
        ZRANGEBYSCORE z -inf inf LIMIT -1 1 -> []
        ZCOUNT z 3 2 -> 0
        ZCOUNT z 1 x -> ERR min or max is not a float
        ZRANGESTORE copy z 2 2 BYSCORE -> 2
        ZREVRANGEBYLEX copy + (b -> ["c"]
        ZLEXCOUNT copy [b [c -> 2
        ZLEXCOUNT copy b c -> ERR min or max not valid string range item
        ZREMRANGEBYLEX copy - + -> 2
        EXISTS copy -> 0
        ZREMRANGEBYSCORE z (1 2 -> 2
        ZREMRANGEBYRANK z -1 -1 -> 1
        ZRANGE z 0 -1 -> ["a", "d"]
        "#,
    );
}

#[test]
fn pops() {
    converse(
        r#"
        ZADD z 1 a 2 b 3 c 4 d 5 e -> 5
        ZPOPMIN z -> ["a", "1"]
        ZPOPMAX z 0 -> []
        BZPOPMAX none z 0 -> ["z", "e", "5"]
        ZMPOP 2 none z MAX COUNT 2 -> ["z", [["d", "4"], ["c", "3"]]]
        BZMPOP 0 1 z MIN COUNT 9 -> ["z", [["b", "2"]]]
        ZPOPMIN z -> []
        ZMPOP 1 z MIN -> nil
        "#,
    );
}

#[test]
fn algebra_takes_plain_sets_too() {
    converse(
        r#"
        ZADD a 1 x 2 7 inf y -> 3
        SADD b 7 y z -> 3
        ZUNION 2 a b WEIGHTS 0 2 WITHSCORES -> ["x", "0", "7", "2", "y", "2", "z", "2"]
        ZINTER 2 a b AGGREGATE MIN WITHSCORES -> ["7", "1", "y", "1"]
        ZINTER 2 a b AGGREGATE COUNT WITHSCORES -> ["7", "2", "y", "2"]
        ZDIFF 2 b a WITHSCORES -> ["z", "1"]
        ZDIFF 7 a b none none none none none -> ["x"]
        ZINTER 2 a b WEIGHTS -0 -0 WITHSCORES -> ["7", "-0", "y", "0"]
        ZINTERCARD 2 a b LIMIT 1 -> 1
        ZUNION 0 a -> ERR at least 1 input key is needed for 'zunion' command
        ZUNION 3 a b -> ERR syntax error
        ZUNION 2 a b WEIGHTS 1 -> ERR syntax error
        ZINTERSTORE b 2 a b -> 2
        ZRANGE b 0 -1 WITHSCORES -> ["7", "3", "y", "inf"]
        ZDIFFSTORE b 2 b a -> 0
        EXISTS b -> 0
        "#,
    );
}

#[derive(Default)]
struct Model {
    scores: HashMap<String, i64>,
    order: BTreeSet<(i64, String)>,
}

impl Model {
    fn remove(&mut self, member: &str) {
        if let Some(score) = self.scores.remove(member) {
            self.order.remove(&(score, member.into()));
        }
    }

    fn add(&mut self, member: String, score: i64) {
        self.remove(&member);
        self.scores.insert(member.clone(), score);
        self.order.insert((score, member));
    }

    fn range(&self, start: usize, count: usize) -> Vec<String> {
        self.order.iter().skip(start).take(count).map(|(_, member)| member.clone()).collect()
    }

    #[track_caller]
    fn compare(&self, cache: &mut Cache, rng: &mut SmallRng) {
        let rank = rng.random_range(0..self.order.len());
        let (score, member) = self.order.iter().nth(rank).unwrap();
        assert_eq!(cache.integer(format!("ZRANK z {member}")), rank as i64);
        let lower = self.order.iter().take_while(|(other, _)| other < score).count();
        assert_eq!(cache.integer(format!("ZCOUNT z -inf ({score}")), lower as i64);
        let mut expected = self.range(rank, 100);
        let listed = cache.call(format!("ZRANGE z {rank} {}", rank + 99));
        assert_eq!(strings(&listed), expected);
        let (first, last) = (rank + 1, rank + 100);
        expected.reverse();
        assert_eq!(strings(&cache.call(format!("ZREVRANGE z -{last} -{first}"))), expected);
    }
}

#[test]
fn random_edits_match_an_ordered_set() {
    for (members, scores) in [(100, 20), (6000, 3), (6000, 1 << 40)] {
        let mut rng = SmallRng::seed_from_u64(scores as u64);
        let (mut cache, mut model) = (Cache::new(1), Model::default());
        for step in 0..3 * members {
            let id = rng.random_range(0..members);
            let member = format!("{}{id}", "a-long-member:".repeat(id % 3));
            if step % 4 == 3 {
                cache.call(format!("ZREM z {member}"));
                model.remove(&member);
            } else {
                let score = rng.random_range(-scores..scores);
                cache.call(format!("ZADD z {score} {member}"));
                model.add(member, score);
            }
            if step % 50 == 0 {
                model.compare(&mut cache, &mut rng);
            }
        }
        cache.call("ZUNIONSTORE copy 1 z");
        assert_eq!(strings(&cache.call("ZRANGE copy 0 -1")), model.range(0, usize::MAX));
        while !model.order.is_empty() {
            model.compare(&mut cache, &mut rng);
            let (start, count) = (rng.random_range(0..model.order.len()), rng.random_range(1..40));
            cache.call(format!("ZREMRANGEBYRANK z {start} {}", start + count - 1));
            model.range(start, count).iter().for_each(|member| model.remove(member));
        }
        cache.check("EXISTS z -> 0");
        cache.settle();
    }
}

#[test]
fn a_set_that_shrinks_gives_its_memory_back() {
    let mut cache = Cache::new(1);
    (0..20_000).for_each(|id| _ = cache.call(format!("ZADD z {id} {id}")));
    let full = cache.integer("MEMORY USAGE z");
    assert!((20 * 20_000..35 * 20_000).contains(&full), "{full}");
    cache.check("ZREMRANGEBYRANK z 5 -6 -> 19990");
    assert!(cache.integer("MEMORY USAGE z") < 4000);
}
