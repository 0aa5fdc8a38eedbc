//! Just enough HTTP for a scraper: one request on each connection, and no request body.
//!
//! Sockets never block, so a client that stalls delays no other.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use log::debug;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use slab::Slab;

use crate::base::descriptors;

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
const TIME_LIMIT: Duration = Duration::from_secs(10);
const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// Shared by all the listeners.
const LISTENER: Token = Token(MAX_CONNECTIONS);

pub struct Response {
    /// Such as `200 OK`.
    pub status: &'static str,
    pub content_type: &'static str,
    pub body: String,
}

impl Response {
    pub fn text(status: &'static str, line: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: format!("{line}\n") }
    }

    fn into_bytes(self, with_body: bool) -> Vec<u8> {
        let Self { status, content_type, body } = self;
        let (length, body) = (body.len(), if with_body { &*body } else { "" });
        format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\
             Allow: GET, HEAD\r\nConnection: close\r\n\r\n{body}"
        )
        .into_bytes()
    }
}

/// Answers a client's request for a path.
pub trait Respond: FnMut(SocketAddr, &str) -> Response {}

impl<F: FnMut(SocketAddr, &str) -> Response> Respond for F {}

pub struct HttpServer {
    poll: Poll,
    listeners: Vec<TcpListener>,
    exchanges: Slab<Exchange>,
    /// Accepting failed, and no event will tell when to try again.
    has_backlog: bool,
}

impl HttpServer {
    pub fn new(mut listeners: Vec<TcpListener>) -> io::Result<Self> {
        let poll = Poll::new()?;
        for listener in &mut listeners {
            poll.registry().register(listener, LISTENER, Interest::READABLE)?;
        }
        Ok(Self { poll, listeners, exchanges: Slab::new(), has_backlog: false })
    }

    pub fn run(mut self, mut respond: impl Respond) -> ! {
        let mut events = Events::with_capacity(MAX_CONNECTIONS);
        loop {
            let timeout = (self.has_backlog || !self.exchanges.is_empty()).then_some(CHECK_PERIOD);
            if let Err(error) = self.poll.poll(&mut events, timeout) {
                assert_eq!(error.kind(), ErrorKind::Interrupted, "polling cannot fail");
            }
            for Token(slot) in events.iter().map(|event| event.token()) {
                if let Some(exchange) = self.exchanges.get_mut(slot)
                    && !exchange.advance(&mut respond).is_err_and(|error| would_block(&error))
                {
                    self.exchanges.remove(slot);
                }
            }
            self.exchanges.retain(|_, exchange| exchange.opened.elapsed() < TIME_LIMIT);
            let accepted = (0..self.listeners.len()).try_for_each(|index| self.accept_all(index));
            self.has_backlog =
                accepted.inspect_err(|error| debug!("cannot accept a scraper: {error}")).is_err();
        }
    }

    fn accept_all(&mut self, listener: usize) -> io::Result<()> {
        loop {
            let (mut stream, peer) = match self.listeners[listener].accept() {
                Err(error) if would_block(&error) => return Ok(()),
                accepted => accepted?,
            };
            if descriptors::is_reserved(&stream) {
                continue;
            }
            if self.exchanges.len() == MAX_CONNECTIONS {
                let oldest = self.exchanges.iter().min_by_key(|(_, exchange)| exchange.opened);
                oldest.map(|(slot, _)| slot).map(|slot| self.exchanges.remove(slot));
            }
            let token = Token(self.exchanges.vacant_key());
            self.poll.registry().register(
                &mut stream,
                token,
                Interest::READABLE | Interest::WRITABLE,
            )?;
            let (opened, state) = (Instant::now(), State::Reading(Vec::new()));
            self.exchanges.insert(Exchange { stream, peer, opened, state });
        }
    }
}

struct Exchange {
    stream: TcpStream,
    peer: SocketAddr,
    opened: Instant,
    state: State,
}

enum State {
    Reading(Vec<u8>),
    Writing { response: Vec<u8>, sent: usize },
}

impl Exchange {
    /// Goes on until the socket would block, or the exchange is over.
    fn advance(&mut self, respond: &mut impl Respond) -> io::Result<()> {
        loop {
            match &mut self.state {
                State::Reading(request) => {
                    let mut chunk = [0; 4096];
                    match self.stream.read(&mut chunk)? {
                        0 => return Ok(()),
                        len => request.extend(&chunk[..len]),
                    }
                    if let Some(response) = answer(request, |path| respond(self.peer, path)) {
                        self.state = State::Writing { response, sent: 0 };
                    }
                }
                State::Writing { response, sent } if *sent == response.len() => return Ok(()),
                State::Writing { response, sent } => {
                    *sent += self.stream.write(&response[*sent..])?
                }
            }
        }
    }
}

/// `None` while the request is incomplete.
fn answer(bytes: &[u8], respond: impl FnOnce(&str) -> Response) -> Option<Vec<u8>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let response = match request.parse(bytes) {
        Ok(httparse::Status::Partial) if bytes.len() < MAX_REQUEST_BYTES => return None,
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            Response::text("431 Request Header Fields Too Large", "the request is too large")
        }
        Err(_) => Response::text("400 Bad Request", "this port speaks HTTP"),
        Ok(_) if matches!(request.method?, "GET" | "HEAD") => {
            respond(request.path?.split('?').next()?)
        }
        Ok(_) => Response::text("405 Method Not Allowed", "use GET"),
    };
    Some(response.into_bytes(request.method != Some("HEAD")))
}

fn would_block(error: &io::Error) -> bool {
    error.kind() == ErrorKind::WouldBlock
}
