mod aof;
mod expected;
mod fixtures;
mod hostile;
mod writing;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{Event, RdbReader, ReadError, Uncarried};
use crate::config::Encodings;
use crate::value::Value;

type Name = (usize, Vec<u8>);

/// All that an RDB file holds.
#[derive(Default)]
struct Loaded {
    keys: BTreeMap<Name, (Option<u64>, Value)>,
    uncarried: BTreeMap<Name, Uncarried>,
    functions: Vec<Vec<u8>>,
}

fn load(input: impl Read) -> Result<Loaded, ReadError> {
    load_from(&mut RdbReader::new(input, &Encodings::default())?)
}

fn load_from(reader: &mut RdbReader<impl Read>) -> Result<Loaded, ReadError> {
    let mut loaded = Loaded::default();
    while let Some(event) = reader.next_event()? {
        match event {
            Event::Key(it) => {
                loaded.keys.insert((it.db, it.key.into()), (it.deadline_ms, it.value.to_value()));
            }
            Event::Uncarried(it) => _ = loaded.uncarried.insert((it.db, it.key.into()), it.value),
            Event::Function(code) => loaded.functions.push(code.into()),
            Event::ModuleAux { .. } => {}
        }
    }
    Ok(loaded)
}

fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn read(path: &Path) -> Vec<u8> {
    std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn fixture(name: &str) -> Vec<u8> {
    read(&fixture_path(name))
}

/// Gives a few bytes at a time. Asked for more than it has, it fails as a silent peer would.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let len = out.len().min(3);
        self.0.read(&mut out[..len])
    }
}
