//! The directives about the process: the background, its CPUs, its OOM score and syslog.

use std::fs;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;
use std::process::Output;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity};
use rustix::process::{Pid, Signal, getsid, kill_process};

use crate::harness::{Client, Server, binary, eventually};

/// Ends a server that is no child of the test.
struct Daemon(Pid);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::TERM);
    }
}

/// Returns once the command has ended, and nothing holds its output open.
fn daemonize(directory: &Path) -> Output {
    let flags = "--daemonize yes --port 0 --unixsocket socket --pidfile pid --logfile log";
    binary().args(flags.split(' ')).current_dir(directory).output().unwrap()
}

#[test]
fn a_daemon_is_listening_when_its_command_returns_or_says_why_not() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    assert!(daemonize(directory.path()).status.success());
    let pid = fs::read_to_string(path("pid")).unwrap().trim().parse().unwrap();
    let daemon = Daemon(Pid::from_raw(pid).unwrap());
    assert_eq!(getsid(Some(daemon.0)), Ok(daemon.0));
    let mut client = Client::over(UnixStream::connect(path("socket")).unwrap().into());
    assert_eq!(client.figure("process_id"), pid as usize);

    let second = daemonize(directory.path());
    assert_eq!(second.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&second.stderr).contains("cannot listen on socket"));
    drop(daemon);
    eventually("it stops", || !path("pid").exists());
}

#[test]
fn under_a_service_manager_it_stays_in_the_foreground() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("notify");
    let _manager = UnixDatagram::bind(&path).unwrap();
    let variables = [("NOTIFY_SOCKET", path.to_str().unwrap())];
    let server = Server::start_with_variables(&variables, "--daemonize yes");
    assert_eq!(server.client().figure("process_id"), server.pid().as_raw_pid() as usize);
}

#[test]
fn every_thread_keeps_to_the_cpu_list() {
    let allowed = sched_getaffinity(nix::unistd::Pid::this()).unwrap();
    let cpu = (0..CpuSet::count()).rfind(|&cpu| allowed.is_set(cpu) == Ok(true)).unwrap();
    let server = Server::start(&format!("--server-cpulist {cpu}"));
    server.client().talk("CONFIG GET shards => ['shards', '1']");
    for thread in fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap() {
        // The thread that started the server may just have ended.
        if let Ok(status) = fs::read_to_string(thread.unwrap().path().join("status")) {
            assert!(status.contains(&format!("Cpus_allowed_list:\t{cpu}\n")), "{status}");
        }
    }
    assert!(Server::refusal("", "--server-cpulist 3-1").contains("must be CPUs"));
}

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

#[test]
fn the_oom_score_follows_the_role() {
    let score_of = |process: &str| -> i64 {
        fs::read_to_string(format!("/proc/{process}/oom_score_adj"))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    };
    let (master, server) =
        (Server::start(""), Server::start("--oom-score-adj yes --oom-score-adj-values 5 9 0"));
    let original = score_of("self");
    let assert_score =
        |score: i64| assert_eq!(score_of(&server.pid().to_string()), score.min(1000));
    let mut client = server.client();
    assert_score(original + 5);
    client.talk(&format!("REPLICAOF 127.0.0.1 {} => OK", master.port));
    assert_score(original + 9);
    client.talk("CONFIG SET oom-score-adj absolute oom-score-adj-values '0 2000 0' => OK");
    assert_score(1000);
}
