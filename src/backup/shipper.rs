//! Cuts the replication stream into log objects, and stores them in order, one at a time.
//!
//! What was received stays here across reconnections, so the source is asked only for what follows.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Context, blocking};
use crate::log::{HistoryId, Position};
use crate::repository::{Base, Chain, Gap, Log, LogContents, RepositoryError};
use crate::resp::number::parse_i64;
use crate::resp::{Limits, Parser};
use crate::store::TIME_MARK;
use crate::transfer::now_ms;

/// With the time to store an object, this keeps a repository about a second behind at most.
const MAX_WAIT: Duration = Duration::from_millis(500);
const OBJECT_BYTES: usize = 8 << 20;
/// Past this, a follower lets the source hold the log while the repository is slow or away.
const MAX_HELD_BYTES: usize = 32 << 20;
/// So that a nearly empty source does not give a base for every few writes.
const MIN_LOG_BYTES: u64 = 1 << 20;
/// A restore fetches each, and light writes make many small ones.
const MAX_OBJECTS_PER_BASE: usize = 50_000;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const NEWEST_INTERVAL: Duration = Duration::from_secs(10);

pub struct Shipper {
    context: Arc<Context>,
    history: HistoryId,
    /// The history of the last object that was cut.
    cut_history: HistoryId,
    held: LogContents,
    cut_at: Instant,
    /// Once the source has sent one, its time for the commands that follow.
    source_ms: Option<u64>,
    last_ms: u64,
    upload: JoinSet<Result<Log, RepositoryError>>,
    /// The replication offset up to which the log is in the repository.
    pub stored_offset: watch::Sender<u64>,
    /// The newest base and the newest object that are stored.
    newest: [String; 2],
    newest_recorded_at: Option<Instant>,
    base_bytes: u64,
    log_bytes_since_base: u64,
    objects_since_base: usize,
}

impl Shipper {
    /// Goes on from the end of `chain`, where the stream has selected `db`.
    pub fn after(context: Arc<Context>, chain: &Chain, db: u32) -> Self {
        let (base, end) = (chain.base, chain.end());
        let last = chain.stretches.last().map_or(&base.name, |it| &it.log.name);
        Self {
            context,
            history: end.history,
            cut_history: end.history,
            held: LogContents::starting(last.clone(), end.repl_offset, db),
            cut_at: Instant::now(),
            source_ms: None,
            last_ms: chain.last_ms(),
            upload: JoinSet::new(),
            stored_offset: watch::Sender::new(end.repl_offset),
            newest: [base.name.clone(), last.clone()],
            newest_recorded_at: None,
            base_bytes: base.bytes(),
            log_bytes_since_base: chain.stretches.iter().map(|it| it.log.stored_bytes).sum(),
            objects_since_base: chain.stretches.len(),
        }
    }

    pub fn position(&self) -> Position {
        Position { history: self.history, repl_offset: self.held.end_offset() }
    }

    /// What is recorded if the source cannot go on from here.
    pub fn gap(&self) -> Gap {
        Gap { after: self.position(), from_ms: self.last_ms }
    }

    pub fn newest(&self) -> Vec<String> {
        let mut names = self.newest.to_vec();
        names.dedup();
        names
    }

    /// For a new connection, once nothing is held.
    pub fn continue_as(&mut self, history: HistoryId) {
        (self.history, self.source_ms) = (history, None);
        self.context.namer.change_mark();
    }

    pub fn has_outgrown_base(&self) -> bool {
        self.log_bytes_since_base > self.base_bytes.max(MIN_LOG_BYTES)
            || self.objects_since_base > MAX_OBJECTS_PER_BASE
    }

    pub fn note_base(&mut self, base: &Base) {
        (self.base_bytes, self.log_bytes_since_base) = (base.bytes(), 0);
        self.objects_since_base = 0;
        self.newest[0].clone_from(&base.name);
    }

    pub fn has_room(&self) -> bool {
        let limit = if self.context.options.follow { MAX_HELD_BYTES } else { OBJECT_BYTES };
        self.held.stream_bytes() < limit
    }

