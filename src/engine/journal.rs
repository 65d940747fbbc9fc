//! Turns what commands did into the bytes of the log, which are also the replication stream.
//!
//! A *unit* is a command, a transaction or a step of expiry. Several effects of one unit are
//! wrapped in MULTI and EXEC, and the store only ever takes whole units.

use crate::keyspace::Expired;
use crate::resp::encode;

/// What a handler logs in place of its request, when replaying that would not give the same data.
#[derive(Default)]
pub struct Effects {
    bytes: Vec<u8>,
    count: usize,
}

impl Effects {
    /// Logs one command.
    #[inline]
    pub fn log(&mut self, args: &[&[u8]]) {
        encode::command(&mut self.bytes, args);
        self.count += 1;
    }

    /// Logs one command whose arguments are not in a slice. Exactly `arg_count` must follow.
    #[inline]
    pub fn start(&mut self, arg_count: usize) -> &mut Self {
        encode::line(&mut self.bytes, b'*', arg_count as i64);
        self.count += 1;
        self
    }

    #[inline]
    pub fn arg(&mut self, arg: impl AsRef<[u8]>) -> &mut Self {
        encode::bulk(&mut self.bytes, arg.as_ref());
        self
    }

    #[inline]
    pub fn args(&mut self, args: impl IntoIterator<Item: AsRef<[u8]>>) -> &mut Self {
        args.into_iter().fold(self, Self::arg)
    }

    #[inline]
    pub fn integer(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.arg(itoa::Buffer::new().format(value))
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(64 << 10);
        self.count = 0;
    }
}

#[derive(Default)]
pub struct Journal {
    /// Whole units that the store has yet to take, and then the unit in progress.
    staged: Vec<u8>,
    staged_offset: u64,
    staged_db: usize,
    /// The database that the stream has selected. A new history starts by selecting one.
    db: Option<usize>,
    unit_start: usize,
    unit_effects: usize,
    /// Whether the units reach the log. Offsets advance either way.
    pub logging: bool,
    logged_end: u64,
}

/// Units for the log.
pub struct Staged<'a> {
    pub offset: u64,
    /// The database selected before the first of them.
    pub db: usize,
    pub bytes: &'a mut Vec<u8>,
}

impl Journal {
    pub fn starting_at(offset: u64) -> Self {
        Self { staged_offset: offset, ..Self::default() }
    }

    /// Where the last whole unit ends.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.staged_offset + self.unit_start as u64
    }

    /// Where the last unit that reaches the log ends. No reply waits for more than this.
    #[inline]
    pub fn logged_end(&self) -> u64 {
        self.logged_end
    }

    /// Lends any staged units to `take`, which may keep their buffer.
    #[inline]
    pub fn drain(&mut self, take: impl FnOnce(Staged)) {
        if self.staged.is_empty() {
            return;
        }
        let end = self.offset();
        take(Staged { offset: self.staged_offset, db: self.staged_db, bytes: &mut self.staged });
        self.staged.clear();
        self.staged.shrink_to(1 << 20);
        (self.staged_offset, self.staged_db, self.unit_start) = (end, self.db.unwrap_or(0), 0);
    }

    #[inline]
    pub(super) fn record_request(&mut self, db: usize, request: &[u8]) {
        self.begin_effects(db, 1).extend_from_slice(request);
    }

    pub(super) fn record_effects(&mut self, db: usize, effects: &Effects) {
        self.begin_effects(db, effects.count).extend_from_slice(&effects.bytes);
    }

    pub(super) fn record_expiry(&mut self, expired: &Expired) {
        let out = self.begin_effects(expired.db, 1);
        encode::line(out, b'*', expired.fields.len() as i64 + 2);
        encode::bulk(out, if expired.fields.is_empty() { b"DEL" } else { b"HDEL" });
        encode::bulk(out, &expired.key);
        expired.fields.iter().for_each(|field| encode::bulk(out, field));
    }

    /// Ends a unit. Unless it is `atomic`, each of its effects stands alone.
    #[inline]
    pub(super) fn end_unit(&mut self, atomic: bool) {
        if self.unit_effects == 0 {
            return;
        }
        if self.unit_effects > 1 && atomic {
            self.staged.splice(self.unit_start..self.unit_start, *b"*1\r\n$5\r\nMULTI\r\n");
            encode::command(&mut self.staged, &["EXEC"]);
        }
        (self.unit_start, self.unit_effects) = (self.staged.len(), 0);
        if self.logging {
            self.logged_end = self.offset();
        }
    }

    #[inline]
    fn begin_effects(&mut self, db: usize, count: usize) -> &mut Vec<u8> {
        if self.db != Some(db) {
            self.db = Some(db);
            encode::command(&mut self.staged, &["SELECT", itoa::Buffer::new().format(db)]);
        }
        self.unit_effects += count;
        &mut self.staged
    }
}
