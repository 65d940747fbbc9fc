//! The arguments and the reply that SCAN, HSCAN, SSCAN and ZSCAN share.

use super::{Options, integer};
use crate::engine::{Args, Error};
use crate::resp::{Reply, glob};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanOf {
    Keys,
    Hash,
    Set,
    SortedSet,
}

pub struct Scan<'a> {
    pub count: usize,
    pub type_name: Option<&'a [u8]>,
    /// Leaves out a hash's values, or a sorted set's scores.
    pub no_values: bool,
    pattern: Option<&'a [u8]>,
}

/// A glob. Matching takes up to its length times that of each name, so that is bounded.
pub fn pattern(arg: &[u8]) -> Result<&[u8], Error> {
    const TOO_LONG: Error = Error::new("ERR the pattern is longer than 8192 bytes; shorten it");
    if arg.len() <= 8192 { Ok(arg) } else { Err(TOO_LONG) }
}

impl<'a> Scan<'a> {
    /// Redis checks the cursor before the key, and the options after it.
    pub fn cursor(arg: &[u8]) -> Result<u64, Error> {
        str::from_utf8(arg)
            .ok()
            .and_then(|text| text.trim_ascii_start().parse().ok())
            .ok_or(Error::new("ERR invalid cursor"))
    }

    pub fn parse(options: Args<'a>, of: ScanOf) -> Result<Self, Error> {
        let mut scan = Self { count: 10, type_name: None, no_values: false, pattern: None };
        let mut options = Options(options);
        while let Some(keyword) = options.keyword() {
            match keyword.as_str() {
                "COUNT" => {
                    let count = usize::try_from(integer(options.value()?)?).ok();
                    scan.count = count.filter(|&count| count > 0).ok_or(Error::SYNTAX)?;
                }
                "MATCH" => scan.pattern = Some(pattern(options.value()?)?).filter(|&it| it != b"*"),
                "TYPE" if of == ScanOf::Keys => scan.type_name = Some(options.value()?),
                "NOVALUES" if of == ScanOf::Hash => scan.no_values = true,
                "NOSCORES" if of == ScanOf::SortedSet => scan.no_values = true,
                "NOVALUES" => {
                    return Err(Error::new("ERR NOVALUES option can only be used in HSCAN"));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(scan)
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob::matches(pattern, name))
    }

    /// `write` writes the items, and returns the next cursor and how many it wrote.
    pub fn reply(reply: &mut Reply, write: impl FnOnce(&mut Reply) -> (u64, usize)) {
        let start = reply.start();
        let (cursor, len) = write(reply);
        reply.finish(start, |reply| {
            reply.array(2);
            reply.bulk(itoa::Buffer::new().format(cursor));
            reply.array(len);
        });
    }
}
