//! Users: that their limits hold wherever a command comes from, and that they are kept.

use std::fs;

use tempfile::NamedTempFile;

use crate::support::{Client, Reply, Server};
use crate::{connected, quick};

fn signed_in(server: &Server, name: &str, rules: &str) -> Client {
    let mut client = server.client();
    client.ok(&format!("ACL SETUSER {name} on >pw {rules}"));
    client.ok(&format!("AUTH {name} pw"));
    client
}

fn file_with(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

#[test]
fn a_user_is_held_to_its_commands_keys_and_channels() {
    let (server, mut admin) = connected();
    let rules = "+@all -@dangerous +sort ~own:* %R~shared:* &news (+set %W~inbox)";
    let mut app = signed_in(&server, "app", rules);
    for line in
        ["SET own:1 a", "COPY shared:1 own:2", "SET inbox a", "PUBLISH news a", "SORT own:3"]
    {
        app.ok(line);
    }
    for line in ["FLUSHALL", "SET shared:1 a", "SET inbox a GET", "MGET own:1 x", "PSUBSCRIBE n*"] {
        assert!(app.run(line).error().starts_with("NOPERM"), "{line}");
    }
    for line in ["SORT own:3 BY x*", "SORT own:3 GET x*"] {
        assert!(app.run(line).error().contains("insufficient ACL"), "{line}");
    }
    app.run("FLUSHALL");
    let log = admin.ok("ACL LOG");
    assert_eq!(log.items().len(), 5);
    assert_eq!(log.items()[0].field("object").text(), "flushall");
    assert_eq!(log.items()[0].field("count").integer(), 2);
    assert!(log.items()[0].field("client-info").text().contains(" user=app "));
    assert_eq!(admin.info_number("acl_access_denied_key"), 3);
}

#[test]
fn scripts_transactions_and_waiting_commands_are_checked_when_they_run() {
    let (server, mut admin) = connected();
    let mut app = signed_in(&server, "app", "+@all ~a ~b");
    let refusal = app.call(&["EVAL", "return redis.call('SET', 'c', 1)", "0"]);
    assert!(refusal.error().contains("ACL failure in script"), "{refusal:?}");

    app.pipeline(&["MULTI", "SET a 1", "SET b 1"]);
    admin.ok("ACL SETUSER app resetkeys ~b ~list");
    let replies = app.ok("EXEC");
    assert!(replies.items()[0].error().starts_with("NOPERM") && replies.items()[1] == Reply::ok());

    app.send("BLPOP list 0");
    admin.wait_for_info("blocked_clients", "1");
    admin.ok("ACL SETUSER app resetkeys");
    admin.ok("RPUSH list item");
    assert!(app.read().error().starts_with("NOPERM"));
    assert_eq!(admin.ok("EXISTS a c").integer(), 0);
    assert_eq!(admin.ok("LLEN list").integer(), 1);
}

#[test]
fn a_connection_ends_with_its_user_or_its_channel() {
    let (server, mut admin) = connected();
    let [mut gone, mut deaf, mut kept] =
        ["gone", "deaf", "kept"].map(|name| signed_in(&server, name, "+@all &a* &b"));
    deaf.ok("SUBSCRIBE ab");
    kept.ok("SUBSCRIBE b");
    admin.ok("ACL DELUSER gone");
    admin.ok("ACL SETUSER deaf resetchannels &b");
    admin.ok("ACL SETUSER kept resetchannels &b");
    assert!(gone.is_closed() && deaf.is_closed());
    assert_eq!(admin.ok("PUBLISH b hello").integer(), 1);
    kept.read();
    kept.ok("RESET");
    assert_eq!(admin.ok("CLIENT KILL USER kept").integer(), 0);

    let mut own = signed_in(&server, "own", "+@all ~*");
    own.write(b"ACL DELUSER own\r\nSET after 1\r\n");
    assert_eq!(own.read().integer(), 1);
    assert!(own.is_closed() && admin.ok("GET after").is_null());
}

#[test]
fn requirepass_is_the_password_of_the_default_user() {
    let (server, mut admin) = connected();
    let is_locked = || server.client().run("GET a").is_error();
    admin.ok("CONFIG SET requirepass one");
    assert!(is_locked());
    admin.ok("ACL SETUSER default <one >two");
    assert!(server.client().run("AUTH one").is_error());
    server.client().ok("AUTH two");
    admin.ok("ACL SETUSER default nopass");
    assert!(!is_locked());
    admin.ok("ACL SETUSER default off");
    assert!(is_locked() && server.client().run("AUTH default any").is_error());
}

#[test]
fn the_acl_file_is_saved_whole_and_loaded_whole_or_not_at_all() {
    let file = file_with("# Ours\r\nuser a on >first ~x +get (+set ~y)\r\n");
    let mut server = quick().set("aclfile", file.path().to_str().unwrap()).start();
    let mut admin = server.client();
    admin.ok("ACL SETUSER b on >second %R~* &c -module +@read ~z +select|0");
    let users = admin.ok("ACL LIST");
    admin.ok("ACL SAVE");
    assert!(!fs::read_to_string(&file).unwrap().contains("second"));
    server.restart();
    let (mut admin, mut a) = (server.client(), server.client());
    assert_eq!(admin.ok("ACL LIST"), users);

    a.ok("AUTH a first");
    fs::write(&file, "user c on\nuser d on hunter2\n").unwrap();
    let refusal = admin.run("ACL LOAD");
    assert!(refusal.error().contains("line 2: rule 2") && !refusal.error().contains("hunter2"));
    assert_eq!(admin.ok("ACL LIST"), users);
    fs::write(&file, "user c on\n").unwrap();
    admin.ok("ACL LOAD");
    assert_eq!(admin.ok("ACL USERS"), Reply::bulks(&["c", "default"]));
    assert!(a.is_closed());
}

#[test]
fn config_rewrite_keeps_the_users() {
    let file = file_with("user a on >pw ~* +@all\nuser b on nopass (+get ~x)\n");
    let mut server = quick().config_file(file.path()).start();
    let mut admin = server.client();
    admin.ok("ACL DELUSER a");
    admin.ok("ACL SETUSER c on >pw ~\"quoted' +set");
    let users = admin.ok("ACL LIST");
    admin.ok("CONFIG REWRITE");
    server.restart();
    assert_eq!(server.client().ok("ACL LIST"), users);
}

#[test]
fn requirepass_closes_a_default_user_that_was_saved_without_a_password() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("users.acl");
    std::fs::write(&file, "user default on nopass ~* &* +@all\n").unwrap();
    let launch = crate::quick().set("aclfile", file.to_str().unwrap());
    let server = launch.set("requirepass", "secret").start();
    let mut client = server.client();
    assert!(format!("{:?}", client.run("SET key 1")).contains("NOAUTH"));
    client.ok("AUTH secret");
    client.ok("SET key 1");
}
