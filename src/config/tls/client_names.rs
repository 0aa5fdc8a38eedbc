//! `tls-auth-clients-user`: the users that a client's certificate names.

use strum::{Display, VariantArray};
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::{self, Decode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

/// The handshake has checked it, so it is read without further rules.
type Certificate = CertificateInner<Raw>;

#[derive(Clone, Copy, PartialEq, Display, VariantArray)]
pub enum UserField {
    #[strum(to_string = "CN")]
    CommonName,
    /// The URIs among the subject's alternative names.
    #[strum(to_string = "URI")]
    Uri,
    #[strum(to_string = "off")]
    Off,
}

impl UserField {
    pub fn names_in(self, certificate: &[u8]) -> der::Result<Vec<String>> {
        match self {
            Self::Off => Ok(Vec::new()),
            Self::CommonName => {
                let certificate = Certificate::from_der(certificate)?;
                let name = certificate.tbs_certificate().subject().common_name()?;
                Ok(Vec::from_iter(name.map(|name| name.value().into_owned())))
            }
            Self::Uri => {
                let certificate = Certificate::from_der(certificate)?;
                let extension = certificate.tbs_certificate().get_extension::<SubjectAltName>()?;
                let names = extension.into_iter().flat_map(|(_is_critical, names)| names.0);
                let uris = names.filter_map(|name| match name {
                    GeneralName::UniformResourceIdentifier(uri) => Some(uri.to_string()),
                    _ => None,
                });
                Ok(uris.collect())
            }
        }
    }
}
