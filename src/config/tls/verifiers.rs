//! Checking a peer's certificate as Redis does: by who signed it, whatever names it has. Sentinel
//! points replicas at addresses, which certificates seldom list.

use std::sync::Arc;

use rustls::CertificateError::{NotValidForName, NotValidForNameContext};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use super::trust::Trust;

/// The web's rules, and a second look at what they refuse.
#[derive(Debug)]
pub struct Lenient<V: ?Sized> {
    pub strict: Arc<V>,
    pub trust: Trust,
}

/// The methods that the traits of both ends have.
macro_rules! handshake_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            peer: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.trust.verify_tls12_signature(message, peer, signed)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            peer: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.trust.verify_tls13_signature(message, peer, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.trust.schemes()
        }
    };
}

impl ServerCertVerifier for Lenient<WebPkiServerVerifier> {
    fn verify_server_cert(
        &self,
        peer: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.strict.verify_server_cert(peer, intermediates, name, ocsp, now) {
            // The name is checked last.
            Ok(_)
            | Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {}
            Err(refusal) => self.trust.reconsider(peer, now, refusal)?,
        }
        Ok(ServerCertVerified::assertion())
    }

    handshake_signatures!();
}

impl ClientCertVerifier for Lenient<dyn ClientCertVerifier> {
    fn offer_client_auth(&self) -> bool {
        self.strict.offer_client_auth()
    }

    fn client_auth_mandatory(&self) -> bool {
        self.strict.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.strict.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        peer: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.strict.verify_client_cert(peer, intermediates, now).or_else(|refusal| {
            self.trust.reconsider(peer, now, refusal).map(|()| ClientCertVerified::assertion())
        })
    }

    handshake_signatures!();
}
