//! Unions, intersections and differences, of sorted sets and of plain sets, whose scores are 1.

use either::Either::{Left, Right};
use proto::{Args, Reply};

use super::listing::Listing;
use crate::command::{Error, Result};
use crate::commands::members::refuse_huge_union;
use crate::commands::parse::{Options, Word, at_least, double, integer};
use crate::commands::scratch::{Scratch, working_bytes};
use crate::types::View;
use crate::types::packed::Element;
use crate::types::set::Set;
use crate::types::zset::{Builder, Scored, Zset};
use crate::{Keyspace, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Members,
    Store,
    Count,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Sorted(View<'a, Zset>),
    Plain(View<'a, Set>),
}

impl<'a> Source<'a> {
    fn of(value: Option<Value<'a>>) -> Result<Self> {
        let Some(value) = value else { return Ok(Self::Sorted(View::EMPTY)) };
        value.collection().map(Self::Sorted).or_else(|_| value.collection().map(Self::Plain))
    }

    fn len(self) -> usize {
        match self {
            Self::Sorted(zset) => zset.len(),
            Self::Plain(set) => set.len(),
        }
    }

    fn iter(self) -> impl Iterator<Item = Scored<'a>> {
        match self {
            Self::Sorted(zset) => Left(zset.iter()),
            Self::Plain(set) => Right(set.iter().map(|member| Scored { member, score: 1.0 })),
        }
    }

    fn score(self, member: Element) -> Option<f64> {
        let digits = &mut itoa::Buffer::new();
        let member = member.text(digits);
        match self {
            Self::Sorted(zset) => zset.score(member),
            Self::Plain(set) => set.contains(Element::Bytes(member)).then_some(1.0),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights alone.
    Count,
}

impl Aggregate {
    fn parse(arg: &[u8]) -> Result<Self> {
        match Word::new(arg).name() {
            b"sum" => Ok(Self::Sum),
            b"min" => Ok(Self::Min),
            b"max" => Ok(Self::Max),
            b"count" => Ok(Self::Count),
            _ => Err(Error::SYNTAX),
        }
    }

    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    fn combine(self, total: f64, score: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => nan_as_zero(total + score),
            Self::Min => total.min(score),
            Self::Max => total.max(score),
        }
    }
}

fn nan_as_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

struct Query<'a> {
    operation: Operation,
    /// With their weights. The smallest comes first, unless this is a difference.
    sources: Vec<(Source<'a>, f64)>,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

impl<'a> Query<'a> {
    fn read(
        keys: &'a mut Keyspace,
        args: Args,
        operation: Operation,
        output: Output,
    ) -> Result<Self> {
        let first = if output == Output::Store { 3 } else { 2 };
        let count = match integer(&args[first - 1])? {
            ..=0 => {
                let name = args[0].to_ascii_lowercase();
                let name = name.escape_ascii();
                return Err(Error::new(format!(
                    "ERR at least 1 input key is needed for '{name}' command"
                )));
            }
            count if count as usize > args.len() - first => return Err(Error::SYNTAX),
            count => count as usize,
        };
        let (scratch, values) = (Scratch::of(keys), keys.views(args.iter_from(first).take(count)));
        if operation == Operation::Union {
            refuse_huge_union(&values)?;
        }
        let bytes = values.iter().map(working_bytes);
        scratch.take(match operation {
            _ if output == Output::Count => 0,
            Operation::Intersection => bytes.min().unwrap_or(0),
            Operation::Union => bytes.sum(),
            Operation::Difference => working_bytes(&values[0]),
        })?;
        let sources = values.into_iter().map(|value| Ok((Source::of(value)?, 1.0)));
        let sources = sources.collect::<Result<_>>()?;
        let mut query =
            Self { operation, sources, aggregate: Aggregate::Sum, with_scores: false, limit: 0 };
        query.parse_options(Options::new(args, first + count), output)?;
        if operation != Operation::Difference {
            query.sources.sort_by_key(|(source, _)| source.len());
        }
        Ok(query)
    }

    fn parse_options(&mut self, mut options: Options, output: Output) -> Result {
        let combines = self.operation != Operation::Difference && output != Output::Count;
        while let Some(word) = options.word() {
            match word.name() {
                b"weights" if combines && options.remaining() >= self.sources.len() => {
                    for (_, weight) in &mut self.sources {
                        *weight = double(options.value()?)
                            .map_err(|_| Error::fixed("ERR weight value is not a float"))?;
                    }
                }
                b"aggregate" if combines => self.aggregate = Aggregate::parse(options.value()?)?,
                b"withscores" if output == Output::Members => self.with_scores = true,
                b"limit" if output == Output::Count => {
                    self.limit = at_least(0, options.value()?, "ERR LIMIT can't be negative")?;
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(())
    }

    fn result(&self) -> Builder {
        match self.operation {
            Operation::Union => self.union(),
            Operation::Intersection => self.intersection().collect(),
            Operation::Difference => self.difference(),
        }
    }

    fn weighted(&self, (source, weight): (Source<'a>, f64)) -> impl Iterator<Item = Scored<'a>> {
        source.iter().map(move |Scored { member, score }| Scored {
            member,
            score: nan_as_zero(self.aggregate.weigh(score, weight)),
        })
    }

    fn union(&self) -> Builder {
        let mut union =
            Builder::expecting(self.sources.last().map_or(0, |largest| largest.0.len()));
        for &source in &self.sources {
            self.weighted(source).for_each(|scored| {
                union.merge(scored, |total, score| self.aggregate.combine(total, score));
            });
        }
        union
    }

    fn intersection(&self) -> impl Iterator<Item = Scored<'a>> {
        self.weighted(self.sources[0]).filter_map(|Scored { member, score }| {
            let score = self.sources[1..].iter().try_fold(score, |total, &(other, weight)| {
                let score = self.aggregate.weigh(other.score(member)?, weight);
                Some(self.aggregate.combine(total, score))
            })?;
            Some(Scored { member, score })
        })
    }

    /// Looks each member up in the other sets, or walks those, whichever is less work.
    fn difference(&self) -> Builder {
        let first = self.sources[0].0;
        let others = self.sources[1..].iter().map(|(other, _)| *other);
        let all_members = first.len() + others.clone().map(Source::len).sum::<usize>();
        if first.len() * others.len() <= 2 * all_members {
            let is_kept =
                |at: &Scored| others.clone().all(|other| other.score(at.member).is_none());
            return first.iter().filter(is_kept).collect();
        }
        let mut rest: Builder = first.iter().collect();
        others.flat_map(Source::iter).for_each(|scored| rest.remove(scored.member));
        rest
    }
}

pub fn list(keys: &mut Keyspace, args: Args, out: &mut Reply, operation: Operation) -> Result {
    let query = Query::read(keys, args, operation, Output::Members)?;
    let result = query.result();
    let (members, listing) = (result.sorted(), Listing::new(query.with_scores, out));
    listing.header(members.len(), out);
    members.for_each(|scored| listing.write(scored, out));
    Ok(())
}

pub fn store(keys: &mut Keyspace, args: Args, out: &mut Reply, operation: Operation) -> Result {
    keys.admit_growth(&args[1], 0)?;
    let result = Query::read(keys, args, operation, Output::Store)?.result().finish();
    let event = match operation {
        Operation::Union => "zunionstore",
        Operation::Intersection => "zinterstore",
        Operation::Difference => "zdiffstore",
    };
    let len = result.view().len();
    keys.store(&args[1], result, event)?;
    out.integer(len);
    Ok(())
}

pub fn zintercard(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let query = Query::read(keys, args, Operation::Intersection, Output::Count)?;
    let limit = if query.limit == 0 { usize::MAX } else { query.limit };
    out.integer(query.intersection().take(limit).count());
    Ok(())
}
