//! Running under a service manager: `daemonize`, `pidfile` and systemd's readiness protocol.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use sd_notify::NotifyState;

use crate::config::{Config, Supervised};

/// Marks the copy of the program that `daemonize` starts.
const IS_DAEMON: &str = "PERDURE_IS_DAEMON";
/// What that copy sends its parent once it listens.
const STARTED: &[u8] = b"\0";

/// Removes the file when it is dropped.
pub struct PidFile(PathBuf);

pub fn is_supervised(config: &Config) -> bool {
    config.service.supervised != Supervised::No && env::var_os("NOTIFY_SOCKET").is_some()
}

/// If the server is to run in the background, starts it there and returns how that went.
///
/// The program is run again, since forking is unsafe once a library may have started a thread.
/// The parent stays until the copy listens, so that a failure to start is seen.
pub fn daemonize(config: &Config) -> io::Result<Option<ExitCode>> {
    if env::var_os(IS_DAEMON).is_some() {
        rustix::process::setsid()?;
        return Ok(None);
    }
    if !config.service.daemonize || is_supervised(config) {
        return Ok(None);
    }
    if env::args_os().any(|arg| arg == "-") {
        return Err(io::Error::other("`daemonize yes` needs its settings in a file or as options"));
    }
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(IS_DAEMON, "1");
    let mut daemon =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut complaint = Vec::new();
    daemon.stderr.take().expect("it is piped").read_to_end(&mut complaint)?;
    if complaint.ends_with(STARTED) {
        return Ok(Some(ExitCode::SUCCESS));
    }
    io::stderr().write_all(&complaint)?;
    Ok(Some(ExitCode::FAILURE))
}

/// Called once the server listens. As in Redis, a pid file that cannot be written is no reason to stop.
pub(super) fn announce_start(config: &Config) -> io::Result<Option<PidFile>> {
    let path = config.service.pidfile.as_ref().map(|path| config.dir.join(path));
    let pid_file = path.and_then(|path| {
        let written = fs::write(&path, format!("{}\n", std::process::id()));
        let warn = |error| tracing::warn!("Cannot write the pid file {}: {error}", path.display());
        written.map_err(warn).ok().map(|()| PidFile(path))
    });
    if env::var_os(IS_DAEMON).is_some() {
        let _ = io::stderr().write_all(STARTED);
        let errors = match super::logging::open_file(config) {
            Some(log) => log?,
            None => fs::File::options().write(true).open("/dev/null")?,
        };
        rustix::stdio::dup2_stderr(errors)?;
    }
    Ok(pid_file)
}

pub(super) fn notify(config: &Config, state: NotifyState) {
    if is_supervised(config)
        && let Err(error) = sd_notify::notify(&[state])
    {
        tracing::warn!("Cannot notify systemd: {error}");
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
