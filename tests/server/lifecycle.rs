//! Starting, stopping and changing how the data is kept.

use std::fs;

use rustix::process::Signal;

use crate::support::{Client, Launch, Reply, Server};
use crate::{connected, quick};

/// `appendonly` and `appendfsync`.
type Mode = (&'static str, &'static str);

const MODES: [Mode; 4] = [("yes", "always"), ("yes", "everysec"), ("yes", "no"), ("no", "always")];

fn switches() -> impl Iterator<Item = (Mode, Mode)> {
    let pairs = MODES.into_iter().flat_map(|from| MODES.map(|to| (from, to)));
    pairs.filter(|(from, to)| from != to)
}

fn set_mode(server: &mut Server, (appendonly, appendfsync): Mode) {
    server.set("appendonly", appendonly);
    server.set("appendfsync", appendfsync);
}

fn started_in(mode: Mode) -> Server {
    let mut server = Launch::perdure().prepare();
    set_mode(&mut server, mode);
    server.start();
    server
}

/// Applying a write twice would show, as well as losing one.
fn add_to_trail(server: &Server, mark: &str) {
    server.client().ok(&format!("APPEND trail {mark}"));
}

fn trail(server: &Server) -> Reply {
    server.client().ok("GET trail")
}

#[test]
fn switching_modes_live_loses_nothing() {
    for (from, to) in switches() {
        let mut server = started_in(from);
        let mut client = server.client();
        add_to_trail(&server, "a");
        client.ok(&format!("CONFIG SET appendonly {} appendfsync {}", to.0, to.1));
        add_to_trail(&server, "b");
        client.wait_for_saves();
        add_to_trail(&server, "c");
        set_mode(&mut server, to);
        if to.0 == "yes" {
            server.kill_and_restart()
        } else {
            server.restart()
        }
        assert_eq!(trail(&server), Reply::bulk("abc"), "from {from:?} to {to:?}");
    }
}

#[test]
fn switching_modes_across_a_restart_loses_nothing() {
    for (from, to) in switches() {
        let mut server = started_in(from);
        for (mark, next) in [("a", to), ("b", from)] {
            add_to_trail(&server, mark);
            set_mode(&mut server, next);
            server.restart();
        }
        assert_eq!(trail(&server), Reply::bulk("ab"), "from {from:?} to {to:?} and back");
    }
}

#[test]
fn a_log_is_recovered_even_by_a_server_that_keeps_none() {
    let mut server = quick().start();
    add_to_trail(&server, "a");
    server.set("appendonly", "no");
    server.kill_and_restart();
    assert_eq!(trail(&server), Reply::bulk("a"));
}

#[test]
fn the_defaults_sync_every_write_and_keep_protected_mode() {
    let server = Launch::perdure().start();
    for (name, value) in
        [("appendonly", "yes"), ("appendfsync", "always"), ("protected-mode", "yes")]
    {
        assert_eq!(server.client().ok(&format!("CONFIG GET {name}")), Reply::bulks(&[name, value]));
    }
}

#[test]
fn sigterm_and_sigint_stop_cleanly_and_save() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut server = started_in(("no", "always"));
        let mut idle = server.client();
        idle.ok("APPEND trail a");
        server.signal(signal);
        assert!(server.wait().success(), "{signal:?}");
        assert!(idle.is_closed());
        server.start();
        assert_eq!(trail(&server), Reply::bulk("a"), "{signal:?}");
    }
}

#[test]
fn shutdown_saves_as_it_is_told() {
    for (command, save_points, expected) in [
        ("SHUTDOWN", "3600 1", Reply::bulk("a")),
        ("SHUTDOWN NOSAVE", "3600 1", Reply::NullBulk),
        ("SHUTDOWN SAVE", "", Reply::bulk("a")),
    ] {
        let mut server = quick().set("appendonly", "no").set("save", save_points).start();
        add_to_trail(&server, "a");
        let mut client = server.client();
        client.send(command);
        assert!(client.is_closed(), "{command} has no reply");
        assert!(server.wait().success(), "{command}");
        server.start();
        assert_eq!(trail(&server), expected, "{command}");
    }
}

#[test]
fn a_folder_serves_one_process_at_a_time() {
    let (mut first, mut client) = connected();
    client.ok("APPEND trail a");
    let dir = first.dir().display().to_string();
    let mut second = quick().set("dir", &dir).prepare();
    let output = second.start_refused();
    assert!(output.contains(&dir), "the refusal names the folder: {output}");

    client.ok("APPEND trail b");
    first.kill();
    second.start();
    assert_eq!(trail(&second), Reply::bulk("ab"));
}

#[test]
fn a_port_in_use_stops_start_up() {
    let (first, _) = connected();
    let port = first.port().to_string();
    let output = quick().set("port", &port).prepare().start_refused();
    assert!(output.contains(&port), "the refusal names the port: {output}");
}

#[test]
fn a_bad_setting_stops_start_up_and_is_named() {
    for (directive, value) in [
        ("appendfsync", "sometimes"),
        ("appendonly", "maybe"),
        ("port", "70000"),
        ("save", "60"),
        ("databases", "0"),
        ("auto-aof-rewrite-min-size", "12parsecs"),
        ("no-such-directive", "1"),
    ] {
        let mut server = quick().set(directive, value).prepare();
        let output = server.start_refused();
        assert!(output.contains(directive), "{directive} {value}: {output}");
        assert!(server.files().is_empty(), "{directive} {value} left files behind");
    }
}

fn with_config_file<T>(text: &str, work: impl FnOnce(Launch) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    work(Launch::perdure().config_file(file.path()))
}

#[test]
fn a_bad_line_in_the_file_is_reported_with_its_number() {
    let text = format!("{}appendfsync sometimes\n", "# A comment.\n".repeat(136));
    let output = with_config_file(&text, |launch| launch.prepare().start_refused());
    for expected in ["137", "appendfsync", "everysec"] {
        assert!(output.contains(expected), "no {expected} in: {output}");
    }
}

fn setting(client: &mut Client, name: &str) -> String {
    client.ok(&format!("CONFIG GET {name}")).field(name).text()
}

#[test]
fn arguments_override_the_file() {
    let text = "APPENDFSYNC everysec\nrequirepass \"two words\"\nauto-aof-rewrite-min-size 2mb\n";
    let server = with_config_file(text, |launch| launch.set("appendfsync", "no").start());
    let mut client = server.client();
    assert_eq!(client.call(&["AUTH", "two words"]), Reply::ok());
    assert_eq!(setting(&mut client, "appendfsync"), "no");
    assert_eq!(setting(&mut client, "auto-aof-rewrite-min-size"), "2097152");
}

#[test]
fn a_refused_config_set_changes_nothing() {
    let (_server, mut client) = connected();
    for bad in ["appendonly maybe", "no-such-directive 1", "databases 4"] {
        assert!(client.run(&format!("CONFIG SET appendfsync always {bad}")).is_error(), "{bad}");
        assert_eq!(setting(&mut client, "appendfsync"), "no", "{bad}");
    }
}

#[test]
fn a_file_that_cannot_be_read_stops_the_start_with_a_remedy() {
    let mut server = Launch::perdure().prepare();
    std::fs::create_dir(server.dir().join("perdure.control")).unwrap();
    let refusal = server.start_refused();
    assert!(refusal.contains("perdure.control") && refusal.contains("Check the disk"), "{refusal}");
}
