//! The connection to the server being watched.

use std::{fmt, io};

use anyhow::{Context, Result};
use proto::{Client, Value};

use super::listing::{self, Listing, Query, Topic};
use super::sample::Sample;
use crate::cli::target::{Connection, Target};

const LISTED_ROWS: usize = 20;

/// Connects when it is first used, and again after any failure.
pub struct Link {
    target: Target,
    connection: Option<Connection>,
    /// Then it is not asked again, since each refusal would go in its `ACL LOG`.
    refuses_hot_keys: bool,
}

impl Link {
    pub fn new(target: Target) -> Self {
        Self { target, connection: None, refuses_hot_keys: false }
    }

    pub fn sample(&mut self) -> Result<Sample> {
        let info = self.with_connection(Client::info)?;
        let mut sample = Sample::parse(&info).context("this is not a slotcache server")?;
        if !self.refuses_hot_keys {
            let reply = self.ask(Query { topic: Topic::Hotkeys, shard: None }, 1)?;
            self.refuses_hot_keys = matches!(reply, Value::Error(_));
            sample.hottest = listing::hottest(&reply);
        }
        Ok(sample)
    }

    pub fn list(&mut self, query: Query) -> Listing {
        let reply = self.ask(query, LISTED_ROWS);
        Listing::new(query, &reply.unwrap_or_else(|error| Value::Error(error.to_string())))
    }

    fn ask(&mut self, query: Query, rows: usize) -> Result<Value> {
        self.with_connection(|connection| {
            connection.queue(&query.request(rows))?;
            connection.flush()?;
            connection.receive()
        })
    }

    fn with_connection<T>(
        &mut self,
        talk: impl FnOnce(&mut Connection) -> io::Result<T>,
    ) -> Result<T> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                self.refuses_hot_keys = false;
                self.log_in()?
            }
        };
        let answer = talk(&mut connection)?;
        self.connection = Some(connection);
        Ok(answer)
    }

    fn log_in(&self) -> Result<Connection> {
        let mut connection = self.target.connect()?;
        self.target.log_in(&mut connection)?;
        Ok(connection)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}
