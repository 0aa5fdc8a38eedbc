//! Forming a cluster of a peer's processes, and finding which node has which keys.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::{Range, RangeInclusive};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use proto::{SLOT_COUNT, Value, key_slot};

use crate::client::{Client, TIMEOUT};
use crate::load::key;

/// The first of `count` consecutive ports that are free at present.
pub fn free_ports(count: u16) -> Result<u16> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    loop {
        let first = bind(0)?.local_addr()?.port();
        if first.checked_add(count).is_some_and(|end| (first..end).all(|port| bind(port).is_ok())) {
            return Ok(first);
        }
    }
}

/// Joins empty nodes into a cluster with even shares of the slots. The first node's cluster bus is
/// on the port after `ports`.
pub fn form(ports: Range<u16>) -> Result<()> {
    let mut nodes = ports.clone().map(Client::connect).collect::<Result<Vec<_>>>()?;
    let boundary = |index: usize| index * SLOT_COUNT / ports.len();
    for (index, node) in nodes.iter_mut().enumerate() {
        let (first, last) = (boundary(index).to_string(), (boundary(index + 1) - 1).to_string());
        node.call(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()])?;
        node.call(&["CLUSTER", "ADDSLOTSRANGE", &first, &last])?;
        if index > 0 {
            let (port, bus) = (ports.start.to_string(), ports.end.to_string());
            node.call(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus])?;
        }
    }
    let started = Instant::now();
    for node in &mut nodes {
        let is_up = |info: Value| info.as_str().is_some_and(|text| text.contains("state:ok"));
        while !is_up(node.call(&["CLUSTER", "INFO"])?) {
            ensure!(started.elapsed() < TIMEOUT, "the cluster did not form");
            thread::sleep(Duration::from_millis(50));
        }
    }
    Ok(())
}

/// Each range of slots of the cluster on `port`, after its node's port.
pub fn shares(port: u16) -> Result<Vec<(u16, RangeInclusive<usize>)>> {
    let reply = Client::connect(port)?.call(&["CLUSTER", "SLOTS"])?;
    let share = |range: &Value| {
        let [first, last, node, ..] = range.as_slice()? else { return None };
        let port = node.as_slice()?.get(1)?.as_integer()?.try_into().ok()?;
        Some((port, first.as_integer()? as usize..=last.as_integer()? as usize))
    };
    let shares = reply.as_slice().and_then(|ranges| ranges.iter().map(share).collect());
    shares.context("CLUSTER SLOTS gave no ranges")
}

/// For each of the [`shares`], its node's port and the ids that stand for the members of its keys.
pub fn partition(port: u16, keys: u32, members: u32) -> Result<Vec<(u16, Vec<u32>)>> {
    let slots: Vec<_> = (0..keys).map(|id| usize::from(key_slot(key(id).as_bytes()))).collect();
    let ids = |(port, owned): (u16, RangeInclusive<usize>)| {
        let is_owned = |id: &u32| owned.contains(&slots[(id / members) as usize]);
        (port, (0..keys * members).filter(is_owned).collect())
    };
    Ok(shares(port)?.into_iter().map(ids).collect())
}
