//! Requests that follow each command's syntax, with arguments at the edges of what it takes.
//!
//! The syntax comes from the command reference, which is generated from the command tables. The
//! fuzz targets use this file too.

#[path = "../../../src/commands/command/syntax.rs"]
#[allow(dead_code, reason = "the names of arguments are for COMMAND DOCS")]
mod syntax;

use std::sync::LazyLock;

use self::syntax::{Argument, Shape};

pub type Request = Vec<Vec<u8>>;
/// Picks a number below the given one, which is at most 65,536.
pub type Choose<'a> = &'a mut dyn FnMut(usize) -> usize;

const NUMBERS: &str = "0 1 2 -1 -2 3 7 8 10 63 64 100 127 128 129 255 256 511 512 513 -128 -513 \
    1000 4096 16383 16384 65535 65536 1048575 8388607 -16777217 2147483647 2147483648 -2147483648 \
    -2147483649 4294967295 4294967296 1800000000 1800000000001 70368744177663 70368744177664 \
    281474976710655 9007199254740993 9223372036854775 576460752303423487 4611686018427387904 \
    -4611686018427387904 9223370236854775807 9223372036854775806 9223372036854775807 \
    -9223372036854775807 -9223372036854775808 9223372036854775808 18446744073709551615";
const FLOATS: &str = "0 1 -1 -0 0.5 0.001 15 37.5 180 -180 85.05112878 -85.05112878 20037726 inf \
    -inf +inf nan 1e308 -1e308 5e-324 1e4932 1e-4950 1e99999999999 0x1p-16445 0x.8p99999999999";
const BOUNDS: &str = "0 -1 1 200 (1 (0 -inf +inf (inf - + [m1 (m5 [ (";
const IDS: &str = "* $ > + - 0 1 1-1 2-1 99-1 150-1 (1-1 0-1 1-* 1800000000000-* \
    18446744073709551615 18446744073709551615-* 1-18446744073709551615 (0-0 \
    18446744073709551615-18446744073709551614 (18446744073709551615-18446744073709551615";
const MEMBERS: &str = "m1 m2 m3 m150 m600 1 2 150 new";
const PATTERNS: &str = r"* m* # list* hash*->m1 *->m2 m[0-9] [^ \ ?*?*? nosort {a}*";
const ENCODINGS: &str = "i1 u1 i8 u8 i13 u63 i64 u64 i0";
const BIT_OFFSETS: &str = "0 7 #1 #131071 #144115188075855871 8388600 8388607";
const SCRIPTS: &[&str] = &[
    "return redis.call(unpack(ARGV))",
    "return {KEYS, ARGV}",
    "#!lua flags=no-writes\nreturn redis.pcall('get', KEYS[1])",
    "#!lua name=m1\nredis.register_function('m1', function(keys, args) return args end)",
];
const ODD_TEXTS: &[&[u8]] = &[b"", b" ", b"\r\n", b"\0", b"\xff\xfe", "é\u{10ffff}".as_bytes()];
/// On either side of where an element, a key or a value changes its layout.
const LENGTHS: &[usize] = &[44, 64, 65, 255, 256, 2048, 2049, 4096, 16_383, 16_385, 40_000];

/// Keys of every type and shape: a name, the command that makes it, what it repeats and how often.
/// `#` stands for the number of the repeat.
const SAMPLES: &[(&str, &str, &str, usize)] = &[
    ("number", "SET", "9223372036854775806", 1),
    ("text", "SETEX", "100 text", 1),
    ("blob", "SETRANGE", "20000 x", 1),
    ("list1", "RPUSH", "m#", 3),
    ("list2", "RPUSH", "# m# a-long-element-that-fills-a-chunk-soon", 200),
    ("hash1", "HSET", "m# #", 3),
    ("hash2", "HSET", "m# #", 600),
    ("set1", "SADD", "#", 3),
    ("set2", "SADD", "m#", 128),
    ("set3", "SADD", "#", 600),
    ("zset1", "ZADD", "# m#", 3),
    ("zset2", "ZADD", "# m#", 200),
    ("places", "GEOADD", "1#.5 3#.5 m#", 3),
    ("sparse", "PFADD", "m#", 3),
    ("dense", "SETRANGE", "12303 x", 1),
    ("stream1", "XADD", "#-1 m1 #", 3),
    ("stream2", "XADD", "#-1 m1 #", 150),
];

pub struct Usage {
    /// Such as `CLIENT KILL`.
    pub name: &'static str,
    arguments: Vec<Argument>,
}

pub static USAGES: LazyLock<Vec<Usage>> = LazyLock::new(|| {
    let reference = include_str!("../../../docs/commands.md").replace(r"\|", "|").leak();
    let lines = reference.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let usages = lines.map(|line| {
        let is_name = |word: &&str| word.starts_with(char::is_uppercase);
        let words = line.split(' ').take(2).take_while(is_name);
        let (name, syntax) = line.split_at(words.map(|word| word.len() + 1).sum::<usize>() - 1);
        Usage { name, arguments: syntax::parse(syntax) }
    });
    usages.collect()
});

