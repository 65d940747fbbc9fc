//! The signals that ask a tool to stop.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Once this exists, SIGINT and SIGTERM no longer end the process.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    /// Must be called inside a runtime.
    pub fn catch() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
