//! Asking the sources which masters they have, and how far each one's stream has got.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use anyhow::{Context, Result, bail, ensure};
use proto::Fields;

use super::endpoint::{Connection, Endpoint};
use crate::config::parse_host;
use crate::log::Position;

const TIMEOUT: Duration = Duration::from_secs(5);

/// The place of a source on the command line. All of a cluster's masters share it.
pub type Origin = usize;

/// Whoever has applied each master's stream up to its position has every write from before `started`.
pub struct Survey {
    pub started: Instant,
    pub masters: Vec<Master>,
}

#[derive(Clone)]
pub struct Master {
    pub origin: Origin,
    pub endpoint: Endpoint,
    /// Absent outside a cluster.
    pub node: Option<Node>,
    /// How far its stream has got, or why that is not known.
    pub position: Result<Position, String>,
}

#[derive(Clone)]
pub struct Node {
    pub id: String,
    pub slots: Vec<RangeInclusive<u16>>,
    pub replicas: Vec<String>,
}

#[derive(Default)]
pub struct Surveyor {
    /// The masters of each origin, as last seen.
    origins: Vec<Vec<Master>>,
    /// The nodes that can describe each cluster. The same one is asked while it answers, because
    /// their views of a change differ for a while.
    informants: AHashMap<Origin, Vec<Endpoint>>,
    connections: AHashMap<String, Connection>,
}

impl Master {
    pub fn is_same(&self, other: &Self) -> bool {
        self.origin == other.origin && self.node_id() == other.node_id()
    }

    /// Whether one of the two was the other's replica.
    pub fn has_swapped_with(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (&self.node, &other.node) else { return false };
        own.replicas.contains(&others.id) || others.replicas.contains(&own.id)
    }

    pub fn owns(&self, slot: u16) -> bool {
        self.node.iter().flat_map(|node| &node.slots).any(|range| range.contains(&slot))
    }

    fn node_id(&self) -> Option<&str> {
        self.node.as_ref().map(|node| &*node.id)
    }
}

impl Surveyor {
    /// Returns the server, or its cluster's masters. There are none if it was added before, under
    /// this name or another. `target` is the replication id of the server that is imported into.
    pub fn add(&mut self, origin: Origin, seed: &Endpoint, target: &str) -> Result<Vec<Master>> {
        let info = self.ask(seed, &["INFO"])?;
        let info = Fields::of_lines(&info);
        ensure!(info.text("redis_mode") != Some("sentinel"), "it is a Sentinel; name its master");
        // The nodes of a slotcache cluster are one process, and have one stream.
        let is_cluster =
            info.get("cluster_enabled") == Some(1) && info.text("slotcache_version").is_none();
        let mut masters = if is_cluster {
            self.informants.insert(origin, vec![seed.clone()]);
            self.describe_cluster(origin)?
        } else {
            vec![Master {
                origin,
                endpoint: seed.clone(),
                node: None,
                position: Err(String::new()),
            }]
        };
        self.locate(&mut masters);
        for Master { endpoint, position, .. } in &masters {
            let id = match position {
                Ok(position) => &position.id,
                Err(reason) => bail!("its master {endpoint}: {reason}"),
            };
            ensure!(id != target, "it is the server itself, or replicates with it");
            let mut known = self.origins.iter().flatten().flat_map(|known| &known.position);
            if known.any(|known| known.id == *id) {
                return Ok(Vec::new());
            }
        }
        ensure!(!masters.is_empty(), "its cluster has no masters");
        self.origins.push(masters.clone());
        Ok(masters)
    }

    pub fn survey(&mut self) -> Survey {
        let (started, mut origins) = (Instant::now(), std::mem::take(&mut self.origins));
        for masters in &mut origins {
            let (origin, is_cluster) = (masters[0].origin, masters[0].node.is_some());
            match is_cluster.then(|| self.describe_cluster(origin)) {
                Some(Err(error)) => {
                    masters.iter_mut().for_each(|of| of.position = Err(format!("{error:#}")));
                    continue;
                }
                Some(Ok(described)) => *masters = described,
                None => {}
            }
            self.locate(masters);
        }
        self.origins = origins;
        Survey { started, masters: self.origins.concat() }
    }

