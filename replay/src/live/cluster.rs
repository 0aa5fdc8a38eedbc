//! A pipelining client that follows a cluster's redirections. A lone server is a cluster that
//! never redirects.

use std::borrow::Cow;
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use proto::{Client, Fields, SLOT_COUNT, Value, key_slot};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTIONS: usize = 16;

#[derive(Clone)]
pub struct Credentials {
    pub user: Option<String>,
    pub password: String,
}

pub struct Command<'a> {
    pub db: u16,
    /// The one that it is routed by.
    pub key: &'a [u8],
    pub words: Vec<Cow<'a, [u8]>>,
    /// It is sent in a transaction, where no command waits.
    pub may_block: bool,
}

/// The reply to `INFO`.
pub struct Info(String);

impl Info {
    pub fn text(&self, name: &str) -> Option<&str> {
        Fields::of_lines(&self.0).text(name)
    }

    pub fn number(&self, name: &str) -> u64 {
        Fields::of_lines(&self.0).get(name).unwrap_or(0)
    }

    /// In all databases.
    pub fn keys(&self) -> u64 {
        let databases = Fields::of_lines(&self.0).iter().filter(|(name, _)| name.starts_with("db"));
        databases.filter_map(|(_, figures)| Fields::of_list(figures).get::<u64>("keys")).sum()
    }
}

