//! The server's messages, on standard output as Redis has them.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use tracing::Level;
use tracing_subscriber::fmt::writer::MakeWriterExt;

use crate::config::LogLevel;

static LEVEL: AtomicU8 = AtomicU8::new(LogLevel::Notice as u8);

pub fn start(level: LogLevel) {
    set_level(level);
    let output = std::io::stdout.with_filter(|event| {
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
}

pub fn set_level(level: LogLevel) {
    LEVEL.store(level as u8, Relaxed);
}
