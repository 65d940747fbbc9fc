//! What a server says of itself: its `INFO` and its clock.

use super::client::{Client, ClientError, Response};
use crate::resp::number::parse_i64;

/// One field of the text of `INFO`.
pub fn info_field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

impl Client {
    pub async fn info(&mut self, section: &str) -> Result<String, ClientError> {
        Ok(String::from_utf8_lossy(&self.call(&["INFO", section]).await?.into_bulk()?).into())
    }

    /// Where the server's stream ends.
    pub async fn repl_offset(&mut self) -> Result<u64, ClientError> {
        self.call(&["INFO", "replication"]).await?.into_repl_offset()
    }

    pub async fn time_ms(&mut self) -> Result<u64, ClientError> {
        self.queue(&["TIME"]);
        self.receive_time_ms().await
    }

    /// The reply to a `TIME` that was queued.
    pub async fn receive_time_ms(&mut self) -> Result<u64, ClientError> {
        self.receive().await?.into_time_ms()
    }
}

impl Response {
    /// For a reply to `INFO replication`.
    pub fn into_repl_offset(self) -> Result<u64, ClientError> {
        let info = self.into_bulk()?;
        let offset =
            info_field(&String::from_utf8_lossy(&info), "master_repl_offset").map(str::parse);
        offset.and_then(Result::ok).ok_or(ClientError::Protocol("INFO has no master_repl_offset"))
    }

    /// For a reply to `TIME`.
    pub fn into_time_ms(self) -> Result<u64, ClientError> {
        let in_ms = |parts: &[Response]| {
            let [Response::Bulk(seconds), Response::Bulk(micros)] = parts else { return None };
            let (seconds, micros) = (parse_i64(seconds)?, parse_i64(micros)?);
            let is_sane = (0..1 << 36).contains(&seconds) && (0..1_000_000).contains(&micros);
            is_sane.then(|| (seconds * 1000 + micros / 1000) as u64)
        };
        let time_ms = match self {
            Response::Error(text) => return Err(ClientError::Refused(text)),
            Response::Array(parts) => in_ms(&parts),
            _ => None,
        };
        time_ms.ok_or(ClientError::Protocol("TIME has no such reply"))
    }
}