impl Usage {
    /// One in eight has a word too many or too few.
    pub fn request(&self, choose: Choose) -> Request {
        let mut writer = Writer { choose, words: words_of(self.name), count_at: None };
        let name_len = writer.words.len();
        self.arguments.iter().for_each(|argument| writer.argument(argument));
        let Writer { choose, mut words, .. } = writer;
        match (choose(16), words.len() - name_len) {
            (14, len) => words.insert(name_len + choose(len + 1), value("", choose)),
            (15, len @ 1..) => drop(words.remove(name_len + choose(len))),
            _ => {}
        }
        words
    }
}

struct Writer<'a> {
    choose: Choose<'a>,
    words: Request,
    /// Where the number of the next argument's repeats belongs.
    count_at: Option<usize>,
}

impl Writer<'_> {
    fn argument(&mut self, argument: &Argument) {
        let is_absent = argument.optional && (self.choose)(2) == 0;
        let repeats = match argument.multiple {
            _ if is_absent => 0,
            true => 1 + (self.choose)(3),
            false => 1,
        };
        if let Some(at) = self.count_at.take() {
            self.words[at] = repeats.to_string().into();
        }
        for repeat in 0..repeats {
            let token = argument.token.filter(|_| repeat == 0 || argument.repeats_token);
            self.words.extend(token.map(Vec::from));
            self.shape(&argument.shape);
        }
    }

    fn shape(&mut self, shape: &Shape) {
        match shape {
            Shape::Token => {}
            Shape::Block(parts) => parts.iter().for_each(|part| self.argument(part)),
            Shape::OneOf(parts) => {
                let chosen = (self.choose)(parts.len());
                self.argument(&parts[chosen]);
            }
            Shape::Value(name) => {
                if matches!(*name, "numkeys" | "numfields") && (self.choose)(8) < 7 {
                    self.count_at = Some(self.words.len());
                }
                self.words.push(value(name, self.choose));
            }
        }
    }
}

/// Mostly something that suits an argument of this name, and otherwise anything.
pub fn value(name: &str, choose: Choose) -> Vec<u8> {
    const KINDS: [&str; 7] = ["count", "score", "min", "id", "member", "pattern", "key"];
    let name = match choose(if name.is_empty() { 4 } else { 24 }) {
        0 => KINDS[choose(KINDS.len())],
        1 => return ODD_TEXTS[choose(ODD_TEXTS.len())].into(),
        2 => return vec![b'1'; LENGTHS[choose(LENGTHS.len())]],
        3 => return (0..choose(6)).map(|_| choose(256) as u8).collect(),
        _ => name,
    };
    let pools: &[&str] = match name {
        "key" | "key1" | "key2" | "newkey" | "source" | "sourcekey" | "destination" | "destkey" => {
            return SAMPLES.get(choose(SAMPLES.len() + 1)).map_or("new", |sample| sample.0).into();
        }
        "script" | "function-code" => return SCRIPTS[choose(SCRIPTS.len())].into(),
        "command" | "command-name" => {
            return words_of(USAGES[choose(USAGES.len())].name).swap_remove(0);
        }
        "longitude" | "latitude" | "radius" | "width" | "height" | "score" | "weight" => &[FLOATS],
        "increment" | "timeout" => &[NUMBERS, FLOATS],
        "min" | "max" => &[BOUNDS],
        "start" | "stop" | "end" => &[NUMBERS, BOUNDS, IDS],
        "id" | "last-id" | "max-deleted-id" => &[IDS],
        "threshold" => &[NUMBERS, IDS],
        "offset" => &[NUMBERS, BIT_OFFSETS],
        "encoding" => &[ENCODINGS],
        "pattern" | "prefix" => &[PATTERNS],
        "group" | "consumer" | "function" | "library-name" | "username" => &["m1 m2"],
        "field" | "member" | "member1" | "member2" | "element" | "pivot" | "channel"
        | "shardchannel" => &[MEMBERS],
        "value" | "arg" => &[MEMBERS, NUMBERS, FLOATS],
        "rule" => &["on off nopass >m1 ~m* %R~* &* +@all -get +select|0 (+get ~m1) ( # reset"],
        _ => &[NUMBERS],
    };
    let pool = pools[choose(pools.len())].split_whitespace();
    pool.clone().nth(choose(pool.count())).unwrap_or_default().into()
}

pub fn sample_keys() -> impl Iterator<Item = &'static str> {
    SAMPLES.iter().map(|sample| sample.0)
}

/// The requests that make one of the [`sample_keys`].
pub fn making(key: &str) -> Vec<Request> {
    let &(_, command, part, count) = SAMPLES.iter().find(|sample| sample.0 == key).unwrap();
    let parts = (1..=count).map(|number| part.replace('#', &number.to_string()));
    let mut lines: Vec<_> = match command {
        "XADD" => parts.map(|part| format!("XADD {key} {part}")).collect(),
        _ => vec![format!("{command} {key} {}", parts.collect::<Vec<_>>().join(" "))],
    };
    if command == "XADD" {
        lines.push(format!("XGROUP CREATE {key} m1 0"));
        lines.push(format!("XREADGROUP GROUP m1 m1 COUNT 2 STREAMS {key} >"));
    } else if key == "dense" {
        lines.push(format!("SETRANGE {key} 0 HYLL"));
    } else if command == "HSET" {
        lines.push(format!("HEXPIRE {key} 100 FIELDS 1 m2"));
    }
    lines.iter().map(|line| words_of(line)).collect()
}

pub fn words_of(line: &str) -> Request {
    line.split(' ').map(Vec::from).collect()
}
