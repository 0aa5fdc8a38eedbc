//! Logging in by a TLS certificate.

use std::io;

use log::warn;

use super::permit::Applicant;
use super::session::Session;
use crate::config::Config;
use crate::server::Server;

/// Makes a new connection the first enabled user that its verified `certificate` names. If it names
/// none, the connection starts as any other does.
pub fn log_in_by_certificate(
    server: &Server,
    config: &Config,
    session: &mut Session,
    certificate: &[u8],
) -> io::Result<()> {
    // One that cannot be read may name a user who has fewer rights than the default one.
    let names = config.tls_user_field.names_in(certificate).map_err(|error| {
        warn!("cannot read the certificate from {}: {error}", session.client.endpoints.peer);
        io::Error::other(error)
    })?;
    let is_enabled = |name: &&String| config.users.get(name).is_some_and(|user| user.is_enabled());
    if let Some(name) = names.iter().find(is_enabled) {
        session.set_user(name);
        session.authenticated = true;
    } else if let Some(name) = names.first() {
        Applicant { server, config, session }.log_refusal(
            ("tls-cert", "toplevel"),
            b"",
            name.as_bytes(),
        );
    }
    Ok(())
}
