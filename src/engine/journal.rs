//! Turns what commands did into the bytes of the log, which are also the replication stream.
//!
//! A *unit* is a command, a transaction or a step of expiry. Several effects of one unit are
//! wrapped in MULTI and EXEC, and the store only ever takes whole units.
//!
//! On a replica the stream is its primary's, byte for byte, and its own units are local records.

use std::sync::Arc;

use super::Effects;
use crate::keyspace::Expired;
use crate::log::{FrameKind, HistoryId, Lineage, Position, Stamp, StreamPlace};
use crate::resp::encode;

/// A buffer that a huge unit has grown past this is given back.
const MAX_KEPT_BYTES: usize = 8 << 20;

pub struct Journal {
    /// What comes before `staged`, and differs from it in kind or history.
    closed: Vec<(Stamp, Arc<Lineage>, Vec<u8>)>,
    /// Whole units that the store has yet to take, and then the unit in progress.
    staged: Vec<u8>,
    /// Where `staged` starts. Its `db` is the stream's.
    start: Stamp,
    lineage: Arc<Lineage>,
    /// The database that this server's own units have selected.
    db: Option<usize>,
    unit_start: usize,
    unit_effects: usize,
    /// Only pings and messages have followed this replication offset.
    writes_end: u64,
    /// Whether the units reach the log. Offsets advance either way.
    pub logging: bool,
    logged_end: u64,
}

impl Journal {
    /// Goes on from data at `offset` and `place`, in the given role.
    pub fn start(offset: u64, place: StreamPlace, is_replica: bool) -> Self {
        let mut journal = Self::resume(offset, place);
        if is_replica {
            journal.become_replica()
        } else {
            journal.become_primary()
        }
        journal
    }

    /// Goes on as a replica in exactly the history of `place`.
    pub(super) fn resume(offset: u64, place: StreamPlace) -> Self {
        let StreamPlace { lineage, repl_offset, db } = place;
        Self {
            closed: Vec::new(),
            staged: Vec::new(),
            start: Stamp { kind: FrameKind::Local, db, time_ms: 0, offset, repl_offset },
            lineage: Arc::new(lineage),
            db: None,
            unit_start: 0,
            unit_effects: 0,
            writes_end: repl_offset,
            logging: false,
            logged_end: 0,
        }
    }

    #[inline]
    pub fn is_replica(&self) -> bool {
        self.start.kind == FrameKind::Local
    }

