use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::{Index, Range};

use proto::Value;
use socket2::Socket;

use super::PATIENCE;

pub struct Client(BufReader<Socket>);

/// Moving bytes.
impl Client {
    pub fn connect(address: impl Into<SocketAddr>) -> Self {
        let stream = TcpStream::connect(address.into()).unwrap();
        stream.set_nodelay(true).unwrap();
        Self::over(stream.into())
    }

    pub fn over(socket: Socket) -> Self {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub fn socket(&self) -> &Socket {
        self.0.get_ref()
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.socket().write_all(bytes.as_ref()).unwrap();
    }

    /// For bytes that the server may hang up on.
    pub fn send_until_closed(&mut self, bytes: &[u8]) {
        let _ = self.socket().write_all(bytes);
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        Value::read(&mut self.0).unwrap()
    }

    /// For a server that may die at any moment.
    pub fn try_ask(&mut self, lines: &[String]) -> Option<Vec<String>> {
        self.socket()
            .write_all(&Vec::from_iter(lines.iter().flat_map(|line| request(line))))
            .ok()?;
        lines.iter().map(|_| Some(show(&Value::read(&mut self.0).ok()?))).collect()
    }

    /// Reads what follows `SYNC`, and leaves the stream of effects to be received.
    pub fn skip_snapshot(&mut self) {
        self.receive_snapshot();
    }

    pub fn receive_snapshot(&mut self) -> Vec<u8> {
        let mut line = String::new();
        while line.trim().is_empty() {
            self.0.read_line(&mut line).unwrap();
        }
        let mut snapshot = vec![0; line.trim()[1..].parse().unwrap()];
        self.0.read_exact(&mut snapshot).unwrap();
        snapshot
    }

    /// Waits for the server to close the connection, and returns what came before that.
    #[track_caller]
    pub fn rest(&mut self) -> String {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        String::from_utf8_lossy(&rest).into_owned()
    }
}

/// Commands, written as at `redis-cli`'s prompt.
impl Client {
    #[track_caller]
    pub fn call(&mut self, line: &str) -> Value {
        self.send(request(line));
        self.receive()
    }

    /// The reply, as [`show`] writes it.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> String {
        show(&self.call(line))
    }

