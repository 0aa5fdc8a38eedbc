//! The certificates that people make with OpenSSL, and what the log says of failed handshakes.

use rcgen::{SigningKey, date_time_ymd};
use x509_cert::der::asn1::{Any, BitString};
use x509_cert::der::{Decode, Encode};

use super::*;
use crate::harness::run_to_end;

/// As `openssl req -x509` makes it: `ca.crt` is `server.crt` too.
fn self_signed(expires_in: i32) -> Authority {
    let authority = Authority::new();
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = date_time_ymd(expires_in, 1, 1);
    let key = KeyPair::generate().unwrap();
    let certificate = params.self_signed(&key).unwrap().pem();
    fs::write(authority.path("server.key"), key.serialize_pem()).unwrap();
    fs::write(authority.path("server.crt"), &certificate).unwrap();
    fs::write(authority.path("ca.crt"), &certificate).unwrap();
    authority
}

/// Its `server.crt` has no version and no extensions, and is signed with `signer`'s key.
fn version_1(authority: Authority, signer: Option<&KeyPair>) -> Authority {
    let der = CertificateDer::from_pem_file(authority.path("server.crt")).unwrap();
    let mut parts = Vec::<Any>::from_der(&der).unwrap();
    let fields: Vec<Any> = parts[0].decode_as().unwrap();
    parts[0] = Any::encode_from(&fields[1..7].to_vec()).unwrap();
    let signature = signer.unwrap_or(authority.issuer.key()).sign(&parts[0].to_der().unwrap());
    parts[2] = Any::encode_from(&BitString::from_bytes(&signature.unwrap()).unwrap()).unwrap();
    let pem =
        pkcs8::der::pem::encode_string("CERTIFICATE", LineEnding::LF, &parts.to_der().unwrap());
    fs::write(authority.path("server.crt"), pem.unwrap()).unwrap();
    authority
}

/// A master, and a replica that tries to reach it over TLS and shows `client`'s `server.crt`.
fn linked(authority: &Authority, client: &Authority, flags: &str) -> (Server, Server) {
    let master = Server::start(&authority.flags(&format!("--shards 1 {flags}")));
    let [chain, key] = ["server.crt", "server.key"].map(|name| client.path(name));
    let replica = Server::start(&authority.flags(&format!(
        "--shards 1 --tls-replication yes --replicaof 127.0.0.1 {} \
         --tls-client-cert-file '{chain}' --tls-client-key-file '{key}'",
        master.port + 1
    )));
    (master, replica)
}

#[test]
fn a_trusted_certificate_or_one_of_version_1_serves_at_both_ends() {
    for authority in [self_signed(4000), version_1(Authority::new(), None)] {
        for version in ["TLSv1.2", "TLSv1.3"] {
            let (_master, replica) =
                linked(&authority, &authority, &format!("--tls-protocols {version}"));
            replica.client().await_field("master_link_status", "up");
        }
    }
}

#[test]
fn such_a_certificate_is_refused_if_it_is_a_strangers_or_has_expired() {
    let (trusted, signer) = (self_signed(4000), Authority::new());
    for stranger in [self_signed(4000), version_1(Authority::new(), None)] {
        for authority in [&trusted, &signer] {
            let (master, _replica) = linked(authority, &stranger, "");
            eventually("the master says why", || master.log().contains("UnknownIssuer"));
        }
    }
    let forged = version_1(Authority::new(), Some(&KeyPair::generate().unwrap()));
    for (authority, reason) in [(forged, "UnknownIssuer"), (self_signed(2001), "Expired")] {
        let (_master, replica) = linked(&authority, &authority, "");
        eventually("the replica says why", || replica.log().contains(reason));
    }
}

#[test]
fn a_certificate_of_version_1_needs_its_own_key() {
    let authority = version_1(Authority::new(), None);
    fs::write(authority.path("server.key"), KeyPair::generate().unwrap().serialize_pem()).unwrap();
    assert!(Server::refusal("", &authority.flags("")).contains("tls-key-file: keys may not be"));
}

#[test]
fn ping_reaches_a_server_that_has_only_a_tls_port() {
    for authority in [Authority::new(), self_signed(4000)] {
        let server = Server::start_with_file("", &format!("cache.conf {}", authority.flags("")));
        server.client().talk("CONFIG REWRITE => OK");
        let file = server.path("cache.conf");
        fs::write(&file, server.read("cache.conf") + "port 0\n").unwrap();
        assert_eq!(run_to_end(&format!("ping -c {}", file.display())), "PONG\n");
    }
}

#[test]
fn failed_handshakes_are_logged_but_only_so_many() {
    let authority = Authority::new();
    let server = Server::start(&authority.flags(""));
    drop(server.client_at(1));
    assert_eq!(ask(&server, &authority.client(None), "PING"), "refused");
    eventually("it is logged", || server.log().contains("(tls-auth-clients asks for one)"));
    for _ in 0..30 {
        let mut plain = server.client_at(1);
        plain.send(request("PING"));
        plain.rest();
    }
    eventually("it says that it stops", || server.log().contains("no more are logged"));
    assert_eq!(server.log().matches("the TLS handshake with 127.0.0.1:").count(), 10);
    assert_eq!(server.log().matches("(it does not speak TLS)").count(), 9);
}
