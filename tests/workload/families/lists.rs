//! List commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "lists", keys: &["list"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    (LPUSH|RPUSH) <list> <value>+ => x3
    RPUSH <list> <many>{100,1500} => rare
    LRANGE <list> <index> <index>
    BLPOP <list>+ <timeout> => blocks
";
