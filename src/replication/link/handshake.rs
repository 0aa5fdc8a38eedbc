//! What a replica says to its master before the data comes.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, bail, ensure};

use super::socket::MasterSocket;
use crate::config::Config;
use crate::log::{MAX_OFFSET, Position, parse_id};

const MAX_LINE_BYTES: u64 = 1024;

/// What the master is about to send, and the position that the stream then goes on from.
pub enum Offer {
    Rest(Position),
    Snapshot(Position),
}

pub fn introduce(
    socket: &mut BufReader<MasterSocket>,
    config: &Config,
    has: Option<Position>,
) -> anyhow::Result<Offer> {
    let mut ask = |words: &[&[u8]]| {
        socket.get_mut().send(words)?;
        read_line(socket)
    };
    let pong = ask(&[b"PING"])?;
    let is_usable = ["+", "-NOAUTH", "-NOPERM"].iter().any(|start| pong.starts_with(start));
    ensure!(is_usable, "it answered PING with '{pong}'");
    if !config.master_password.is_empty() {
        let user = Some(&config.master_user[..]).filter(|user| !user.is_empty());
        let words = [Some(&b"AUTH"[..]), user, Some(&config.master_password)];
        let reply = ask(&Vec::from_iter(words.into_iter().flatten()))?;
        // The rest of the reply might repeat the password.
        let code = reply.split(' ').next().unwrap_or_default();
        ensure!(code == "+OK", "it refused masterauth with '{code}'");
    }
    // A master that does not know one of these can be followed all the same.
    ask(&[b"REPLCONF", b"listening-port", config.port_for_master().to_string().as_bytes()])?;
    if !config.replica_announce_ip.is_empty() {
        ask(&[b"REPLCONF", b"ip-address", config.replica_announce_ip.as_bytes()])?;
    }
    ask(&[b"REPLCONF", b"capa", b"eof", b"capa", b"psync2"])?;
    // Valkey sends hashes with field deadlines only to a replica that claims a version with them.
    ask(&[b"REPLCONF", b"version", b"9.0.0"])?;

    let (id, next) =
        has.as_ref().map_or(("?", "-1".into()), |has| (&has.id, (has.offset + 1).to_string()));
    let reply = ask(&[b"PSYNC", id.as_bytes(), next.as_bytes()])?;
    let malformed = || format!("it answered PSYNC with '{reply}'");
    let named = |id: &str| parse_id(id.as_bytes()).with_context(malformed);
    Ok(match (&reply.split(' ').collect::<Vec<_>>()[..], has) {
        (["+CONTINUE"], Some(has)) => Offer::Rest(has),
        (["+CONTINUE", id], Some(has)) => Offer::Rest(Position { id: named(id)?, ..has }),
        (["+FULLRESYNC", id, offset], _)
            if let Ok(offset @ 0..=MAX_OFFSET) = offset.parse::<i64>() =>
        {
            Offer::Snapshot(Position { id: named(id)?, offset: offset.cast_unsigned(), db: 0 })
        }
        _ => bail!(malformed()),
    })
}

/// The next line that has text, made printable. A master sends empty ones while it is busy.
pub fn read_line(socket: &mut BufReader<MasterSocket>) -> anyhow::Result<String> {
    loop {
        let mut line = Vec::new();
        socket.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        if !line.trim_ascii().is_empty() {
            return Ok(line.trim_ascii().escape_ascii().to_string());
        }
    }
}
