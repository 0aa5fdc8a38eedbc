//! TLS over a non-blocking socket.

use std::io::{self, BufRead, ErrorKind, IoSlice, Read, Write};
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection};
use socket2::Socket;

pub struct Tls {
    session: ServerConnection,
    /// The last read took all that the socket had, so the next would be a wasted system call.
    is_drained: bool,
}

impl Tls {
    pub fn new(config: Arc<ServerConfig>) -> io::Result<Self> {
        Ok(Self {
            session: ServerConnection::new(config).map_err(io::Error::other)?,
            is_drained: false,
        })
    }

    /// The socket has had an event.
    pub fn expect_more(&mut self) {
        self.is_drained = false;
    }

    /// Whether there are records that the socket has yet to take.
    pub fn has_unsent(&self) -> bool {
        self.session.wants_write()
    }

    pub fn is_shaking_hands(&self) -> bool {
        self.session.is_handshaking()
    }

    /// Goes on with the handshake until it is over, or the socket would block.
    pub fn shake_hands(&mut self, socket: &Socket) -> io::Result<()> {
        while self.is_shaking_hands() {
            if self.read_records(socket)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    /// The client's certificate in DER. It is verified once the handshake is over.
    pub fn peer_certificate(&self) -> Option<&[u8]> {
        Some(self.session.peer_certificates()?.first()?)
    }

    /// Appends plain text to `buffer`, within its capacity. Returns 0 at the end of the stream.
    pub fn receive(
        &mut self,
        socket: &Socket,
        buffer: &mut Vec<u8>,
        hung_up: bool,
    ) -> io::Result<usize> {
        loop {
            let mut reader = self.session.reader();
            match reader.fill_buf() {
                Ok(text) => {
                    let len = text.len().min(buffer.capacity() - buffer.len());
                    buffer.extend_from_slice(&text[..len]);
                    reader.consume(len);
                    return Ok(len);
                }
                // Requests say where they end, so a missing close notice hides nothing.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(0),
                Err(error)
                    if error.kind() == ErrorKind::WouldBlock && (hung_up || !self.is_drained) => {}
                Err(error) => return Err(error),
            }
            self.read_records(socket)?;
        }
    }

    fn read_records(&mut self, socket: &Socket) -> io::Result<usize> {
        let len =
            self.session.read_tls(&mut Draining { socket, is_drained: &mut self.is_drained })?;
        let processed = self.session.process_new_packets();
        // The next step of the handshake, or the alert that says what went wrong.
        let flushed = self.flush(socket);
        // After that, what a peer has sent is read even if it takes no replies.
        if self.is_shaking_hands() {
            flushed?;
        }
        processed.map(|_| len).map_err(io::Error::other)
    }

    /// Returns how much plain text was taken, which is 0 if the socket is full.
    pub fn send(&mut self, socket: &Socket, slices: &[IoSlice]) -> io::Result<usize> {
        let mut slices = slices.to_vec();
        let (mut rest, mut taken) = (&mut slices[..], 0);
        self.flush(socket)?;
        while !rest.is_empty() && !self.has_unsent() {
            let len = self.session.writer().write_vectored(rest)?;
            self.flush(socket)?;
            if len == 0 {
                break;
            }
            IoSlice::advance_slices(&mut rest, len);
            taken += len;
        }
        Ok(taken)
    }

    pub fn flush(&mut self, mut socket: &Socket) -> io::Result<()> {
        while self.has_unsent() {
            match self.session.write_tls(&mut socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                other => other?,
            };
        }
        Ok(())
    }

    pub fn close(&mut self, socket: &Socket) {
        self.session.send_close_notify();
        // The socket closes either way.
        let _ = self.flush(socket);
    }
}

struct Draining<'a> {
    socket: &'a Socket,
    is_drained: &'a mut bool,
}

impl Read for Draining<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.socket.read(buffer)?;
        *self.is_drained = len < buffer.len();
        Ok(len)
    }
}
