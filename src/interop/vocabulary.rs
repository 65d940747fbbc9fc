//! Which commands of the replication stream each dialect knows. A real replica skips one that it
//! does not know without a word, so it must never be sent one.

use smallvec::SmallVec;

use super::Dialect::{self, Redis8, Redis62, Redis70, Redis72, Redis74, Valkey8, Valkey9};
use super::wire::VALKEY_VERSION;
use crate::resp::float::parse_f64_leniently;

const FROM_7_0: &[Dialect] = &[Redis70, Redis72, Redis74, Redis8, Valkey8, Valkey9];
const FIELD_DEADLINES: &[Dialect] = &[Redis74, Redis8, Valkey9];
const NEWEST: &[Dialect] = &[Redis8, Valkey9];

impl Dialect {
    /// Whether such a server can apply this logged command.
    pub fn understands(self, args: &[&[u8]]) -> bool {
        let Some((name, rest)) = args.split_first() else { return true };
        let is_any = |arg: &[u8], words: &[&str]| {
            words.iter().any(|word| arg.eq_ignore_ascii_case(word.as_bytes()))
        };
        let has =
            |from: usize, words: &[&str]| rest.iter().skip(from).any(|arg| is_any(arg, words));
        let name: SmallVec<[u8; 24]> = name.iter().map(u8::to_ascii_lowercase).collect();
        let knowing: &[Dialect] = match &name[..] {
            b"function" | b"spublish" => FROM_7_0,
            b"xgroup" if has(4, &["ENTRIESREAD"]) => FROM_7_0,
            b"expire" | b"pexpire" | b"expireat" | b"pexpireat" if rest.len() > 2 => FROM_7_0,
            b"set" if has(2, &["NX"]) && has(2, &["GET"]) && self == Redis62 => FROM_7_0,
            b"xsetid" if rest.len() > 2 => FROM_7_0,
            b"hpexpireat" | b"hpersist" => FIELD_DEADLINES,
            b"hsetex" | b"hgetex" | b"hgetdel" | b"msetex" => NEWEST,
            b"set" if has(2, &["IFEQ"]) => NEWEST,
            b"set" if has(2, &["IFNE", "IFDEQ", "IFDNE"]) => &[Redis8],
            b"xackdel" | b"xdelex" | b"xnack" | b"xcfgset" | b"xidmprecord" | b"delex"
            | b"increx" => &[Redis8],
            b"xadd" | b"xtrim" => {
                // The options end at the id, which is the first argument like one that is no threshold.
                let is_id = |pair: &[&[u8]]| {
                    pair[1].contains(&b'-') && !is_any(pair[0], &["MINID", "=", "~"])
                };
                let mut options = rest.windows(2).take_while(|pair| !is_id(pair));
                let is_new = |pair: &[&[u8]]| {
                    is_any(pair[1], &["KEEPREF", "DELREF", "ACKED", "IDMP", "IDMPAUTO"])
                };
                if options.any(is_new) { &[Redis8] } else { return true }
            }
            b"bitop"
                if rest
                    .first()
                    .is_some_and(|operator| !is_any(operator, &["AND", "OR", "XOR", "NOT"])) =>
            {
                &[Redis8]
            }
            b"zunionstore" | b"zinterstore"
                if rest
                    .windows(2)
                    .any(|pair| is_any(pair[0], &["AGGREGATE"]) && is_any(pair[1], &["COUNT"])) =>
            {
                &[Redis8]
            }
            b"zadd" | b"zincrby" | b"zremrangebyscore" | b"zrangestore" | b"zunionstore"
            | b"zinterstore"
                if has_disputed_score(&name, rest) =>
            {
                &[Redis8]
            }
            b"delifeq" => &[Valkey9],
            b"geosearchstore" if has(2, &["BYPOLYGON"]) => &[Valkey9],
            b"restore" => return rest.get(2).is_none_or(|payload| self.takes_payload(payload)),
            _ => return true,
        };
        knowing.contains(&self)
    }

    /// Whether such a server loads an RDB of the dialect `other`.
    pub fn loads(self, other: Self) -> bool {
        self == other
            || (other.rdb_version() <= 11 && other.rdb_version() <= self.rdb_version())
            || (self, other) == (Redis8, Redis74)
    }

    fn takes_payload(self, payload: &[u8]) -> bool {
        let Some(&[low, high, ..]) = payload.last_chunk::<10>() else { return false };
        let version = u16::from_le_bytes([low, high]);
        match self {
            Redis62 | Redis70 | Redis72 | Redis74 | Valkey8 => version <= self.rdb_version(),
            Redis8 => version <= 14,
            Valkey9 => version <= 11 || version == VALKEY_VERSION,
        }
    }
}

/// Whether a sorted-set command has a number in a form that not every server reads.
fn has_disputed_score(name: &[u8], rest: &[&[u8]]) -> bool {
    let at = |word: &[u8]| rest.iter().position(|arg| arg.eq_ignore_ascii_case(word));
    let any_in =
        |from: usize, count: usize| rest.iter().skip(from).take(count).any(|arg| is_disputed(arg));
    match name {
        // No option is a number, and the last argument is a member.
        b"zadd" | b"zincrby" => {
            rest.iter().skip(1).rev().skip(1).step_by(2).any(|arg| is_disputed(arg))
        }
        b"zremrangebyscore" => any_in(1, 2),
        b"zrangestore" => at(b"byscore").is_some() && any_in(2, 2),
        _ => at(b"weights").is_some_and(|at| any_in(at, usize::MAX)),
    }
}

/// Numbers that are out of range, hexadecimal, empty or padded.
fn is_disputed(arg: &[u8]) -> bool {
    let text = arg.strip_prefix(b"(").unwrap_or(arg);
    match str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok()) {
        Some(value) if value.is_normal() => false,
        // Zero and infinity are plain only when they are spelled as such.
        Some(_) => text.iter().any(|byte| (b'1'..=b'9').contains(byte)),
        None => parse_f64_leniently(text).is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_count_only_where_they_are_options() {
        let understands = |dialect: Dialect, line: &str| {
            dialect.understands(&line.split(' ').map(str::as_bytes).collect::<Vec<_>>())
        };
        assert!(understands(Redis62, "SET IFEQ IFEQ PXAT 1"));
        assert!(understands(Valkey9, "XADD k MINID = 1-1 2-0 IDMP x"));
        assert!(!understands(Valkey9, "XADD k MINID = 1-1 DELREF 2-0 f v"));
        assert!(understands(Valkey9, "ZADD 1e400 NX -inf 1e400 0 0x10 1.5e3 m"));
        assert!(!understands(Valkey9, "ZADD k NX 1 a 1e400 b"));
        assert!(!understands(Valkey9, "ZREMRANGEBYSCORE k ( 5"));
        assert!(!understands(Redis72, "hpexpireat k 1 FIELDS 1 f"));
        assert!(!understands(Redis8, "GEOSEARCHSTORE a b BYPOLYGON 3 0 0 0 1 1 1"));
    }
}
