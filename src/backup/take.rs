//! Takes a base: stores a full sync's snapshot as it comes, in bounded memory.
//!
//! A base counts only once `complete` has written its manifest. For one that is taken beside the log,
//! that must wait until the stored log reaches it: the next run goes on from the newest base, and
//! would leave a gap before it.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::event::Uncovered;
use super::{BackupError, Context, Event, blocking};
use crate::config::Encodings;
use crate::interop::{self, RdbReader};
use crate::log::{Lineage, Position, StreamPlace};
use crate::repository::{Base, BaseFormat, Gap};
use crate::snapshot::Snapshot;
use crate::transfer::client::{Client, ClientError};
use crate::transfer::psync::{self, Introduction, Start};
use crate::transfer::{counted, now_ms};

/// A source is never this silent: it pings every 10 seconds unless it is set otherwise.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// What is known of a base before the source is asked for it.
pub struct Plan {
    /// It is chosen first, so that all log after the base sorts after it.
    name: String,
    previous: Vec<String>,
    gap: Option<Gap>,
}

/// What reading an RDB through has shown.
#[derive(Default)]
struct RdbFacts {
    stream_db: u32,
    foreign_keys: u64,
}

/// Copies what is read.
struct Tee<'a, R> {
    input: R,
    out: &'a mut dyn Write,
    context: &'a Context,
}

pub async fn handshake(
    client: &mut Client,
    position: Option<Position>,
) -> Result<Start, ClientError> {
    psync::handshake(
        client,
        &Introduction { wants_times: true, ..Introduction::default() },
        position,
    )
    .await
}

impl Plan {
    pub fn new(context: &Context, previous: Vec<String>, gap: Option<Gap>) -> Self {
        Self { name: Base::name_for(&context.namer.next(now_ms())), previous, gap }
    }

    /// Over a connection of its own, so that the log can go on meanwhile and there is no gap.
    pub async fn take(self, context: Arc<Context>) -> Result<Base, BackupError> {
        let mut client = context.source.connect(TIMEOUT).await?;
        match handshake(&mut client, None).await? {
            Start::Full(position) => self.receive(context, &mut client, position).await,
            Start::Continue(_) => Err(ClientError::Protocol("PSYNC has no such reply").into()),
        }
    }

    /// Right after `Start::Full`.
    pub async fn receive(
        self,
        context: Arc<Context>,
        client: &mut Client,
        position: Position,
    ) -> Result<Base, BackupError> {
        let announced_ms = now_ms();
        let store = move |payload| self.store(&context, payload, position, announced_ms);
        psync::receive_snapshot(client, store).await?
    }

    fn store(
        self,
        context: &Context,
        input: impl Read,
        position: Position,
        announced_ms: u64,
    ) -> Result<Base, BackupError> {
        let (Self { name, previous, gap }, repository) = (self, &context.repository);
        let (parts, rdb) = repository.write_parts(&name, |out| {
            read_through(Tee { input, out, context })
                .map_err(|error| BackupError::Snapshot(error.to_string()))
        })?;
        let (format, time_ms, place) = match rdb {
            Some(RdbFacts { stream_db: db, foreign_keys }) => {
                if foreign_keys > 0 {
                    let keys = counted(foreign_keys, "key");
                    context.warn(format_args!(
                        "the base holds {keys} of a type that Perdure cannot restore"
                    ));
                }
                let (lineage, repl_offset) =
                    (Lineage::root(position.history), position.repl_offset);
                (BaseFormat::Rdb, announced_ms, StreamPlace { lineage, repl_offset, db })
            }
            None => {
                let summary = repository.summary_in(&name, &parts)?;
                (BaseFormat::Snapshot, summary.time_ms, summary.stream)
            }
        };
        let (source, gap) = (context.source.to_string(), gap.filter(|gap| gap.after != position));
        let base = Base { name, time_ms, place, format, source, previous, gap, parts };
        if base.position() != position {
            return Err(BackupError::Snapshot("it is not at the announced position".into()));
        }
        Ok(base)
    }
}

pub async fn complete(context: Arc<Context>, base: Base) -> Result<Base, BackupError> {
    blocking(move || {
        context.repository.complete_base(&base)?;
        context.repository.record_newest(vec![base.name.clone()])?;
        Uncovered::before(&base).into_iter().for_each(|gap| context.tell(Event::Gap(gap)));
        let (name, time_ms, bytes) = (base.name.clone(), base.time_ms, base.bytes());
        context.tell(Event::Base { name, time_ms, bytes });
        Ok(base)
    })
    .await
}

/// An RDB's structure and checksum are verified on the way. For a Perdure's snapshot it gives `None`.
fn read_through(mut input: impl Read) -> Result<Option<RdbFacts>, Box<dyn std::error::Error>> {
    let (mut magic, mut facts) = ([0; 8], None);
    input.read_exact(&mut magic)?;
    if !Snapshot::is_announced_by(&magic) {
        let mut reader = RdbReader::new(magic.chain(&mut input), &Encodings::default())?;
        let facts = facts.insert(RdbFacts::default());
        while let Some(event) = reader.next_raw()? {
            facts.foreign_keys += u64::from(matches!(event, interop::Event::Uncarried(_)));
        }
        facts.stream_db = reader.stream_db();
    }
    io::copy(&mut io::BufReader::with_capacity(256 << 10, input), &mut io::sink())?;
    Ok(facts)
}

impl<R: Read> Read for Tee<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        self.out.write_all(&buffer[..len])?;
        self.context.progress.loaded_bytes.fetch_add(len as u64, Relaxed);
        Ok(len)
    }
}