    /// Runs lines of `command => reply`. A reply that ends with `...` need only start so.
    #[track_caller]
    pub fn talk(&mut self, conversation: &str) {
        for line in conversation.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (command, expected) = line.split_once(" => ").expect("command => reply");
            let reply = self.ask(command);
            if !expected.strip_suffix("...").is_some_and(|start| reply.starts_with(start)) {
                assert_eq!(reply, expected, "for {command}");
            }
        }
    }

    /// Writes every command before it reads a reply.
    #[track_caller]
    pub fn pipeline(&mut self, lines: impl IntoIterator<Item: AsRef<str>>) -> Vec<String> {
        let requests: Vec<_> = lines.into_iter().map(|line| request(line.as_ref())).collect();
        self.send(requests.concat());
        requests.iter().map(|_| show(&self.receive())).collect()
    }

    /// Sets the keys `{prefix}{id}` to values of `bytes`, and returns how many were accepted.
    #[track_caller]
    pub fn fill(&mut self, prefix: &str, ids: Range<usize>, bytes: usize) -> usize {
        let value = "v".repeat(bytes);
        let replies = self.pipeline(ids.map(|id| format!("SET {prefix}{id} {value}")));
        assert!(replies.iter().all(|reply| reply == "OK" || reply.starts_with(super::OOM)));
        replies.iter().filter(|reply| *reply == "OK").count()
    }

    /// How many of the keys `{prefix}{id}` exist.
    pub fn count(&mut self, prefix: &str, ids: Range<usize>) -> usize {
        self.number(&ids.fold("EXISTS".to_owned(), |line, id| format!("{line} {prefix}{id}")))
    }

    #[track_caller]
    pub fn number(&mut self, line: &str) -> usize {
        self.ask(line).parse().unwrap()
    }

    #[track_caller]
    pub fn text(&mut self, line: &str) -> String {
        self.call(line).as_str().unwrap().to_owned()
    }

    /// An array's strings, sorted.
    #[track_caller]
    pub fn names(&mut self, line: &str) -> Vec<String> {
        let mut names = strings(&self.call(line));
        names.sort();
        names
    }

    /// The keys of a whole `SCAN`, sorted.
    pub fn scan(&mut self) -> Vec<String> {
        let (mut cursor, mut keys) = ("0".to_owned(), Vec::new());
        loop {
            let reply = self.call(&format!("SCAN {cursor}"));
            let [next, found] = reply.as_slice().unwrap() else { panic!("{reply:?}") };
            keys.extend(strings(found));
            cursor = next.as_str().unwrap().to_owned();
            if cursor == "0" {
                keys.sort();
                return keys;
            }
        }
    }

    #[track_caller]
    pub fn info(&mut self, sections: &str) -> Fields {
        Fields::parse(&self.text(&format!("INFO {sections}")), "\r\n", ':')
    }

    /// A number from the default `INFO`.
    #[track_caller]
    pub fn figure(&mut self, name: &str) -> usize {
        self.info("").number(name)
    }

    /// Waits until a field of the default `INFO` has this value.
    #[track_caller]
    pub fn await_field(&mut self, name: &str, value: &str) {
        let what = format!("{name} is {value}");
        super::eventually(&what, || self.info("").0.get(name).is_some_and(|is| is == value));
    }

    /// A shard's line of `INFO shards`.
    #[track_caller]
    pub fn shard(&mut self, number: usize) -> Fields {
        Fields::parse(&self.info("shards")[&format!("shard{number}")], ",", '=')
    }

    /// A `{tag}` whose keys go to `shard`.
    pub fn tag_of(&mut self, shard: usize) -> String {
        let mut tags = (0..).map(|number| format!("{{{number}}}"));
        tags.find(|tag| self.number(&format!("SHARD OF {tag}")) == shard).unwrap()
    }
}

/// Named values from a reply's text.
#[derive(Debug)]
pub struct Fields(pub BTreeMap<String, String>);

impl Fields {
    pub fn parse(text: &str, separator: &str, equals: char) -> Self {
        let pairs = text.trim_end().split(separator).filter_map(|field| field.split_once(equals));
        Self(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    #[track_caller]
    pub fn number(&self, name: &str) -> usize {
        self[name].parse().unwrap()
    }
}

impl Index<&str> for Fields {
    type Output = String;

    #[track_caller]
    fn index(&self, name: &str) -> &String {
        self.0.get(name).unwrap_or_else(|| panic!("no {name} in {self:?}"))
    }
}

pub fn request(line: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    proto::write_request(&mut bytes, proto::words::split(line.as_bytes()).unwrap());
    bytes
}

/// A reply on one line: `OK`, `-ERR why`, `7`, `'bulk'`, `nil`, `[array]`, `~[set]`, `{key: value}`.
pub fn show(value: &Value) -> String {
    let list = |items: &[Value]| items.iter().map(show).collect::<Vec<_>>().join(", ");
    match value {
        Value::Null => "nil".into(),
        Value::Status(text) | Value::Verbatim(text) => text.clone(),
        Value::Error(text) => format!("-{text}"),
        Value::Integer(number) => number.to_string(),
        Value::Double(number) => format!("{number:?}"),
        Value::Bulk(bytes) => format!("'{}'", String::from_utf8_lossy(bytes)),
        Value::Array(items) | Value::Push(items) => format!("[{}]", list(items)),
        Value::Set(items) => format!("~[{}]", list(items)),
        Value::Map(pairs) => {
            let pairs = pairs.iter().map(|(key, value)| format!("{}: {}", show(key), show(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
    }
}

fn strings(array: &Value) -> Vec<String> {
    array.as_slice().unwrap().iter().map(|item| item.as_str().unwrap().to_owned()).collect()
}
