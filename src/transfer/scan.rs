//! A walk by `SCAN`, `SSCAN`, `HSCAN` or `ZSCAN`.

use super::client::{Client, ClientError};
use super::{Link, TransferError};

pub struct Scan {
    /// `None` after the last page.
    cursor: Option<Vec<u8>>,
    /// What follows the cursor in each command.
    options: Vec<Vec<u8>>,
}

impl Default for Scan {
    fn default() -> Self {
        Self::new(1000, &[])
    }
}

impl Scan {
    /// Its pages have about `count` elements.
    pub fn new(count: usize, options: &[&[u8]]) -> Self {
        let count = count.to_string();
        let options = [&[b"COUNT", count.as_bytes()], options].concat();
        Self { cursor: Some(b"0".into()), options: options.into_iter().map(Vec::from).collect() }
    }

    /// The next page. `head` is the part of the command that comes before the cursor.
    pub fn next(
        &mut self,
        link: &mut Link,
        head: &[&[u8]],
    ) -> Result<Option<Vec<Vec<u8>>>, TransferError> {
        link.run(async |client| self.next_from(client, head).await)
    }

    pub async fn next_from(
        &mut self,
        client: &mut Client,
        head: &[&[u8]],
    ) -> Result<Option<Vec<Vec<u8>>>, ClientError> {
        self.queue(client, head);
        if self.has_ended() { Ok(None) } else { self.receive(client).await.map(Some) }
    }

    pub fn has_ended(&self) -> bool {
        self.cursor.is_none()
    }

    /// Asks for the next page, if there is one.
    pub fn queue(&self, client: &mut Client, head: &[&[u8]]) {
        let Some(cursor) = &self.cursor else { return };
        let tail = [cursor].into_iter().chain(&self.options).map(Vec::as_slice);
        client.queue(&head.iter().copied().chain(tail).collect::<Vec<_>>());
    }

    pub async fn receive(&mut self, client: &mut Client) -> Result<Vec<Vec<u8>>, ClientError> {
        self.receive_cursor(client).await?;
        client.receive().await?.into_strings()
    }

    /// Leaves the array of the page's elements to the caller.
    pub async fn receive_cursor(&mut self, client: &mut Client) -> Result<(), ClientError> {
        client.receive_array().await?;
        self.cursor = Some(client.receive_bulk().await?.to_vec()).filter(|it| it != b"0");
        Ok(())
    }
}
