//! Which sources have each library of functions. Every node of a cluster has its own copy.

use std::collections::BTreeMap;

use super::SourceId;

#[derive(Default)]
pub struct Libraries(BTreeMap<String, BTreeMap<SourceId, Vec<u8>>>);

impl Libraries {
    /// The sources that have other code under this name.
    pub fn rivals(&self, name: &str, code: &[u8]) -> impl Iterator<Item = SourceId> {
        let copies = self.0.get(name).into_iter().flatten();
        copies.filter(move |(_, other)| *other != code).map(|(&source, _)| source)
    }

    pub fn add(&mut self, source: SourceId, name: String, code: &[u8]) {
        self.0.entry(name).or_default().insert(source, code.into());
    }

    /// Takes from a source the libraries that are `gone`, and returns those that nobody else has.
    pub fn remove(&mut self, source: SourceId, gone: impl Fn(&str) -> bool) -> Vec<String> {
        let unused = self.0.extract_if(.., |name, copies| {
            gone(name) && copies.remove(&source).is_some() && copies.is_empty()
        });
        unused.map(|(name, _)| name).collect()
    }
}
