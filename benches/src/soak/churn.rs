//! Clients that come, start something, and leave without finishing it.

use std::collections::VecDeque;

use anyhow::Result;

use crate::client::Client;
use crate::server::Server;

const CONNECTED_AT_ONCE: usize = 50;

/// What each sends. None reads a reply. `#` is a number of its own.
const VISITS: &[&str] = &[
    "BLPOP never:# nor:# 0\r\n",
    "BLMOVE never:# list:1 LEFT LEFT 0.1\r\n",
    "XREAD BLOCK 0 STREAMS never:# stream:1 $ $\r\n",
    "SUBSCRIBE news channel:#\r\nPSUBSCRIBE pattern:#:*\r\n",
    "WATCH never:# string:1\r\nMULTI\r\nSET never:# 1\r\n",
    "HELLO 3\r\nCLIENT TRACKING on\r\nMGET string:1 string:2 string:3\r\n",
    "HELLO 3\r\nCLIENT TRACKING on BCAST PREFIX counter:\r\n",
    "HGETALL hash:1\r\nLRANGE list:1 0 -1\r\nXRANGE stream:1 - +\r\n",
    "*3\r\n$3\r\nSET\r\n$5\r\nnever\r\n$100000\r\nthe start of a value",
];

#[derive(Default)]
pub struct Churn {
    connected: VecDeque<Client>,
    pub visits: usize,
}

impl Churn {
    /// One client arrives, and the one that has stayed longest leaves.
    pub fn turn(&mut self, server: &Server) -> Result<()> {
        let mut client = server.connect()?;
        let visit = VISITS[self.visits % VISITS.len()].replace('#', &self.visits.to_string());
        client.send(visit.as_bytes())?;
        self.visits += 1;
        self.connected.push_front(client);
        self.connected.truncate(CONNECTED_AT_ONCE);
        Ok(())
    }
}
