//! Reads all the keys of a server or a cluster, or some by name.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use super::node::Node;
use super::{Server, key_counts};
use crate::interop::{Needs, dump};
use crate::transfer::client::{Client, ClientError, Response};
use crate::transfer::{Filter, Item, Progress, Records, Scan, Sink, Spill, TransferError};

/// How many keys are asked for at once. A server spends about a millisecond on them.
const BATCH_KEYS: usize = 2_000;
const BATCH_NAME_BYTES: usize = 256 << 10;

pub struct KeyReader<'a> {
    server: &'a Server,
    /// One for each of the server's primaries.
    nodes: Vec<Node>,
}

impl<'a> KeyReader<'a> {
    pub(super) fn connect(server: &'a Server) -> Result<Self, TransferError> {
        let nodes = server.primaries.iter().map(|url| Node::connect(url, server));
        Ok(Self { server, nodes: nodes.collect::<Result<_, _>>()? })
    }

    /// Hands `sink` the libraries, and then the keys, that pass the filter's databases and globs.
    pub fn read_all(
        &mut self,
        filter: &Filter,
        progress: &Progress,
        sink: &mut dyn Sink,
    ) -> Result<(), TransferError> {
        if filter.passes(Item::Library(&[])) {
            self.read_libraries(sink)?;
        }
        for db in self.databases()?.into_iter().filter(|&db| filter.passes_database(db)) {
            // SCAN may give a name twice, so all are gathered before any is read.
            let (all, mut batch, mut count) = (self.list(db, filter)?, Records::default(), 0);
            let mut read = |batch: &mut Records| {
                let names: Vec<_> = batch.iter().map(|(name, _)| name).collect();
                progress.loaded_bytes.fetch_add(self.read_batch(db, &names, sink)?, Relaxed);
                batch.clear();
                Ok::<_, TransferError>(())
            };
            all.visit(|name, _, is_repeat| {
                if !is_repeat {
                    batch.push(name, &[]);
                    count += 1;
                }
                if count == BATCH_KEYS || batch.byte_len() >= BATCH_NAME_BYTES {
                    read(&mut batch)?;
                    count = 0;
                }
                Ok(())
            })?;
            read(&mut batch)?;
        }
        self.server.confirm_slots()
    }

    /// Hands `sink` those of the named keys that exist, in any order.
    pub fn read_keys(
        &mut self,
        db: usize,
        names: &[impl AsRef<[u8]>],
        sink: &mut dyn Sink,
    ) -> Result<(), TransferError> {
        names.chunks(BATCH_KEYS).try_for_each(|names| {
            let names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
            self.read_batch(db, &names, sink).map(drop)
        })
    }

    /// Each node of a cluster has libraries of its own. Those that are the same come once.
    pub fn read_libraries(&mut self, sink: &mut dyn Sink) -> Result<(), TransferError> {
        if self.server.dialects.general.check(Needs::FUNCTIONS).is_err() {
            return Ok(());
        }
        let mut libraries = BTreeSet::new();
        for node in &mut self.nodes {
            libraries.extend(node.wake()?.run(libraries_of)?);
        }
        libraries.iter().try_for_each(|code| sink.put(Item::Library(code)))
    }

    /// What its user should know.
    pub fn notes(&self) -> Vec<String> {
        let blind = self.nodes.iter().filter(|node| !node.tells_sizes);
        let note = |node: &Node| {
            format!("{} refuses MEMORY USAGE, so large values were read in one piece.", node.link)
        };
        self.server.staleness().into_iter().chain(blind.map(note)).collect()
    }

    /// Those that hold keys.
    fn databases(&mut self) -> Result<BTreeSet<usize>, TransferError> {
        // A server that fails to list its databases must not pass for an empty one.
        let mut databases = BTreeSet::from([0]);
        for node in &mut self.nodes {
            databases.extend(key_counts(node.wake()?)?.into_iter().map(|(db, _)| db));
        }
        Ok(databases)
    }

    fn list(&mut self, db: usize, filter: &Filter) -> Result<Spill, TransferError> {
        let (mut all, mut page) = (Spill::default(), Records::default());
        let glob = if let [only] = &filter.globs[..] { only.as_slice() } else { b"*" };
        for node in &mut self.nodes {
            if !node.select(db)? {
                continue;
            }
            let mut scan = Scan::new(BATCH_KEYS, &[b"MATCH", glob]);
            scan.queue(&mut node.link.client, &[b"SCAN"]);
            while !scan.has_ended() {
                node.link.run(async |client| turn_page(&mut scan, client, &mut page).await)?;
                let mut names = page.iter().filter(|(name, _)| filter.passes_name(db, name));
                names.try_for_each(|(name, _)| all.push(name, &[]))?;
            }
        }
        Ok(all)
    }

    /// Returns about how many bytes the values took.
    fn read_batch(
        &mut self,
        db: usize,
        names: &[&[u8]],
        sink: &mut dyn Sink,
    ) -> Result<u64, TransferError> {
        let (mut by_node, mut bytes) = (vec![Vec::new(); self.nodes.len()], 0u64);
        names.iter().for_each(|&name| by_node[self.server.primary_of(name)].push(name));
        for (node, names) in self.nodes.iter_mut().zip(by_node) {
            if !names.is_empty() && node.select(db)? {
                bytes = bytes.saturating_add(node.read(&names, sink)?);
            }
        }
        Ok(bytes)
    }
}

/// Receives a page of names, and asks for the next.
async fn turn_page(
    scan: &mut Scan,
    client: &mut Client,
    page: &mut Records,
) -> Result<(), ClientError> {
    scan.receive_cursor(client).await?;
    // It leaves with the next receive, so the server works on it while this page is read.
    scan.queue(client, &[b"SCAN"]);
    page.clear();
    for _ in 0..client.receive_array().await? {
        page.push(client.receive_bulk().await?, &[]);
    }
    Ok(())
}

pub async fn libraries_of(client: &mut Client) -> Result<Vec<Vec<u8>>, ClientError> {
    const UNREADABLE: ClientError = ClientError::Protocol("FUNCTION DUMP has no such reply");
    match client.call(&["FUNCTION", "DUMP"]).await {
        Ok(Response::Bulk(payload)) => dump::read_functions(&payload).map_err(|_| UNREADABLE),
        Ok(_) => Err(UNREADABLE),
        // Nobody can have loaded a library there.
        Err(ClientError::Refused(text)) if text.starts_with("ERR unknown command") => {
            Ok(Vec::new())
        }
        Err(ClientError::Refused(text)) if text.starts_with("NOPERM") => Err(ClientError::Refused(
            format!("{text} (with --keys '*', function libraries are not read)"),
        )),
        Err(error) => Err(error),
    }
}
