//! TLS, with certificates that each test makes for itself.

mod lenient;

use std::fs;
use std::io::{BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use pkcs8::pkcs5::pbes2::Parameters;
use pkcs8::{LineEnding, PrivateKeyInfoRef};
use proto::Value;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use rustix::process::{Signal, kill_process};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    CipherSuite, ClientConfig, ClientConnection, HandshakeKind, RootCertStore, StreamOwned,
};
use tempfile::TempDir;

use crate::harness::{MB, Server, eventually, request, show};

/// Writes `ca.crt`, and `NAME.crt` and `NAME.key` for whoever it certifies.
struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    directory: TempDir,
}

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let authority = Self { issuer, directory: TempDir::new().unwrap() };
        fs::write(authority.path("ca.crt"), authority.issuer.pem()).unwrap();
        authority.certify("server");
        authority
    }

    fn path(&self, name: &str) -> String {
        self.directory.path().join(name).display().to_string()
    }

    fn certify(&self, name: &str) {
        let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.subject_alt_names.push(SanType::URI(format!("urn:{name}").try_into().unwrap()));
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        fs::write(self.path(&format!("{name}.crt")), certificate.pem()).unwrap();
        fs::write(self.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
    }

    fn flags(&self, more: &str) -> String {
        let [ca, chain, key] = ["ca.crt", "server.crt", "server.key"].map(|name| self.path(name));
        format!(
            "--tls-port {{port+1}} --tls-ca-cert-file '{ca}' --tls-cert-file '{chain}' \
             --tls-key-file '{key}' {more}"
        )
    }

    /// A client that trusts this authority, and shows a certificate from another or the same.
    fn client(&self, identity: Option<(&Self, &str)>) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        #[expect(deprecated, reason = "it is the provider that the server uses")]
        let builder = ClientConfig::builder().with_root_certificates(roots);
        let Some((signer, name)) = identity else { return Arc::new(builder.with_no_client_auth()) };
        signer.certify(name);
        let chain = CertificateDer::from_pem_file(signer.path(&format!("{name}.crt"))).unwrap();
        let key = PrivateKeyDer::from_pem_file(signer.path(&format!("{name}.key"))).unwrap();
        Arc::new(builder.with_client_auth_cert(vec![chain], key).unwrap())
    }

    fn member(&self, name: &str) -> Arc<ClientConfig> {
        self.client(Some((self, name)))
    }
}

struct TlsClient(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl TlsClient {
    fn connect(server: &Server, config: &Arc<ClientConfig>) -> Self {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, server.port + 1)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let session = ClientConnection::new(config.clone(), "localhost".try_into().unwrap());
        Self(BufReader::new(StreamOwned::new(session.unwrap(), socket)))
    }

    /// The reply, or `refused` if the connection fails.
    fn ask(&mut self, line: &str) -> String {
        let _ = self.0.get_mut().write_all(&request(line));
        Value::read(&mut self.0).map_or("refused".into(), |reply| show(&reply))
    }

    /// The state of TLS once it has carried a command.
    fn session(&mut self) -> &ClientConnection {
        assert_eq!(self.ask("PING"), "PONG");
        &self.0.get_ref().conn
    }
}

fn ask(server: &Server, config: &Arc<ClientConfig>, line: &str) -> String {
    TlsClient::connect(server, config).ask(line)
}

#[test]
fn large_values_and_pipelines_pass_in_both_versions() {
    let authority = Authority::new();
    for version in ["TLSv1.2", "TLSv1.3"] {
        let server =
            Server::start(&authority.flags(&format!("--shards 16 --tls-protocols {version}")));
        let mut client = TlsClient::connect(&server, &authority.member("web"));
        let agreed = client.session().protocol_version().unwrap();
        assert_eq!(format!("{agreed:?}"), version.replace('.', "_"));
        let value = "v".repeat(2 * MB);
        assert_eq!(client.ask(&format!("SET large {value}")), "OK");
        assert!(client.ask("GET large") == format!("'{value}'"));
        client.0.get_mut().write_all(&request("INCR n").repeat(3000)).unwrap();
        for count in 1..=3000 {
            assert_eq!(Value::read(&mut client.0).unwrap(), Value::Integer(count));
        }
    }
}

