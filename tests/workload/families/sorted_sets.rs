//! Sorted set commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "sorted_sets", keys: &["zset"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    <score> = <float>

    ZADD <zset> [NX|XX] [CH] (<score> <member>)+ => x3
    ZADD <zset> (<-500..500> <many>){100,1500} => rare
    ZRANGE <zset> <index> <index> [REV] [WITHSCORES]
    ZUNIONSTORE <zset> #<zset>+ [WEIGHTS <-2..2>=] AGGREGATE (MIN|MAX)
";
