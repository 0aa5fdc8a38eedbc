//! A whole server in this process, where the fuzzer sees what its threads cover.

use std::ffi::OsString;
use std::io::{self, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{process, thread};

use proto::Value;

use crate::scratch;

/// Returns once the server answers on its Unix socket.
pub fn start(flags: &str) {
    let flags = format!("--port 0 --shards 1 --pin-shards no --loglevel nothing {flags}");
    let mut args: Vec<OsString> = flags.split(' ').map(Into::into).collect();
    args.extend(["--unixsocket".into(), scratch("socket").into()]);
    args.extend(["--save".into(), "".into()]);
    // No input may have it connect to another address.
    let user = "default on nopass ~* &* +@all -migrate";
    args.extend(["--user".into(), user.into()]);
    thread::spawn(move || {
        // It takes over the signals that end a process.
        slotcache::cli::run(&args).unwrap();
        process::exit(0);
    });
    while Client::connect().is_err() {
        thread::sleep(Duration::from_millis(10));
    }
    Client::connect().unwrap().call(&["PING"]);
}

pub struct Client(pub BufReader<UnixStream>);

impl Client {
    pub fn connect() -> io::Result<Self> {
        UnixStream::connect(scratch("socket")).map(BufReader::new).map(Self)
    }

    pub fn send(&mut self, words: &[impl AsRef<[u8]>]) {
        let mut request = Vec::new();
        proto::write_request(&mut request, words);
        self.0.get_ref().write_all(&request).unwrap();
    }

    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Value {
        self.send(words);
        Value::read(&mut self.0).unwrap()
    }
}
