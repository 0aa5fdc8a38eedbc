use super::*;
use crate::config::Reloaded;

fn start(text: &str, flags: &str) -> (Host, Config) {
    let host = Host::new();
    host.write("a.conf", text);
    let config = host.start(&format!("a.conf {flags}")).unwrap();
    (host, config)
}

fn edit(host: &Host, config: &Config, text: &str) -> Reloaded {
    host.write("a.conf", text);
    config.reloaded().unwrap()
}

/// `ACL SETUSER`.
fn set_user(config: &mut Config, name: &str, rules: &str) {
    let rules = Vec::from_iter(rules.split(' ').map(str::as_bytes));
    config.users.set(name.as_bytes(), &rules, false, false).unwrap();
}

fn accepts(config: &Config, name: &str, password: &str) -> bool {
    config.users.get(name).is_some_and(|user| user.accepts(password.as_bytes()))
}

#[test]
fn only_edits_are_applied() {
    let (host, config) = start("hz 1\ntimeout 1\ntcp-keepalive 1\nshard.1.hz 1", "--save ''");
    let config = set(&config, "hz 2 timeout 2 appendonly yes").unwrap();
    let untouched = config.reloaded().unwrap();
    assert!(untouched.changed.is_empty());

    let edited = edit(&host, &untouched.config, "hz 1\ntimeout 3\nsave 1 1");
    assert_eq!(edited.changed, ["tcp-keepalive", "timeout", "shard.1.hz"]);
    assert_eq!(
        get(&edited.config, "appendonly hz save shard.1.hz tcp-keepalive timeout"),
        ["appendonly=yes", "hz=2", "save=", "shard.1.hz=2", "tcp-keepalive=300", "timeout=3"]
    );
    assert_eq!(set(&edited.config, "timeout 4").unwrap().reloaded().unwrap().config.timeout, 4);
}

#[test]
fn a_restart_is_asked_for_until_the_edit_is_undone() {
    let (host, mut config) = start("port 1", "");
    for (text, need_restart) in [("port 2", &["port"][..]), ("port 2", &["port"]), ("port 1", &[])]
    {
        let reloaded = edit(&host, &config, text);
        assert_eq!(reloaded.need_restart, need_restart);
        config = reloaded.config;
        assert_eq!(config.port, 1);
    }
}

#[test]
fn a_rewrite_is_no_edit_but_undoing_it_is() {
    let (host, config) = start("timeout 1", "--hz 1");
    let config = set(&config, "timeout 2 hz 2 requirepass two").unwrap().rewrite().unwrap();
    let config = set(&config, "timeout 3 requirepass three").unwrap();
    assert!(config.reloaded().unwrap().changed.is_empty());
    assert_eq!(edit(&host, &config, "timeout 1\nrequirepass two").changed, ["timeout"]);
}

#[test]
fn users_follow_only_the_parts_that_were_edited() {
    let same = "user deleted on >a\nuser same on >a";
    let (host, mut config) = start(&format!("{same}\nuser web on >a ~a\nuser old on >a"), "");
    config = set(&config, "requirepass secret").unwrap();
    set_user(&mut config, "app", "on >b");
    set_user(&mut config, "same", "resetpass >b");
    set_user(&mut config, "web", "resetpass >b");
    config.users.remove(b"deleted");

    let text = format!("{same}\nuser web on >a ~b\nuser new on >b\nuser default on nopass +get");
    let config = edit(&host, &config, &text).config;
    let names = Vec::from_iter(config.users.iter().map(|(name, _)| name));
    assert_eq!(names, ["app", "default", "new", "same", "web"]);
    for name in ["app", "new", "same", "web"] {
        assert!(accepts(&config, name, "b") && !accepts(&config, name, "a"), "{name}");
    }
    assert_eq!(config.users.get("web").unwrap().selectors()[0].keys(), b"~b");
    let default = config.users.default_user();
    assert!(default.accepts(b"secret") && !default.is_open() && !default.is_unrestricted());
}

#[test]
fn saving_or_loading_the_aclfile_is_no_edit() {
    let host = Host::new();
    host.write("users", "user web on >a");
    let mut config = host.start("--aclfile users").unwrap();
    set_user(&mut config, "web", "resetpass >saved +get");
    config = config.write_aclfile().unwrap();
    set_user(&mut config, "web", "resetpass >later -get");
    assert!(config.reloaded().unwrap().changed.is_empty());

    host.write("users", "user web on >loaded");
    config = config.with_aclfile_loaded().unwrap();
    set_user(&mut config, "web", "resetpass >later");
    assert!(config.reloaded().unwrap().changed.is_empty());

    host.write("users", "user web on >edited");
    assert!(accepts(&config.reloaded().unwrap().config, "web", "edited"));
}

#[test]
fn a_rewrite_hides_no_edit_of_the_aclfile() {
    let host = Host::new();
    host.write("users", "user web on >a");
    host.write("a.conf", "aclfile users");
    let config = set(&host.start("a.conf").unwrap(), "requirepass one").unwrap();
    host.write("users", "user web on >edited");
    let config = set(&config.rewrite().unwrap(), "requirepass two").unwrap();
    let config = config.reloaded().unwrap().config;
    assert!(accepts(&config, "web", "edited") && accepts(&config, "default", "two"));
}

#[test]
fn what_cannot_be_read_twice_loses_no_settings() {
    let host = Host::new();
    let config = host.start_with_input("-", "requirepass secret").unwrap();
    assert!(config.reloaded().unwrap().changed.is_empty());
    assert!(host.start("/dev/null").unwrap().reloaded().is_err());
}

#[test]
fn a_file_that_was_left_empty_opens_nothing_up() {
    for (flags, text) in [
        ("file", "requirepass a"),
        ("file", "user default on >a"),
        ("--aclfile file", "user default on >a"),
    ] {
        let host = Host::new();
        host.write("file", text);
        let config = host.start(flags).unwrap();
        host.write("file", "");
        assert!(matches!(config.reloaded(), Err(Error::Emptied(_))));
        host.write("file", "# nothing");
        assert!(config.reloaded().unwrap().config.users.default_user().is_open());
    }
}
