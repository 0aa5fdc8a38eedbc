//! Users and their permissions.

use std::fs;

use crate::harness::{Client, Server, eventually, request, show};

/// A connection of a new user with these rules.
fn user(server: &Server, name: &str, rules: &str) -> Client {
    server.client().talk(&format!("ACL SETUSER {name} on >secret {rules} => OK"));
    let mut client = server.client();
    client.talk(&format!("AUTH {name} secret => OK"));
    client
}

#[test]
fn commands_keys_and_channels_are_each_checked() {
    let server = Server::start("--shards 4");
    user(&server, "app", "+@all -@dangerous +config|get -del ~app:* %R~shared:* &news.*").talk(
        "SET app:1 x => OK
        MGET app:1 shared:1 => ['x', nil]
        SET shared:1 x => -NOPERM No permissions to access a key
        MGET app:1 other => -NOPERM No permissions to access a key
        DEL app:1 => -NOPERM User app has no permissions to run the 'del' command
        CONFIG GET hz => ['hz', '10']
        CONFIG SET hz 20 => -NOPERM User app has no permissions to run the 'config|set' command
        PUBLISH news.today x => 0
        PSUBSCRIBE news.t* => -NOPERM No permissions to access a channel
        ACL WHOAMI => 'app'",
    );
}

#[test]
fn one_selector_must_allow_the_whole_command() {
    let server = Server::start("--shards 4");
    user(&server, "two", "+get +mget +sort ~a (+set +mget %W~b)").talk(
        "GET a => nil
        SET b 1 => OK
        SET b 1 GET => -NOPERM No permissions to access a key
        SET a 1 => -NOPERM No permissions to access a key
        MGET a b => -NOPERM No permissions to access a key
        SORT a GET b* => -ERR GET option of SORT denied...",
    );
}

#[test]
fn permissions_hold_inside_transactions_and_scripts() {
    let server = Server::start("--shards 2");
    let mut client = user(&server, "app", "+@all ~mine");
    assert!(client.ask("EVAL \"return redis.call('get', 'other')\" 0").contains("No permissions"));
    client.pipeline(["MULTI", "SET mine 1"]);
    server.client().call("ACL SETUSER app -set");
    client.talk("EXEC => [-NOPERM...\nEXISTS mine => 0");
    let replies = client.pipeline(["MULTI", "GET other", "EXEC"]);
    assert!(replies[1].starts_with("-NOPERM") && replies[2].starts_with("-EXECABORT"));
}

#[test]
fn a_bad_rule_changes_nothing_and_shows_no_password() {
    let server = Server::start("--shards 1");
    server.client().talk(
        "ACL SETUSER a on nopass +get ~k => OK
        ACL SETUSER a off +nonsense => -ERR Error in ACL SETUSER modifier '+nonsense': Unknown command...
        ACL SETUSER a <hunter2 => -ERR Error in ACL SETUSER modifier '<...': The password...
        ACL DRYRUN a GET k => OK
        ACL DRYRUN a GET j => 'User a has no permissions to access the 'j' key'
        AUTH a anything => OK",
    );
}

#[test]
fn taking_permissions_away_reaches_open_connections() {
    let server = Server::start("--shards 2");
    let (mut admin, mut deleted) = (server.client(), user(&server, "deleted", "+@all"));
    let (mut listener, mut waiter) =
        (user(&server, "listener", "+@all &a"), user(&server, "waiter", "+@all ~q"));
    listener.call("SUBSCRIBE a");
    waiter.send(request("BLPOP q 0"));
    eventually("it blocks", || admin.figure("blocked_clients") == 1);
    admin.pipeline([
        "ACL DELUSER deleted",
        "ACL SETUSER listener resetchannels",
        "ACL SETUSER waiter resetkeys",
    ]);
    assert_eq!([deleted.rest(), listener.rest()], ["", ""]);
    assert!(show(&waiter.receive()).starts_with("-NOPERM"));
}

#[test]
fn denials_are_logged_and_repeats_counted() {
    let server = Server::start("--shards 1");
    user(&server, "app", "+get").pipeline(["GET k", "GET k", "AUTH app wrong"]);
    let mut admin = server.client();
    let log = admin.ask("ACL LOG");
    assert!(
        log.starts_with("[['count', 1, 'reason', 'auth', 'context', 'toplevel', 'object', 'AUTH'"),
        "{log}"
    );
    assert!(log.contains(
        "['count', 2, 'reason', 'key', 'context', 'toplevel', 'object', 'k', 'username', 'app'"
    ));
    assert!(!log.contains("wrong"));
    assert_eq!(admin.figure("acl_access_denied_key"), 2);
}

