//! Runs `perdure migrate` in the background, and loads its source.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::process::Signal;
use tempfile::NamedTempFile;

use super::tool::{LIBRARY, Ran, tool, write_sample};
use super::{Client, Content, Server, seeded, send_signal, wait_until};

/// Runs a migration to its end.
pub fn migrate(source: &Server, target: &Server, options: &str) -> Ran {
    tool(&target.home(), &format!("migrate {} {} {options}", source.url(), target.url()))
}

/// That the target has nothing more also shows that no bookkeeping is left.
#[track_caller]
pub fn assert_same_content(source: &Server, target: &Server) {
    let [expected, found] = [source, target].map(|server| Content::read(server.client()));
    assert!(expected.key_count() > 0, "there is nothing to compare");
    assert_eq!(expected.difference(&found, 0), None);
}

/// A running `perdure migrate`, which is killed when dropped.
pub struct Migration {
    process: Child,
    output: NamedTempFile,
}

impl Migration {
    pub fn start(source: &Server, target: &Server, options: &str) -> Self {
        Self::with_arguments(&format!("{} {} {options}", source.url(), target.url()))
    }

    pub fn with_arguments(line: &str) -> Self {
        let output = NamedTempFile::new().expect("a temporary file");
        let open = || File::options().append(true).open(output.path()).expect("it was just made");
        let mut command = Command::new(env!("CARGO_BIN_EXE_perdure"));
        command.arg("migrate").args(line.split_whitespace()).stdout(open()).stderr(open());
        Self { process: command.spawn().expect("the binary runs"), output }
    }

    /// All that it has printed.
    pub fn output(&self) -> String {
        fs::read_to_string(self.output.path()).expect("it is text")
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || {
            let has_ended = self.process.try_wait().expect("it is a child").is_some();
            let holds = condition();
            assert!(holds || !has_ended, "it ended before {what}:\n{}", self.output());
            holds
        });
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        let path = PathBuf::from(self.output.path());
        self.wait_until(text, || fs::read_to_string(&path).is_ok_and(|it| it.contains(text)));
    }

    /// Waits until a write to the source has reached the target, and with it all before it.
    #[track_caller]
    pub fn wait_for_a_write(&mut self, source: &Server, target: &Server) {
        let (count, mut reader) = (source.client().ok("INCR beacon").integer(), target.client());
        self.wait_until("a write arrives", || {
            reader.ok("GET beacon").as_bytes() == Some(count.to_string().as_bytes())
        });
    }

    pub fn signal(&self, signal: Signal) {
        send_signal(&self.process, signal);
    }

    /// Stops the process once it has printed `phase`. Tells whether it has yet to print `next`.
    #[track_caller]
    pub fn freeze_between(&mut self, phase: &str, next: &str) -> bool {
        self.wait_for(phase);
        // One that has ended has printed `next` too.
        if self.process.try_wait().expect("it is a child").is_none() {
            self.signal(Signal::STOP);
        }
        !self.output().contains(next)
    }

    /// Waits for its end, and returns all that it has printed.
    #[track_caller]
    pub fn exits(mut self, code: i32) -> String {
        wait_until("the migration ends", || self.process.try_wait().expect("a child").is_some());
        let (status, output) = (self.process.wait().expect("it has ended"), self.output());
        assert_eq!(status.code(), Some(code), "{output}");
        output
    }
}

impl Drop for Migration {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        if thread::panicking() {
            eprintln!("The migration printed:\n{}", self.output());
        }
    }
}

/// Calls a function over and over on a thread of its own, until it fails or this is dropped.
pub struct Load {
    is_stopped: Arc<AtomicBool>,
    rounds: Arc<AtomicU64>,
    thread: Option<JoinHandle<()>>,
}

impl Load {
    pub fn start(
        server: &Server,
        mut round: impl FnMut(&mut Client, u64) -> io::Result<()> + Send + 'static,
    ) -> Self {
        let (is_stopped, rounds) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU64::new(0)));
        let (mut client, stop, count) = (server.client(), is_stopped.clone(), rounds.clone());
        let thread = thread::spawn(move || {
            while !stop.load(Relaxed) && round(&mut client, count.load(Relaxed)).is_ok() {
                count.fetch_add(1, Relaxed);
            }
        });
        Self { is_stopped, rounds, thread: Some(thread) }
    }

    #[track_caller]
    pub fn wait_for_rounds(&self, more: u64) {
        let goal = self.rounds.load(Relaxed) + more;
        wait_until("the load has gone on", || self.rounds.load(Relaxed) >= goal);
    }

    /// Waits for the round that is running, and returns how many there were.
    pub fn stop(mut self) -> u64 {
        self.is_stopped.store(true, Relaxed);
        self.thread.take().expect("it is stopped once").join().expect("the load does not panic");
        self.rounds.load(Relaxed)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.is_stopped.store(true, Relaxed);
    }
}

/// Writes that show if one is lost or doubled. `RESTORE` keeps a busy list in need of a new copy.
pub fn counting(source: &Server) -> Load {
    Load::start(source, |client, round| {
        let (counter, push) =
            (format!("INCR counter:{}", round % 50), format!("RPUSH log {round}"));
        let writes = [
            "INCR total",
            &counter,
            &push,
            "LPUSH ring 1",
            "LMOVE ring other LEFT RIGHT",
            "LMOVE other ring LEFT RIGHT",
        ];
        client.try_pipeline(&writes)?;
        if round % 40 == 0 {
            let payload = client.try_call(&["DUMP", "ring"])?;
            client.try_call(&[&b"RESTORE"[..], b"ring", b"0", payload.bytes(), b"REPLACE"])?;
        }
        thread::sleep(Duration::from_micros(500));
        Ok(())
    })
}

/// Sleeps for up to so many milliseconds. `PERDURE_SEED` picks how long.
pub fn moments() -> impl FnMut(u64) {
    let mut random = seeded();
    move |max_ms| thread::sleep(Duration::from_micros(random.u64(..max_ms * 1000)))
}

/// Runs the manual's line for the user `name`, and then `changes` to it. Returns that user's URL.
pub fn documented_user(server: &Server, name: &str, changes: &str) -> String {
    let (manual, start) = (include_str!("../../docs/migration.md"), format!("ACL SETUSER {name} "));
    let line = manual.lines().find(|it| it.starts_with(&start)).expect("the manual has it");
    server.client().ok(line);
    server.client().ok(format!("{start}{changes}").trim_end());
    server.url().replace("://", &format!("://{name}:PASSWORD@"))
}

/// Goes through the runbook with every type, a library, and a write whose key is copied again.
pub fn move_as_documented_users(source: &Server, target: &Server) {
    let mut client = source.client();
    write_sample(&mut client);
    assert!(!client.call(&["FUNCTION", "LOAD", LIBRARY]).is_error());
    target.client().ok("SET replaced 1");
    let (from, to) = (documented_user(source, "source", ""), documented_user(target, "target", ""));
    let line = format!("{from} {to} --replace");
    tool(&target.home(), &format!("migrate {line} --cutover --dry-run")).exits(0);
    let mut following = Migration::with_arguments(&format!("{line} --follow"));
    following.wait_for("In step");
    client.pipeline(&["SET brief 1 EX 3000", "SWAPDB 9 8"]);
    following.wait_for_a_write(source, target);
    tool(&target.home(), &format!("migrate {line} --cutover")).exits(0);
    following.exits(0);
    assert_same_content(source, target);
}
