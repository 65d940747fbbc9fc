//! What a script or a function declares about itself.

use crate::engine::Error;
use crate::resp::words;

const NAMES: [&str; 5] =
    ["no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"];

/// A bit for each of `NAMES`.
#[derive(Clone, Copy, Default)]
pub struct Flags(u8);

impl Flags {
    pub const NO_WRITES: Self = Self(1);
    pub const ALLOW_OOM: Self = Self(2);
    pub const ALLOW_STALE: Self = Self(4);
    pub const NO_CLUSTER: Self = Self(8);

    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    pub fn with(self, name: &[u8]) -> Option<Self> {
        let bit = NAMES.iter().position(|known| known.as_bytes().eq_ignore_ascii_case(name))?;
        Some(Self(self.0 | 1 << bit))
    }

    pub fn names(self) -> Vec<&'static str> {
        (0..).zip(NAMES).filter(|(bit, _)| self.has(Self(1 << bit))).map(|(_, name)| name).collect()
    }

    /// Reads a first line such as `#!lua flags=no-writes`, if the script has one.
    pub fn in_shebang(code: &[u8]) -> Result<Option<Self>, Error> {
        if !code.starts_with(b"#!") {
            return Ok(None);
        }
        let line =
            &code[..memchr::memchr(b'\n', code).ok_or(Error::new("ERR Invalid script shebang"))?];
        let words =
            words::split(line).map_err(|_| Error::new("ERR Invalid engine in script shebang"))?;
        if words[0] != b"#!lua" {
            return Err(Error::joined(&[b"ERR Unexpected engine in script shebang: ", &words[0]]));
        }
        let mut flags = Self::default();
        for word in &words[1..] {
            let names = (word.strip_prefix(b"flags="))
                .ok_or_else(|| Error::joined(&[b"ERR Unknown lua shebang option: ", word]))?;
            for name in names.split(|&byte| byte == b',').filter(|name| !name.is_empty()) {
                flags = flags.with(name).ok_or_else(|| {
                    Error::joined(&[b"ERR Unexpected flag in script shebang: ", name])
                })?;
            }
        }
        Ok(Some(flags))
    }
}

/// The line break stays, so that errors name the right line.
pub fn without_shebang(code: &[u8]) -> &[u8] {
    let end = memchr::memchr(b'\n', code).filter(|_| code.starts_with(b"#!"));
    &code[end.unwrap_or(0)..]
}