    /// Where the last whole unit ends.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.start.offset + self.unit_start as u64
    }

    #[inline]
    pub fn repl_offset(&self) -> u64 {
        self.start.after(self.unit_start as u64).1
    }

    pub fn lineage(&self) -> &Arc<Lineage> {
        &self.lineage
    }

    /// Where the next frame would start.
    pub fn next_stamp(&self) -> Stamp {
        Stamp { offset: self.offset(), repl_offset: self.repl_offset(), ..self.start }
    }

    pub fn position(&self) -> Position {
        Position { history: self.lineage.id, repl_offset: self.repl_offset() }
    }

    pub fn place(&self) -> StreamPlace {
        StreamPlace {
            lineage: (*self.lineage).clone(),
            repl_offset: self.repl_offset(),
            db: self.stream_db(),
        }
    }

    /// Where the last unit that reaches the log ends. No reply waits for more than this.
    #[inline]
    pub fn logged_end(&self) -> u64 {
        self.logged_end
    }

    /// Lends any whole units to `take`, which may keep their buffer.
    #[inline]
    pub fn drain(
        &mut self,
        time_ms: u64,
        mut take: impl FnMut(Stamp, &Arc<Lineage>, &mut Vec<u8>),
    ) {
        for (stamp, lineage, mut units) in self.closed.drain(..) {
            take(Stamp { time_ms, ..stamp }, &lineage, &mut units);
        }
        if !self.staged.is_empty() {
            take(Stamp { time_ms, ..self.start }, &self.lineage, &mut self.staged);
            self.staged.clear();
            if self.staged.capacity() > MAX_KEPT_BYTES {
                self.staged = Vec::new();
            }
            self.restart_staged();
        }
    }

    /// Starts a history of this server's own.
    pub fn become_primary(&mut self) {
        self.branch(HistoryId::random());
        (self.start.kind, self.db) = (FrameKind::Stream, None);
    }

    /// Gives up histories that hold no write, since a primary is likelier to know their parent.
    pub fn become_replica(&mut self) {
        self.close_staged();
        while let Some((parent, repl_offset)) =
            self.lineage.parent().filter(|parent| parent.1 >= self.writes_end)
        {
            (self.lineage, self.start.repl_offset) = (Arc::new(parent), repl_offset);
        }
        (self.start.kind, self.db) = (FrameKind::Local, None);
        self.mark();
    }

    /// Goes on in the history `id`, which starts here.
    pub fn branch(&mut self, id: HistoryId) {
        self.close_staged();
        self.lineage = Arc::new(self.lineage.branch(id, self.start.repl_offset));
        self.mark();
    }

    /// Logs nothing but the current history and place, so that the disk has them.
    pub fn mark(&mut self) {
        if self.logging {
            self.record_whole(FrameKind::Local, b"*1\r\n$4\r\nPING\r\n");
        }
    }

    /// Adds units of the primary's stream, after which it has `db` selected.
    pub(super) fn record_followed(&mut self, units: &[u8], db: usize) {
        self.record_whole(FrameKind::Stream, units);
        (self.start.db, self.writes_end) = (db as u32, self.start.repl_offset);
    }

    /// Adds what replicas should get though it changes no data, such as a ping or a PUBLISH.
    pub fn record_message(&mut self, args: &[impl AsRef<[u8]>]) {
        if !self.is_replica() {
            encode::command(&mut self.staged, args);
        }
    }

    #[inline]
    pub(super) fn record_request(&mut self, db: usize, request: &[u8]) {
        self.begin_effects(db, 1).extend_from_slice(request);
    }

    pub(super) fn record_effects(&mut self, db: usize, effects: &Effects) {
        self.begin_effects(db, effects.count).extend_from_slice(&effects.bytes);
    }

    #[inline(never)]
    pub(super) fn record_expiries(&mut self, expired: &mut Vec<Expired>) {
        expired.drain(..).for_each(|expired| self.record_expiry(&expired));
    }

    fn record_expiry(&mut self, expired: &Expired) {
        let out = self.begin_effects(expired.db, 1);
        encode::line(out, b'*', expired.fields.len() as i64 + 2);
        encode::bulk(out, if expired.fields.is_empty() { b"DEL" } else { b"HDEL" });
        encode::bulk(out, &expired.key);
        expired.fields.iter().for_each(|field| encode::bulk(out, field));
    }

    /// The size of the unit in progress.
    #[inline]
    pub(super) fn unit_bytes(&self) -> usize {
        self.staged.len() - self.unit_start
    }

    /// Ends a unit. Unless it is `atomic`, each of its effects stands alone.
    #[inline]
    pub(super) fn end_unit(&mut self, atomic: bool) {
        if self.unit_start == self.staged.len() {
            return;
        }
        if self.unit_effects > 1 && atomic {
            self.wrap_unit();
        }
        self.unit_start = self.staged.len();
        if std::mem::take(&mut self.unit_effects) > 0 {
            self.writes_end = self.repl_offset();
        }
        if self.logging {
            self.logged_end = self.offset();
        }
    }

    #[inline(never)]
    fn wrap_unit(&mut self) {
        const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
        let (start, end) = (self.unit_start, self.staged.len());
        self.staged.extend_from_slice(MULTI);
        self.staged.copy_within(start..end, start + MULTI.len());
        self.staged[start..][..MULTI.len()].copy_from_slice(MULTI);
        self.staged.extend_from_slice(b"*1\r\n$4\r\nEXEC\r\n");
    }

    #[inline]
    fn begin_effects(&mut self, db: usize, count: usize) -> &mut Vec<u8> {
        if self.db != Some(db) {
            self.select(db);
        }
        self.unit_effects += count;
        &mut self.staged
    }

    #[cold]
    fn select(&mut self, db: usize) {
        self.db = Some(db);
        encode::command(&mut self.staged, &["SELECT", itoa::Buffer::new().format(db)]);
    }

    #[inline]
    pub(super) fn stream_db(&self) -> u32 {
        self.db.filter(|_| !self.is_replica()).map_or(self.start.db, |db| db as u32)
    }

    fn record_whole(&mut self, kind: FrameKind, units: &[u8]) {
        self.close_staged();
        let stamp = Stamp { kind, ..self.start };
        self.closed.push((stamp, self.lineage.clone(), units.to_vec()));
        (self.start.offset, self.start.repl_offset) = stamp.after(units.len() as u64);
        if self.logging {
            self.logged_end = self.offset();
        }
    }

    fn close_staged(&mut self) {
        if !self.staged.is_empty() {
            self.closed.push((self.start, self.lineage.clone(), std::mem::take(&mut self.staged)));
            self.restart_staged();
        }
    }

    #[inline]
    fn restart_staged(&mut self) {
        (self.start.offset, self.start.repl_offset) =
            self.start.after(std::mem::take(&mut self.unit_start) as u64);
        self.start.db = self.stream_db();
        // A local record must not rely on the stream's choice of database, nor change it.
        self.db = self.db.filter(|_| !self.is_replica());
    }
}
