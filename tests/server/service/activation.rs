//! Restarting behind a socket that the service manager holds.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Client, binary, eventually, request, show};

/// A server that was passed a socket, and has a Unix socket of its own. Dropping it ends the process.
struct Activated(Child);

impl Activated {
    /// Returns a client of the Unix socket too.
    fn start(socket: &TcpListener, directory: &Path) -> (Self, Client) {
        let path = directory.join("own.sock");
        let mut shell = Command::new("sh");
        shell.args(["-c", "LISTEN_PID=$$ LISTEN_FDS=1 exec \"$@\" 3<&0 </dev/null", "sh"]);
        shell.arg(binary().get_program()).args(["--shards", "2", "--port", "0", "--unixsocket"]);
        shell.arg(&path).current_dir(directory).env_remove("NOTIFY_SOCKET");
        shell.stdin(OwnedFd::from(socket.try_clone().unwrap()));
        shell.stderr(File::create(directory.join("log")).unwrap());
        let (server, mut own) = (Self(shell.spawn().unwrap()), None);
        eventually("it listens", || {
            own = UnixStream::connect(&path).ok();
            own.is_some()
        });
        (server, Client::over(own.unwrap().into()))
    }
}

impl Drop for Activated {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn clients_wait_while_one_server_stops_and_the_next_loads() {
    let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let (directory, connect) = (directory.path(), || Client::connect(socket.local_addr().unwrap()));
    let (mut old, mut operator) = Activated::start(&socket, directory);

    // A replica that never confirms a write draws out the stop.
    let mut replica = connect();
    replica.send(request("PSYNC ? -1"));
    eventually("it is online", || operator.text("INFO replication").contains("state=online"));
    connect().talk("SET a 1 => OK");
    let begin_stop = |count| {
        kill_process(Pid::from_child(&old.0), Signal::TERM).unwrap();
        let log = || fs::read_to_string(directory.join("log")).unwrap();
        eventually("it begins to stop", || log().matches("stopping on").count() == count);
        let mut client = connect();
        client.send(request("INCR a"));
        client
    };
    operator.talk("CONFIG SET shutdown-timeout 600 => OK");
    let mut served = begin_stop(1);
    operator.talk("SHUTDOWN ABORT => OK");
    assert_eq!(show(&served.receive()), "2");
    let mut early = begin_stop(2);
    operator.talk("PING => PONG");
    operator.send(request("SHUTDOWN NOW"));
    assert!(old.0.wait().unwrap().success());

    // A pipe draws out the load.
    let dump = directory.join("dump.rdb");
    let saved = fs::read(&dump).unwrap();
    fs::remove_file(&dump).unwrap();
    mkfifoat(CWD, &dump, Mode::RUSR | Mode::WUSR).unwrap();
    let (_new, mut operator) = Activated::start(&socket, directory);
    let mut late = connect();
    late.send(request("EXISTS a"));
    operator.await_field("loading", "1");
    assert_eq!(operator.figure("connected_clients"), 1);
    fs::write(&dump, saved).unwrap();
    assert_eq!([&mut early, &mut late].map(|client| show(&client.receive())), ["3", "1"]);
}
