//! The manifest of an `appendonlydir`, which names the files to replay.

use crate::resp::number::parse_i64;
use crate::resp::words;

/// Plain file names, within the manifest's folder. Files of an earlier rewrite are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub base: Option<String>,
    pub incremental: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of the manifest {problem}")]
pub struct ManifestError {
    pub line: usize,
    pub problem: &'static str,
}

impl Manifest {
    pub fn parse(text: &[u8]) -> Result<Self, ManifestError> {
        let (mut manifest, mut last_sequence) = (Self::default(), 0);
        for (line, bytes) in (1..).zip(text.split_inclusive(|&byte| byte == b'\n')) {
            if !bytes.starts_with(b"#") {
                let added = manifest.add(bytes, &mut last_sequence);
                added.map_err(|problem| ManifestError { line, problem })?;
            }
        }
        if text.is_empty() {
            return Err(ManifestError { line: 1, problem: "is missing" });
        }
        Ok(manifest)
    }

    /// The files in the order of their replay.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.base.iter().chain(&self.incremental).map(String::as_str)
    }

    fn add(&mut self, line: &[u8], last_sequence: &mut i64) -> Result<(), &'static str> {
        let line = line.strip_suffix(b"\n").ok_or("is cut short")?;
        let words = words::split(line).map_err(|_| "has unbalanced quotes")?;
        let (pairs, []) = words.as_chunks() else { return Err("has a name without a value") };
        let value = |wanted: &str| {
            let pair = pairs.iter().rfind(|[name, _]| name.eq_ignore_ascii_case(wanted.as_bytes()));
            pair.map(|[_, value]| value.as_slice()).ok_or("lacks one of file, seq and type")
        };
        let name = str::from_utf8(value("file")?).map_err(|_| "has a name that is not UTF-8")?;
        if matches!(name, "" | "." | "..") || name.contains(['/', '\\', '\0']) {
            return Err("has a path in place of a file's name");
        }
        let sequence = parse_i64(value("seq")?).ok_or("has a seq that is not a number")?;
        match value("type")? {
            b"b" if self.base.is_some() => return Err("names a second base file"),
            b"b" => self.base = Some(name.into()),
            b"i" if sequence <= *last_sequence => return Err("is out of sequence"),
            b"i" => {
                *last_sequence = sequence;
                self.incremental.push(name.into());
            }
            b"h" => {}
            _ => return Err("has an unknown type"),
        }
        Ok(())
    }
}
