//! Applying a stream of effects: an append-only file, or what a master sends.
//!
//! The caller's thread [cuts](Framer) the stream into runs of whole commands and transactions. A
//! shard thread runs each while it holds every shard, so nobody sees half a transaction, and the
//! stream's offset moves in step with the data.

mod framer;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use log::warn;
use proto::Reply;
use shard::command::{Error, Traits};
use shard::{Caller, Nesting, PREFETCH_WINDOW, Pool, Role, prefetch_across};

pub use self::framer::{Damage, Framed, Framer, Run, Source};
use crate::base::Answer;
use crate::call::{Call, Loan, Session};
use crate::catalog::CommandInfo;
use crate::clients::Client;
use crate::handoff::{AllShards, Shards};
use crate::server::Server;
use crate::telemetry::CommandTimer;

/// One runs while the next waits, and a third is being parsed.
const RUNS_IN_FLIGHT: usize = 2;
const LOGGED_FAILURES: u64 = 10;

pub struct Replayer {
    server: &'static Server,
    client: Arc<Client>,
    in_flight: VecDeque<Answer<Outcome>>,
    is_strict: bool,
    failures: u64,
}

#[derive(Default)]
struct Outcome {
    failures: Vec<Failure>,
    /// Those that the next run has to wait for.
    pools: Vec<Arc<Pool>>,
}

struct Failure {
    offset: u64,
    info: &'static CommandInfo,
    error: Error,
}

impl Replayer {
    /// The commands run in the name of `client`. If `is_strict`, none of them may fail.
    pub fn new(server: &'static Server, client: Arc<Client>, is_strict: bool) -> Self {
        Self { server, client, is_strict, in_flight: VecDeque::new(), failures: 0 }
    }

    /// Starts a run. `begin` is called first under the same loan, and may still call the run off.
    pub fn start(
        &mut self,
        run: Run,
        begin: impl FnOnce(&mut AllShards) -> bool + Send + 'static,
    ) -> Result<(), Damage> {
        self.wait_until(RUNS_IN_FLIGHT - 1)?;
        let (server, client) = (self.server, self.client.clone());
        let apply = move |all: &mut AllShards| match begin(all) {
            true => apply(server, &run, client, all),
            false => Outcome::default(),
        };
        self.in_flight.push_back(self.server.shards.borrow_all(apply));
        Ok(())
    }

    /// Waits until everything has been applied.
    pub fn finish(&mut self) -> Result<(), Damage> {
        self.wait_until(0)
    }

    /// A command may fail now as it did at first. But one with an option or a payload that is
    /// unknown here has left something undone.
    fn wait_until(&mut self, in_flight: usize) -> Result<(), Damage> {
        while self.in_flight.len() > in_flight
            && let Some(run) = self.in_flight.pop_front()
        {
            let Outcome { failures, pools } = run.wait();
            pools.iter().for_each(|pool| wait_for_repayment(pool));
            for Failure { offset, info, error } in failures {
                let command = info.spec.name;
                if self.is_strict || error == Error::SYNTAX || info.spec.is(Traits::TAKES_PAYLOAD) {
                    let reason = format!("'{command}' failed: {}", error.text().escape_debug());
                    return Err(Damage { offset, reason, is_garbled: false });
                }
                self.failures += 1;
                if self.failures <= LOGGED_FAILURES {
                    warn!(
                        "replaying '{command}' at offset {offset} failed: {}",
                        error.text().escape_debug()
                    );
                }
            }
        }
        Ok(())
    }
}

fn apply(server: &'static Server, run: &Run, client: Arc<Client>, all: &mut AllShards) -> Outcome {
    let (config, role) = (server.config(), all.shards[0].role());
    let timer = CommandTimer::new(&server.command_stats, Shards::EXCLUSIVE_THREAD);
    for shard in all.shards.iter_mut() {
        shard.set_role(Role::Replaying);
        // Replicas of this server get its master's own bytes, so only the file needs effects.
        shard.set_logged(all.log.journal.is_on && server.log.has_aof());
    }
    let mut session = Session::new(client, &config);
    let caller = Caller { admitted: true, nesting: Nesting::Replay, ..session.caller() };
    let loan = Loan::new(server, all.layout, all.shards, all.log);
    let (session, serve_others) = (&mut session, &mut || {});
    let mut call = Call { server, config: &config, session, caller, loan, serve_others };
    let (mut reply, mut failures) = (Reply::default(), Vec::new());
    for window in run.commands.chunks(PREFETCH_WINDOW) {
        let first_key = |command: &framer::Command| {
            Some((command.db, run.args(command).get(command.info?.first_key?)?))
        };
        prefetch_across(call.loan.shards, call.loan.layout, window.iter().filter_map(first_key));
        for command in window {
            let (Some(info), args) = (command.info, run.args(command)) else { continue };
            call.loan.begin_command(command.order);
            (call.caller.db, call.session.db) = (command.db, command.db);
            let caller = call.caller;
            let result = timer.run(info, &caller, args, || call.dispatch(info, args, &mut reply));
            if let Err(error) = result {
                failures.push(Failure { offset: command.offset, info, error });
            }
            call.loan.collect_effects();
        }
        reply.clear(64 << 10);
    }
    for shard in all.shards.iter_mut() {
        shard.set_role(role);
        shard.set_logged(all.log.journal.is_on);
    }
    server.stats.replayed_commands.add(run.commands.len() as u64);
    let pools = all.shards.iter().filter_map(|shard| shard.pool_awaiting_dictionary()).collect();
    Outcome { failures, pools }
}

/// Loading must not outrun the evicting or compressing that makes room for it.
pub fn wait_for_repayment(pool: &Pool) {
    while pool.is_in_arrears() {
        std::thread::sleep(Duration::from_millis(1));
    }
}
