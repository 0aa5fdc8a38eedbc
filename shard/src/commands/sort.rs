//! `SORT` and `SORT_RO`.
//!
//! A pattern such as `weight:*` or `user:*->name` names other keys, on any shard, so a command
//! that has one holds every shard.

use std::cmp::Ordering;
use std::ops::Range;

use proto::{Args, Blob, Reply};

use super::Command;
use super::parse::{Options, double};
use super::scratch::{Scratch, working_bytes};
use crate::command::{Categories, DataHandler, Error, Family, KeyRun, KeySpec, Reach, Result};
use crate::types::list::{End, List};
use crate::types::packed::Element;
use crate::types::set::Set;
use crate::types::zset::{Order, Zset};
use crate::types::{Kind, Owned};
use crate::{Keyspace, Nesting, Text};

/// A page of this many, taken in the order that they have, costs little however long its source is.
const FEW_ELEMENTS: usize = 1024;

const SOURCE: KeySpec = KeySpec::one(1, "RO access");
const DESTINATION: KeySpec =
    KeySpec::new(2, KeyRun::OptionValue { keyword: "STORE", others: &["BY", "GET"] }, "OW update");

pub static FAMILY: Family<DataHandler> = Family {
    group: "generic",
    categories: Categories::DANGEROUS,
    commands: &[
        Command::new("sort", -2, sort)
            .flags("write denyoom")
            .categories("list set sortedset")
            .keys(&[SOURCE, DESTINATION])
            .reach(Reach::Depends(reads_other_keys))
            .traits("key_patterns")
            .doc(
                "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] \
                 [ASC | DESC] [ALPHA] [STORE destination]",
                "Sorts a list, set or sorted set, and returns the result or stores it as a list.",
            ),
        Command::new("sort_ro", -2, sort_ro)
            .flags("readonly")
            .categories("list set sortedset")
            .keys(&[SOURCE])
            .reach(Reach::Depends(reads_other_keys))
            .traits("key_patterns")
            .doc(
                "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] \
                 [ASC | DESC] [ALPHA]",
                "Returns the elements of a list, set or sorted set, sorted.",
            ),
    ],
};

#[derive(Clone, Copy)]
enum Pattern<'a> {
    /// `#`
    Itself,
    /// It has no `*`.
    Nothing,
    Key {
        prefix: &'a [u8],
        suffix: &'a [u8],
        field: Option<&'a [u8]>,
    },
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a [u8]) -> Self {
        let Some(star) = text.iter().position(|&byte| byte == b'*') else { return Self::Nothing };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        match rest.windows(3).position(|window| window.starts_with(b"->")) {
            Some(at) => Self::Key { prefix, suffix: &rest[..at], field: Some(&rest[at + 2..]) },
            None => Self::Key { prefix, suffix: rest, field: None },
        }
    }

    /// Passes on the string that it names for `element`. A key of another type counts as absent.
    fn look_up<R>(
        self,
        keys: &mut Keyspace,
        element: &[u8],
        with: impl FnOnce(Option<Text>) -> R,
    ) -> R {
        let (key, field) = match self {
            Self::Itself => return with(Some(Text::Inline(element))),
            Self::Nothing => return with(None),
            Self::Key { prefix, suffix, field } => ([prefix, element, suffix].concat(), field),
        };
        let Some(name) = field else { return with(keys.read_string(&key).ok().flatten()) };
        let field = keys.read_fields(&key, [name].into_iter()).ok().and_then(|hash| hash.get(name));
        let digits = &mut itoa::Buffer::new();
        with(field.map(|field| Text::Inline(field.value.text(digits))))
    }
}

/// The bytes that patterns may still copy. They can name one large value any number of times.
struct Allowance(u64);

impl Allowance {
    fn new(keys: &Keyspace) -> Self {
        Self(keys.max_string_bytes())
    }

    fn spend(&mut self, bytes: usize) -> Result {
        const OVERHEAD_BYTES: u64 = 8;
        self.0 = self.0.checked_sub(bytes as u64 + OVERHEAD_BYTES).ok_or(Error::fixed(
            "ERR Insufficient memory, what SORT copies exceeds proto-max-bulk-len",
        ))?;
        Ok(())
    }
}

