//! `SORT` and `SORT_RO`.

use crate::cache::converse;

#[test]
fn sorts_numbers_and_text() {
    converse(
        r#"
        RPUSH l 10 9 -1.5 09 -> 4
        SORT l -> ["-1.5", "09", "9", "10"]
        SORT_RO l ALPHA DESC LIMIT 1 2 -> ["10", "09"]
        SORT l BY nosort DESC LIMIT 1 9223372036854775807 -> ["-1.5", "9", "10"]
        SORT l LIMIT 9 1 -> []
        SORT_RO l STORE out -> ERR syntax error
        SADD s b a c -> 3
        SORT s -> ERR One or more scores can't be converted into double
        SORT s BY nosort STORE out -> 3
        LRANGE out 0 -1 -> ["a", "b", "c"]
        ZADD z 2 a 1 b -> 2
        SORT z BY nosort -> ["b", "a"]
        SORT none STORE out -> 0
        EXISTS out -> 0
        RPUSH empty "" -> 1
        SORT empty -> ERR One or more scores can't be converted into double
        RPUSH padded " 1" -> 1
        SORT padded -> ERR One or more scores can't be converted into double
        "#,
    );
}

#[test]
fn patterns_reach_every_shard() {
    converse(
        r#"
        RPUSH l a b c -> 3
        MSET w:a 3 w:b 2 name:a Ann -> OK
        HSET user:c age 7 -> 1
        SORT l BY w:* GET # GET name:* -> ["c", nil, "b", nil, "a", "Ann"]
        SORT l BY user:*->age DESC LIMIT 0 1 GET user:*->age -> ["7"]
        SORT l BY name:* ALPHA DESC LIMIT 0 1 -> ["a"]
        SORT l BY w:* GET name:* GET store STORE out -> 6
        LRANGE out 3 4 -> ["", "Ann"]
        SORT w:a -> WRONGTYPE Operation against a key holding the wrong kind of value
        "#,
    );
}
