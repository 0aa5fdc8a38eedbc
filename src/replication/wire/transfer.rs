//! A master's snapshot as a reader that ends where the snapshot does.

use std::io::{self, BufRead, Read};

use anyhow::Context;

use super::handshake::read_line;

pub struct Transfer<'a, R> {
    socket: &'a mut R,
    end: End,
}

enum End {
    After {
        bytes_left: u64,
    },
    /// Nothing follows the mark until it has been acknowledged. It is read like the rest.
    At {
        mark: Vec<u8>,
        last_bytes: Vec<u8>,
    },
}

impl<'a, R: BufRead> Transfer<'a, R> {
    /// Waits until the master starts to send.
    pub fn begin(socket: &'a mut R) -> anyhow::Result<Self> {
        let line = read_line(socket)?;
        let end = match line.strip_prefix("$EOF:") {
            Some(mark) => End::At { mark: mark.into(), last_bytes: Vec::new() },
            None => {
                let len = line.strip_prefix('$').and_then(|len| len.parse().ok());
                End::After { bytes_left: len.with_context(|| format!("it sent '{line}'"))? }
            }
        };
        Ok(Self { socket, end })
    }

    /// What is left of the snapshot, or zero if the master has not given its length.
    pub fn bytes_left(&self) -> u64 {
        if let End::After { bytes_left } = self.end { bytes_left } else { 0 }
    }
}

impl<R: Read> Read for Transfer<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.end {
            End::After { bytes_left } => {
                let len = self.socket.take(*bytes_left).read(buffer)?;
                *bytes_left -= len as u64;
                Ok(len)
            }
            End::At { mark, last_bytes } if mark == last_bytes => Ok(0),
            End::At { mark, last_bytes } => {
                let len = self.socket.read(buffer)?;
                last_bytes.extend_from_slice(&buffer[len.saturating_sub(mark.len())..len]);
                last_bytes.drain(..last_bytes.len().saturating_sub(mark.len()));
                Ok(len)
            }
        }
    }
}
