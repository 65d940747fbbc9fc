//! Sorted set commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "sorted_sets", keys: &["zset", "lex"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    // No -0, which Redis keeps in a skiplist and Perdure stores as 0.
    <score> = @10 <-10..10> | @5 <-99..99>.<1..99> | @2 <1..9>.<0..9999999999999999>e<-30..30> \
        | 0.1 | @2 (inf | -inf | nan | 1e308 | -1e308 | 5e-324 | 1e400 | 0x1.8p1 | 1e17 | '')
    <weight> = @8 <1..4> | @2 <0..3>.<1..99> | inf | nan
    <bound> = @6 <score> | @3 '('<-10..10> | @3 <-500..500> | @2 -inf | @2 +inf | '('inf | '(' | ' 1'
    <lex-bound> = @3 '['<member> | @3 '('<member> | @2 '['<many> | @2 - | @2 + | '[' | m1
    <limit> = LIMIT <index> <index> | LIMIT <0..3> <-1..5>
    <input> = @8 <zset> | @3 <set> | <lex>
    <aggregate> = AGGREGATE (SUM|MIN|MAX|COUNT)

    ZADD <zset> (<score> <member>)+ => x6
    ZADD <zset> [NX|XX] [GT|LT] [CH] (<score> <member>)+ => x3
    ZADD <zset> [NX|XX] [GT|LT] INCR <score> <member> => x2
    ZADD <zset> (<-500..500> <many>){100,1500} => rare both
    ZADD <zset> (<-9..9>.<1..9999> <many>){20,140} => rare
    ZADD <zset> (<-9..9> <member>)+ => both
    ZINCRBY <zset> <score> <member> => x3
    SADD <set> <member>+
    ZREM <zset> <member>+
    ZREM <zset> <many>{100,3000} => rare

    ZCARD <zset>
    ZSCORE <zset> <member>
    ZMSCORE <zset> <member>+
    (ZRANK|ZREVRANK) <zset> <member> [WITHSCORE] => x2
    ZRANDMEMBER <zset> [<count> [WITHSCORES]] => shape fixed
    ZRANDMEMBER <zset> (<not-int> | -9223372036854775808 | 9223372036854775807 | 1 1) WITHSCORES => rare fixed
    // Redis pads the scores of a skiplist to 17 digits here, so these are whole.
    DEL <lex> ; ZADD $1 (7 <member>){1,200} ; ZSCAN $1 0 [MATCH <glob>] [COUNT <count>] => scan pairs
    ZSCAN <zset> 0 [MATCH <glob>] NOSCORES [COUNT <count>] => scan valkey fixed

    ZRANGE <zset> <index> <index> [REV] [WITHSCORES] => x2
    ZREVRANGE <zset> <index> <index> [WITHSCORES]
    ZRANGE <zset> <bound> <bound> BYSCORE [REV] [<limit>] [WITHSCORES] => x2
    (ZRANGEBYSCORE|ZREVRANGEBYSCORE) <zset> <bound> <bound> [WITHSCORES] [<limit>] => x2
    ZRANGE <zset> 0 -1 (<limit> | BYLEX WITHSCORES | REV REV | BYSCORE BYLEX) => rare
    ZRANGESTORE <zset> <zset> (<index> <index> | <bound> <bound> BYSCORE [<limit>]) [REV]
    ZCOUNT <zset> <bound> <bound>
    ZREMRANGEBYRANK <zset> <index> <index>
    ZREMRANGEBYSCORE <zset> <bound> <bound>

    // Ranges of members are defined only where all scores are equal.
    DEL <lex> ; ZADD $1 (0 <member>){1,300} ; ZLEXCOUNT $1 <lex-bound> <lex-bound> \
        ; (ZRANGEBYLEX|ZREVRANGEBYLEX) $1 <lex-bound> <lex-bound> [<limit>] \
        ; ZRANGE $1 <lex-bound> <lex-bound> BYLEX [REV] [<limit>] \
        ; ZRANGESTORE <zset> $1 <lex-bound> <lex-bound> BYLEX [REV] [<limit>] \
        ; ZREMRANGEBYLEX $1 <lex-bound> <lex-bound> => x2

    (ZPOPMIN|ZPOPMAX) <zset> [<count>]
    ZMPOP #<zset>+ (MIN|MAX) [COUNT <count>]
    (BZPOPMIN|BZPOPMAX) <zset>+ <timeout> => blocks
    BZMPOP <timeout> #<zset>+ (MIN|MAX) [COUNT <count>] => blocks

    (ZUNION|ZINTER) #<input>+ [WEIGHTS (<weight>|<-2..0>)=] [<aggregate>] [WITHSCORES] => x3
    (ZUNIONSTORE|ZINTERSTORE) <zset> #<input>+ [WEIGHTS <weight>=] [<aggregate>] => x2
    ZDIFF #<input>+ [WITHSCORES]
    ZDIFFSTORE <zset> #<input>+
    ZINTERCARD #<input>+ [LIMIT <count>]
";
