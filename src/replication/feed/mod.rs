//! A master's side of one replica: a snapshot if need be, then the stream.

mod socket;

use std::fs::File;
use std::io::{self, IoSlice, Seek, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use log::{info, warn};

use self::socket::{ReplicaSocket, dropped};
use crate::base::{Answer, ThreadStats, random_id, try_spawn};
use crate::call::{Handshake, Request};
use crate::clients::{Client, Peer};
use crate::log::{Replica, Stage};
use crate::net::{Address, Stream};
use crate::persistence::{Purpose, Snapshot, start_job};
use crate::server::{Job, Server};

const CHUNK_BYTES: usize = 256 << 10;
/// How often a replica that waits for its snapshot is sent an empty line.
const KEEPALIVE_PERIOD: Duration = Duration::from_secs(1);

/// Takes over a connection whose handshake has a request.
pub fn start(
    server: &'static Server,
    mut stream: Stream,
    client: Arc<Client>,
    handshake: Handshake,
) {
    client.activity().peer = Some(Peer::Replica);
    let host = handshake.host.clone().unwrap_or_else(|| match &client.endpoints.peer {
        Address::Tcp(address) => address.ip().to_canonical().to_string(),
        Address::Unix(_) => "localhost".into(),
    });
    // The socket follows once the thread exists, so that a refusal can still be written to it.
    let (connection, hand_over) = Answer::new();
    let spawned = try_spawn("feed", move || {
        let (stream, client, host): (Stream, Arc<Client>, String) = connection.wait();
        let name = format!("{host}:{}", handshake.port);
        let fed = ReplicaSocket::new(server, stream, client.clone())
            .and_then(|mut socket| feed(server, &mut socket, &handshake, host, &name));
        server.log.change_stream(|stream| stream.remove_replica(client.id));
        server.clients.remove(&client);
        fed.unwrap_or_else(|error| warn!("lost the replica {name}: {error}"));
    });
    let Err(error) = spawned else { return hand_over((stream, client, host)) };
    warn!("cannot start a thread for the replica {host}: {error}");
    let refusal = IoSlice::new(b"-ERR cannot start a thread for this replica\r\n");
    let _ = stream.send(&[refusal], &ThreadStats::default()).and_then(|_| stream.flush());
    server.clients.remove(&client);
}

fn feed(
    server: &'static Server,
    socket: &mut ReplicaSocket,
    handshake: &Handshake,
    host: String,
    name: &str,
) -> io::Result<()> {
    let (client, mailbox) = (socket.client.id, socket.mailbox.clone());
    let has = match &handshake.request {
        Some(Request::Psync(Some((id, offset)))) => Some((&id[..], *offset)),
        _ => None,
    };
    let is_mute = matches!(handshake.request, Some(Request::Sync));
    let mut replica = Replica::new(client, host, handshake.port, move || mailbox.wake());
    replica.is_mute = is_mute;
    let continued = server.log.change_stream(|stream| {
        let continues = stream.add_replica(replica, has);
        // The lock makes this the counters' only writer.
        server.stats.full_syncs.add((!continues).into());
        server.stats.partial_syncs.add(continues.into());
        server.stats.refused_partial_syncs.add((!continues && has.is_some()).into());
        continues.then(|| stream.id().to_owned())
    });
    if let Some(id) = continued {
        info!("the replica {name} goes on from the backlog");
        let id = if handshake.takes_new_id { format!(" {id}") } else { String::new() };
        socket.write_all(format!("+CONTINUE{id}\r\n").as_bytes())?;
    } else {
        info!("sending a snapshot to the replica {name}");
        send_snapshot(server, socket, handshake, is_mute)?;
        if handshake.wants_only_snapshot {
            return socket.flush();
        }
        // It knows the end mark only as the last bytes that it has read.
        if handshake.takes_end_mark {
            socket.await_first_ack()?;
        }
        socket
            .update(|replica| (replica.stage, replica.heard) = (Stage::Online, Instant::now()))?;
    }
    let mut chunk = Vec::new();
    loop {
        chunk.clear();
        server
            .log
            .change_stream(|stream| stream.read(client, CHUNK_BYTES, &mut chunk))
            .ok_or_else(dropped)?;
        socket.write_all(&chunk)?;
        socket.await_stream()?;
    }
}

fn send_snapshot(
    server: &'static Server,
    socket: &mut ReplicaSocket,
    handshake: &Handshake,
    is_mute: bool,
) -> io::Result<()> {
    let guard = loop {
        match start_job(server, Job::Sync, KEEPALIVE_PERIOD) {
            Ok(guard) => break guard,
            Err(_) => socket.write_all(b"\n").and_then(|()| socket.look())?,
        }
    };
    // Tools back a cluster up node by node. A replica gets every node's effects, so it needs all keys.
    let is_backup = server.config().cluster_enabled && (is_mute || handshake.wants_only_snapshot);
    let purpose = match socket.client.endpoints.shard {
        _ if handshake.wants_only_functions => Purpose::Functions,
        Some(node) if is_backup => Purpose::Node(node),
        _ => Purpose::Replica,
    };
    let (client, log_guard) = (socket.client.id, server.log.guard_for_replicas());
    let reads_on = !handshake.wants_only_snapshot;
    let cut = server.shards.borrow_all(move |all| {
        let position = all.log.then(move |stream| match reads_on {
            true => stream.start_reading(client, log_guard),
            false => Some((stream.id().to_owned(), stream.offset())),
        });
        (Snapshot::begin(server, all, purpose), position)
    });
    let (snapshot, position) = cut.wait();
    let (id, offset) = position.wait().ok_or_else(dropped)?;
    if !is_mute {
        socket.write_all(format!("+FULLRESYNC {id} {offset}\r\n").as_bytes())?;
    }
    if handshake.takes_end_mark {
        let mark = random_id();
        socket.write_all(format!("$EOF:{mark}\r\n").as_bytes())?;
        socket.while_running_job(|socket| snapshot.write(socket))?;
        drop(guard);
        return socket.write_all(mark.as_bytes());
    }
    let mut file = tempfile::tempfile_in(&server.config().dir)?;
    snapshot.write(KeepingAlive { file: &file, socket, sent: Instant::now() })?;
    drop(guard);
    socket.write_all(format!("${}\r\n", file.stream_position()?).as_bytes())?;
    file.rewind()?;
    io::copy(&mut io::BufReader::with_capacity(CHUNK_BYTES, file), socket).map(drop)
}

/// A file for a snapshot, whose replica must not time out however slow the disk is.
struct KeepingAlive<'a> {
    file: &'a File,
    socket: &'a mut ReplicaSocket,
    sent: Instant,
}

impl Write for KeepingAlive<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.sent.elapsed() >= KEEPALIVE_PERIOD {
            self.sent = Instant::now();
            self.socket.write_all(b"\n").and_then(|()| self.socket.look())?;
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
