//! Hash commands, with field expiry.

use super::Family;

pub const FAMILY: Family =
    Family { name: "hashes", keys: &["hash"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    HSET <hash> (<member> <value>)+ => x3
    HSET <hash> (<many> <0..999>){100,1500} => rare
    HGETALL <hash> => pairs
    HEXPIRE <hash> <seconds> [NX|XX|GT|LT] FIELDS #<member>+
    HTTL <hash> FIELDS #<member>+ => seconds
    HSCAN <hash> 0 [MATCH <glob>] [COUNT <count>] => scan pairs
";
