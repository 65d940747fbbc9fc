//! Real server processes. Each has a loopback port of its own, keeps its data in a temporary
//! folder, and is killed when dropped.

use std::ffi::OsString;
use std::fs::{self, File};

use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

use super::ports::Port;
use super::{Client, Reply, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Perdure,
    Redis,
    Valkey,
    Redis72,
    Redis62,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Perdure => "perdure",
            Self::Redis | Self::Redis72 | Self::Redis62 => "redis",
            Self::Valkey => "valkey",
        }
    }

    /// The command that serves, without settings.
    pub fn command(self) -> Command {
        match self {
            Self::Perdure => {
                let mut command = Command::new(env!("CARGO_BIN_EXE_perdure"));
                command.arg("serve");
                command
            }
            _ => Command::new(self.binary("server")),
        }
    }

    /// One of a peer's programs, such as `cli`.
    pub fn binary(self, role: &str) -> PathBuf {
        let version = match self {
            Self::Redis => "8.8.0",
            Self::Valkey => "9.1.0",
            Self::Redis72 => "7.2.11",
            Self::Redis62 => "6.2.6",
            Self::Perdure => panic!("Perdure is no peer"),
        };
        let name = self.name();
        let binary = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(format!("target/peers/{name}-{version}/bin/{name}-{role}"));
        assert!(binary.exists(), "{} is missing: run `tests/interop --install`", binary.display());
        binary
    }
}

/// After `STOP` it waits for the stop, since a process's threads run on until one has taken it.
pub fn send_signal(process: &Child, signal: Signal) {
    let pid = Pid::from_child(process);
    kill_process(pid, signal).expect("the process takes a signal");
    if signal == Signal::STOP {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(pid), options).expect("the process is our child");
    }
}

/// How to start a server.
#[derive(Clone)]
pub struct Launch {
    program: Program,
    binary: Option<PathBuf>,
    config_file: Option<PathBuf>,
    settings: Vec<(String, String)>,
    environment: Vec<(String, OsString)>,
    open_files: Option<u32>,
}

impl Launch {
    pub fn new(program: Program) -> Self {
        Self {
            program,
            binary: None,
            config_file: None,
            settings: Vec::new(),
            environment: Vec::new(),
            open_files: None,
        }
    }

    pub fn perdure() -> Self {
        Self::new(Program::Perdure)
    }

    /// Gives a directive, in place of any earlier value for it.
    pub fn set(mut self, directive: &str, value: &str) -> Self {
        self.settings.retain(|(name, _)| name != directive);
        self.settings.push((directive.into(), value.into()));
        self
    }

    /// Runs this file in place of the program's own, with the same arguments.
    pub fn binary(mut self, path: &Path) -> Self {
        self.binary = Some(path.into());
        self
    }

    pub fn config_file(mut self, path: &Path) -> Self {
        self.config_file = Some(path.into());
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Limits the descriptors that the server may have.
    pub fn open_files(mut self, count: u32) -> Self {
        self.open_files = Some(count);
        self
    }

    /// Starts the server on an empty folder and waits until it serves.
    pub fn start(self) -> Server {
        let mut server = self.prepare();
        server.start();
        server
    }

    /// Makes the server's folder without starting it.
    pub fn prepare(self) -> Server {
        // Not the system's temporary folder, which may be in memory, where a sync costs nothing.
        let home = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).expect("a temporary folder");
        fs::create_dir(home.path().join("data")).expect("a data folder");
        Server { launch: self, home, port: Port::reserve(), process: None }
    }
}

pub struct Server {
    launch: Launch,
    /// Holds the data folder and, beside it, the server's output.
    home: TempDir,
    port: Port,
    process: Option<Child>,
}

impl Server {
    pub fn program(&self) -> Program {
        self.launch.program
    }

