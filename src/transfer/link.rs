//! A connection to a server, for code that blocks.
//!
//! It has a runtime of its own, so it must not be used or dropped inside another one.

use std::fmt;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use super::client::{Client, ClientError, Response};
use super::{ServerUrl, TransferError};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Link {
    pub client: Client,
    runtime: Runtime,
    name: String,
}

impl Link {
    pub fn connect(url: &ServerUrl) -> Result<Self, TransferError> {
        let name = url.to_string();
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| failure(&name, &error.into()))?;
        let client = runtime.block_on(url.connect(TIMEOUT)).map_err(|it| failure(&name, &it))?;
        Ok(Self { client, runtime, name })
    }

    /// Waits for `work`, and puts the server's name to its error.
    pub fn run<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, ClientError>,
    ) -> Result<T, TransferError> {
        self.runtime.block_on(work(&mut self.client)).map_err(|error| self.failed(&error))
    }

    /// Runs one command, once all earlier ones are answered. An error reply is an error.
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Result<Response, TransferError> {
        self.run(async |client| client.call(args).await)
    }

    /// Like `call`, but an error reply is returned as one.
    pub fn ask(&mut self, args: &[impl AsRef<[u8]>]) -> Result<Response, TransferError> {
        self.client.queue(args);
        self.run(async |client| client.receive().await)
    }

    /// The text that `INFO` gives for a section.
    pub fn info(&mut self, section: &str) -> Result<String, TransferError> {
        self.run(async |client| client.info(section).await)
    }

    pub fn repl_offset(&mut self) -> Result<u64, TransferError> {
        self.run(async |client| client.repl_offset().await)
    }

    pub fn failed(&self, error: &ClientError) -> TransferError {
        failure(&self.name, error)
    }
}

pub fn failure(name: &str, error: &ClientError) -> TransferError {
    const PASSING: [&str; 7] = [
        "LOADING",
        "BUSY ",
        "MASTERDOWN",
        "NOMASTERLINK",
        "CLUSTERDOWN",
        "TRYAGAIN",
        "ERR max number",
    ];
    let message = format!("cannot use {name}: {error}{}", error.advice());
    match error {
        ClientError::Refused(reply) if !PASSING.iter().any(|code| reply.starts_with(code)) => {
            TransferError::Refused(message)
        }
        ClientError::Protocol(_) => TransferError::Refused(message),
        _ => TransferError::Lost(message),
    }
}

impl fmt::Display for Link {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)
    }
}
