//! No reply names a key that its reader may not read.

use super::{column, hot, repeat, rows};
use crate::harness::{Client, KB, Server};

#[test]
fn a_user_learns_only_of_the_keys_that_it_may_read() {
    let server = Server::start("--shards 16");
    let mut admin = server.client();
    for (prefix, bytes) in [("own:", KB), ("inbox:", 2 * KB), ("other:", 4 * KB)] {
        admin.fill(prefix, 0..20, bytes);
        repeat(&mut admin, &format!("GET {prefix}{{{prefix}}}"), 5);
    }
    admin.fill("other:", 0..1, 2000 * KB);
    assert!(admin.text("MEMORY DOCTOR").contains("other:0"));
    let log_in = |admin: &mut Client, rules: &str| {
        admin.talk(&format!("ACL SETUSER tenant reset on nopass {rules} => OK"));
        let mut client = server.client();
        client.talk("AUTH tenant any => OK");
        client
    };

    // The last selector reads every key, but not by these commands.
    let mut tenant = log_in(&mut admin, "+@all %R~own:* %W~inbox:* ~other:1 '(+get ~*)'");
    let [keys, tags] = hot(&mut tenant, "");
    assert_eq!([column(&keys, "key"), column(&tags, "tag")], [["own:{own:}"], ["own:"]]);
    let largest = rows(&tenant.call("SHARD BIGKEYS COUNT 100"));
    let names = column(&largest, "key");
    assert!(names[0] == "other:1" && names[1..].iter().all(|name| name.starts_with("own:")));
    assert_eq!(names.len(), 21);
    assert_eq!(column(&rows(&tenant.call("SHARD PREFIXES")), "prefix"), ["own:"]);
    tenant.talk("SHARD WHY own:1 => ['status', 'present', ...\nSHARD WHY other:2 => -NOPERM...");
    assert!(!tenant.text("MEMORY DOCTOR").contains("other:"));

    // These match the prefix itself, and not all that follows it.
    let mut tenant = log_in(&mut admin, r"+@all ~own: ~other? '~inbox:\*'");
    tenant.talk("SHARD PREFIXES => []");

    let mut tenant = log_in(&mut admin, "+@all ~* db=0");
    tenant.talk("SHARD BIGKEYS => -NOPERM...\nSHARD WHY own:1 => ['status', 'present', ...");
    assert!(!tenant.text("MEMORY DOCTOR").contains("other:"));

    let mut tenant = log_in(&mut admin, "+@all -@dangerous ~*");
    for command in ["HOTKEYS", "BIGKEYS", "PREFIXES", "WHY own:1"] {
        tenant.talk(&format!("SHARD {command} => -NOPERM..."));
    }
    assert!(!tenant.text("MEMORY DOCTOR").contains("other:"));
}

#[test]
fn the_doctor_names_no_key_once_the_listings_are_disabled() {
    let server = Server::start_with_file("rename-command SHARD ''", "cache.conf");
    let mut client = server.client();
    client.fill("large:", 0..1, 2000 * KB);
    assert!(!client.text("MEMORY DOCTOR").contains("large:"));
}
