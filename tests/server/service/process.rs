//! The directives about the process.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use crate::harness::Server;

#[test]
fn syslog_gets_the_records_too_and_a_deaf_logger_holds_nothing_up() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("syslog");
    let logger = UnixDatagram::bind(&path).unwrap();
    logger.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let server = Server::start(&format!(
        "--syslog-enabled yes --syslog-socket '{}' --syslog-ident cache --syslog-facility LOCAL3",
        path.display()
    ));
    let mut records = std::iter::repeat_with(|| {
        let mut buffer = [0; 1024];
        let len = logger.recv(&mut buffer).unwrap();
        String::from_utf8(buffer[..len].to_vec()).unwrap()
    });
    let ready = records.find(|record| record.contains("is ready")).unwrap();
    assert!(ready.starts_with(&format!("<158>cache[{}]: slotcache ", server.pid())), "{ready}");

    server.client().talk("CONFIG SET loglevel verbose => OK");
    (0..400).for_each(|_| server.client().talk("PING => PONG"));
}