    /// Takes whole units. The marks of time among them are no part of the stream.
    pub fn add(&mut self, mut units: &[u8], received_ms: u64) {
        self.context.progress.loaded_bytes.fetch_add(units.len() as u64, Relaxed);
        while let Some(first) = units.first() {
            let batch = (*first == b'*').then(|| Parser::default().parse(units, Limits::NONE, 64));
            let Some(batch) = batch.and_then(Result::ok).filter(|batch| !batch.is_empty()) else {
                // A source may send newlines between commands, and they count in its offsets.
                self.held.push(self.source_ms.unwrap_or(received_ms), &units[..1]);
                units = &units[1..];
                continue;
            };
            for request in batch.iter() {
                if let [TIME_MARK, time] = *request.args {
                    self.source_ms = parse_i64(time).and_then(|ms| ms.try_into().ok());
                    continue;
                }
                self.held.push(self.source_ms.unwrap_or(received_ms), request.bytes);
                if let [name, db] = *request.args
                    && name.eq_ignore_ascii_case(b"select")
                {
                    self.held.end_db =
                        parse_i64(db).and_then(|db| db.try_into().ok()).unwrap_or(u32::MAX);
                }
            }
            units = &units[batch.byte_len()..];
        }
    }

    /// Starts to store what is held, if it is time and nothing else is on its way.
    pub fn ship_if_due(&mut self) {
        let bytes = self.held.stream_bytes();
        let is_due = bytes >= OBJECT_BYTES || (bytes > 0 && self.cut_at.elapsed() >= MAX_WAIT);
        if is_due && self.upload.is_empty() {
            self.cut(0);
        }
    }

    pub fn is_storing(&self) -> bool {
        !self.upload.is_empty()
    }

    /// Waits for the object that is on its way, if any. It can be cancelled.
    pub async fn stored(&mut self) -> Result<(), RepositoryError> {
        let Some(upload) = self.upload.join_next().await else { return Ok(()) };
        let log = upload.expect("it does not panic")?;
        let mut taken = self.context.taken.lock();
        (taken.log_objects, taken.log_bytes) =
            (taken.log_objects + 1, taken.log_bytes + log.stored_bytes);
        taken.until_ms = Some(self.last_ms);
        self.log_bytes_since_base += log.stored_bytes;
        self.objects_since_base += 1;
        self.stored_offset.send_replace(log.offsets.end);
        self.newest[1] = log.name;
        Ok(())
    }

    /// Stores all that is held, and that the source had no more until `idle_until_ms`, if given.
    pub async fn flush(&mut self, idle_until_ms: Option<u64>) -> Result<(), RepositoryError> {
        self.stored().await?;
        if self.held.stream_bytes() > 0 || idle_until_ms.is_some() {
            self.newest_recorded_at = None;
            self.cut(idle_until_ms.unwrap_or(0));
        }
        self.stored().await
    }

    pub async fn finish(&mut self) -> Result<(), RepositoryError> {
        self.flush(None).await?;
        let (context, newest) = (self.context.clone(), self.newest());
        blocking(move || context.repository.record_newest(newest)).await
    }

    fn cut(&mut self, idle_until_ms: u64) {
        let stem = self.context.namer.next(now_ms());
        let log = Log::of(&stem, &self.held, self.cut_history, self.history, idle_until_ms);
        let next = LogContents::starting(log.name.clone(), log.offsets.end, self.held.end_db);
        (self.cut_history, self.cut_at, self.last_ms) = (self.history, Instant::now(), log.last_ms);
        let is_recorded = self.newest_recorded_at.is_none_or(|at| at.elapsed() >= NEWEST_INTERVAL);
        let newest = is_recorded.then(|| {
            self.newest_recorded_at = Some(self.cut_at);
            vec![self.newest[0].clone(), log.name.clone()]
        });
        let contents = std::mem::replace(&mut self.held, next);
        self.upload.spawn(upload(self.context.clone(), log, contents, newest));
    }
}

/// A run that follows tries until it works.
async fn upload(
    context: Arc<Context>,
    log: Log,
    contents: LogContents,
    newest: Option<Vec<String>>,
) -> Result<Log, RepositoryError> {
    let (work, mut has_warned) =
        (Arc::new((context.clone(), log.name.clone(), contents, newest)), false);
    loop {
        let work = work.clone();
        let attempt = blocking(move || {
            let (context, name, contents, newest) = &*work;
            let stored_bytes = context.repository.write_log(name, contents)?;
            newest.clone().map_or(Ok(()), |names| context.repository.record_newest(names))?;
            Ok(stored_bytes)
        });
        match attempt.await {
            Ok(stored_bytes) => return Ok(Log { stored_bytes, ..log }),
            Err(error) if !context.options.follow => return Err(error),
            Err(_) if has_warned => {}
            Err(error) => context.warn(format_args!("{error}. Trying again until it works.")),
        }
        has_warned = true;
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
