//! Questions that both a source and a target are asked.

use crate::transfer::client::{Client, ClientError, Response};
pub use crate::transfer::key_counts;
use crate::transfer::{Link, TransferError, info_field};

/// A walk by `SCAN`, `SSCAN` or `HSCAN`.
pub struct Scan {
    /// `None` after the last page.
    cursor: Option<Vec<u8>>,
}

impl Default for Scan {
    fn default() -> Self {
        Self { cursor: Some(b"0".into()) }
    }
}

impl Scan {
    /// The next page. `head` is the part of the command that comes before the cursor.
    pub fn next(
        &mut self,
        link: &mut Link,
        head: &[&[u8]],
    ) -> Result<Option<Vec<Vec<u8>>>, TransferError> {
        if self.has_ended() {
            return Ok(None);
        }
        self.queue(&mut link.client, head);
        link.run(async |client| self.receive(client).await.map(Some))
    }

    pub fn has_ended(&self) -> bool {
        self.cursor.is_none()
    }

    pub fn queue(&self, client: &mut Client, head: &[&[u8]]) {
        let cursor = self.cursor.as_deref().expect("the walk has not ended");
        let no_values = (head[0] == b"HSCAN").then_some(&b"NOVALUES"[..]);
        client.queue(&[head, &[cursor, b"COUNT", b"1000"], no_values.as_slice()].concat());
    }

    pub async fn receive(&mut self, client: &mut Client) -> Result<Vec<Vec<u8>>, ClientError> {
        client.receive_array().await?;
        self.cursor = Some(client.receive_bulk().await?.to_vec()).filter(|it| it != b"0");
        strings(client.receive().await?)
    }
}

pub fn strings(reply: Response) -> Result<Vec<Vec<u8>>, ClientError> {
    let string =
        |item| if let Response::Bulk(bytes) = item { Ok(bytes) } else { Err(misfit(item)) };
    elements(reply)?.into_iter().map(string).collect()
}

pub fn elements(reply: Response) -> Result<Vec<Response>, ClientError> {
    if let Response::Array(items) = reply { Ok(items) } else { Err(misfit(reply)) }
}

/// The error for a reply that is not of the type that its command gives.
pub fn misfit(reply: Response) -> ClientError {
    match reply {
        Response::Error(text) => ClientError::Refused(text),
        _ => ClientError::Protocol("a reply is of the wrong type"),
    }
}

/// Where the server's stream ends, from a reply to `INFO replication`.
pub fn offset_in(reply: Response) -> Result<u64, ClientError> {
    let Response::Bulk(info) = reply else { return Err(misfit(reply)) };
    let offset = info_field(&String::from_utf8_lossy(&info), "master_repl_offset").map(str::parse);
    offset.and_then(Result::ok).ok_or(ClientError::Protocol("INFO has no master_repl_offset"))
}

pub fn offset(link: &mut Link) -> Result<u64, TransferError> {
    link.run(async |client| offset_in(client.call(&["INFO", "replication"]).await?))
}
