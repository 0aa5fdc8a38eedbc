//! Intersections, unions and differences. Results borrow their members from the sets.

use std::collections::HashSet;

use ahash::RandomState;
use proto::{Args, Reply};

use crate::command::{Error, Result};
use crate::commands::members::refuse_huge_union;
use crate::commands::parse::{Options, at_least};
use crate::commands::scratch::{Scratch, working_bytes};
use crate::types::packed::Element;
use crate::types::set::Set;
use crate::types::{Owned, View};
use crate::{Keyspace, Value};

#[derive(Clone, Copy)]
pub enum Operation {
    Intersection,
    Union,
    Difference,
}

impl Operation {
    fn apply<'a, 'k>(
        self,
        keys: &'a mut Keyspace,
        names: impl Iterator<Item = &'k [u8]> + Clone,
    ) -> Result<Vec<Element<'a>>> {
        let (scratch, values) = (Scratch::of(keys), keys.views(names));
        let mut sets = as_sets(&values)?;
        if let Self::Union = self {
            refuse_huge_union(&values)?;
        }
        let bytes = values.iter().map(working_bytes);
        scratch.take(match self {
            Self::Intersection => bytes.min().unwrap_or(0),
            Self::Union => bytes.sum(),
            Self::Difference => working_bytes(&values[0]),
        })?;
        Ok(match self {
            Self::Intersection => intersection(&mut sets).collect(),
            Self::Union => unseen(&[], &sets),
            Self::Difference => difference(&sets),
        })
    }

    fn store_event(self) -> &'static str {
        match self {
            Self::Intersection => "sinterstore",
            Self::Union => "sunionstore",
            Self::Difference => "sdiffstore",
        }
    }
}

pub fn reply(operation: Operation, keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let members = operation.apply(keys, args.iter_from(1))?;
    out.set(members.len());
    members.iter().for_each(|member| member.reply(out));
    Ok(())
}

pub fn store(operation: Operation, keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    keys.admit_growth(&args[1], 0)?;
    let set = Owned::<Set>::from_distinct(&operation.apply(keys, args.iter_from(2))?);
    let len = set.view().len();
    keys.store(&args[1], set, operation.store_event())?;
    out.integer(len);
    Ok(())
}

pub fn sintercard(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let count = at_least(1, &args[1], "ERR numkeys should be greater than 0")?;
    if count > args.len() - 2 {
        return Err(Error::fixed("ERR Number of keys can't be greater than number of args"));
    }
    let (mut options, mut limit) = (Options::new(args, 2 + count), 0);
    while let Some(word) = options.word() {
        match word.name() {
            b"limit" => limit = at_least(0, options.value()?, "ERR LIMIT can't be negative")?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let mut sets = as_sets(&keys.views(args.iter_from(2).take(count)))?;
    out.integer(intersection(&mut sets).take(if limit == 0 { usize::MAX } else { limit }).count());
    Ok(())
}

/// An absent key is the empty set.
fn as_sets<'a>(values: &[Option<Value<'a>>]) -> Result<Vec<View<'a, Set>>> {
    values.iter().map(|value| value.map_or(Ok(View::EMPTY), |value| value.collection())).collect()
}

fn intersection<'a>(sets: &mut [View<'a, Set>]) -> impl Iterator<Item = Element<'a>> {
    sets.sort_unstable_by_key(|set| set.len());
    sets[0].iter().filter(|&member| sets[1..].iter().all(|set| set.contains(member)))
}

/// Asks the other sets about each member, unless going through them all once is less work.
fn difference<'a>(sets: &[View<'a, Set>]) -> Vec<Element<'a>> {
    let (first, others) = sets.split_at(1);
    if first[0].len() * others.len() > 2 * sets.iter().map(|set| set.len()).sum::<usize>() {
        return unseen(others, first);
    }
    first[0].iter().filter(|&member| !others.iter().any(|set| set.contains(member))).collect()
}

/// The members of `sets` that are in none of `excluded`, each once.
fn unseen<'a>(excluded: &[View<'a, Set>], sets: &[View<'a, Set>]) -> Vec<Element<'a>> {
    let largest = excluded.iter().chain(sets).map(|set| set.len()).max().unwrap_or(0);
    let mut seen = HashSet::with_capacity_and_hasher(2 * largest, RandomState::new());
    seen.extend(excluded.iter().flat_map(|set| set.iter()).map(Element::normal));
    let mut members = Vec::with_capacity(largest);
    for set in sets {
        members.extend(set.iter().filter(|&member| seen.insert(member.normal())));
    }
    members
}