#[test]
fn users_survive_a_rewrite_of_the_config() {
    let server = Server::start_with_file("user old on nopass +ping\n", "cache.conf");
    let mut client = server.client();
    client.talk("ACL SETUSER new on >secret \"~it's:*\" (+get %R~b) => OK\nCONFIG REWRITE => OK");
    let text = server.read("cache.conf");
    assert!(!text.contains("secret"));
    assert_eq!(
        Server::start_with_file(&text, "cache.conf").client().ask("ACL LIST"),
        client.ask("ACL LIST")
    );
}

#[test]
fn the_aclfile_is_loaded_whole_or_not_at_all_and_saved() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("users.acl");
    fs::write(&path, "\u{feff}# Staff\r\nuser alice on >one +@all\r\n").unwrap();
    let server =
        Server::start(&format!("--shards 1 --requirepass root --aclfile {}", path.display()));
    let mut client = server.client();
    client.talk("PING => -NOAUTH...\nAUTH alice one => OK\nACL SETUSER bob => OK\nACL SAVE => OK");
    let saved = fs::read_to_string(&path).unwrap();
    fs::write(&path, "user carol on\nuser dave +nonsense\n").unwrap();
    assert!(client.ask("ACL LOAD").contains("users.acl:2"));
    client.talk("ACL DELUSER bob => 1\nACL USERS => ['alice', 'default']");
    fs::write(&path, saved).unwrap();
    client.talk("ACL LOAD => OK\nACL USERS => ['alice', 'bob', 'default']");
}

#[test]
fn a_user_can_be_kept_to_some_databases() {
    const DENIED: &str = "-NOPERM No permissions to access database";
    let users = "user default on nopass sanitize-payload ~* &* alldbs +@all\n\
                 user app on nopass ~* &* db=2,1 +@all";
    let server = Server::start_with_file(users, "cache.conf --shards 16");
    let (mut admin, mut app) = (server.client(), server.client());
    admin.talk("SET a 0 => OK");
    app.talk("AUTH app x => OK\nPING => PONG\nPUBLISH a b => 0");
    for line in [
        "GET a",
        "DBSIZE",
        "SCAN 0",
        "FLUSHDB",
        "WATCH a",
        "MOVE a 1",
        "COPY a b DB 1",
        "EVAL return 0",
    ] {
        assert_eq!(app.ask(line), DENIED, "{line}");
    }
    app.talk("MULTI => OK\nSELECT 1 => QUEUED\nSET a 1 => QUEUED\nEXEC => [OK, OK]");
    for line in [
        "SELECT 0",
        "FLUSHALL",
        "SHARD FLUSH 0",
        "SWAPDB 1 0",
        "MOVE a 0",
        "COPY a b REPLACE DB 2 db 3",
    ] {
        assert_eq!(app.ask(line), DENIED, "{line}");
    }
    app.talk(
        "COPY a 0 DB 2 => 1
         SWAPDB 1 2 => OK
         EVAL \"redis.call('select', 0)\" 0 => -ERR ACL failure in script: No permissions to access database...
         EVAL \"redis.call('select', 2) return redis.call('get', 'a')\" 0 => '1'",
    );

    // A `SELECT` that fails must not carry the commands after it into the database that stays.
    admin.talk("ACL SETUSER far on nopass ~* db=99 +@all => OK");
    let mut far = server.client();
    far.talk("AUTH far x => OK\nMULTI => OK\nSELECT 99 => QUEUED\nGET a => QUEUED");
    assert_eq!(far.ask("EXEC"), format!("[-ERR DB index is out of range, {DENIED}]"));

    app.send(request("BLPOP list 0"));
    admin.await_field("blocked_clients", "1");
    admin.talk("ACL SETUSER app db=2 => OK");
    assert_eq!(show(&app.receive()), DENIED);
    assert_eq!(admin.figure("acl_access_denied_db"), 16);
}

#[test]
fn rules_about_databases_and_absent_commands_are_shown_and_saved() {
    let mut server = Server::start_with_file("", "cache.conf");
    server.client().talk(
        "ACL SETUSER u db=1, => -ERR Error in ACL SETUSER modifier 'db=1,': Syntax error
         ACL SETUSER u db=-1 => -ERR Error in ACL SETUSER modifier 'db=-1': The provided database ID is out of range
         ACL SETUSER u DB=3,1,1 -module|load -json.set +@search \"(resetdbs +get)\" => OK
         ACL DRYRUN default MODULE LIST => OK
         CONFIG REWRITE => OK",
    );
    let mut client = server.restart("cache.conf");
    let rules = "resetchannels db=1,3 -@all -module|load -json.set +@search (resetchannels resetdbs -@all +get)";
    assert!(client.ask("ACL LIST").contains(rules));
    assert!(client.ask("ACL GETUSER u").contains("'databases', 'db=1,3', 'selectors'"));
    assert!(!client.ask("ACL GETUSER default").contains("databases"));
    client.talk("MODULE LIST => []");
}
