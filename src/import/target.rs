//! The connection to the server that is imported into.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use proto::{Fields, Value};

use super::SourceId;
use super::endpoint::{Connection, Endpoint};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Replies are read once twice this many are due, so that the server always has work.
const WINDOW: usize = 1024;

/// Nobody knows which of the latest commands the server has run.
#[derive(Debug, thiserror::Error)]
#[error("lost the link to the server")]
pub struct Lost;

/// What a command was sent for.
#[derive(Clone)]
pub enum Purpose {
    /// The import cannot go on without it.
    Needed,
    /// Storing a key or a library of a snapshot.
    Load(SourceId, Vec<u8>),
    /// A write from a stream, by the name of its command and its first argument.
    Replay(SourceId, Vec<u8>),
}

pub struct Refusal {
    pub purpose: Purpose,
    pub error: String,
}

/// What the server said of itself.
pub struct Facts {
    pub run_id: String,
    pub replication_id: String,
    pub databases: usize,
    pub max_value_bytes: usize,
    client_id: i64,
}

pub struct Target {
    pub endpoint: Endpoint,
    pub facts: Facts,
    connection: Connection,
    has_begun: bool,
    db: usize,
    due: VecDeque<Purpose>,
    /// The commands of the open transaction, whose replies come with that of `EXEC`.
    queued: Vec<Purpose>,
    pub refusals: Vec<Refusal>,
}

impl Target {
    pub fn connect(endpoint: Endpoint) -> Result<Self> {
        let mut connection = endpoint.connect(TIMEOUT)?;
        let facts = Facts::ask(&mut connection)?;
        let (due, queued, refusals) = Default::default();
        Ok(Self { endpoint, facts, connection, has_begun: false, db: 0, due, queued, refusals })
    }

    /// Has the server neither expire nor evict, for as long as this connection lasts.
    pub fn begin_import(&mut self) -> Result<()> {
        self.has_begun = true;
        self.connection.call(&["CLIENT", "NO-EVICT", "ON"])?;
        Ok(self.connection.call(&["CLIENT", "IMPORT", "ON"]).map(drop)?)
    }

    /// Keeps an idle connection from timing out, and finds out if it has broken.
    pub fn keep_alive(&mut self) -> Result<()> {
        self.call(self.db, &["ECHO", ""]).map(drop)
    }

    pub fn end_import(&mut self) -> Result<()> {
        self.call(0, &["CLIENT", "IMPORT", "OFF"]).map(drop)
    }

    /// Takes the place of a connection that was lost, and may still have commands on their way.
    pub fn take_over_from(&mut self, old: &Self) -> Result<()> {
        self.connection.call(&["CLIENT", "KILL", "ID", &old.facts.client_id.to_string()])?;
        self.begin_import()
    }

    /// If the server refuses the command, that shows in `refusals` by the next [`sync`](Self::sync).
    pub fn send(&mut self, db: usize, words: &[impl AsRef<[u8]>], purpose: Purpose) -> Result<()> {
        self.select(db)?;
        self.connection.queue(words).context(Lost)?;
        self.due.push_back(purpose);
        if self.due.len() >= 2 * WINDOW { self.read_until(WINDOW) } else { Ok(()) }
    }

    /// Waits until the server has run all that was sent.
    pub fn sync(&mut self) -> Result<()> {
        self.read_until(0)
    }

    /// An error reply is an error.
    pub fn call(&mut self, db: usize, words: &[impl AsRef<[u8]>]) -> Result<Value> {
        match self.call_each(db, [words])?.remove(0) {
            Value::Error(error) => Err(anyhow!("the server answered: {}", error.escape_debug())),
            reply => Ok(reply),
        }
    }

    pub fn call_each<W: AsRef<[u8]>>(
        &mut self,
        db: usize,
        commands: impl IntoIterator<Item: AsRef<[W]>>,
    ) -> Result<Vec<Value>> {
        self.select(db)?;
        self.sync()?;
        let mut count = 0;
        for words in commands {
            self.connection.queue(words.as_ref()).context(Lost)?;
            count += 1;
        }
        self.connection.flush().context(Lost)?;
        (0..count).map(|_| self.connection.receive().context(Lost)).collect()
    }

    /// Shows `is_doomed` every key of a database, or of all, and removes those that it picks.
    pub fn sift(
        &mut self,
        only: Option<usize>,
        mut is_doomed: impl FnMut(usize, &[u8]) -> bool,
    ) -> Result<()> {
        let sizes = self.sizes()?.into_iter().map(|(db, _)| db);
        for db in sizes.filter(|&db| only.is_none_or(|only| only == db)) {
            let mut cursor = "0".to_owned();
            loop {
                let reply = self.call(db, &["SCAN", &cursor, "COUNT", "2000"])?;
                let Some([next, Value::Array(keys)]) = reply.as_slice() else {
                    return Err(anyhow!("cannot read the server's reply to SCAN"));
                };
                let mut removal = vec![&b"UNLINK"[..]];
                removal.extend(keys.iter().filter_map(bytes).filter(|key| is_doomed(db, key)));
                if removal.len() > 1 {
                    self.send(db, &removal, Purpose::Needed)?;
                }
                match next.as_str() {
                    Some("0") | None => break,
                    Some(next) => cursor = next.into(),
                }
            }
        }
        Ok(())
    }

