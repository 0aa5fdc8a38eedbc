//! Starting the shard threads, at start-up and when shards are added, and stopping them.

use std::thread::{self, JoinHandle};

use anyhow::Context;
use mio::Poll;

use super::connection_balancer;
use crate::base::{Answer, Mailbox};
use crate::engine::{Intake, Worker};
use crate::handoff::Message;
use crate::scripting;
use crate::server::Server;

/// It belongs to the main thread, whose CPUs the new threads inherit.
pub struct ShardThreads {
    server: &'static Server,
    intake: &'static Intake,
    running: Vec<JoinHandle<()>>,
}

impl ShardThreads {
    pub fn new(server: &'static Server, intake: &'static Intake) -> Self {
        Self { server, intake, running: Vec::new() }
    }

    /// Has the first `count` threads serve. Any others hand their connections over and sleep.
    pub fn keep(&mut self, count: usize) -> anyhow::Result<()> {
        while self.running.len() < count {
            self.start_next()?;
        }
        if self.server.placement.spread_over(count) {
            connection_balancer::spread_connections(self.server);
        }
        Ok(())
    }

    /// The server hears of the thread only once nothing can fail any more.
    fn start_next(&mut self) -> anyhow::Result<()> {
        let (server, intake, number) = (self.server, self.intake, self.running.len());
        let poll = Poll::new().context("cannot create a shard's event loop")?;
        let mailbox = Mailbox::new(&poll).context("cannot create a shard's event loop")?;
        let (is_added, give) = Answer::new();
        let builder = thread::Builder::new().name(format!("shard-{number}"));
        let thread = builder.stack_size(scripting::STACK_BYTES).spawn(move || {
            is_added.wait();
            Worker::new(server, intake, number, poll).run();
        });
        self.running.push(thread.context("cannot start a shard's thread")?);
        server.add_shard(mailbox);
        give(());
        Ok(())
    }

    pub fn stop(self) {
        self.server.shards.mailboxes.iter().for_each(|mailbox| mailbox.send(Message::Stop));
        for thread in self.running {
            thread.join().expect("a panic aborts the process");
        }
    }
}
