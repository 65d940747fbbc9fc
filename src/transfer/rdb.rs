//! An RDB file as a source.

use std::io::{self, BufRead, Read};
use std::path::Path;

use super::repeats::once_each;
use super::{Item, Key, Shown, Sink, TransferError, counted};
use crate::config::{Encodings, Family};
use crate::disk::ReadError;
use crate::interop::{self, Cause, Event, RdbReader};

/// `redis-cli --rdb -` passes on the mark that ends a diskless sync.
const SYNC_MARK_BYTES: u64 = 40;

/// For the RDB of a full sync from `server`. Returns the database that its stream has selected, and notes.
pub fn read_sent(
    input: impl Read,
    server: &str,
    sink: &mut dyn Sink,
) -> Result<(usize, Vec<String>), TransferError> {
    let unreadable =
        |error| TransferError::Refused(format!("cannot read the snapshot of {server} {error}."));
    let (mut reader, mut notes) =
        (RdbReader::new(input, &Encodings::default()).map_err(unreadable)?, Vec::new());
    read_events(&mut reader, sink, &mut notes)?.map_err(unreadable)?;
    Ok((reader.stream_db() as usize, notes))
}

/// Returns the family that wrote the file, and notes.
pub fn read(
    input: impl Read,
    path: &Path,
    sink: &mut dyn Sink,
) -> Result<(Family, Vec<String>), TransferError> {
    let mut reader =
        RdbReader::new(input, &Encodings::default()).map_err(|error| located(path, error))?;
    let (family, mut notes) = (reader.version().family, Vec::new());
    read_events(&mut reader, sink, &mut notes)?.map_err(|error| located(path, error))?;
    if !reader.is_verified() {
        notes.push("The file has no checksum, so only its structure was verified.".into());
    }
    let (end, mut rest) = (reader.offset(), reader.into_rest());
    if let [b'*' | b'#', ..] = rest.fill_buf().map_err(TransferError::io("read", path))? {
        let path = path.display();
        return Err(TransferError::Refused(format!(
            "{path}: commands follow at byte {end}. Give --from aof to replay them."
        )));
    }
    let spare_bytes =
        io::copy(&mut rest, &mut io::sink()).map_err(TransferError::io("read", path))?;
    if ![0, SYNC_MARK_BYTES].contains(&spare_bytes) {
        notes.push(format!(
            "The data ends at byte {end}, which leaves {} that servers ignore.",
            counted(spare_bytes, "byte")
        ));
    }
    Ok((family, notes))
}

/// Reads on past damage for as long as it is clear where the next key begins.
pub fn salvage(
    mut input: impl Read,
    path: &Path,
    sink: &mut dyn Sink,
    losses: &mut Vec<String>,
) -> Result<(), TransferError> {
    // The letters can be put right, since one wrong one leaves no doubt about the others.
    let mut magic = Vec::new();
    input.by_ref().take(6).read_to_end(&mut magic).map_err(TransferError::io("read", path))?;
    let letters: &[u8] =
        if magic.starts_with(b"VA") || magic.ends_with(b"EY") { b"VALKEY" } else { b"REDIS" };
    magic.iter_mut().zip(letters).for_each(|(byte, letter)| *byte = *letter);
    let input = magic.chain(input);
    let mut reader =
        RdbReader::new(input, &Encodings::default()).map_err(|error| located(path, error))?;
    once_each(sink, losses, |sink, losses| {
        while let Err(error) = read_events(&mut reader, sink, &mut Vec::new())? {
            losses.push(loss(path, error)?);
        }
        Ok(())
    })
}

/// Whether the input begins with an RDB that cannot be read to its end.
pub fn begins_damaged(input: impl Read) -> bool {
    RdbReader::new(input, &Encodings::default()).is_ok_and(|mut reader| {
        matches!(read_events(&mut reader, &mut |_: Item| Ok(()), &mut Vec::new()), Ok(Err(_)))
    })
}

/// The outer error is the sink's.
fn read_events(
    reader: &mut RdbReader<impl Read>,
    sink: &mut dyn Sink,
    notes: &mut Vec<String>,
) -> Result<Result<(), interop::ReadError>, TransferError> {
    loop {
        match reader.next_event() {
            Ok(Some(Event::Key(it))) => {
                sink.put(Item::Key(Key {
                    db: it.db,
                    name: it.key,
                    value: it.value,
                    deadline_ms: it.deadline_ms,
                }))?;
            }
            Ok(Some(Event::Function(code))) => sink.put(Item::Library(code))?,
            Ok(Some(Event::Uncarried(it))) => {
                sink.put(Item::Foreign { db: it.db, name: it.key, reason: &it.value.to_string() })?;
            }
            Ok(Some(Event::ModuleAux { module })) => {
                let note = format!("What the module {module} stored outside of keys is left out.");
                notes.extend((notes.len() < 100 && !notes.contains(&note)).then_some(note));
            }
            Ok(None) => return Ok(Ok(())),
            Err(error) => return Ok(Err(error)),
        }
    }
}

/// Names the file. A failed read or a later version of the format is no damage.
pub fn located(path: &Path, error: interop::ReadError) -> TransferError {
    let key = error.key.map_or(String::new(), |key| format!(", in the key \"{}\"", Shown(&key)));
    match error.cause {
        Cause::Io(source) => TransferError::io("read", path)(source),
        cause @ Cause::Version(_) => TransferError::Refused(format!("{}: {cause}", path.display())),
        cause => {
            ReadError::damaged(path, error.offset as usize, format_args!("{cause}{key}")).into()
        }
    }
}

/// What a repair loses by this damage.
fn loss(path: &Path, error: interop::ReadError) -> Result<String, TransferError> {
    let extent = match error.cause {
        Cause::Value(_) => "One key",
        Cause::Checksum { .. } => {
            "Certainty: some name or value may be wrong, and nothing shows which"
        }
        _ => "Everything from the damage on, and with it any checksum of what came before",
    };
    match located(path, error) {
        TransferError::Unreadable(damage) => Ok(format!("{extent} ({damage}).")),
        other => Err(other),
    }
}
