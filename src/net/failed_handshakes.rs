//! Logging why TLS handshakes fail, at a rate that no peer can raise.

use std::io;
use std::time::{Duration, Instant};

use log::warn;
use rustls::{Error, InvalidMessage};
use socket2::Socket;

use crate::base::Locked;

const PERIOD: Duration = Duration::from_secs(60);
const LINES_PER_PERIOD: u64 = 10;

/// When the present period began, and the failures in it.
static RECENT: Locked<Option<(Instant, u64)>> = Locked::new(None);

/// A peer that only connects and leaves, as a load balancer's probe does, is not worth a line.
pub fn report(socket: &Socket, error: &io::Error) {
    let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) else {
        return;
    };
    let failures = {
        let mut recent = RECENT.lock();
        recent.take_if(|(since, _)| since.elapsed() >= PERIOD);
        let (_, failures) = recent.get_or_insert_with(|| (Instant::now(), 0));
        *failures += 1;
        *failures
    };
    if failures > LINES_PER_PERIOD {
        return;
    }
    let peer = socket.peer_addr().ok().and_then(|peer| peer.as_socket());
    let peer = peer.map_or("a client".into(), |peer| peer.to_string());
    let more =
        if failures == LINES_PER_PERIOD { "; no more are logged in this minute" } else { "" };
    warn!("the TLS handshake with {peer} failed: {error}{}{more}", advice(error));
}

fn advice(error: &Error) -> &'static str {
    match error {
        Error::InvalidMessage(InvalidMessage::InvalidContentType) => " (it does not speak TLS)",
        Error::NoCertificatesPresented => " (tls-auth-clients asks for one)",
        Error::InvalidCertificate(_) => " (it is checked against tls-ca-cert-file)",
        Error::AlertReceived(_) => " (it may not trust tls-cert-file)",
        _ => "",
    }
}
