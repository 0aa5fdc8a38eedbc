//! What a trim does about the entries that groups still refer to. Clients get Redis 7.4's streams,
//! so only the effects of a later Redis can choose.

use crate::types::stream::{Group, Id, Stream, Threshold};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum References {
    /// `KEEPREF`: they are dropped, and stay pending.
    #[default]
    Kept,
    /// `DELREF`: they are dropped, and no longer pending.
    Deleted,
    /// `ACKED`: they are not dropped.
    Respected,
}

impl References {
    pub fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"keepref" => Some(Self::Kept),
            b"delref" => Some(Self::Deleted),
            b"acked" => Some(Self::Respected),
            _ => None,
        }
    }

    /// An exact trim, one entry at a time. Returns how many it dropped.
    #[cold]
    pub fn trim(self, Stream { log, groups }: &mut Stream, threshold: Threshold) -> usize {
        let (excess, end) = match threshold {
            Threshold::MaxLen(len) => (log.len().saturating_sub(len), None),
            Threshold::MinId(id) => (usize::MAX, Some(id)),
        };
        let is_done = |group: &Group, id| id <= group.last_id && group.pending().get(&id).is_none();
        let ids = log.after(Id::MIN).map(|entry| entry.id);
        let ids = ids.take_while(|&id| end.is_none_or(|end| id < end)).filter(|&id| {
            self != Self::Respected || groups.iter().all(|(_, group)| is_done(group, id))
        });
        let ids: Vec<_> = ids.take(excess).collect();

        let max_deleted_id = log.max_deleted_id;
        ids.iter().for_each(|&id| _ = log.delete(id));
        log.max_deleted_id = max_deleted_id;
        if self == Self::Deleted {
            for name in groups.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>() {
                groups.update(&name, |group| ids.iter().for_each(|&id| _ = group.acknowledge(id)));
            }
        }
        ids.len()
    }
}
