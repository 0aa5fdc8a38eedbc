//! What-ifs: changes to a server or a cluster at some time in the trace.

use std::fmt;

use anyhow::{Result, ensure};
use proto::SLOT_COUNT;
use shard::{Claim, Layout, MAX_SHARDS, Settings};

use crate::report::memory_size;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A shard like the others joins, and takes an even share of their slots with the keys.
    Add,
    /// A shard leaves, and the others take its slots and its keys.
    Remove(usize),
    /// A shard fails, and the others take its slots.
    Lose(usize),
    /// A shard comes back empty.
    Restart(usize),
    /// The limits are scaled to this total.
    Maxmemory(u64),
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Add => write!(out, "add"),
            Self::Remove(number) => write!(out, "remove={number}"),
            Self::Lose(number) => write!(out, "lose={number}"),
            Self::Restart(number) => write!(out, "restart={number}"),
            Self::Maxmemory(total) => write!(out, "maxmemory={}", memory_size(total)),
        }
    }
}

/// How things stand from some time on.
#[derive(Clone)]
pub(super) struct Stage {
    pub layout: Layout,
    pub shards: Vec<Settings>,
    /// They keep their numbers, with no slots and no memory.
    pub gone: Vec<usize>,
    /// The shard whose keys are lost as the stage begins.
    pub emptied: Option<usize>,
}

impl Stage {
    pub fn after(&self, change: Change) -> Result<Self> {
        let mut next = Self { emptied: None, ..self.clone() };
        let serving: Vec<_> = (0..self.shards.len()).filter(|it| !self.gone.contains(it)).collect();
        if let Change::Remove(number) | Change::Lose(number) | Change::Restart(number) = change {
            ensure!(serving.contains(&number), "there is no shard {number} by then");
            next.emptied = Some(number).filter(|_| change != Change::Remove(number));
        }
        match change {
            Change::Restart(_) => {}
            Change::Maxmemory(total) => {
                let old: Option<u64> = self.shards.iter().map(|shard| shard.maxmemory).sum();
                for shard in &serving {
                    let limit = &mut next.shards[*shard].maxmemory;
                    let share = limit
                        .zip(old)
                        .map_or(1.0 / serving.len() as f64, |(own, old)| own as f64 / old as f64);
                    *limit = Some((total as f64 * share).round() as u64).filter(|_| total > 0);
                }
            }
            Change::Add => {
                ensure!(self.shards.len() < MAX_SHARDS, "there are {MAX_SHARDS} shards at most");
                let mut slots = self.slots(&serving)?;
                let give = |own: &mut Vec<_>| {
                    own.drain(..own.len() / (serving.len() + 1)).collect::<Vec<_>>()
                };
                let taken = slots.iter_mut().flat_map(give).collect();
                slots.push(taken);
                next.shards.push(self.shards[serving[serving.len() - 1]]);
                next.layout = self.layout_of(&slots)?;
            }
            Change::Remove(number) | Change::Lose(number) => {
                let takers: Vec<_> = serving.iter().filter(|&&other| other != number).collect();
                ensure!(!takers.is_empty(), "shard {number} is the last one; use restart={number}");
                let mut slots = self.slots(&serving)?;
                let given = std::mem::take(&mut slots[number]);
                for (index, &slot) in given.iter().enumerate() {
                    slots[*takers[index * takers.len() / given.len()]].push(slot);
                }
                (next.shards[number].maxmemory, next.shards[number].lends) = (Some(0), false);
                next.gone.push(number);
                next.layout = self.layout_of(&slots)?;
            }
        }
        Ok(next)
    }

    /// The slots of each shard.
    fn slots(&self, serving: &[usize]) -> Result<Vec<Vec<usize>>> {
        let mut slots = vec![Vec::new(); self.shards.len()];
        (0..SLOT_COUNT).for_each(|slot| slots[self.layout.owner_of(slot as u16)].push(slot));
        ensure!(
            serving.iter().all(|&number| !slots[number].is_empty()),
            "shards can come and go only where all of them have slots, and none is reserved"
        );
        Ok(slots)
    }

    fn layout_of(&self, slots: &[Vec<usize>]) -> Result<Layout> {
        let claim = |own: &Vec<usize>| Claim::Slots(own.iter().map(|&slot| slot..=slot).collect());
        Ok(Layout::new(&slots.iter().map(claim).collect::<Vec<_>>(), self.layout.databases())?)
    }
}