#[test]
fn clients_need_a_certificate_from_the_authority_unless_told_otherwise() {
    let (authority, other) = (Authority::new(), Authority::new());
    let server = Server::start(&authority.flags(""));
    let clients = [Some((&authority, "web")), None, Some((&other, "web"))];
    for (setting, replies) in [
        ("yes", ["PONG", "refused", "refused"]),
        ("optional", ["PONG", "PONG", "refused"]),
        ("no", ["PONG", "PONG", "PONG"]),
    ] {
        server.client().talk(&format!("CONFIG SET tls-auth-clients {setting} => OK"));
        assert_eq!(clients.map(|of| ask(&server, &authority.client(of), "PING")), replies);
    }
    let mut plain = server.client_at(1);
    plain.send(request("PING"));
    assert!(!plain.rest().contains("PONG"));
}

#[test]
fn an_unfinished_handshake_counts_as_a_client_until_it_is_given_up() {
    let authority = Authority::new();
    let server = Server::start(&authority.flags("--maxclients 2"));
    let (mut admin, mut stalled) = (server.client(), server.client_at(1));
    stalled.send([0x16, 3, 1]);
    admin.await_field("connected_clients", "2");
    assert_eq!(ask(&server, &authority.member("web"), "PING"), "refused");
    drop(stalled);
    admin.await_field("connected_clients", "1");
}

#[test]
fn a_reload_takes_renewed_certificates_and_spares_open_connections() {
    let (old, new) = (Authority::new(), Authority::new());
    let server = Server::start(&old.flags(""));
    let mut open = TlsClient::connect(&server, &old.member("web"));
    assert_eq!(open.ask("PING"), "PONG");
    for file in ["ca.crt", "server.crt", "server.key"] {
        fs::copy(new.path(file), old.path(file)).unwrap();
    }
    kill_process(server.pid(), Signal::HUP).unwrap();
    eventually("it reloads", || server.log().contains("reloaded"));
    assert_eq!(ask(&server, &new.member("web"), "PING"), "PONG");
    assert_eq!(ask(&server, &old.member("web"), "PING"), "refused");
    assert_eq!(open.ask("PING"), "PONG");
}

#[test]
fn only_the_listed_ciphers_are_offered() {
    let authority = Authority::new();
    let server = Server::start(&authority.flags(""));
    for (settings, suite) in [
        (
            "tls-ciphersuites TLS_CHACHA20_POLY1305_SHA256",
            CipherSuite::TLS13_CHACHA20_POLY1305_SHA256,
        ),
        (
            "tls-ciphersuites TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384",
            CipherSuite::TLS13_AES_256_GCM_SHA384,
        ),
        ("tls-prefer-server-ciphers yes", CipherSuite::TLS13_AES_128_GCM_SHA256),
        (
            "tls-protocols TLSv1.2 tls-ciphers HIGH:!AES",
            CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        ),
    ] {
        server.client().talk(&format!("CONFIG SET {settings} => OK"));
        let mut client = TlsClient::connect(&server, &authority.member("web"));
        assert_eq!(client.session().negotiated_cipher_suite().unwrap().suite(), suite);
    }
    let refusal = server.client().ask("CONFIG SET tls-ciphers AES128-SHA");
    assert!(refusal.contains("it must allow at least one of ECDHE-"), "{refusal}");
}

#[test]
fn sessions_are_resumed_only_while_they_are_cached() {
    let authority = Authority::new();
    let server = Server::start(&authority.flags(""));
    let config = authority.member("web");
    let resumes = || {
        TlsClient::connect(&server, &config).session().handshake_kind()
            == Some(HandshakeKind::Resumed)
    };
    assert_eq!([resumes(), resumes()], [false, true]);
    server.client().talk("CONFIG SET tls-session-caching no => OK");
    assert_eq!([resumes(), resumes()], [false, false]);
    server.client().talk("CONFIG SET tls-session-caching yes tls-session-cache-timeout 1 => OK");
    assert!(!resumes());
    std::thread::sleep(Duration::from_millis(1100));
    assert!(!resumes());
}

