//! `slotcache import`, from files and from other slotcaches. `tests/interop` has real clusters.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Child;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::harness::data::{check_books, churn, contents, populate, transfer_until};
use crate::harness::{Client, KB, Server, binary, eventually};

struct Import {
    process: Child,
    directory: TempDir,
}

impl Import {
    fn start(sources: &[&str], server: &Server, flags: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let [out, log] =
            ["out", "log"].map(|name| File::create(directory.path().join(name)).unwrap());
        let mut command = binary();
        command.arg("import").args(sources).args(["--server", &address(server)]);
        command
            .args(flags.split_whitespace())
            .env_remove("REDISCLI_AUTH")
            .env_remove("SOURCE_AUTH");
        Self { process: command.stdout(out).stderr(log).spawn().unwrap(), directory }
    }

    fn following(sources: &[&Server], server: &Server, flags: &str) -> Self {
        let sources = Vec::from_iter(sources.iter().map(|source| address(source)));
        let sources = Vec::from_iter(sources.iter().map(String::as_str));
        let mut import = Self::start(&sources, server, &format!("--follow {flags}"));
        import.says("caught up");
        import
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap()
    }

    #[track_caller]
    fn says(&mut self, text: &str) {
        eventually(text, || {
            self.process.try_wait().unwrap().is_some() || self.read("log").contains(text)
        });
        assert!(self.read("log").contains(text), "it did not say '{text}'");
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// The keys that it has named, sorted.
    #[track_caller]
    fn ends(mut self, code: i32, saying: &str) -> Vec<String> {
        eventually("the import ends", || self.process.try_wait().unwrap().is_some());
        self.says(saying);
        assert_eq!(self.process.wait().unwrap().code(), Some(code));
        let mut named = Vec::from_iter(self.read("out").lines().map(String::from));
        named.sort();
        named
    }

    #[track_caller]
    fn stop(self) -> Vec<String> {
        self.signal(Signal::INT);
        self.ends(0, "imported")
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        if thread::panicking() {
            eprintln!("the import said:\n{}{}", self.read("out"), self.read("log"));
        }
    }
}

fn address(server: &Server) -> String {
    format!("127.0.0.1:{}", server.port)
}

fn saved(server: &Server) -> String {
    server.client().talk("SAVE => OK");
    server.path("dump.rdb").display().to_string()
}

fn small() -> Server {
    Server::start("--shards 2")
}

/// The keys of all of them, and the libraries of the first.
fn union(servers: &[&Server]) -> BTreeMap<String, String> {
    servers.iter().rev().flat_map(|server| contents(&mut server.client())).collect()
}

#[track_caller]
fn await_reply(client: &mut Client, line: &str, reply: &str) {
    eventually(&format!("{line} gives {reply}"), || client.ask(line) == reply);
}

#[test]
fn files_and_servers_are_merged_with_what_the_server_has() {
    let (filed, live, server) = (small(), small(), Server::start("--shards 16"));
    populate(&mut filed.client());
    live.client().fill("live", 0..3000, 10);
    server.client().talk("SET own 1 => OK");
    let (expected, file) = (union(&[&filed, &live, &server]), saved(&filed));
    let sources = [&file, &address(&live), &format!("redis://localhost:{}", live.port)];
    let sources = sources.map(String::as_str);
    Import::start(&sources, &server, "--dry-run").ends(0, "would import 3016 keys");
    server.client().talk("DBSIZE => 1");
    assert!(Import::start(&sources, &server, "").ends(0, "imported 3016 keys").is_empty());
    assert_eq!(contents(&mut server.client()), expected);
}

#[test]
fn clashes_are_named_and_nothing_is_written_unless_they_may_be_skipped() {
    let (first, second, server) = (small(), small(), small());
    let library = |result| {
        format!(
            "FUNCTION LOAD \"#!lua name=lib\\nredis.register_function('f', function() return {result} end)\" => 'lib'"
        )
    };
    first.client().talk(&format!("MSET \"a\\n\" 1 b 1 c 1 => OK\n{}", library(1)));
    second
        .client()
        .talk(&format!("MSET \"a\\n\" 2 d 2 => OK\n{}\nSELECT 1 => OK\nSET b 2 => OK", library(2)));
    let mut client = server.client();
    client.talk("SET c 0 => OK");
    let (first, second) = (saved(&first), address(&second));
    let named = Import::start(&[&first, &second], &server, "")
        .ends(1, "nothing was imported: found 3 clashing keys (--skip-clashes");
    assert_eq!(
        named,
        [
            format!("clash: 'a\\n' in db 0 is on {first} and on {second}"),
            format!("clash: 'c' in db 0 is on the server and on {first}"),
            format!("clash: the library 'lib' has other code on {first} than on {second}"),
        ]
    );
    client.talk("DBSIZE => 1\nFUNCTION LIST => []");
    let skipping = Import::start(&[&first, &second], &server, "--skip-clashes");
    assert_eq!(skipping.ends(0, "without 3 clashing keys"), named);
    client.talk("MGET \"a\\n\" b c d => ['1', '1', '0', '2']\nDBSIZE => 4\nFCALL f 0 => 1");
}

#[test]
fn keys_of_other_types_are_left_out_only_when_told_to() {
    let (server, file) = (small(), tempfile::NamedTempFile::new().unwrap());
    let array = b"\x1c\x01a\x02\x01\x01\x00\x03\x01x\x01\x01\x07\0\0\0\0\0\0\0";
    let module = b"\x07\x01m\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x05\x02{}\x02\x09\x00";
    let expired = b"\xfc\x01\0\0\0\0\0\0\0\x00\x03old\x01v";
    let parts: [&[u8]; 6] = [b"REDIS0014", array, module, expired, b"\x00\x01k\x01v\xff", &[0; 8]];
    fs::write(&file, parts.concat()).unwrap();
    let path = file.path().to_str().unwrap();
    let named = Import::start(&[path], &server, "--skip-clashes").ends(1, "2 unsupported keys");
    assert_eq!(
        named[0],
        format!("unsupported: 'a' in db 0 of {path} has the type array (RDB type 28)")
    );
    assert!(named[1].contains("'m' in db 0") && named[1].contains("ReJSON-RL"), "{named:?}");
    server.client().talk("DBSIZE => 0");
    Import::start(&[path], &server, "--skip-unsupported").ends(0, "imported 1 keys");
    server.client().talk("KEYS * => ['k']");
}

#[test]
fn what_cannot_be_imported_whole_is_refused_before_any_write() {
    let (source, server) = (small(), Server::start("--databases 2 --proto-max-bulk-len 1mb"));
    let refuses = |source: &str, saying| {
        Import::start(&[source], &server, "").ends(1, saying);
        server.client().talk("DBSIZE => 0");
    };
    source.client().fill("key", 0..100, 10);
    let file = saved(&source);
    let whole = fs::read(&file).unwrap();
    fs::write(&file, &whole[..whole.len() - 20]).unwrap();
    refuses(&file, "it ends inside the item");
    fs::write(&file, [&whole[..], b"*1\r\n$4\r\nPING\r\n"].concat()).unwrap();
    refuses(&file, "commands follow its snapshot");
    refuses("absent.rdb", "cannot open absent.rdb");
    refuses(&address(&server), "it is the server itself");
    source.client().talk("CONFIG SET rdbcompression no => OK\nSETRANGE huge 2000000 x => 2000001");
    refuses(&address(&source), "raise the server's proto-max-bulk-len");
    source.client().talk("MOVE huge 5 => 1");
    refuses(&address(&source), "it has database 5, and this server has only 2");
    source.client().talk("ACL SETUSER default -psync => OK");
    refuses(&address(&source), "NOPERM");
    Import::start(&[&file], &server, "--follow").ends(1, "--follow needs a live source");
}

#[test]
fn passwords_come_from_options_or_urls() {
    let source = Server::start("--requirepass theirs");
    source.client().talk(
        "AUTH theirs => OK
         SET a 1 => OK
         ACL SETUSER mover on >p@ss +psync +replconf +ping +info +cluster|nodes => OK",
    );
    let server = Server::start("--requirepass ours");
    let plain = address(&source);
    Import::start(&[&plain], &server, "--source-password theirs").ends(1, "NOAUTH");
    Import::start(&[&plain], &server, "-a ours --source-password ours").ends(1, "WRONGPASS");
    Import::start(&[&plain], &server, "-a ours --source-password theirs --dry-run")
        .ends(0, "1 keys");
    Import::start(&[&format!("redis://mover:p%40ss@{plain}")], &server, "-a ours")
        .ends(0, "1 keys");
}

#[test]
fn a_cluster_takes_and_gives_all_slots_through_one_node() {
    let source = Server::start("--shards 3 --cluster-enabled yes");
    let (plain, server) = (small(), Server::start("--shards 2 --cluster-enabled yes"));
    plain.client().fill("key", 0..100, 10);
    let import = Import::following(&[&plain], &source, "");
    plain.client().talk("MSET a 1 b 2 c 3 => OK");
    import.stop();
    Import::start(&[&address(&source)], &server, "").ends(0, "imported 103 keys");
    assert_eq!(
        [0, 1].map(|node| server.client_at(node).number("DBSIZE")).iter().sum::<usize>(),
        103
    );
}

#[test]
fn a_dry_run_finds_the_clashes_on_every_node() {
    let (source, server) = (small(), Server::start("--shards 3 --cluster-enabled yes"));
    source.client().talk("MSET a 1 b 2 c 3 d 4 => OK");
    for (node, key) in [(2, "a"), (0, "b"), (1, "c")] {
        server.client_at(node).talk(&format!("SET {key} own => OK"));
    }
    let import = Import::start(&[&address(&source)], &server, "--dry-run --skip-clashes");
    assert_eq!(import.ends(0, "would import 1 keys").len(), 3);
}

#[test]
fn following_keeps_up_with_writes_of_every_kind() {
    let (busy, books, server) = (small(), small(), Server::start("--shards 16"));
    populate(&mut busy.client());
    let is_over = AtomicBool::new(false);
    let import = thread::scope(|scope| {
        scope.spawn(|| transfer_until(books.client(), 0, || is_over.load(Relaxed)));
        scope.spawn(|| churn(&busy, 1));
        let import = Import::following(&[&busy, &books], &server, "");
        let mut client = server.client();
        (0..200).for_each(|_| _ = check_books(&mut client, 1));
        is_over.store(true, Relaxed);
        import
    });
    churn(&busy, 2);
    busy.client()
        .talk("COPY text text DB 2 => 1\nMOVE list 1 => 1\nSORT integers STORE sorted => 3");
    assert!(import.stop().is_empty());
    assert_eq!(contents(&mut server.client()), union(&[&busy, &books]));
}

#[test]
fn a_swap_moves_only_what_its_source_had() {
    let (source, server) = (small(), small());
    source.client().talk("SET a 1 => OK");
    let mut client = server.client();
    client.talk("SELECT 2 => OK\nSET own 1 => OK");
    let mut import = Import::following(&[&source], &server, "");
    source.client().talk("SWAPDB 0 1 => OK\nSELECT 1 => OK\nINCR a => 2\nSWAPDB 1 2 => OK");
    import.says("needs a new snapshot");
    import.stop();
    client.talk("MGET a own => ['2', '1']");
    assert_eq!(client.info("keyspace").0.len(), 1);
}

#[test]
fn a_flush_removes_only_what_its_source_had() {
    let (first, second, server) = (small(), small(), small());
    let (mut flushed, mut client) = (first.client(), server.client());
    populate(&mut flushed);
    second.client().fill("kept", 0..50, 1);
    client.talk("SET own 1 => OK");
    let import = Import::following(&[&first, &second], &server, "");
    flushed.talk("FLUSHDB => OK\nSET between 1 => OK");
    await_reply(&mut client, "DBSIZE", "52");
    client.talk("SELECT 3 => OK\nDBSIZE => 1");
    flushed.pipeline(["MULTI", "SET gone 1", "FLUSHALL", "SET after 1", "EXEC", "FUNCTION FLUSH"]);
    import.stop();
    client.talk(
        "DBSIZE => 0\nSELECT 0 => OK\nDBSIZE => 52\nEXISTS own after => 2\nFUNCTION LIST => []",
    );
}

#[test]
fn a_broken_link_loses_nothing() {
    let (source, other) = (Server::start("--shards 2 --repl-backlog-size 16kb"), small());
    let (server, mut client) = (small(), source.client());
    client.fill("key", 0..100, 10);
    other.client().fill("other", 0..10, 10);
    let mut import = Import::following(&[&source, &other], &server, "");
    client.talk("CLIENT KILL TYPE replica => 1\nINCR n => 1");
    import.says("goes on where it broke off");

    import.signal(Signal::STOP);
    client.talk("CLIENT KILL TYPE replica => 1\nDEL key7 => 1\nINCR n => 2");
    client.await_field("connected_slaves", "0");
    client.fill("more", 0..100, KB);
    import.signal(Signal::CONT);
    import.says("with a new snapshot");
    await_reply(&mut server.client(), "MGET n key7", "['2', nil]");

    server.client().talk("CLIENT KILL TYPE normal => ...");
    client.talk("INCR n => 3\nDEL key8 => 1");
    import.says("all keys will be loaded again");
    import.stop();
    assert_eq!(contents(&mut server.client()), union(&[&source, &other]));
}

#[test]
fn a_key_that_moves_is_right_whichever_stream_tells_first() {
    let (first, second, server) = (small(), small(), small());
    let import = Import::following(&[&first, &second], &server, "");
    let (mut from, mut to) = (first.client(), second.client());
    from.talk("RPUSH list start => 1");
    // Each stream has piled up whole before the other is looked at.
    import.signal(Signal::STOP);
    for hop in 0..5 {
        let elements = from.call("LRANGE list 0 -1");
        let elements =
            Vec::from_iter(elements.as_slice().unwrap().iter().flat_map(|of| of.as_str()));
        to.number(&format!("RPUSH list {} hop{hop}", elements.join(" ")));
        // The list goes without a DEL.
        from.talk("LTRIM list 1 0 => OK");
        to.talk(&format!("COPY list copy{hop} => 1"));
        (from, to) = (to, from);
    }
    import.signal(Signal::CONT);
    assert!(import.stop().is_empty());
    assert_eq!(contents(&mut server.client()), union(&[&first, &second]));
}

#[test]
fn a_clash_that_arises_later_stops_it_unless_it_may_be_skipped() {
    for flags in ["", "--skip-clashes"] {
        let (first, second, server) = (small(), small(), small());
        first.client().talk("RPUSH both first => 1");
        let import = Import::following(&[&first, &second], &server, flags);
        second.client().talk("RPUSH both second => 1\nCOPY both own => 1");
        let named = if flags.is_empty() { import.ends(1, "1 clashing key") } else { import.stop() };
        assert!(named[0].starts_with("clash: 'both'"), "{named:?}");
        server
            .client()
            .talk("LRANGE both 0 -1 => ['first']\nLRANGE own 0 -1 => ['second']\nDBSIZE => 2");
    }
}

#[test]
fn the_server_neither_expires_nor_evicts_until_the_import_is_gone() {
    let (source, server) =
        (small(), Server::start("--maxmemory 2mb --maxmemory-policy allkeys-lru"));
    let (mut client, mut own) = (source.client(), server.client());
    let import = Import::following(&[&source], &server, "");
    Import::start(&[&address(&source)], &server, "").ends(1, "Another import is under way");
    import.signal(Signal::STOP);
    client.pipeline(["MULTI", "SET saved 1 PX 1", "INCR saved", "PERSIST saved", "EXEC"]);
    own.talk("SET brief 1 PX 1 => OK");
    await_reply(&mut own, "GET brief", "nil");
    import.signal(Signal::CONT);
    await_reply(&mut own, "GET saved", "'2'");
    assert_eq!(own.figure("expired_keys"), 0);
    drop(import);
    own.await_field("expired_keys", "1");
    own.await_field("maxmemory_policy", "allkeys-lru");

    own.talk("FLUSHALL => OK");
    client.fill("key", 0..3000, KB);
    Import::start(&[&address(&source)], &server, "").ends(1, "raise the server's maxmemory");
    assert_eq!(own.figure("evicted_keys"), 0);
}

#[test]
fn a_write_that_meets_a_clients_change_is_named_and_undoes_nothing() {
    let (source, server) = (small(), small());
    source.client().talk("RPUSH list a => 1\nSET text old => OK");
    let import = Import::following(&[&source], &server, "");
    server.client().talk("MSET list new text new => OK");
    source.client().pipeline(["MULTI", "RPUSH list b", "SET later 1", "EXEC"]);
    import.signal(Signal::TERM);
    let named = import.ends(1, "refused 1 of the writes");
    assert!(named[0].starts_with("refused: 'RPUSH list' from") && named[0].contains("WRONGTYPE"));
    server.client().talk("MGET list text later => ['new', 'new', '1']");
}

#[test]
fn it_never_reports_success_for_what_it_could_not_confirm() {
    let (mut source, mut server) = (small(), small());
    let import = Import::following(&[&source], &server, "");
    server.restart("--shards 2");
    import.ends(1, "the server has restarted");

    let mut import = Import::following(&[&source], &server, "");
    source.kill();
    import.signal(Signal::INT);
    import.says("applying the last writes");
    import.signal(Signal::INT);
    import.ends(1, "the import is incomplete");
}
