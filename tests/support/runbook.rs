//! Runs the runbook in `docs/backup.md` as it is typed.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::repository::Repository;
use super::{Reply, Server};

#[derive(Clone)]
pub struct Runbook(Vec<(&'static str, String)>);

/// The last command of a section. It is killed when dropped.
pub struct Section(Child);

impl Runbook {
    /// `DATA` is the repository.
    pub fn new(server: &Server, repository: &Repository) -> Self {
        let place = repository.home().join(&repository.place).display().to_string();
        Self(vec![("SERVER", server.url()), ("REPO", place.clone()), ("DATA", place)])
    }

    pub fn with(&self, variable: &'static str, value: impl ToString) -> Self {
        Self([&self.0[..], &[(variable, value.to_string())]].concat())
    }

    pub fn start(&self, title: &str) -> Section {
        let (_, rest) = include_str!("../../docs/backup.md")
            .split_once(&format!("### {title}\n"))
            .expect("a section");
        let blocks = rest.split("\n##").next().expect("its text").split("```");
        let commands: String = blocks.filter_map(|it| it.strip_prefix("sh")).collect();
        let (earlier, last) = commands.trim_end().rsplit_once('\n').expect("a command");
        let binaries = Path::new(env!("CARGO_BIN_EXE_perdure")).parent().expect("a folder");
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").expect("a PATH"));
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("{earlier}\nexec {last}")]).env("PATH", path);
        Section(shell.envs(self.0.iter().cloned()).stdout(Stdio::null()).spawn().expect("a shell"))
    }

    #[must_use]
    pub fn succeeds(&self, title: &str) -> bool {
        self.start(title).0.wait().expect("it is our child").success()
    }
}

impl Drop for Section {
    fn drop(&mut self) {
        // These fail only if the process is gone already.
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// `renew` gives the server a history that is unrelated to its last, and leaves its data.
pub fn only_the_newest_flush_is_undone(mut server: Server, renew: fn(&mut Server, &Repository)) {
    let repository = Repository::new(None);
    let runbook = Runbook::new(&server, &repository);
    server.client().ok("SET balance stale");
    repository.back_up(&server, "");
    server.client().pipeline(&["FLUSHALL", "SET balance today"]);
    repository.back_up(&server, "");
    renew(&mut server, &repository);
    assert_eq!(repository.back_up(&server, "")["warnings"], serde_json::json!([]));
    assert!(!runbook.succeeds("Undo a FLUSHALL"), "this history has no flush");

    server.client().pipeline(&["SET other 1", "FLUSHALL"]);
    assert!(runbook.succeeds("Undo a FLUSHALL"));
    assert_eq!(server.client().ok("MGET balance other"), Reply::bulks(&["today", "1"]));
}

/// That of the last write to `key` that `history` shows.
pub fn last_position(repository: &Repository, place: &str, key: &str) -> String {
    let history = repository.run(&format!("history {place} --keys {key}")).exits(0).text();
    let last = history.lines().last().and_then(|line| line.split_whitespace().nth(1));
    last.expect("a write").into()
}
