//! Replays Redis's append-only files into a keyspace, with nothing expiring meanwhile.
//!
//! Redis ignores any command that fails. Here a failure may instead mean an option or a type that
//! Perdure lacks, so only those that the data explains are ignored.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{LoadError, Loader, Skipped, Unloadable};
use crate::engine::{Error, ReplayError, Replayer};
use crate::interop::{AofReader, Uncarried};
use crate::keyspace::Keyspace;
use crate::resp::{Limits, Parser};

const BATCH_BYTES: usize = if cfg!(test) { 100 } else { 64 << 10 };

/// How the errors begin that Redis would give too.
const FAILURES_OF_DATA: [&str; 11] = [
    "WRONGTYPE",
    "BUSYKEY",
    "BUSYGROUP",
    "NOGROUP",
    "ERR no such key",
    "ERR index out of range",
    "ERR hash value is not",
    "ERR increment or decrement would overflow",
    "ERR The ID specified in",
    "ERR The XGROUP subcommand requires the key to exist",
    "ERR Library not found",
];
const COUNTERS: [&str; 4] = ["incr", "decr", "incrby", "decrby"];

/// Units of one time. They are applied together, so that their cache misses overlap.
#[derive(Default)]
struct Batch {
    time_ms: u64,
    bytes: Vec<u8>,
    /// Where each unit starts, in `bytes` and in the file.
    starts: Vec<(usize, u64)>,
}

impl Loader<'_> {
    /// Loads a lone file, or those of a manifest in order. The paths are only for messages.
    pub fn load_aof(
        &mut self,
        files: Vec<(PathBuf, impl Read)>,
        now_ms: u64,
    ) -> Result<Keyspace, LoadError> {
        let (count, mut replayer) =
            (files.len(), Replayer::new(self.empty_keyspace(), self.config));
        for (index, (path, input)) in files.into_iter().enumerate() {
            let load = || {
                let mut reader = AofReader::new(input, &self.config.encodings)?;
                match reader.rdb() {
                    Some(rdb) if index == 0 => {
                        replayer = Replayer::new(self.load_rdb(rdb, 0)?, self.config)
                    }
                    Some(_) => return Err(Unloadable::LateRdb),
                    None if path.extension().is_some_and(|extension| extension == "rdb") => {
                        return Err(Unloadable::NoRdb);
                    }
                    None => {}
                }
                self.ignored_commands +=
                    replay(&mut reader, &mut replayer, self.skipped.as_mut(), &path, now_ms)?;
                self.torn_tail = reader.torn_tail();
                match self.torn_tail {
                    Some(tail) if index + 1 < count => return Err(Unloadable::Torn(tail.offset)),
                    Some(tail) => tracing::warn!(
                        "{}: its last {} bytes are an unfinished write, and are left out as in Redis",
                        path.display(),
                        tail.bytes
                    ),
                    None => {}
                }
                Ok(())
            };
            load().map_err(|problem| LoadError::File { path, problem })?;
        }
        Ok(replayer.into_keyspace())
    }
}

/// Returns how many commands failed and were ignored.
fn replay(
    reader: &mut AofReader<impl Read>,
    replayer: &mut Replayer,
    mut skipped: Option<&mut Vec<Skipped>>,
    path: &Path,
    now_ms: u64,
) -> Result<u64, Unloadable> {
    let (mut db, mut ignored, mut first_ignored) = (0, 0u64, None);
    let mut listed: HashSet<_> =
        skipped.iter().flat_map(|keys| keys.iter()).map(|it| (it.db, it.key.clone())).collect();
    let mut apply = |batch: &mut Batch| {
        let mut at = 0;
        while let Err(error) = replayer.apply(&batch.bytes[at..], 0, db, batch.time_ms) {
            (at, db) = (at + replayer.applied_bytes(), replayer.selected());
            let (_, offset) = batch.starts[batch.starts.partition_point(|it| it.0 <= at) - 1];
            let failed = Parser::default().parse(&batch.bytes[at..], Limits::NONE, 1);
            let failed = failed.expect("the reader has parsed it");
            at += failed.byte_len();
            if let Some((skipped, (key, reason))) =
                skipped.as_mut().zip(foreign_key(failed.get(0).1.args))
            {
                if listed.insert((db, key.to_vec())) {
                    skipped.push(Skipped { db, key: key.into(), reason });
                }
            } else if is_explained_by_data(&error) {
                ignored += 1;
                first_ignored.get_or_insert(Unloadable::Command { offset, error });
            } else {
                return Err(Unloadable::Command { offset, error });
            }
        }
        db = replayer.selected();
        batch.bytes.clear();
        batch.starts.clear();
        Ok(())
    };
    let mut batch = Batch::default();
    let end = loop {
        let unit = match reader.next_unit() {
            Ok(Some(unit)) => unit,
            end => break end.map(drop),
        };
        let time_ms =
            unit.time_seconds.map_or(now_ms, |seconds| seconds.saturating_mul(1000).min(now_ms));
        if time_ms != batch.time_ms || batch.bytes.len() >= BATCH_BYTES {
            apply(&mut batch)?;
        }
        batch.time_ms = time_ms;
        batch.starts.push((batch.bytes.len(), unit.offset));
        batch.bytes.extend_from_slice(unit.bytes);
    };
    apply(&mut batch)?;
    end?;
    if let Some(first) = first_ignored {
        let path = path.display();
        tracing::warn!(
            "{path}: {ignored} commands fail and are ignored, as in Redis. The first is {first}"
        );
    }
    Ok(ignored)
}

/// The key of a write to an array or a vector set.
fn foreign_key<'a>(args: &[&'a [u8]]) -> Option<(&'a [u8], Uncarried)> {
    let [name, key, ..] = args else { return None };
    let is_any =
        |names: &[&str]| names.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
    match name.first()?.to_ascii_lowercase() {
        b'a' if is_any(&[
            "ardel",
            "ardelrange",
            "arinsert",
            "armset",
            "arring",
            "arseek",
            "arset",
        ]) =>
        {
            Some((key, Uncarried::Array))
        }
        b'v' if is_any(&["vadd", "vrem", "vsetattr"]) => Some((key, Uncarried::VectorSet)),
        _ => None,
    }
}

fn is_explained_by_data(failure: &ReplayError) -> bool {
    let ReplayError::Command { command, error } = failure else { return false };
    FAILURES_OF_DATA.iter().any(|start| error.text().starts_with(start.as_bytes()))
        || (*error == Error::NOT_INTEGER
            && COUNTERS.iter().any(|name| name.eq_ignore_ascii_case(command)))
}
