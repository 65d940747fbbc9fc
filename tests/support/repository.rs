//! A backup repository in a folder or on S3, and the tool that fills it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::s3::S3;
use super::tool::{Ran, tool};
use super::{Server, Wire, send_signal, wait_until};

pub struct Repository<'a> {
    /// As the tools take it, when they run in `home`.
    pub place: String,
    s3: Option<(&'a S3, String, Wire)>,
    home: TempDir,
}

/// A `perdure backup` that is running. It is killed with SIGKILL when dropped.
pub struct Running {
    process: Child,
    output: NamedTempFile,
}

impl<'a> Repository<'a> {
    /// In a folder, or under a new prefix of `s3`.
    pub fn new(s3: Option<&'a S3>) -> Self {
        let home = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).expect("a temporary folder");
        let Some(s3) = s3 else { return Self { place: "repo".into(), s3: None, home } };
        let prefix = format!("p{}", fastrand::u64(..));
        let (wire, place) = s3.wire_to(&prefix);
        Self { place, s3: Some((s3, prefix, wire)), home }
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Runs a tool. `REPO` in `line` stands for the repository.
    pub fn run(&self, line: &str) -> Ran {
        tool(self.home(), &line.replace("REPO", &self.place))
    }

    #[track_caller]
    pub fn back_up(&self, source: &Server, options: &str) -> Value {
        self.run(&format!("backup {} REPO --json {options}", source.url())).exits(0).json()
    }

    pub fn spawn_backup(&self, source: &Server, options: &str) -> Running {
        let output = NamedTempFile::new_in(self.home()).expect("an output file");
        let mut command = Command::new(env!("CARGO_BIN_EXE_perdure"));
        command.args(["backup", "--json", &source.url(), &self.place]);
        command.args(options.split_whitespace()).current_dir(self.home());
        command.stdout(File::create(output.path()).expect("an output file"));
        Running { process: command.spawn().expect("the binary runs"), output }
    }

    /// Returns once the log is being shipped.
    pub fn follow(&self, source: &Server) -> Running {
        let running = self.spawn_backup(source, "--follow");
        running.wait_for("following", 1);
        running
    }

    /// Waits until the repository has all that `source` has done so far.
    #[track_caller]
    pub fn catch_up_with(&self, source: &Server) {
        let mut client = source.client();
        client.ok("INCR caught-up");
        let (history, offset) =
            (client.info("master_replid"), client.info_number("master_repl_offset"));
        wait_until("the repository has caught up", || {
            std::thread::sleep(std::time::Duration::from_millis(20));
            self.names(".log").iter().any(|name| {
                let fields: Vec<_> = name.split('-').collect();
                fields[2] == history && fields[4].parse::<u64>().expect("an offset") >= offset
            })
        });
    }

    /// The objects whose names end so, oldest first.
    pub fn names(&self, suffix: &str) -> Vec<String> {
        let mut names: Vec<String> = match &self.s3 {
            Some((s3, prefix, _)) => {
                let listing =
                    s3.request("GET", &format!("{prefix}/?limit=10000"), &[]).expect("a listing");
                let listing: Value = serde_json::from_slice(&listing).expect("JSON");
                let paths = listing["Entries"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|it| it["FullPath"].as_str());
                paths.filter_map(|path| Some(path.rsplit_once('/')?.1.into())).collect()
            }
            None => {
                let entries = fs::read_dir(self.file("")).expect("a folder").flatten();
                entries.map(|it| it.file_name().to_string_lossy().into()).collect()
            }
        };
        names.retain(|name| name.ends_with(suffix));
        names.sort();
        names
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        match &self.s3 {
            Some((s3, prefix, _)) => s3.request("GET", &format!("{prefix}/{name}"), &[]),
            None => fs::read(self.file(name)),
        }
        .expect("an object")
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        match &self.s3 {
            Some((s3, prefix, _)) => {
                s3.request("PUT", &format!("{prefix}/{name}"), bytes).map(drop)
            }
            None => fs::write(self.file(name), bytes),
        }
        .expect("a written object");
    }

    pub fn remove(&self, name: &str) {
        match &self.s3 {
            Some((s3, prefix, _)) => {
                s3.request("DELETE", &format!("{prefix}/{name}"), &[]).map(drop)
            }
            None => fs::remove_file(self.file(name)),
        }
        .expect("a removed object");
    }

    /// Ends or begins an outage.
    pub fn set_available(&self, is_available: bool) {
        let (here, away) = (self.home().join("repo"), self.home().join("away"));
        match &self.s3 {
            Some((.., wire)) => wire.set_up(is_available),
            None if is_available => fs::rename(away, here).expect("a moved folder"),
            None => fs::rename(here, away).expect("a moved folder"),
        }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.home().join("repo").join(name)
    }
}

impl Running {
    pub fn output(&self) -> String {
        fs::read_to_string(self.output.path()).expect("its output")
    }

    pub fn count(&self, event: &str) -> usize {
        self.output().matches(&format!(r#""event":"{event}""#)).count()
    }

    #[track_caller]
    pub fn wait_for(&self, event: &str, count: usize) {
        wait_until(&format!("the backup tells of {event}"), || self.count(event) >= count);
    }

    /// Stops it with SIGTERM, which it must take well, and returns its report.
    #[track_caller]
    pub fn stop(mut self) -> Value {
        send_signal(&self.process, Signal::TERM);
        assert!(self.process.wait().expect("it is our child").success());
        serde_json::from_str(self.output().lines().last().expect("a report")).expect("JSON")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // These fail only if the process is gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("The backup's output:\n{}", self.output());
        }
    }
}