struct Query<'a> {
    by: Pattern<'a>,
    gets: Vec<Pattern<'a>>,
    limit: Range<usize>,
    order: Order,
    alpha: bool,
    destination: Option<&'a [u8]>,
}

impl<'a> Query<'a> {
    fn parse(args: Args<'a>, may_store: bool) -> Result<Self> {
        let mut query = Self {
            by: Pattern::Itself,
            gets: Vec::new(),
            limit: 0..usize::MAX,
            order: Order::Ascending,
            alpha: false,
            destination: None,
        };
        let mut options = Options::new(args, 2);
        while let Some(word) = options.word() {
            match word.name() {
                b"asc" => query.order = Order::Ascending,
                b"desc" => query.order = Order::Descending,
                b"alpha" => query.alpha = true,
                b"limit" => {
                    let [offset, count] = options.integer_pair()?;
                    let offset = offset.max(0) as usize;
                    query.limit = offset..usize::try_from(count).map_or(usize::MAX, |n| offset + n);
                }
                b"store" if may_store => query.destination = Some(options.value()?),
                b"by" => match (query.by, Pattern::parse(options.value()?)) {
                    (Pattern::Nothing, _) => {}
                    (_, pattern) => query.by = pattern,
                },
                b"get" => query.gets.push(match options.value()? {
                    b"#" => Pattern::Itself,
                    text => Pattern::parse(text),
                }),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(query)
    }

    fn gets(&self) -> &[Pattern<'a>] {
        if self.gets.is_empty() { &[Pattern::Itself] } else { &self.gets }
    }

    /// The elements within the limit, in their final order.
    fn select(&mut self, keys: &mut Keyspace, source: &[u8]) -> Result<Elements> {
        let must_be_repeatable =
            self.destination.is_some() || keys.caller.nesting == Nesting::Script;
        let (mut elements, scratch) = (Elements::default(), Scratch::of(keys));
        let Some(value) = keys.read(source).map(|entry| entry.value) else { return Ok(elements) };
        if value.kind() == Some(Kind::Set) && matches!(self.by, Pattern::Nothing) {
            if must_be_repeatable {
                (self.by, self.alpha) = (Pattern::Itself, true);
            } else {
                self.order = Order::Ascending;
            }
        }
        let is_sorted = !matches!(self.by, Pattern::Nothing);
        let wanted =
            |len| if is_sorted { 0..len } else { self.order.select(0..len, self.limit.clone()) };
        if is_sorted || self.limit.len() > FEW_ELEMENTS {
            // The elements are copied into one buffer, which grows by doubling.
            scratch.take(2 * working_bytes(&Some(value)))?;
        }
        if let Ok(list) = value.collection::<List>() {
            let range = wanted(list.len());
            if !range.is_empty() {
                elements.extend(list.iter_at(range.start).take(range.len()));
            }
        } else if let Ok(zset) = value.collection::<Zset>() {
            elements.extend(zset.range(wanted(zset.len())).map(|scored| scored.member));
        } else {
            let set = value.collection::<Set>()?;
            let range = wanted(set.len());
            elements.extend(set.iter().skip(range.start).take(range.len()));
        }

        if is_sorted {
            elements.spans = self.sorted(keys, &elements)?;
        } else if self.order == Order::Descending {
            elements.spans.reverse();
        }
        Ok(elements)
    }

    fn sorted(&self, keys: &mut Keyspace, elements: &Elements) -> Result<Vec<Range<usize>>> {
        let texts = elements.iter();
        Ok(match (self.alpha, self.by) {
            (true, Pattern::Itself) => self.arrange(elements, texts, Ord::cmp),
            (true, by) => {
                let mut allowance = Allowance::new(keys);
                let mut copy = |found: Option<Text>| {
                    if let Some(Text::Inline(text)) = found {
                        allowance.spend(text.len())?;
                    }
                    Ok(found.map(Text::to_blob))
                };
                let weights = texts.map(|text| by.look_up(keys, text, &mut copy));
                let weights = weights.collect::<Result<Vec<_>>>()?.into_iter();
                self.arrange(elements, weights, Option::<Blob>::cmp)
            }
            (false, by) => {
                let weights = texts.map(|text| Ok((by.look_up(keys, text, number)?, text)));
                let weights = weights.collect::<Result<Vec<_>>>()?.into_iter();
                self.arrange(elements, weights, |a, b| {
                    a.0.total_cmp(&b.0).then_with(|| a.1.cmp(b.1))
                })
            }
        })
    }

    /// Sorts only as far as the limit needs. Equal elements keep their order.
    fn arrange<W>(
        &self,
        elements: &Elements,
        weights: impl Iterator<Item = W>,
        compare: impl Fn(&W, &W) -> Ordering,
    ) -> Vec<Range<usize>> {
        let compare = |a: &(usize, W), b: &(usize, W)| {
            self.order.apply(compare(&a.1, &b.1)).then(a.0.cmp(&b.0))
        };
        let mut weighed: Vec<_> = weights.enumerate().collect();
        if self.limit.end < weighed.len() {
            weighed.select_nth_unstable_by(self.limit.end, compare);
            weighed.truncate(self.limit.end);
        }
        weighed.sort_unstable_by(compare);
        weighed.iter().skip(self.limit.start).map(|(at, _)| elements.spans[*at].clone()).collect()
    }
}

/// An absent weight is zero, and so is minus zero.
fn number(text: Option<Text>) -> Result<f64> {
    let number = text.map_or(Ok(0.0), |text| double(&text)).map(|n| n + 0.0);
    number.map_err(|_| Error::fixed("ERR One or more scores can't be converted into double"))
}

/// Copies, since other keys are looked up while they are in use.
#[derive(Default)]
struct Elements {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl Elements {
    fn extend<'a>(&mut self, elements: impl Iterator<Item = Element<'a>>) {
        for element in elements {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(element.text(&mut itoa::Buffer::new()));
            self.spans.push(start..self.bytes.len());
        }
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.spans.iter().map(|span| &self.bytes[span.clone()])
    }
}

fn reads_other_keys(args: Args) -> bool {
    Query::parse(args, true).is_ok_and(|query| {
        query.gets.iter().chain([&query.by]).any(|pattern| matches!(pattern, Pattern::Key { .. }))
    })
}

fn sort_ro(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    reply(Query::parse(args, false)?, keys, &args[1], out)
}

fn sort(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let mut query = Query::parse(args, true)?;
    let Some(destination) = query.destination else {
        keys.refuse_if_full(&args[1])?;
        return reply(query, keys, &args[1], out);
    };
    keys.admit_growth(destination, 0)?;
    let (mut list, mut allowance) = (Owned::<List>::default(), Allowance::new(keys));
    for element in query.select(keys, &args[1])?.iter() {
        for get in query.gets() {
            get.look_up(keys, element, |text| {
                let text = text.as_deref().unwrap_or(b"");
                let spent =
                    if query.gets.is_empty() { Ok(()) } else { allowance.spend(text.len()) };
                spent.map(|()| list.push(End::Right, text))
            })?;
        }
    }
    let len = list.view().len();
    // Elements whose weights are the same text stay in the order of a set, which is any server's own.
    let may_tie = query.alpha && matches!(query.by, Pattern::Key { .. });
    let result: Option<Vec<_>> = (may_tie && keys.is_recording())
        .then(|| list.view().iter(End::Left).map(|element| element.to_vec()).collect());
    keys.store(destination, list, "sortstore")?;
    out.integer(len);
    if let Some(elements) = result.filter(|elements| !elements.is_empty()) {
        keys.record(&[b"DEL", destination]);
        keys.record_in_parts(&[b"RPUSH", destination], &elements);
    }
    Ok(())
}

fn reply(mut query: Query, keys: &mut Keyspace, source: &[u8], out: &mut Reply) -> Result {
    let elements = query.select(keys, source)?;
    out.array(elements.spans.len() * query.gets().len());
    for element in elements.iter() {
        if out.overflowed() {
            break;
        }
        for get in query.gets() {
            get.look_up(keys, element, |text| match text {
                Some(text) => text.reply(out),
                None => out.null(),
            });
        }
    }
    Ok(())
}
