//! Set commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "sets", keys: &["set"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    SADD <set> <member>+ => x3
    SADD <set> <many>{100,1500} => rare
    SMEMBERS <set> => unordered
    SPOP <set> [<count>] => pop
    SRANDMEMBER <set> [<count>] => shape
";
