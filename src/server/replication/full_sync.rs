//! Sends a replica a new snapshot: the file itself to a Perdure, and an RDB made from it to others.

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use tokio::io::AsyncWrite;
use tokio::sync::mpsc;

use super::replica_link::{Attached, Dropped};
use crate::config::Family;
use crate::engine::SaveKind;
use crate::interop::{Dialect, Needs};
use crate::log::{HistoryId, StreamPlace};
use crate::snapshot::Snapshot;
use crate::store::{Feed, RdbOptions, Store};
use crate::transfer::psync::HEARTBEAT;

const CHUNK_BYTES: usize = 512 << 10;

type Failure = Box<dyn Error>;

/// Hands bytes from a blocking thread to the connection, as fast as that takes them.
struct Pipe(mpsc::Sender<Vec<u8>>);

/// Returns the feed that follows the snapshot.
pub async fn send(
    replica: &Attached<'_>,
    is_psync: bool,
    writer: &mut (impl AsyncWrite + Unpin),
) -> Result<Feed, Dropped> {
    let server = replica.server.clone();
    let failed = |reason: String| Dropped::Snapshot(format!("no snapshot could be sent: {reason}"));
    let saved =
        with_heartbeat(replica, writer, server.store.request_save(SaveKind::Snapshot)).await?;
    saved.map_err(|_| failed("the server is stopping".into()))?.map_err(failed)?;

    let (options, is_native) = (rdb_options(replica), replica.greeting.is_perdure);
    let has_end_mark = replica.greeting.takes_end_mark && !is_native;
    let (sender, mut chunks) = mpsc::channel(4);
    let producer = tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, Pipe(sender));
        let rdb = (!is_native).then_some((options, has_end_mark));
        produce(&server.store, is_psync, rdb, &mut out).map_err(|error| error.to_string())
    });
    let mut has_begun = false;
    loop {
        let chunk = if has_begun {
            chunks.recv().await
        } else {
            with_heartbeat(replica, writer, chunks.recv()).await?
        };
        let Some(chunk) = chunk else { break };
        replica.write(writer, &chunk).await?;
        has_begun = true;
    }
    let place = producer.await.map_err(|error| error.to_string()).flatten().map_err(failed)?;
    let StreamPlace { lineage, repl_offset, .. } = place;
    if has_end_mark && !replica.greeting.wants_snapshot_only {
        replica.wait_for_first_ack().await?;
    }
    replica
        .server
        .wait_until_acknowledged(
            replica.server.store.with_engine(|engine| engine.journal.logged_end()),
        )
        .await;
    Ok(Feed::new(Arc::new(lineage), repl_offset))
}

/// A replica that waits for its snapshot takes a newline each second as a sign of life.
async fn with_heartbeat<T>(
    replica: &Attached<'_>,
    writer: &mut (impl AsyncWrite + Unpin),
    work: impl Future<Output = T>,
) -> Result<T, Dropped> {
    tokio::pin!(work);
    loop {
        match tokio::time::timeout(HEARTBEAT, &mut work).await {
            Ok(outcome) => return Ok(outcome),
            Err(_) => replica.write(writer, b"\n").await?,
        }
    }
}

fn rdb_options(replica: &Attached) -> RdbOptions {
    let (newest, family) = (replica.dialect, replica.server.config.read().dialect);
    let dialect = move |needs: Needs| match newest {
        None => needs.widest(family),
        Some(newest) => {
            let is_valkey = matches!(newest, Dialect::Valkey8 | Dialect::Valkey9);
            let widest = needs.widest(if is_valkey { Family::Valkey } else { Family::Redis });
            if newest.loads(widest) { widest } else { newest }
        }
    };
    let (keys, functions) = (replica.greeting.wants_keys, replica.greeting.wants_functions);
    RdbOptions { dialect: Box::new(dialect), keys, functions, for_replica: true }
}

/// Writes the status line and the snapshot. Nothing leaves `out` until its head is ready.
fn produce(
    store: &Store,
    is_psync: bool,
    rdb: Option<(RdbOptions, bool)>,
    out: &mut impl Write,
) -> Result<StreamPlace, Failure> {
    let snapshot: Snapshot = store.newest_snapshot()?;
    let place = snapshot.summary.stream.clone();
    if is_psync {
        write!(out, "+FULLRESYNC {} {}\r\n", place.lineage.id, place.repl_offset)?;
    }
    match rdb {
        Some((options, true)) => {
            let mark = HistoryId::random();
            write!(out, "$EOF:{mark}\r\n")?;
            store.write_rdb(&snapshot, &options, &mut *out)?;
            write!(out, "{mark}")?;
        }
        Some((options, false)) => {
            let draft = store.draft_rdb(&snapshot, &options)?;
            send_sized(&draft.map()?, out)?;
        }
        None => send_sized(&snapshot.file, out)?,
    }
    out.flush()?;
    Ok(place)
}

fn send_sized(file: &crate::disk::Mapped, out: &mut impl Write) -> Result<(), Failure> {
    write!(out, "${}\r\n", file.len())?;
    (0..file.len())
        .step_by(CHUNK_BYTES)
        .try_for_each(|at| Ok(out.write_all(file.read(at, CHUNK_BYTES)?)?))
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.0
            .blocking_send(piece.to_vec())
            .map(|()| piece.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