/// Tries each of the host's addresses in turn, for `timeout` at most.
pub fn connect(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut stream = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in (host, port).to_socket_addrs()? {
        stream = stream.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    stream
}

struct Node {
    address: String,
    client: Client<TcpStream>,
    db: u16,
    /// As it was before the replay reached it, or when the counting began.
    initial: Info,
    held_keys: bool,
}

impl Node {
    fn connect(address: &str, credentials: Option<&Credentials>) -> Result<Self> {
        let (host, port) = address.rsplit_once(':').context("expected HOST:PORT")?;
        let port: u16 = port.parse().context("expected HOST:PORT")?;
        let stream = connect(host.trim_matches(['[', ']']), port, TIMEOUT)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        let mut client = Client::new(stream);
        if let Some(Credentials { user, password }) = credentials {
            client.log_in(user.as_deref(), password)?;
        }
        let initial = Info(client.info()?);
        Ok(Self { address: address.into(), db: 0, held_keys: initial.keys() > 0, initial, client })
    }

    /// Sends a command after those that prepare for it, and says how many those were.
    fn send_command(&mut self, command: &Command, asking: bool) -> Result<usize> {
        let selecting = std::mem::replace(&mut self.db, command.db) != command.db;
        if selecting {
            self.client.queue(&["SELECT", &command.db.to_string()])?;
        }
        if asking {
            self.client.queue(&["ASKING"])?;
        }
        if command.may_block {
            self.client.queue(&["MULTI"])?;
        }
        self.client.queue(&command.words)?;
        if command.may_block {
            self.client.queue(&["EXEC"])?;
        }
        Ok(usize::from(selecting) + usize::from(asking) + usize::from(command.may_block))
    }

    /// Reads the reply to a command that had `preludes`.
    fn receive(&mut self, command: &Command, preludes: usize) -> Result<Value> {
        let prepared = (0..preludes).try_for_each(|_| self.client.receive_success().map(drop));
        let reply = prepared.and_then(|()| self.client.receive());
        let executed = command.may_block.then(|| self.client.receive()).transpose();
        executed.and(reply).with_context(|| format!("cannot use {}", self.address.escape_debug()))
    }
}

pub struct Cluster {
    credentials: Option<Credentials>,
    nodes: Vec<Node>,
    /// The node last known to own each slot.
    owners: Vec<usize>,
}

impl Cluster {
    pub fn connect(address: &str, credentials: Option<Credentials>) -> Result<Self> {
        let mut cluster = Self { credentials, nodes: Vec::new(), owners: vec![0; SLOT_COUNT] };
        cluster.node_at(address)?;
        if cluster.nodes[0].initial.number("cluster_enabled") == 1 {
            cluster.learn_slots()?;
        }
        Ok(cluster)
    }

    /// Whether any node had keys before the replay.
    pub fn held_keys(&self) -> bool {
        self.nodes.iter().any(|node| node.held_keys)
    }

    /// Has [`figures`](Self::figures) count from now.
    pub fn begin_counting(&mut self) -> Result<()> {
        for node in &mut self.nodes {
            node.initial = Info(node.client.info()?);
        }
        Ok(())
    }

    /// The figures of each node that owns slots, before the replay and now.
    pub fn figures(self) -> Result<Vec<(Info, Info)>> {
        let owning = self.nodes.into_iter().enumerate().filter(|(n, _)| self.owners.contains(n));
        owning.map(|(_, mut node)| Ok((node.initial, Info(node.client.info()?)))).collect()
    }

    /// The commands' replies, in order.
    pub fn call(&mut self, commands: &[Command]) -> Result<Vec<Value>> {
        let mut replies = vec![Value::Null; commands.len()];
        // Each with the node that an `ASK` has named for it.
        let mut pending: Vec<_> = (0..commands.len()).map(|index| (index, None)).collect();
        for _ in 0..MAX_REDIRECTIONS {
            let mut sent = Vec::new();
            for (index, asked) in pending.drain(..) {
                let slot = usize::from(key_slot(commands[index].key));
                let node = asked.unwrap_or(self.owners[slot]);
                let preludes = self.nodes[node].send_command(&commands[index], asked.is_some())?;
                sent.push((index, slot, node, preludes));
            }
            self.nodes.iter_mut().try_for_each(|node| node.client.flush())?;
            for (index, slot, node, preludes) in sent {
                replies[index] = self.nodes[node].receive(&commands[index], preludes)?;
                let Value::Error(error) = &replies[index] else { continue };
                match error.split(' ').collect::<Vec<_>>()[..] {
                    ["MOVED", _, address] => {
                        self.owners[slot] = self.node_at(address)?;
                        pending.push((index, None));
                    }
                    ["ASK", _, address] => pending.push((index, Some(self.node_at(address)?))),
                    _ => {}
                }
            }
            if pending.is_empty() {
                return Ok(replies);
            }
        }
        bail!("the cluster has redirected a request {MAX_REDIRECTIONS} times")
    }

    fn learn_slots(&mut self) -> Result<()> {
        let ranges = self.nodes[0].client.call(&["CLUSTER", "SLOTS"])?;
        let mut first_owner = None;
        for range in ranges.as_slice().unwrap_or_default() {
            let (slots, address) = slot_range(range).context("cannot read CLUSTER SLOTS")?;
            // The node that was asked may go by another name here, and must not count twice.
            let node = self.node_at(&address)?;
            if first_owner.replace(node).is_none() {
                self.owners.fill(node);
            }
            self.owners.get_mut(slots).context("CLUSTER SLOTS names no such slots")?.fill(node);
        }
        Ok(())
    }

    /// An address without a host is on the host of the first node.
    fn node_at(&mut self, address: &str) -> Result<usize> {
        let first_host = self.nodes.first().and_then(|node| node.address.rsplit_once(':'));
        let address = match first_host {
            Some((host, _)) if address.rfind(':') == Some(0) => format!("{host}{address}"),
            _ => address.to_owned(),
        };
        if let Some(known) = self.nodes.iter().position(|node| node.address == address) {
            return Ok(known);
        }
        let node = Node::connect(&address, self.credentials.as_ref());
        self.nodes.push(node.with_context(|| format!("cannot use {}", address.escape_debug()))?);
        Ok(self.nodes.len() - 1)
    }
}

fn slot_range(range: &Value) -> Option<(std::ops::RangeInclusive<usize>, String)> {
    let [first, last, primary, ..] = range.as_slice()? else { return None };
    let [host, port, ..] = primary.as_slice()? else { return None };
    let slots = first.as_integer()? as usize..=last.as_integer()? as usize;
    Some((slots, format!("{}:{}", host.as_str().unwrap_or(""), port.as_integer()?)))
}
