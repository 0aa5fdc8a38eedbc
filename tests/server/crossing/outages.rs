//! How the machine fails. An outage lasts until what began it is dropped.

use rand::RngExt;
use rand::rngs::SmallRng;

use super::stage::{Role, Stage};
use super::{OnDrop, Row};
use crate::harness::MB;
use crate::harness::faults::Fault;

pub trait Ongoing {}

impl<T> Ongoing for T {}

pub type Begin = for<'a> fn(&'a Stage, Role, &mut SmallRng) -> Box<dyn Ongoing + 'a>;

pub const OUTAGES: &[Row<Begin>] = &[
    ("stalled writes", |stage, role, _| Box::new(stage.server(role).inflict(Fault::StalledWrites))),
    ("stalled syncs", |stage, role, _| Box::new(stage.server(role).inflict(Fault::StalledSyncs))),
    ("no threads", |stage, role, _| Box::new(stage.server(role).inflict(Fault::NoThreads))),
    ("a full disk", |stage, role, rng| {
        // The writes that meet the error are acknowledged, and kept only in memory.
        stage.ledger.waive();
        let server = stage.server(role);
        server.limit_files_to(Some(rng.random_range(0..2 * MB as u64)));
        Box::new(OnDrop(|| server.lift_limits()))
    }),
    ("few descriptors", |stage, role, rng| {
        let server = stage.server(role);
        server.limit_descriptors_to(rng.random_range(0..48));
        Box::new(OnDrop(|| server.lift_limits()))
    }),
    ("little memory", |stage, role, rng| {
        let server = stage.server(role);
        server.limit_address_space_to(rng.random_range(64..128) * MB);
        Box::new(OnDrop(|| server.lift_limits()))
    }),
];
