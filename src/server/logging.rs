//! The server's messages, in `logfile` or on standard output.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use tracing::Level;
use tracing_subscriber::fmt::writer::{BoxMakeWriter, MakeWriterExt, OptionalWriter};

use crate::config::{Config, LogLevel};

static LEVEL: AtomicU8 = AtomicU8::new(LogLevel::Notice as u8);

pub fn start(config: &Config) -> io::Result<()> {
    set_level(config.loglevel);
    // The file may be in a data folder that this start is the first to use.
    if config.service.logfile.is_some() && !config.dir.exists() {
        super::lock_folder(&mut config.clone()).map_err(io::Error::other)?;
    }
    let output = match open_file(config).transpose()? {
        None => BoxMakeWriter::new(io::stdout),
        Some(_) => {
            // Opening the file for each message lets it be rotated without a signal.
            let config = config.clone();
            BoxMakeWriter::new(move || {
                OptionalWriter::from(open_file(&config).and_then(Result::ok))
            })
        }
    };
    let output = output.with_filter(|event| {
        let level = match *event.level() {
            Level::TRACE => LogLevel::Debug,
            Level::DEBUG => LogLevel::Verbose,
            Level::INFO => LogLevel::Notice,
            _ => LogLevel::Warning,
        };
        level as u8 >= LEVEL.load(Relaxed)
    });
    let subscriber = tracing_subscriber::fmt().with_max_level(Level::TRACE).with_target(false);
    // A closed output is no reason to stop serving.
    subscriber.log_internal_errors(false).with_writer(output).init();
    Ok(())
}

/// `None` without a `logfile`.
pub(super) fn open_file(config: &Config) -> Option<io::Result<File>> {
    let path = config.dir.join(config.service.logfile.as_ref()?);
    let file = File::options().append(true).create(true).mode(0o640).open(&path);
    Some(file.map_err(|error| {
        io::Error::other(format!("cannot open the logfile {}: {error}", path.display()))
    }))
}

pub fn set_level(level: LogLevel) {
    LEVEL.store(level as u8, Relaxed);
}
