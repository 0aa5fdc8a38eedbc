//! Finding the members inside an area.

use proto::{Args, Reply};

use super::area::Area;
use super::members::{Unit, reply_point};
use super::point::Point;
use super::query::{Form, Query};
use crate::Keyspace;
use crate::command::Result;
use crate::commands::scratch::{Scratch, working_bytes};
use crate::commands::zsets::read;
use crate::types::View;
use crate::types::zset::{Builder, Order, Scored, Zset};

struct Hit<'a> {
    scored: Scored<'a>,
    meters: f64,
}

pub fn search(keys: &mut Keyspace, args: Args, out: &mut Reply, form: Form) -> Result {
    let source_key = &args[form.source_index()];
    let bytes = working_bytes(&keys.peek(source_key).map(|entry| entry.value));
    let scratch = Scratch::of(keys);
    let mut source = read(keys, source_key)?;
    let (query, area, unit) = Query::parse(args, form, source)?;
    if matches!(form, Form::SearchStore | Form::Radius(_)) {
        match query.destination {
            Some(destination) => keys.admit_growth(destination, 0)?,
            None => keys.refuse_if_full(source_key)?,
        }
        source = keys.peek_as(source_key)?.unwrap_or(View::EMPTY);
    }

    let hits = find(source, area, &query);
    let Some(destination) = query.destination else {
        out.array(hits.len());
        hits.iter().for_each(|hit| reply_hit(hit, &query, unit, out));
        return Ok(());
    };
    let len = hits.len();
    scratch.take(bytes / source.len().max(1) * len)?;
    let stored = hits.into_iter().map(|Hit { scored, meters }| {
        if query.stores_distance {
            Scored { score: meters / unit.meters, ..scored }
        } else {
            scored
        }
    });
    let stored = Builder::from_iter(stored).finish();
    let event = if form == Form::SearchStore { "geosearchstore" } else { "georadiusstore" };
    keys.store(destination, stored, event)?;
    out.integer(len);
    Ok(())
}

fn find<'a>(zset: View<'a, Zset>, area: Area, query: &Query) -> Vec<Hit<'a>> {
    let count = query.count.unwrap_or(usize::MAX);
    let nearby = area.cells().into_iter().flat_map(|cell| {
        let scores = cell.scores();
        zset.range(zset.count_below(scores.start)..zset.count_below(scores.end))
    });
    let inside = nearby.filter_map(|scored| {
        Some(Hit { scored, meters: area.meters_to(Point::of_score(scored.score))? })
    });
    let mut hits: Vec<_> = inside.take(if query.any { count } else { usize::MAX }).collect();

    let implied = (query.count.is_some() && !query.any).then_some(Order::Ascending);
    if let Some(order) = query.order.or(implied) {
        let compare = |a: &Hit, b: &Hit| order.apply(a.meters.total_cmp(&b.meters));
        if count < hits.len() {
            hits.select_nth_unstable_by(count, compare);
            hits.truncate(count);
        }
        hits.sort_by(compare);
    }
    hits
}

fn reply_hit(&Hit { scored, meters }: &Hit, query: &Query, unit: Unit, out: &mut Reply) {
    if query.details() > 0 {
        out.array(1 + query.details());
    }
    scored.member.reply(out);
    if query.with_distance {
        unit.reply(meters, out);
    }
    if query.with_hash {
        out.integer(scored.score as i64);
    }
    if query.with_coordinates {
        reply_point(Point::of_score(scored.score), out);
    }
}
