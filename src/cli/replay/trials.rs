//! The configurations that the options ask to try.

use std::ffi::OsString;

use anyhow::{Result, bail, ensure};
use replay::offline::Trial;
use replay::peer::Server;
use shard::{Policy, Ranking};

use super::Options;
use crate::config::{self, Config};

const DEFAULT_POLICIES: [Policy; 3] =
    [Policy::AllkeysLru, Policy::AllkeysLfu, Policy::AllkeysAdaptive];

/// The config with one number of shards. In its methods, `None` is the config's own total or policy.
pub struct Setup {
    server: Server,
    pub config: Config,
    pub policies: Vec<Option<Policy>>,
    /// Empty if neither the options nor the config give one.
    pub totals: Vec<Option<u64>>,
}

impl Setup {
    /// One for each number of shards.
    pub fn all(options: &Options) -> Result<Vec<Self>> {
        let counts = match options.shards[..] {
            [] => vec![(options.model != Server::Slotcache).then_some(1)],
            _ => options.shards.iter().copied().map(Some).collect(),
        };
        counts.into_iter().map(|shards| Self::new(options, shards)).collect()
    }

    fn new(options: &Options, shards: Option<usize>) -> Result<Self> {
        let mut args: Vec<OsString> = options.config.iter().map(OsString::from).collect();
        args.extend(shards.into_iter().flat_map(|it| ["--shards".into(), it.to_string().into()]));
        let (server, config) = (options.model, Config::load(&args)?);
        let policies = match options.policy[..] {
            [] if options.config.is_some() || !options.has_traffic() => vec![None],
            [] => DEFAULT_POLICIES
                .into_iter()
                .filter(|&it| has_policy(server, it))
                .map(Some)
                .collect(),
            _ => options.policy.iter().copied().map(Some).collect(),
        };
        let totals = match options.maxmemory[..] {
            [] if config.maxmemory() == 0 => Vec::new(),
            [] => vec![None],
            _ => options.maxmemory.iter().copied().map(Some).collect(),
        };
        Ok(Self { server, config, policies, totals })
    }

    /// Every policy with each of `totals`.
    pub fn trials(&self, totals: &[Option<u64>]) -> Result<Vec<Trial>> {
        let of = |&total| self.policies.iter().map(move |&policy| self.trial(total, policy));
        totals.iter().flat_map(of).collect()
    }

    pub fn trial(&self, total: Option<u64>, policy: Option<Policy>) -> Result<Trial> {
        let values =
            [total.map(|total| total.to_string()), policy.map(|policy| policy.to_string())];
        let changes = ["maxmemory", "maxmemory-policy"].iter().zip(&values);
        let changes: Vec<_> = changes
            .filter_map(|(name, value)| Some((name.as_bytes(), value.as_ref()?.as_bytes())))
            .collect();
        let config = match self.config.with(&changes, None) {
            Err(config::Error::Set { reason, .. }) => bail!(reason),
            changed => changed?,
        };

        let (server, shards) = (self.server, config.shard_settings());
        let is_used = |&policy: &Policy| shards.iter().any(|shard| shard.policy == policy);
        let in_use: Vec<_> = Policy::ALL.iter().copied().filter(is_used).collect();
        for &policy in &in_use {
            ensure!(has_policy(server, policy), "{server} has no policy {policy}");
        }
        let label = || in_use.iter().map(Policy::to_string).collect::<Vec<_>>().join("+");
        let policy = policy.map_or_else(label, |policy| policy.to_string());
        Ok(Trial { server, policy, layout: config.layout(), shards, lean: 0 })
    }
}

fn has_policy(server: Server, policy: Policy) -> bool {
    match policy.ranking() {
        Ranking::Adaptive => server == Server::Slotcache,
        Ranking::LeastRecentlyModified => server != Server::Valkey,
        _ => true,
    }
}
