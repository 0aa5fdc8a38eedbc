//! `SLOWLOG`.

use proto::{Args, Reply, parse_i64};
use shard::command::{Error, Result};

use crate::call::Call;

const DEFAULT_COUNT: i64 = 10;

pub fn get(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    if args.len() > 3 {
        return Err(Error::subcommand_syntax(args));
    }
    let count = args.get(2).map_or(Some(DEFAULT_COUNT), parse_i64).filter(|count| *count >= -1);
    let count = count.ok_or(Error::fixed("ERR count should be greater than or equal to -1"))?;
    let slowlog = call.server.command_stats.slowlog.lock();
    let calls = slowlog.calls.iter().take(count.try_into().unwrap_or(usize::MAX));
    out.array(calls.len());
    for slow in calls {
        out.array(6);
        out.integer(slow.id);
        out.integer(slow.unix_seconds);
        out.integer(slow.elapsed.as_micros());
        out.array(slow.args.len());
        slow.args.iter().for_each(|arg| out.bulk(arg));
        out.bulk(&slow.client_address);
        out.bulk(&slow.client_name);
    }
    Ok(())
}

pub fn len(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    out.integer(call.server.command_stats.slowlog.lock().calls.len());
    Ok(())
}

pub fn reset(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    call.server.command_stats.slowlog.lock().calls.clear();
    out.ok();
    Ok(())
}