    /// Fills in the positions. Gossip goes on calling a node that has stepped down a master for a
    /// while, so one without slots has to say so itself.
    fn locate(&mut self, masters: &mut Vec<Master>) {
        masters.retain_mut(|master| {
            let info = self.ask(&master.endpoint, &["INFO", "replication"]);
            let info = info.as_deref().map(Fields::of_lines).map_err(|error| format!("{error:#}"));
            let is_replica = info.as_ref().is_ok_and(|info| info.text("role") == Some("slave"));
            master.position = info.and_then(|info| {
                let fields = info.get("master_replid").zip(info.get("master_repl_offset"));
                let (id, offset) = fields.ok_or("INFO gives no replication offset")?;
                Ok(Position { id, offset, db: 0 })
            });
            !is_replica || master.node.as_ref().is_none_or(|node| !node.slots.is_empty())
        });
    }

    fn describe_cluster(&mut self, origin: Origin) -> Result<Vec<Master>> {
        let mut failure = None;
        for informant in self.informants[&origin].clone() {
            let text = self.ask(&informant, &["CLUSTER", "NODES"]);
            match text.and_then(|text| read_nodes(&text, origin, &informant)) {
                Ok((masters, others)) => {
                    self.informants.insert(origin, [vec![informant], others].concat());
                    return Ok(masters);
                }
                Err(error) => _ = failure.get_or_insert(error),
            }
        }
        Err(failure.expect("there is always an informant").context("cannot list the cluster"))
    }

    fn ask(&mut self, endpoint: &Endpoint, words: &[&str]) -> Result<String> {
        let name = endpoint.to_string();
        let mut connection = match self.connections.remove(&name) {
            Some(connection) => connection,
            None => endpoint.connect(TIMEOUT)?,
        };
        let text = connection.call(words)?.as_str().context("it gave no text")?.to_owned();
        self.connections.insert(name, connection);
        Ok(text)
    }
}

/// The masters in the reply to `CLUSTER NODES`, and all nodes other than `informant`.
fn read_nodes(
    text: &str,
    origin: Origin,
    informant: &Endpoint,
) -> Result<(Vec<Master>, Vec<Endpoint>)> {
    let lines = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split(' '))));
    let (mut masters, mut others) = (Vec::new(), Vec::new());
    for words in &lines {
        let [id, address, flags, _master, _ping, _pong, _epoch, _link, slots @ ..] = &words[..]
        else {
            bail!("CLUSTER NODES has a line that is too short");
        };
        let is = |flag| flags.split(',').any(|own| own == flag);
        // Slots that are on the move are listed too, in brackets.
        let slots = Vec::from_iter(slots.iter().filter_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(first.parse().ok()?..=last.parse().ok()?)
        }));
        if slots.is_empty() && (is("fail") || is("handshake") || is("noaddr")) {
            continue;
        }
        let endpoint = if is("myself") {
            informant.clone()
        } else {
            let address = address.split(['@', ',']).next().and_then(|rest| rest.rsplit_once(':'));
            let address =
                address.and_then(|(host, port)| parse_host(host.as_bytes()).zip(port.parse().ok()));
            let (host, port) = address.context("CLUSTER NODES has a node without an address")?;
            others.push_mut(informant.at(host, port)).clone()
        };
        if is("master") {
            let replicas = lines.iter().filter(|of| of.get(3) == Some(id)).map(|of| of[0].into());
            let node = Node { id: (*id).into(), slots, replicas: replicas.collect() };
            masters.push(Master {
                origin,
                endpoint,
                node: Some(node),
                position: Err(String::new()),
            });
        }
    }
    ensure!(
        masters.iter().flat_map(|master| &master.node).any(|node| !node.slots.is_empty()),
        "{informant} knows of no master with slots"
    );
    Ok((masters, others))
}
