//! Requests to the metrics port.
#![no_main]

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::LazyLock;

static ADDRESS: LazyLock<SocketAddr> =
    LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());

libfuzzer_sys::fuzz_target!(
    init: {
        slotcache_fuzz::server::start(&format!("--metrics-port {}", ADDRESS.port()));
        slotcache_fuzz::sow("http", [
            "GET /healthz?a=b HTTP/1.1\r\nHost: localhost\r\n\r\n",
            "HEAD /metrics HTTP/1.0\n\n",
            "POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\na",
        ]);
    },
    |input: &[u8]| check(input)
);

fn check(input: &[u8]) {
    let (mut stream, mut response) = (TcpStream::connect(*ADDRESS).unwrap(), Vec::new());
    // The server may hang up before it has read everything.
    let _ = stream.write_all(input).and_then(|()| stream.shutdown(Shutdown::Write));
    let _ = stream.read_to_end(&mut response);
    assert!(response.is_empty() || response.starts_with(b"HTTP/1.1 "));
}
