//! A client's socket, with what is known of its readiness.

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::os::fd::AsRawFd;

use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::buffer::spare_capacity;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use socket2::Socket;

use super::failed_handshakes;
use super::tls::Tls;
use crate::base::ThreadStats;

pub struct Stream {
    socket: Socket,
    tls: Option<Box<Tls>>,
    /// Events are edge-triggered, so this stays set until the socket has been drained.
    readable: bool,
    /// The peer has finished sending, though its last bytes may be unread.
    hung_up: bool,
    at_end: bool,
    awaits_writable: bool,
    pub received_bytes: u64,
    pub sent_bytes: u64,
}

impl Stream {
    pub fn new(socket: Socket, tls: Option<Tls>) -> Self {
        Self {
            socket,
            tls: tls.map(Box::new),
            readable: false,
            hung_up: false,
            at_end: false,
            awaits_writable: false,
            received_bytes: 0,
            sent_bytes: 0,
        }
    }

    pub fn deregister(&self, registry: &Registry) -> io::Result<()> {
        registry.deregister(&mut SourceFd(&self.socket.as_raw_fd()))
    }

    pub fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        self.awaits_writable = false;
        registry.register(&mut SourceFd(&self.socket.as_raw_fd()), token, Interest::READABLE)
    }

    /// Asks for an event when the socket can take more, or stops asking.
    #[inline]
    pub fn await_writable(
        &mut self,
        registry: &Registry,
        token: Token,
        wanted: bool,
    ) -> io::Result<()> {
        if std::mem::replace(&mut self.awaits_writable, wanted) == wanted {
            return Ok(());
        }
        let interest =
            if wanted { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        registry.reregister(&mut SourceFd(&self.socket.as_raw_fd()), token, interest)
    }

    #[inline]
    pub fn note(&mut self, event: &Event) {
        self.tls.iter_mut().for_each(|tls| tls.expect_more());
        self.hung_up |= event.is_read_closed() || event.is_error();
        self.readable = (self.readable || event.is_readable() || self.hung_up) && !self.at_end;
    }

    #[inline]
    pub fn is_readable(&self) -> bool {
        self.readable
    }

    /// Whether everything that the peer will ever send has been received.
    #[inline]
    pub fn is_at_end(&self) -> bool {
        self.at_end
    }

    /// Whether it still holds bytes that [`send`](Self::send) took.
    #[inline]
    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.has_unsent())
    }

    /// Shows a peer that is still there that nothing more will come.
    pub fn stop_sending(&self) {
        // This fails only if the peer is gone.
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    #[inline]
    pub fn is_shaking_hands(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.is_shaking_hands())
    }

    /// Takes a TLS handshake as far as the bytes at hand allow, and returns whether it is over.
    pub fn shake_hands(&mut self) -> io::Result<bool> {
        match self.tls.as_mut().map_or(Ok(()), |tls| tls.shake_hands(&self.socket)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.readable = false;
                Ok(false)
            }
            outcome => outcome
                .map(|()| true)
                .inspect_err(|error| failed_handshakes::report(&self.socket, error)),
        }
    }

    pub fn peer_certificate(&self) -> Option<&[u8]> {
        self.tls.as_ref()?.peer_certificate()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.tls.as_mut().map_or(Ok(()), |tls| tls.flush(&self.socket))
    }

    /// Appends to `buffer`, which must have spare capacity. Returns 0 if nothing is there.
    #[inline]
    pub fn receive(&mut self, buffer: &mut Vec<u8>, stats: &ThreadStats) -> io::Result<usize> {
        let room = buffer.capacity() - buffer.len();
        let received = match &mut self.tls {
            Some(tls) => tls.receive(&self.socket, buffer, self.hung_up),
            None => recv(&self.socket, spare_capacity(buffer), RecvFlags::empty())
                .map(|(len, _)| len)
                .map_err(io::Error::from),
        };
        let len = match received {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.readable = false;
                return Ok(0);
            }
            // The system reports a reset only after the bytes that came before it.
            Err(error) if error.raw_os_error().is_some() => 0,
            other => other?,
        };
        // A short read drained the socket, so asking again would only cost a system call.
        self.at_end = len == 0;
        self.readable = !self.at_end && (len == room || self.hung_up || self.tls.is_some());
        self.received_bytes += len as u64;
        stats.net_input_bytes.add(len as u64);
        stats.reads.add(1);
        Ok(len)
    }

    /// Returns how many bytes the socket took, which is 0 if it is full.
    #[inline]
    pub fn send(&mut self, slices: &[IoSlice], stats: &ThreadStats) -> io::Result<usize> {
        let sent = match slices {
            _ if let Some(tls) = &mut self.tls => tls.send(&self.socket, slices),
            [only] => send(&self.socket, only, SendFlags::empty()).map_err(io::Error::from),
            _ => self.socket.send_vectored(slices),
        };
        let len = match sent {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            other => other?,
        };
        self.sent_bytes += len as u64;
        stats.net_output_bytes.add(len as u64);
        stats.writes.add(1);
        Ok(len)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.tls.iter_mut().for_each(|tls| tls.close(&self.socket));
    }
}
