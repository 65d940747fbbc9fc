//! What a newcomer sees: the first start, completions, and the answers to likely mistakes.

use crate::quick;
use crate::support::repository::Repository;
use crate::support::tool::tool;
use crate::support::{Launch, spare_port};

#[test]
fn the_first_start_says_where_it_listens_where_the_data_is_and_what_is_promised() {
    let mut server = Launch::perdure().set("logfile", "perdure.log").prepare();
    let folder = server.home().join("not/there/yet");
    server.set("dir", folder.to_str().unwrap());
    server.start();
    let said = std::fs::read_to_string(folder.join("perdure.log")).unwrap();
    let address = format!("listening on 127.0.0.1:{}", server.port());
    for fact in [&address, "not/there/yet", "synced to disk before it is acknowledged"] {
        assert!(said.contains(fact), "{said}");
    }
}

#[test]
fn a_likely_mistake_is_answered_with_the_next_step_and_without_the_password() {
    let (server, repository) = (quick().start(), Repository::new(None));
    let guarded = quick().set("requirepass", "hush").start();
    repository.back_up(&server, "");
    std::fs::write(repository.home().join("notes.txt"), "notes").unwrap();
    let (port, url) = (guarded.port(), format!("redis://:hush@127.0.0.1:{}", guarded.port()));
    let free_port = spare_port();
    for (line, code, advice) in [
        ("--port 0".into(), 2, "start with `perdure serve`"),
        ("serve --port 0 --help".into(), 0, "--appendfsync everysec|always|no"),
        ("serve --port 0 --dir REPO".into(), 1, "perdure restore repo NEW_FOLDER"),
        ("serve --port 0 --dir notes.txt".into(), 1, "Give --dir a folder"),
        (format!("inspect 127.0.0.1:{port}"), 2, "as redis://HOST:PORT"),
        (format!("inspect redis://127.0.0.1:{port}"), 2, "REDISCLI_AUTH"),
        (format!("check REPO {url}"), 2, "unexpected argument"),
        (format!("history {url} --json"), 2, "perdure backup"),
        (format!("convert REPO {url}"), 2, "`perdure restore`"),
        ("inspect REPO --html notes.txt".into(), 2, "ends in .html"),
        (format!("backup redis://127.0.0.1:{port} REPO"), 2, "redis://[USER]:PASSWORD@HOST"),
        (format!("backup redis://127.0.0.1:{free_port} REPO"), 2, "that the server runs"),
        (format!("backup {url} new --key-file key"), 2, "--create-key"),
        (format!("restore REPO localhost:{port}"), 2, "Write redis:// before it"),
        ("restore REPO new --at 1800000000".into(), 2, "counts milliseconds"),
        ("restore notes.txt new".into(), 2, "`perdure convert`"),
    ] {
        let ran = repository.run(&line).exits(code);
        let said = ran.text() + &ran.stderr;
        assert!(said.contains(advice) && !said.contains("hush"), "{line}: {said}");
    }
}

#[test]
fn an_acl_file_guards_the_server_whatever_its_line_endings() {
    for ending in ["\n", "\r\n", "\r"] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = ["\u{feff}# Users", "", "user default on nopass ~* +@all -set", "user ann off"];
        std::fs::write(&file, lines.join(ending)).unwrap();
        let server = quick().set("aclfile", file.path().to_str().unwrap()).start();
        assert!(server.client().call(&["SET", "a", "b"]).is_error(), "{ending:?}");
        assert_eq!(server.client().ok("ACL USERS").items().len(), 2);
    }
}

#[test]
fn bash_completes_subcommands_settings_and_their_values() {
    let script = tool(".".as_ref(), "completions bash").exits(0).text();
    for (words, expected) in [
        ("rest", "restore"),
        ("serve --appendfs", "--appendfsync"),
        ("serve --appendfsync al", "always"),
    ] {
        let complete = format!(
            "COMP_WORDS=(perdure {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _perdure perdure ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[*]}}"
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, script.clone() + &complete).unwrap();
        let output = std::process::Command::new("bash").arg(file.path()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected);
    }
}
