use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use tempfile::TempDir;

use super::{Client, eventually};

/// Below the ports that systems hand to outgoing connections.
const PORTS: std::ops::Range<u16> = 24_000..25_000;
const PORTS_PER_SERVER: u16 = 10;

/// A server in a directory of its own. Dropping it ends the process.
pub struct Server {
    /// The first of a run of ports that no other test uses.
    pub port: u16,
    process: Child,
    directory: TempDir,
    /// Listening on the port after the run claims the run, against other processes too.
    _claim: TcpListener,
}

impl Server {
    /// In `flags`, `{port+1}` stands for the port after the server's own.
    pub fn start(flags: &str) -> Self {
        Self::start_with_file("", flags)
    }

    /// `text` is the file `cache.conf`, which `flags` may name.
    pub fn start_with_file(text: &str, flags: &str) -> Self {
        Self::launch(text, flags, &[]).running()
    }

    pub fn start_with_variables(variables: &[(&str, &str)], flags: &str) -> Self {
        Self::launch("", flags, variables).running()
    }

    fn running(mut self) -> Self {
        assert!(self.is_running(), "it did not start");
        self
    }

    pub fn is_running(&mut self) -> bool {
        self.process.try_wait().unwrap().is_none()
    }

    /// What a server that must not start says.
    pub fn refusal(text: &str, flags: &str) -> String {
        let mut server = Self::launch(text, flags, &[]);
        assert_eq!(server.wait().code(), Some(1), "{}", server.log());
        server.log()
    }

    /// Returns once it is ready or has ended. Ports that some other program has are passed over.
    fn launch(text: &str, flags: &str, variables: &[(&str, &str)]) -> Self {
        let mut from = PORTS.start;
        loop {
            let mut server = Self::spawn(text, flags, variables, claim_ports(from));
            server.comes_up();
            from = server.port + PORTS_PER_SERVER;
            let log = server.log();
            if !(server.port..from).any(|port| log.contains(&format!(":{port}: Address already"))) {
                return server;
            }
        }
    }

    fn spawn(
        text: &str,
        flags: &str,
        variables: &[(&str, &str)],
        (port, claim): (u16, TcpListener),
    ) -> Self {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("cache.conf"), text).unwrap();
        let process = spawn_in(directory.path(), flags, variables, port);
        Self { port, process, directory, _claim: claim }
    }

    /// Ends it as a crash would, unless it has ended already.
    pub fn kill(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }

    /// Kills it, and starts another on the same port and directory. Returns at once.
    pub fn respawn(&mut self, flags: &str) {
        self.respawn_with_variables(&[], flags);
    }

    fn respawn_with_variables(&mut self, variables: &[(&str, &str)], flags: &str) {
        self.kill();
        self.process = spawn_in(self.directory.path(), flags, variables, self.port);
    }

    /// [`respawn`](Self::respawn), returning a client once it is ready.
    #[track_caller]
    pub fn restart(&mut self, flags: &str) -> Client {
        self.restart_with_variables(&[], flags)
    }

    #[track_caller]
    pub fn restart_with_variables(&mut self, variables: &[(&str, &str)], flags: &str) -> Client {
        self.respawn_with_variables(variables, flags);
        assert!(self.comes_up(), "it did not start");
        self.client()
    }

    /// What it says when it must not start again.
    #[track_caller]
    pub fn refusal_to_restart(&mut self, flags: &str) -> String {
        self.respawn(flags);
        assert!(!self.comes_up(), "it started");
        assert_eq!(self.wait().code(), Some(1));
        self.log()
    }

    fn comes_up(&mut self) -> bool {
        eventually("the server is ready or ends", || {
            self.process.try_wait().unwrap().is_some() || self.log().contains("is ready")
        });
        self.log().contains("is ready")
    }

    /// Its writes fail past this size of a file, as on a full disk. `None` frees the disk.
    pub fn limit_files_to(&self, bytes: Option<u64>) {
        prlimit(Some(self.pid()), Resource::Fsize, Rlimit { current: bytes, maximum: None })
            .unwrap();
    }

    pub fn address_space(&self) -> usize {
        let statm = fs::read_to_string(format!("/proc/{}/statm", self.process.id())).unwrap();
        let pages: usize = statm.split(' ').next().unwrap().parse().unwrap();
        pages * rustix::param::page_size()
    }

    /// From now on the system gives it only so much more memory.
    pub fn limit_address_space_to(&self, more_bytes: usize) {
        let bytes = Some((self.address_space() + more_bytes) as u64);
        prlimit(Some(self.pid()), Resource::As, Rlimit { current: bytes, maximum: None }).unwrap();
    }

    /// From now on it can open only so many more files and sockets.
    pub fn limit_descriptors_to(&self, more: u64) {
        let open = fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap().count();
        let limit = Rlimit { current: Some(open as u64 + more), ..getrlimit(Resource::Nofile) };
        prlimit(Some(self.pid()), Resource::Nofile, limit).unwrap();
    }

    /// Ends the limits on files, address space and descriptors, unless it has ended itself.
    pub fn lift_limits(&self) {
        for resource in [Resource::Fsize, Resource::As, Resource::Nofile] {
            let most = getrlimit(resource).maximum;
            let _ = prlimit(Some(self.pid()), resource, Rlimit { current: most, maximum: most });
        }
    }

    pub fn client(&self) -> Client {
        self.client_at(0)
    }

    /// A client of the port that is `offset` after the server's own.
    pub fn client_at(&self, offset: u16) -> Client {
        Client::connect((Ipv4Addr::LOCALHOST, self.port + offset))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn log(&self) -> String {
        self.read("log")
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("the server ends", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", self.log());
        }
    }
}

/// What the binary prints when `flags` ask it for something other than a server.
pub fn run_to_end(flags: &str) -> String {
    let output = binary().args(words(flags)).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

fn spawn_in(directory: &Path, flags: &str, variables: &[(&str, &str)], port: u16) -> Child {
    let mut args = words(&flags.replace("{port+1}", &(port + 1).to_string()));
    if !args.iter().any(|arg| arg == "--port") {
        args.extend(["--port".into(), port.to_string()]);
    }
    let log = File::create(directory.join("log")).unwrap();
    binary()
        .args(args)
        .envs(variables.iter().copied())
        .current_dir(directory)
        .stderr(log)
        .spawn()
        .unwrap()
}

pub fn binary() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_slotcache"));
    command.env_remove("RUST_LOG").env_remove("NOTIFY_SOCKET").stdin(Stdio::null());
    command
}

fn words(line: &str) -> Vec<String> {
    let words = proto::words::split(line.as_bytes()).unwrap();
    words.into_iter().map(|word| String::from_utf8(word).unwrap()).collect()
}

/// The first run of ports from `from` on that no other test has claimed.
fn claim_ports(from: u16) -> (u16, TcpListener) {
    let mut runs = (from..PORTS.end).step_by(PORTS_PER_SERVER.into());
    let claim = |first| TcpListener::bind((Ipv4Addr::LOCALHOST, first + PORTS_PER_SERVER - 1));
    runs.find_map(|first| Some((first, claim(first).ok()?))).expect("a free run of ports")
}
