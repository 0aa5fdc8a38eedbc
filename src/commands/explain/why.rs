//! `SHARD WHY`.

use proto::{Args, Reply};
use shard::command::Result;
use shard::explain::{self, Departure, Fate, Reason};

use super::refuse_if_off;
use crate::call::Call;

pub fn command(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let (layout, db, key) = (call.loan.layout, call.caller.db, &args[2]);
    let all: Vec<_> = call.loan.shards.iter().map(Box::as_ref).collect();
    let shard = all[layout.shard_of(db, key)];
    refuse_if_off([shard].into_iter())?;
    let ago = |unix_second: u64| (shard.now() / 1000).saturating_sub(unix_second);
    let (status, figures) = match explain::fate(&all, layout, db, key) {
        Fate::Present => ("present", Vec::new()),
        Fate::Unknown { since } => ("unknown", vec![("remembers_seconds", ago(since))]),
        Fate::Gone(Departure { reason, unix_second, is_certain }) => {
            let mut figures = vec![("seconds_ago", ago(unix_second)), ("unix_time", unix_second)];
            match reason {
                Reason::Evicted { idle_seconds } => figures.push(("idle_seconds", idle_seconds)),
                Reason::Flushed => figures.push(("certain", is_certain.into())),
                Reason::Expired | Reason::Deleted | Reason::Refused => {}
            }
            (reason.into(), figures)
        }
    };
    out.map(2 + figures.len());
    out.field("status").bulk(status);
    out.field("shard").integer(shard.number());
    figures.into_iter().for_each(|(name, figure)| out.field(name).integer(figure));
    Ok(())
}
