//! Reading a private key, which may have a passphrase.

use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};

const BEGIN: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
const END: &str = "-----END ENCRYPTED PRIVATE KEY-----";
const OLD_ENCRYPTION_HEADER: &str = "Proc-Type: 4,ENCRYPTED";
const CONVERT: &str = "convert it with 'openssl pkcs8 -topk8 -v2 aes256'";

/// The file may hold certificates too. A key that is not encrypted needs no `passphrase`.
pub fn read(path: &Path, passphrase: &[u8]) -> anyhow::Result<PrivateKeyDer<'static>> {
    let bytes = fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    ensure!(!text.contains(OLD_ENCRYPTION_HEADER), "its encryption is not PKCS #8; {CONVERT}");
    let section = text.find(BEGIN).zip(text.find(END));
    let Some(section) = section.and_then(|(begin, end)| text.get(begin..end + END.len())) else {
        return Ok(PrivateKeyDer::from_pem_slice(&bytes)?);
    };
    ensure!(!passphrase.is_empty(), "it is encrypted, and no passphrase is set");
    let (_label, document) = SecretDocument::from_pem(section)?;
    let encrypted = EncryptedPrivateKeyInfoRef::try_from(document.as_bytes())
        .map_err(|error| anyhow!("{error}; {CONVERT}"))?;
    let key = encrypted.decrypt(passphrase);
    let key = key.with_context(|| format!("the passphrase is wrong, or else {CONVERT}"))?;
    Ok(PrivatePkcs8KeyDer::from(key.as_bytes().to_vec()).into())
}
