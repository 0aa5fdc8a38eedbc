//! The thread that measures the rates of the last second, and lets go of what has fallen idle.

use std::thread;
use std::time::{Duration, Instant};

use crate::base::spawn;
use crate::server::Server;
use crate::telemetry::rates::{BufferSizes, Rates};

const PERIOD: Duration = Duration::from_secs(1);
const RECENT_PERIODS: usize = 8;
const PERIODS_PER_SWEEP: u64 = 5;

/// Starts the thread that measures them.
pub fn start(server: &'static Server) {
    spawn("rates", move || measure(server));
}

fn measure(server: &'static Server) {
    let mut recent = [BufferSizes::default(); RECENT_PERIODS];
    for period in 1_u64.. {
        server.peers.close_unused();
        server.relax_guard();
        if period.is_multiple_of(PERIODS_PER_SWEEP) && server.config().cluster_enabled {
            server.shards.ask_shards(|shard| shard.drop_idle_slot_index());
        }
        let (began, before) = (Instant::now(), totals(server));
        thread::sleep(PERIOD);
        let (after, seconds) = (totals(server), began.elapsed().as_secs_f64());
        // `CONFIG RESETSTAT` makes totals fall.
        let rate = |after: f64, before: f64| (after - before).max(0.0) / seconds;
        // Without traffic the buffers are as they were, and an idle server visits no client.
        let has_traffic =
            after.input_bytes != before.input_bytes || after.output_bytes != before.output_bytes;
        let latest = if has_traffic { largest_buffers(server) } else { recent[0] };
        recent.rotate_right(1);
        recent[0] = latest;
        let threads = after.thread_loads.into_iter().zip(before.thread_loads);
        *server.command_stats.rates.lock() = Rates {
            commands: rate(after.commands, before.commands),
            input_bytes: rate(after.input_bytes, before.input_bytes),
            output_bytes: rate(after.output_bytes, before.output_bytes),
            repl_input_bytes: rate(after.repl_input_bytes, before.repl_input_bytes),
            repl_output_bytes: rate(after.repl_output_bytes, before.repl_output_bytes),
            thread_loads: threads.map(|(after, before)| rate(after, before).min(1.0)).collect(),
            largest_buffers: recent.into_iter().fold(latest, BufferSizes::max),
        };
    }
}

fn largest_buffers(server: &Server) -> BufferSizes {
    let sizes = server.clients.list().into_iter().map(|client| {
        let activity = client.activity();
        BufferSizes { input: activity.query_bytes, output: activity.output_bytes }
    });
    sizes.fold(BufferSizes::default(), BufferSizes::max)
}

/// The running totals that the rates are the slopes of.
fn totals(server: &Server) -> Rates {
    let cpu_seconds =
        |thread| server.placement.cpu_times(thread).unwrap_or_default().0.as_secs_f64();
    Rates {
        commands: server.total(|of| &of.commands) as f64,
        input_bytes: server.total(|of| &of.net_input_bytes) as f64,
        output_bytes: server.total(|of| &of.net_output_bytes) as f64,
        repl_input_bytes: server.stats.repl_input_bytes.get() as f64,
        repl_output_bytes: server.stats.repl_output_bytes.get() as f64,
        thread_loads: (0..server.shards.mailboxes.len()).map(cpu_seconds).collect(),
        ..Rates::default()
    }
}
