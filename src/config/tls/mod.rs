//! From the `tls-*` directives to what rustls needs.

mod ciphers;
mod client_names;
mod private_key;
mod sessions;
mod trust;
mod verifiers;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::SingleCertAndKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ServerConfig, SupportedProtocolVersion};
use strum::{Display, VariantArray};

pub use self::client_names::UserField;
use self::sessions::ExpiringSessions;
use self::trust::Trust;
use self::verifiers::Lenient;
use super::error::printable_path;
use super::machine::Machine;
use super::{Config, Conflict, Key};

/// `tls-auth-clients`.
#[derive(Clone, Copy, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum ClientAuth {
    Yes,
    No,
    Optional,
}

/// For the TLS port, and for the link to a master.
type Sides = (Option<Arc<ServerConfig>>, Option<Arc<ClientConfig>>);

/// A chain of certificates with its key.
type Identity = Arc<SingleCertAndKey>;

impl Config {
    /// Reads the certificates and the keys, for whichever side has TLS on.
    pub(super) fn load_tls(&self) -> Result<Sides, Conflict> {
        Ok((self.server_side()?, self.tls_replication.then(|| self.client_side()).transpose()?))
    }

    /// For a tool that connects to servers as a replica would, and perhaps shows them a certificate.
    pub fn tls_for_tool(
        authorities: PathBuf,
        cert: Option<PathBuf>,
        key: Option<PathBuf>,
    ) -> anyhow::Result<Arc<ClientConfig>> {
        let mut config = Self::defaults(Machine::detect()?);
        config.tls_ca_cert_file = Some(authorities);
        (config.tls_cert_file, config.tls_key_file) = (cert, key);
        config.client_side().map_err(|conflict| anyhow::Error::msg(conflict.reason))
    }

    /// For a tool that connects to the `tls-port` of the server that has this config. It trusts that
    /// server's own certificate alone.
    pub fn tls_to_itself(&self) -> anyhow::Result<Arc<ClientConfig>> {
        let (tls_ca_cert_file, tls_ca_cert_dir) = (self.tls_cert_file.clone(), None);
        let config = Self { tls_ca_cert_file, tls_ca_cert_dir, ..self.clone() };
        config.client_side().map_err(|conflict| anyhow::Error::msg(conflict.reason))
    }

    fn server_side(&self) -> Result<Option<Arc<ServerConfig>>, Conflict> {
        if self.tls_port == 0 {
            return Ok(None);
        }
        if self.cluster_enabled {
            return Err(blame("tls-port", "a cluster's nodes have plain ports only"));
        }
        let (identity, provider) = (self.server_identity()?, self.provider()?);
        let checks_clients = self.tls_auth_clients != ClientAuth::No;
        let trust =
            Trust::new(if checks_clients { self.authorities()? } else { Vec::new() }, &provider);
        let checking = WebPkiClientVerifier::builder_with_provider(trust.roots(), provider.clone());
        let verifier = match self.tls_auth_clients {
            ClientAuth::No => Ok(WebPkiClientVerifier::no_client_auth()),
            ClientAuth::Yes => checking.build(),
            ClientAuth::Optional => checking.allow_unauthenticated().build(),
        };
        let strict = verifier.map_err(|_| {
            blame(
                "tls-auth-clients",
                "checking clients needs a tls-ca-cert-file or tls-ca-cert-dir",
            )
        })?;
        let builder = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.tls_versions()?)
            .map_err(|error| blame("tls-protocols", error))?;
        let verifier = Arc::new(Lenient { strict, trust });
        let mut tls = builder.with_client_cert_verifier(verifier).with_cert_resolver(identity);
        tls.ignore_client_order = self.tls_prefers_own_ciphers;
        if self.tls_caches_sessions && self.tls_session_seconds > 0 {
            tls.session_storage = Arc::new(ExpiringSessions::new(self.tls_session_seconds));
        } else {
            tls.session_storage = Arc::new(NoServerSessionStorage {});
            tls.send_tls13_tickets = 0;
        }
        Ok(Some(Arc::new(tls)))
    }

    fn client_side(&self) -> Result<Arc<ClientConfig>, Conflict> {
        let provider = self.provider()?;
        let trust = Trust::new(self.authorities()?, &provider);
        let verifier = WebPkiServerVerifier::builder_with_provider(trust.roots(), provider.clone());
        let strict = verifier.build().map_err(|_| {
            blame(
                "tls-replication",
                "checking the master needs a tls-ca-cert-file or tls-ca-cert-dir",
            )
        })?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.tls_versions()?)
            .map_err(|error| blame("tls-protocols", error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Lenient { strict, trust }));
        let identity = match (&self.tls_client_cert_file, &self.tls_cert_file) {
            (None, None) => return Ok(Arc::new(builder.with_no_client_auth())),
            (None, _) => self.server_identity()?,
            (file, _) => self.identity(
                "tls-client",
                file,
                &self.tls_client_key_file,
                &self.tls_client_key_passphrase,
            )?,
        };
        Ok(Arc::new(builder.with_client_cert_resolver(identity)))
    }

    fn server_identity(&self) -> Result<Identity, Conflict> {
        self.identity("tls", &self.tls_cert_file, &self.tls_key_file, &self.tls_key_passphrase)
    }

    /// From the directives `<prefix>-cert-file` and `<prefix>-key-file`.
    fn identity(
        &self,
        prefix: &str,
        cert_file: &Option<PathBuf>,
        key_file: &Option<PathBuf>,
        passphrase: &[u8],
    ) -> Result<Identity, Conflict> {
        let chain = self.read(&format!("{prefix}-cert-file"), cert_file, certificates)?;
        let read_key = |path: &Path| private_key::read(path, passphrase);
        let key_directive = format!("{prefix}-key-file");
        let key = self.read(&key_directive, key_file, read_key)?;
        trust::identity(chain, key, &*self.provider()?)
            .map_err(|error| blame(&key_directive, error))
    }

    fn authorities(&self) -> Result<Vec<CertificateDer<'static>>, Conflict> {
        let mut roots = Vec::new();
        if self.tls_ca_cert_file.is_some() {
            roots.extend(self.read("tls-ca-cert-file", &self.tls_ca_cert_file, certificates)?);
        }
        if self.tls_ca_cert_dir.is_some() {
            // Such a directory usually holds other files too.
            let files =
                self.read("tls-ca-cert-dir", &self.tls_ca_cert_dir, |path| fs::read_dir(path))?;
            roots.extend(files.flatten().flat_map(|file| certificates(&file.path())).flatten());
        }
        Ok(roots)
    }

    /// With the suites that are allowed, for the versions that are on.
    fn provider(&self) -> Result<Arc<CryptoProvider>, Conflict> {
        let (versions, mut cipher_suites) = (self.tls_versions()?, Vec::new());
        if versions.contains(&&TLS13) {
            let suites = ciphers::for_tls13(&String::from_utf8_lossy(&self.tls13_ciphers));
            cipher_suites.extend(suites.map_err(|reason| blame("tls-ciphersuites", reason))?);
        }
        if versions.contains(&&TLS12) {
            let suites = ciphers::for_tls12(&String::from_utf8_lossy(&self.tls12_ciphers));
            cipher_suites.extend(suites.map_err(|reason| blame("tls-ciphers", reason))?);
        }
        #[expect(deprecated, reason = "it lacks post-quantum key exchange, but builds in seconds")]
        let ring = rustls::crypto::ring::default_provider();
        Ok(Arc::new(CryptoProvider { cipher_suites, ..ring }))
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
        let path = self.dir.join(path.as_ref().ok_or_else(|| blame(directive, "TLS needs it"))?);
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
