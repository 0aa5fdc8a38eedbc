//! From the `tls-*` directives to what rustls needs.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig, SupportedProtocolVersion};
use strum::{Display, VariantArray};

use super::error::printable_path;
use super::{Config, Conflict, Key};

/// `tls-auth-clients`.
#[derive(Clone, Copy, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum ClientAuth {
    Yes,
    No,
    Optional,
}

impl Config {
    /// Reads the certificates and the key, if TLS is on.
    pub(super) fn load_tls(&self) -> Result<Option<Arc<ServerConfig>>, Conflict> {
        if self.tls_port == 0 {
            return Ok(None);
        }
        if self.cluster_enabled {
            return Err(blame("tls-port", "a cluster's nodes have plain ports only"));
        }
        let chain = self.read("tls-cert-file", &self.tls_cert_file, certificates)?;
        let key = self
            .read("tls-key-file", &self.tls_key_file, |path| PrivateKeyDer::from_pem_file(path))?;
        #[expect(deprecated, reason = "it lacks post-quantum key exchange, but builds in seconds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let checking = || {
            Ok(WebPkiClientVerifier::builder_with_provider(self.authorities()?, provider.clone()))
        };
        let verifier = match self.tls_auth_clients {
            ClientAuth::No => Ok(WebPkiClientVerifier::no_client_auth()),
            ClientAuth::Yes => checking()?.build(),
            ClientAuth::Optional => checking()?.allow_unauthenticated().build(),
        };
        let verifier = verifier.map_err(|_| {
            blame(
                "tls-auth-clients",
                "checking clients needs a tls-ca-cert-file or tls-ca-cert-dir",
            )
        })?;
        let builder = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.tls_versions()?)
            .map_err(|error| blame("tls-protocols", error))?;
        let tls = builder.with_client_cert_verifier(verifier).with_single_cert(chain, key);
        Ok(Some(Arc::new(tls.map_err(|error| blame("tls-key-file", error))?)))
    }

    fn authorities(&self) -> Result<Arc<RootCertStore>, Conflict> {
        let mut roots = RootCertStore::empty();
        if self.tls_ca_cert_file.is_some() {
            roots.add_parsable_certificates(self.read(
                "tls-ca-cert-file",
                &self.tls_ca_cert_file,
                certificates,
            )?);
        }
        if self.tls_ca_cert_dir.is_some() {
            // Such a directory usually holds other files too.
            let files =
                self.read("tls-ca-cert-dir", &self.tls_ca_cert_dir, |path| fs::read_dir(path))?;
            roots.add_parsable_certificates(
                files.flatten().flat_map(|file| certificates(&file.path())).flatten(),
            );
        }
        Ok(Arc::new(roots))
    }

    /// Versions before 1.2 may be named, and stay off.
    fn tls_versions(&self) -> Result<Vec<&'static SupportedProtocolVersion>, Conflict> {
        let names = String::from_utf8_lossy(&self.tls_protocols).to_lowercase();
        let mut versions = Vec::new();
        for name in
            if names.trim().is_empty() { "tlsv1.2 tlsv1.3" } else { &names }.split_whitespace()
        {
            match name {
                "tlsv1.2" => versions.push(&TLS12),
                "tlsv1.3" => versions.push(&TLS13),
                "tlsv1" | "tlsv1.1" => {}
                _ => return Err(blame("tls-protocols", "the versions are TLSv1.2 and TLSv1.3")),
            }
        }
        if versions.is_empty() {
            Err(blame("tls-protocols", "it must include TLSv1.2 or TLSv1.3"))
        } else {
            Ok(versions)
        }
    }

    fn read<T, E: Display>(
        &self,
        directive: &str,
        path: &Option<PathBuf>,
        read: impl FnOnce(&Path) -> Result<T, E>,
    ) -> Result<T, Conflict> {
        let path =
            self.dir.join(path.as_ref().ok_or_else(|| blame(directive, "tls-port needs it"))?);
        read(&path).map_err(|error| {
            blame(directive, format_args!("cannot use {}: {error}", printable_path(&path)))
        })
    }
}

fn certificates(
    path: &Path,
) -> Result<Vec<CertificateDer<'static>>, rustls::pki_types::pem::Error> {
    let chain: Vec<_> = CertificateDer::pem_file_iter(path)?.collect::<Result<_, _>>()?;
    if chain.is_empty() { Err(rustls::pki_types::pem::Error::NoItemsFound) } else { Ok(chain) }
}

fn blame(directive: &str, reason: impl Display) -> Conflict {
    Conflict { key: Key::known(directive), reason: reason.to_string() }
}
