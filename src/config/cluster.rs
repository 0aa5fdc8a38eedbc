//! The settings of cluster mode that are more than a row of the table.

use std::ops::RangeInclusive;

use bitflags::bitflags;
use shard::Layout;

use super::kinds::{Kind, Syntax};
use super::topology::SLOTS;
use super::values::words;
use super::{Config, Conflict, Key};

bitflags! {
    /// `cluster-slot-stats-enabled`: what `CLUSTER SLOT-STATS` tells besides the number of keys.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct SlotMetrics: u8 {
        const CPU = 1;
        const NET = 1 << 1;
        const MEM = 1 << 2;
    }
}

pub struct MetricNames;

impl Syntax for MetricNames {
    fn describe(&self) -> String {
        "`yes`, `no`, or any of `cpu net mem`".into()
    }

    fn is_list(&self) -> bool {
        true
    }
}

impl Kind<SlotMetrics> for MetricNames {
    fn read(&self, text: &[u8], value: &mut SlotMetrics) -> Result<(), String> {
        let named = |word: &[u8]| match str::from_utf8(word).ok()?.to_ascii_uppercase().as_str() {
            "YES" => Some(SlotMetrics::all()),
            "NO" => Some(SlotMetrics::empty()),
            name => SlotMetrics::from_name(name),
        };
        let metrics: Option<_> = words(text).map(named).collect();
        *value =
            metrics.ok_or("argument(s) must be one of the following: no, yes, cpu, net, mem")?;
        Ok(())
    }

    fn show(&self, value: &SlotMetrics) -> Vec<u8> {
        let names: Vec<_> = value.iter_names().map(|(name, _)| name.to_lowercase()).collect();
        match names.len() {
            0 => "no".into(),
            _ if value.is_all() => "yes".into(),
            _ => names.join(" ").into(),
        }
    }
}

impl Config {
    /// Makes `shards` and `shard.N.slots` say what a cluster's `layout` is.
    pub fn describe_nodes(&mut self, layout: &Layout) {
        self.shards = layout.shards();
        self.own.retain(|&(shard, name), _| shard < layout.shards() && name != SLOTS.name);
        for (slots, node) in layout.slot_ranges() {
            let text = self.own.entry((node, SLOTS.name)).or_default();
            let separator = if text.is_empty() { "" } else { " " };
            text.extend(format!("{separator}{}", spell_slots(&slots)).bytes());
        }
    }

    /// This config with the layout that a cluster had when it last ran.
    pub fn with_nodes(&self, layout: &Layout) -> Result<Self, String> {
        let mut config = self.clone();
        config.describe_nodes(layout);
        config.keep_node_limits(self);
        config.check().map_err(|Conflict { key, reason }| format!("{key}: {reason}"))?;
        Ok(config)
    }

    /// Gives the reason in a cluster's terms, where a check would speak of a directive.
    pub(super) fn check_leaving_nodes(&self) -> Result<(), Conflict> {
        let mut leaving = self.own.range((self.shards, "")..).map(|(key, _)| key);
        match leaving.find(|(_, name)| self.cluster_enabled && *name == SLOTS.name) {
            Some((node, _)) => {
                let reason = format!("node {node} still has slots; move them away first");
                Err(Conflict { key: Key::known("shards"), reason })
            }
            None => Ok(()),
        }
    }

    /// Why `key` cannot change while this server runs, if it cannot.
    pub(super) fn refusal(&self, key: Key) -> Option<&'static str> {
        match key {
            Key::Claim(_, directive) if self.cluster_enabled && directive.name == SLOTS.name => {
                Some("a cluster's slots move with CLUSTER SETSLOT and MIGRATE")
            }
            _ => key.refusal(),
        }
    }
}

/// Such as `5` or `0-99`.
pub fn spell_slots(slots: &RangeInclusive<usize>) -> String {
    match (slots.start(), slots.end()) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    }
}
