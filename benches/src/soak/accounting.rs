//! Whether the server's counts come back to where they began.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::traffic::DATABASES;
use crate::client::{Client, TIMEOUT, number_field};

const REGISTRATIONS: [&str; 9] = [
    "connected_clients",
    "blocked_clients",
    "tracking_clients",
    "total_watched_keys",
    "total_blocking_keys",
    "pubsub_clients",
    "pubsub_channels",
    "pubsub_patterns",
    "tracking_total_prefixes",
];

/// Differences from an empty server, either way.
pub struct Left {
    pub bytes: u64,
    pub registrations: u64,
}

/// Deletes the keys one by one, since a flush would reset the counts instead of testing them.
/// `empty` is the `INFO` that `client` got from the new server.
pub fn left_after_deleting(client: &mut Client, empty: &str) -> Result<Left> {
    DATABASES.into_iter().try_for_each(|database| delete_keys(client, database))?;
    // Tables shrink in the background.
    let started = Instant::now();
    loop {
        let info = client.info()?;
        let difference = |name| Ok(number_field(&info, name)?.abs_diff(number_field(empty, name)?));
        let bytes = difference("used_memory")?;
        let registrations = REGISTRATIONS.into_iter().map(difference).sum::<Result<_>>()?;
        if (bytes, registrations) == (0, 0) || started.elapsed() > TIMEOUT {
            return Ok(Left { bytes, registrations });
        }
        thread::sleep(Duration::from_millis(100));
    }
}

fn delete_keys(client: &mut Client, database: &str) -> Result<()> {
    client.call(&["SELECT", database])?;
    let mut cursor = String::from("0");
    loop {
        let reply = client.call(&["SCAN", &cursor, "COUNT", "1000"])?;
        let Some([next, keys]) = reply.as_slice() else { bail!("SCAN gave {reply:?}") };
        let keys = keys.as_slice().context("SCAN gave no keys")?;
        for key in keys {
            client.queue(&["DEL", key.as_str().context("a key is not text")?])?;
        }
        client.flush()?;
        keys.iter().try_for_each(|_| client.receive_success().map(drop))?;
        cursor = next.as_str().context("SCAN gave no cursor")?.to_owned();
        if cursor == "0" {
            return Ok(());
        }
    }
}
