//! `CLUSTER SLOT-STATS`.

use std::ops::RangeInclusive;

use proto::{Args, Reply, SLOT_COUNT, parse_i64};
use shard::command::{Error, Result};
use shard::commands::parse::{Options, Word};
use shard::{Shard, SlotDetail, SlotTotals, SlotTraffic};

use super::keys::answer_from_index;
use super::{slot_range, this_node};
use crate::call::Call;
use crate::config::SlotMetrics;

struct Metric {
    name: &'static str,
    needs: SlotMetrics,
    read: fn(SlotTotals, SlotTraffic) -> usize,
}

static METRICS: [Metric; 5] = [
    Metric { name: "key-count", needs: SlotMetrics::empty(), read: |totals, _| totals.keys },
    Metric { name: "memory-bytes", needs: SlotMetrics::MEM, read: |totals, _| totals.bytes },
    Metric { name: "cpu-usec", needs: SlotMetrics::CPU, read: |_, of| of.cpu.as_micros() as usize },
    Metric { name: "network-bytes-in", needs: SlotMetrics::NET, read: |_, of| of.request_bytes },
    Metric { name: "network-bytes-out", needs: SlotMetrics::NET, read: |_, of| of.reply_bytes },
];

impl Metric {
    fn of(&self, shard: &mut Shard, slot: u16) -> usize {
        let traffic = shard.node.traffic.get(&slot).copied().unwrap_or_default();
        (self.read)(shard.slot_totals(slot), traffic)
    }
}

struct Order {
    metric: &'static Metric,
    limit: usize,
    is_ascending: bool,
}

pub fn command(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let (node, enabled) = (this_node(call)?, call.config.slot_metrics);
    let metrics: Vec<_> = METRICS.iter().filter(|metric| enabled.contains(metric.needs)).collect();
    let (range, order): (RangeInclusive<u16>, _) = match Word::new(&args[2]).name() {
        b"slotsrange" if args.len() == 5 => (slot_range(&args[3], &args[4], "Start")?, None),
        b"orderby" => (0..=SLOT_COUNT as u16 - 1, Some(Order::parse(args, &metrics)?)),
        _ => return Err(Error::subcommand_syntax(args)),
    };
    let map = call.server.cluster.map();
    let is_own = |&slot: &u16| map.owner_of(slot) == node && !map.marks(slot).is_unassigned;
    let mut slots: Vec<_> = range.filter(is_own).collect();
    answer_from_index(call, SlotDetail::Totals, out, move |shard, out| {
        if let Some(Order { metric, limit, is_ascending }) = order {
            // Ties stay in the order of their slots.
            slots.sort_by_cached_key(|&slot| match metric.of(shard, slot) {
                value if is_ascending => value,
                value => usize::MAX - value,
            });
            slots.truncate(limit);
        }
        out.array(slots.len());
        for slot in slots {
            out.array(2);
            out.integer(slot);
            out.map(metrics.len());
            metrics
                .iter()
                .for_each(|metric| out.field(metric.name).integer(metric.of(shard, slot)));
        }
    })
}

impl Order {
    fn parse(args: Args, metrics: &[&'static Metric]) -> Result<Self> {
        const BAD_LIMIT: Error =
            Error::fixed("ERR Limit has to lie in between 1 and 16384 (maximum number of slots).");
        let metric = metrics.iter().find(|it| args[3].eq_ignore_ascii_case(it.name.as_bytes()));
        let metric = metric.ok_or(Error::fixed("ERR Unrecognized sort metric for ORDERBY."))?;
        let (mut limit, mut is_ascending, mut options) = (None, None, Options::new(args, 4));
        while let Some(word) = options.word() {
            let is_repeated = match word.name() {
                b"limit" => {
                    let count = parse_i64(options.value()?).and_then(|it| it.try_into().ok());
                    let count = count.filter(|count| (1..=SLOT_COUNT).contains(count));
                    limit.replace(count.ok_or(BAD_LIMIT)?).is_some()
                }
                b"asc" => is_ascending.replace(true).is_some(),
                b"desc" => is_ascending.replace(false).is_some(),
                _ => return Err(Error::SYNTAX),
            };
            if is_repeated {
                return Err(Error::fixed("ERR Multiple filters of the same type are disallowed."));
            }
        }
        let (limit, is_ascending) = (limit.unwrap_or(SLOT_COUNT), is_ascending.unwrap_or(false));
        Ok(Self { metric, limit, is_ascending })
    }
}
