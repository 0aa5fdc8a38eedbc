//! What a replica says to its master before the data comes.

use std::io::{BufRead, BufReader, Read, Write};

use anyhow::{Context, bail, ensure};
use proto::write_request;

use crate::log::{MAX_OFFSET, Position, parse_id};

const MAX_LINE_BYTES: u64 = 1024;

/// What the master is about to send, and the position that the stream then goes on from.
pub enum Offer {
    Rest(Position),
    Snapshot(Position),
}

/// What is left empty goes unsaid.
#[derive(Default)]
pub struct Introduction<'a> {
    pub user: &'a [u8],
    pub password: &'a [u8],
    /// Where the replica can be reached.
    pub host: &'a str,
    pub port: u16,
    /// The other server is still this one's replica, and is to become its master.
    pub hands_over: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum PsyncError {
    #[error("it did not answer PSYNC")]
    Unanswered,
    #[error("it answered PSYNC with '{0}'")]
    Refused(String),
}

/// The socket must fail, and not return 0, at the end of its input.
pub fn introduce(
    socket: &mut BufReader<impl Read + Write>,
    &Introduction { user, password, host, port, hands_over }: &Introduction,
    has: Option<Position>,
) -> anyhow::Result<Offer> {
    let mut ask = |words: &[&[u8]]| {
        let mut request = Vec::new();
        write_request(&mut request, words);
        socket.get_mut().write_all(&request)?;
        socket.get_mut().flush()?;
        read_line(socket)
    };
    let pong = ask(&[b"PING"])?;
    let is_usable = ["+", "-NOAUTH", "-NOPERM"].iter().any(|start| pong.starts_with(start));
    ensure!(is_usable, "it answered PING with '{pong}'");
    if !password.is_empty() {
        let user = Some(user).filter(|user| !user.is_empty());
        let words = [Some(&b"AUTH"[..]), user, Some(password)];
        let reply = ask(&Vec::from_iter(words.into_iter().flatten()))?;
        // The rest of the reply might repeat the password.
        let code = reply.split(' ').next().unwrap_or_default();
        ensure!(code == "+OK", "it refused masterauth with '{code}'");
    }
    // A master that does not know one of these can be followed all the same.
    ask(&[b"REPLCONF", b"listening-port", port.to_string().as_bytes()])?;
    if !host.is_empty() {
        ask(&[b"REPLCONF", b"ip-address", host.as_bytes()])?;
    }
    ask(&[b"REPLCONF", b"capa", b"eof", b"capa", b"psync2"])?;
    // Valkey sends hashes with field deadlines only to a replica that claims a version with them.
    ask(&[b"REPLCONF", b"version", b"9.0.0"])?;

    let (id, next) =
        has.as_ref().map_or(("?", "-1".into()), |has| (&has.id, (has.offset + 1).to_string()));
    let words = [&b"PSYNC"[..], id.as_bytes(), next.as_bytes(), b"FAILOVER"];
    let reply = ask(&words[..if hands_over { 4 } else { 3 }]).context(PsyncError::Unanswered)?;
    let malformed = || PsyncError::Refused(reply.clone());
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
pub(super) fn read_line(socket: &mut impl BufRead) -> anyhow::Result<String> {
    loop {
        let mut line = Vec::new();
        socket.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        if !line.trim_ascii().is_empty() {
            return Ok(line.trim_ascii().escape_ascii().to_string());
        }
    }
}