    /// The same at every start.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("the server is running").id()
    }

    /// Holds the data folder as `data`, and is removed with it.
    pub fn home(&self) -> PathBuf {
        self.home.path().into()
    }

    pub fn dir(&self) -> PathBuf {
        self.home.path().join("data")
    }

    /// Every file in the data folder, at any depth, in order of name.
    pub fn files(&self) -> Vec<PathBuf> {
        let (mut files, mut folders) = (Vec::new(), vec![self.dir()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).expect("a readable folder") {
                let path = entry.expect("a readable folder").path();
                if path.is_dir() { folders.push(path) } else { files.push(path) }
            }
        }
        files.sort();
        files
    }

    /// The files of the log, oldest first.
    pub fn segments(&self) -> Vec<PathBuf> {
        let mut files = self.files();
        files.retain(|path| {
            path.file_name().unwrap_or_default().to_string_lossy().starts_with("log-0")
        });
        files
    }

    /// The snapshot files, oldest first.
    pub fn snapshots(&self) -> Vec<PathBuf> {
        let mut files = self.files();
        files.retain(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name == "dump.rdb" || name.starts_with("snapshot-")
        });
        files.sort_by_key(|path| path.metadata().and_then(|file| file.modified()).ok());
        files
    }

    /// What the latest process has printed.
    pub fn output(&self) -> String {
        let bytes = fs::read(self.home.path().join("output")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port()).expect("the server accepts a connection")
    }

    /// Gives a directive for later starts.
    pub fn set(&mut self, directive: &str, value: &str) {
        self.launch = self.launch.clone().set(directive, value);
    }

    /// Starts a process on the folder as it is, and waits until it has loaded the data.
    #[track_caller]
    pub fn start(&mut self) {
        self.spawn();
        assert!(self.serves(), "{} did not start:\n{}", self.program().name(), self.last_output());
    }

    /// Starts a process that must refuse to serve, and returns what it printed.
    #[track_caller]
    pub fn start_refused(&mut self) -> String {
        self.spawn();
        assert!(!self.serves(), "the server started");
        let status = self.wait();
        assert!(status.code().is_some_and(|code| code != 0), "the server ended with {status}");
        self.output()
    }

    /// Starts a process without waiting for it.
    pub fn spawn(&mut self) {
        assert!(self.process.is_none() || self.has_exited(), "the server is already running");
        let output = File::create(self.home.path().join("output")).expect("an output file");
        let usual = self.program().command();
        let binary = self.launch.binary.as_deref().map_or(usual.get_program(), Path::as_os_str);
        let mut command = Command::new(binary);
        command.args(usual.get_args());
        if let Some(count) = self.launch.open_files {
            let plain = std::mem::replace(&mut command, Command::new("sh"));
            command.args(["-c", &format!(r#"ulimit -n {count} && exec "$@""#), "sh"]);
            command.arg(plain.get_program()).args(plain.get_args());
        }
        command.args(&self.launch.config_file);
        command.args(["--bind", "127.0.0.1", "--port", &self.port().to_string()]);
        command.arg("--dir").arg(self.dir());
        for (directive, value) in &self.launch.settings {
            command.arg(format!("--{directive}")).arg(value);
        }
        command.envs(self.launch.environment.iter().cloned()).stdin(Stdio::null());
        command.stderr(output.try_clone().expect("a second handle")).stdout(output);
        self.process = Some(command.spawn().expect("the server's binary runs"));
    }

    /// Waits until the process either answers or ends.
    fn serves(&mut self) -> bool {
        wait_until("the server answers", || match self.ask_for_size() {
            Ok(Reply::Error(text)) => !text.starts_with("LOADING"),
            Ok(reply) => matches!(reply, Reply::Integer(_)),
            Err(_) => self.has_exited(),
        });
        !self.has_exited()
    }

    fn ask_for_size(&self) -> std::io::Result<Reply> {
        let mut client = Client::connect(self.port())?;
        // A server that is loading tells only those who have given the password.
        if let Some((_, password)) = self.launch.settings.iter().find(|it| it.0 == "requirepass") {
            client.try_call(&["AUTH", password])?;
        }
        client.try_call(&["DBSIZE"])
    }

    pub fn has_exited(&mut self) -> bool {
        let process = self.process.as_mut().expect("the server was started");
        process.try_wait().expect("the server is our child").is_some()
    }

    pub fn signal(&self, signal: Signal) {
        send_signal(self.process.as_ref().expect("the server is running"), signal);
    }

    /// Waits for the process to end.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the server exits", || self.has_exited());
        self.process.take().and_then(|mut process| process.wait().ok()).expect("an exit status")
    }

    /// Stops the server with SIGTERM, which it must take well.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        let status = self.wait();
        assert!(status.success(), "the server ended with {status}");
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // These fail only if the process is gone already.
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    #[track_caller]
    pub fn kill_and_restart(&mut self) {
        self.kill();
        self.start();
    }

    /// The end of [`Self::output`], for a failure's report.
    pub fn last_output(&self) -> String {
        let output = self.output();
        let lines: Vec<_> = output.lines().collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() && self.program() == Program::Perdure {
            eprintln!("The server's last output:\n{}", self.last_output());
        }
    }
}