    /// Shows `visit` every key of the server. A shard's own port lists that shard alone until
    /// [`begin_import`](Self::begin_import), so a dry run asks the other shards at theirs.
    pub fn list(&mut self, mut visit: impl FnMut(usize, &[u8])) -> Result<()> {
        let mut visit = |db: usize, key: &[u8]| {
            visit(db, key);
            false
        };
        for port in self.ports_of_unseen_shards()? {
            let other = self.endpoint.at(self.endpoint.host.clone(), port);
            let listed = Self::connect(other.clone()).and_then(|mut it| it.sift(None, &mut visit));
            listed.with_context(|| format!("cannot list the keys of {other}"))?;
        }
        self.sift(None, visit)
    }

    /// The ports may be mapped to others, so they are counted from the one that was reached.
    fn ports_of_unseen_shards(&mut self) -> Result<Vec<u16>> {
        let info = self.call(self.db, &["INFO", "server", "shards"])?;
        let info = Fields::of_lines(info.as_str().unwrap_or_default());
        let shards = info.iter().filter(|(name, _)| name.starts_with("shard"));
        let ports = Vec::from_iter(shards.filter_map(|(_, it)| Fields::of_list(it).get("port")));
        let own = info.get::<u16>("tcp_port").filter(|own| !self.has_begun && ports.contains(own));
        let Some(own) = own else { return Ok(Vec::new()) };
        let others = ports.into_iter().filter(|&port| port != own);
        Ok(others.map(|port| self.endpoint.port.wrapping_add(port).wrapping_sub(own)).collect())
    }

    /// The databases that have keys, and how many.
    pub fn sizes(&mut self) -> Result<Vec<(usize, u64)>> {
        let info = self.call(self.db, &["INFO", "keyspace"])?;
        let size = |(name, figures): (&str, &str)| {
            Some((name.strip_prefix("db")?.parse().ok()?, Fields::of_list(figures).get("keys")?))
        };
        Ok(Fields::of_lines(info.as_str().unwrap_or_default()).iter().filter_map(size).collect())
    }

    /// The code of each library.
    pub fn libraries(&mut self) -> Result<Vec<Vec<u8>>> {
        let listed = self.call(0, &["FUNCTION", "LIST", "WITHCODE"])?;
        let code = |library: &Value| library.as_slice()?.last().and_then(bytes).map(Vec::from);
        Ok(listed.as_slice().unwrap_or_default().iter().filter_map(code).collect())
    }

    fn select(&mut self, db: usize) -> Result<()> {
        if std::mem::replace(&mut self.db, db) != db {
            self.connection.queue(&["SELECT", &db.to_string()]).context(Lost)?;
            self.due.push_back(Purpose::Needed);
        }
        Ok(())
    }

    fn read_until(&mut self, due: usize) -> Result<()> {
        self.connection.flush().context(Lost)?;
        while self.due.len() > due
            && let Some(purpose) = self.due.pop_front()
        {
            match self.connection.receive().context(Lost)? {
                Value::Status(status) if status == "QUEUED" => self.queued.push(purpose),
                Value::Array(replies) if !self.queued.is_empty() => {
                    for (purpose, reply) in self.queued.drain(..).zip(replies) {
                        if let Value::Error(error) = reply {
                            self.refusals.push(Refusal { purpose, error });
                        }
                    }
                }
                Value::Error(error) => {
                    self.queued.clear();
                    self.refusals.push(Refusal { purpose, error });
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Facts {
    fn ask(connection: &mut Connection) -> Result<Self> {
        let info = connection.info()?;
        let info = Fields::of_lines(&info);
        ensure!(info.text("slotcache_version").is_some(), "it is not a slotcache server");
        ensure!(info.text("role") == Some("master"), "it is a replica");
        let mut setting = |name| -> Result<usize> {
            let reply = connection.call(&["CONFIG", "GET", name])?;
            let value = reply.as_slice().and_then(|pair| pair.get(1)?.as_str()?.parse().ok());
            value.with_context(|| format!("it does not give its {name}"))
        };
        let is_cluster = info.get("cluster_enabled") == Some(1);
        Ok(Self {
            run_id: info.get("run_id").unwrap_or_default(),
            replication_id: info.get("master_replid").unwrap_or_default(),
            databases: if is_cluster { 1 } else { setting("databases")? },
            max_value_bytes: setting("proto-max-bulk-len")?
                .min(setting("client-query-buffer-limit")?),
            client_id: connection.call(&["CLIENT", "ID"])?.as_integer().unwrap_or_default(),
        })
    }
}

fn bytes(value: &Value) -> Option<&[u8]> {
    if let Value::Bulk(bytes) = value { Some(bytes) } else { None }
}