#[test]
fn an_encrypted_key_needs_its_passphrase() {
    let authority = Authority::new();
    let key = PrivateKeyDer::from_pem_file(authority.path("server.key")).unwrap();
    let scheme = Parameters::generate_pbkdf2_sha256_aes256cbc(2048, &[1; 8], [2; 16]).unwrap();
    let key = PrivateKeyInfoRef::try_from(key.secret_der()).unwrap();
    let key = key.encrypt_with_params(scheme, "open sesame").unwrap();
    let pem = key.to_pem("ENCRYPTED PRIVATE KEY", LineEnding::CRLF).unwrap();
    fs::write(authority.path("server.key"), authority.issuer.pem() + &pem).unwrap();

    assert!(Server::refusal("", &authority.flags("")).contains("no passphrase is set"));
    let wrong = Server::refusal("", &authority.flags("--tls-key-file-pass hunter2"));
    assert!(wrong.contains("the passphrase is wrong") && !wrong.contains("hunter2"), "{wrong}");
    let server = Server::start(&authority.flags("--tls-key-file-pass 'open sesame'"));
    assert_eq!(ask(&server, &authority.member("web"), "PING"), "PONG");
}

#[test]
fn a_replica_follows_its_master_over_tls() {
    let authority = Authority::new();
    let master = Server::start(&authority.flags(""));
    master.client().talk("SET a 1 => OK");
    let flags = format!("--tls-replication yes --replicaof 127.0.0.1 {}", master.port + 1);
    let replica = Server::start(&authority.flags(&flags));
    replica.client().await_field("master_link_status", "up");
    master.client().talk("SET b 2 => OK\nWAIT 1 0 => 1");
    replica.client().talk("MGET a b => ['1', '2']");
}

#[test]
fn a_certificate_logs_in_the_user_that_it_names() {
    let authority = Authority::new();
    let users =
        "user reader on ~* +@read +acl|whoami\nuser retired off +@all\nuser urn:web on +@all";
    let flags = authority.flags("--tls-auth-clients-user CN --tls-auth-clients optional");
    let server = Server::start_with_file(users, &format!("cache.conf --shards 16 {flags}"));
    let mut admin = server.client();
    for version in ["TLSv1.2", "TLSv1.3"] {
        admin.talk(&format!("CONFIG SET tls-protocols {version} => OK"));
        let reader = authority.member("reader");
        // The first command comes with the end of the handshake, and later sessions are resumed.
        for (command, reply) in [("SET a 1", "-NOPERM"), ("FLUSHALL", "-NOPERM"), ("GET a", "nil")]
        {
            assert!(ask(&server, &reader, command).starts_with(reply), "{command}");
        }
    }

    admin.talk("CONFIG SET requirepass secret => OK");
    let mut reader = TlsClient::connect(&server, &authority.member("reader"));
    assert_eq!(reader.ask("ACL WHOAMI"), "'reader'");
    for other in [authority.member("retired"), authority.member("web"), authority.client(None)] {
        assert!(ask(&server, &other, "GET a").starts_with("-NOAUTH"));
    }
    assert_eq!(admin.figure("acl_access_denied_tls_cert"), 2);
    admin.talk("ACL LOG 1 => [['count', 1, 'reason', 'tls-cert'...\nACL DELUSER reader => 1");
    assert_eq!(reader.ask("GET a"), "refused");

    admin.talk("CONFIG SET tls-auth-clients-user URI => OK");
    assert_eq!(ask(&server, &authority.member("web"), "ACL WHOAMI"), "'urn:web'");
}

#[test]
fn commands_that_arrived_run_though_the_connection_was_reset() {
    let authority = Authority::new();
    let server = Server::start(&authority.flags("--shards 2"));
    let mut client = TlsClient::connect(&server, &authority.member("web"));
    client.session();
    kill_process(server.pid(), Signal::STOP).unwrap();
    let stream = client.0.get_mut();
    stream.sock.set_nodelay(true).unwrap();
    for _ in 0..10 {
        stream.write_all(&request("INCR n").repeat(50)).unwrap();
    }
    socket2::SockRef::from(&stream.sock).set_linger(Some(Duration::ZERO)).unwrap();
    drop(client);
    kill_process(server.pid(), Signal::CONT).unwrap();
    let mut admin = server.client();
    eventually("they have all run", || admin.ask("GET n") == "'500'");
}
