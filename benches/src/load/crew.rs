//! Generators on several threads, for a server that one cannot keep busy.

use std::thread;

use anyhow::{Context, Result};

use super::{Generator, Tally, Until};

pub struct Crew(pub Vec<Generator>);

impl Crew {
    /// Runs every generator `until` that, and adds up what they did.
    pub fn run(&mut self, until: Until) -> Result<Tally> {
        let (own, others) = self.0.split_first_mut().context("a crew has a generator")?;
        thread::scope(|scope| {
            let others: Vec<_> =
                others.iter_mut().map(|it| scope.spawn(move || it.run(until))).collect();
            let mut total = own.run(until)?;
            for other in others {
                total.add(other.join().expect("a generator does not panic")?)?;
            }
            Ok(total)
        })
    }
}

impl Tally {
    fn add(&mut self, other: Self) -> Result<()> {
        self.operations += other.operations;
        self.elapsed = self.elapsed.max(other.elapsed);
        self.contents.hits += other.contents.hits;
        self.contents.misses += other.contents.misses;
        self.contents.errors += other.contents.errors;
        self.contents.first_error = self.contents.first_error.take().or(other.contents.first_error);
        Ok(self.latency.add(other.latency)?)
    }
}
