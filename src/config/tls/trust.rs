//! The certificates that OpenSSL, and so Redis, accepts and the web's rules do not.
//!
//! There are two kinds. `openssl req -x509` makes an authority, which people use as both ends'
//! certificate too. And `openssl x509 -req` long made X.509 version 1, which has no extensions.

use std::sync::Arc;

use rustls::CertificateError::{BadSignature, Expired, NotValidYet, UnknownIssuer};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, SignatureVerificationAlgorithm, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{DigitallySignedStruct, Error, InconsistentKeys, RootCertStore, SignatureScheme};
use x509_cert::Version;
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::NameConstraints;

type Certificate = CertificateInner<Raw>;

/// The certificates that the config trusts.
#[derive(Debug)]
pub struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    pub fn new(certificates: Vec<CertificateDer<'static>>, provider: &CryptoProvider) -> Self {
        Self { certificates, algorithms: provider.signature_verification_algorithms }
    }

    pub fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.certificates.iter().cloned());
        Arc::new(roots)
    }

    pub fn schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }

    /// Judges a peer's certificate that the web's rules have refused with `refusal`. Accepting one
    /// that is itself trusted gives nothing away, since its key could sign any other.
    pub fn reconsider(
        &self,
        peer: &CertificateDer,
        now: UnixTime,
        refusal: Error,
    ) -> Result<(), Error> {
        let Ok(certificate) = Certificate::from_der(peer) else { return Err(refusal) };
        let (fields, is_old) = (certificate.tbs_certificate(), is_version_1(&certificate));
        if !(self.certificates.contains(peer) || (is_old && self.has_signed(&certificate))) {
            let is_stranger = is_old || fields.issuer() == fields.subject();
            return Err(if is_stranger { UnknownIssuer.into() } else { refusal });
        }
        let validity = fields.validity();
        match now.as_secs() {
            now if now < validity.not_before.to_unix_duration().as_secs() => {
                Err(NotValidYet.into())
            }
            now if now > validity.not_after.to_unix_duration().as_secs() => Err(Expired.into()),
            _ => Ok(()),
        }
    }

    pub fn verify_tls12_signature(
        &self,
        message: &[u8],
        peer: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(old) = parse_if_version_1(peer) else {
            return crypto::verify_tls12_signature(message, peer, signed, &self.algorithms);
        };
        let of_scheme =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter().copied());
        match is_signature_of(&old, algorithms, message, signed.signature()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(BadSignature.into()),
        }
    }

    pub fn verify_tls13_signature(
        &self,
        message: &[u8],
        peer: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match parse_if_version_1(peer).as_ref().and_then(public_key) {
            Some(key) => crypto::verify_tls13_signature_with_raw_key(
                message,
                &key.into(),
                signed,
                &self.algorithms,
            ),
            None => crypto::verify_tls13_signature(message, peer, signed, &self.algorithms),
        }
    }

    /// Only a trusted certificate's own signature counts, and not one that limits the names under it.
    fn has_signed(&self, certificate: &Certificate) -> bool {
        let (fields, signature) =
            (certificate.tbs_certificate(), certificate.signature().raw_bytes());
        let (Ok(message), Some(id)) = (fields.to_der(), contents(fields.signature())) else {
            return false;
        };
        let mut issuers = self.certificates.iter().flat_map(|der| Certificate::from_der(der));
        issuers.any(|issuer| {
            let all = self.algorithms.all.iter().copied();
            let named = all.filter(|algorithm| *algorithm.signature_alg_id() == *id);
            issuer.tbs_certificate().subject() == fields.issuer()
                && matches!(issuer.tbs_certificate().get_extension::<NameConstraints>(), Ok(None))
                && is_signature_of(&issuer, named, &message, signature)
        })
    }
}

/// This end's own certificate, with its key checked against it whatever its version.
pub fn identity(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    provider: &CryptoProvider,
) -> Result<Arc<SingleCertAndKey>, Error> {
    let Some(old) = chain.first().and_then(parse_if_version_1) else {
        return Ok(Arc::new(CertifiedKey::from_der(chain, key, provider)?.into()));
    };
    let key = provider.key_provider.load_private_key(key)?;
    if key.public_key().as_deref() != public_key(&old).as_deref() {
        return Err(InconsistentKeys::KeyMismatch.into());
    }
    Ok(Arc::new(CertifiedKey::new(chain, key).into()))
}

fn is_version_1(certificate: &Certificate) -> bool {
    let fields = certificate.tbs_certificate();
    fields.version() == Version::V1 && fields.extensions().is_none()
}

fn parse_if_version_1(der: &CertificateDer) -> Option<Certificate> {
    Certificate::from_der(der).ok().filter(is_version_1)
}

fn public_key(certificate: &Certificate) -> Option<Vec<u8>> {
    certificate.tbs_certificate().subject_public_key_info().to_der().ok()
}

/// Whether the key in `signer` has made `signature` by one of `algorithms`.
fn is_signature_of(
    signer: &Certificate,
    mut algorithms: impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = signer.tbs_certificate().subject_public_key_info();
    let Some(kind) = contents(&key.algorithm) else { return false };
    algorithms.any(|algorithm| {
        *algorithm.public_key_alg_id() == *kind
            && algorithm
                .verify_signature(key.subject_public_key.raw_bytes(), message, signature)
                .is_ok()
    })
}

/// An algorithm's identifier as rustls has it: in DER, without the tag and the length.
fn contents(identifier: &impl EncodeValue) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    identifier.encode_value(&mut bytes).ok().map(|()| bytes)
}
