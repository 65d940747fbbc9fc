//! List commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "lists", keys: &["list"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    <item> = @12 e<0..5> | @3 <-2..2> | @4 <value>
    <side> = LEFT | RIGHT
    <popped> = @10 <count> | <int>

    (LPUSH|RPUSH) <list> <item>+ => x6
    (LPUSH|RPUSH) <list> <item>{20,200}
    (LPUSH|RPUSH) <list> (@9 <many>|e0){100,1500} => rare
    (LPUSHX|RPUSHX) <list> <item>+
    LINSERT <list> (BEFORE|AFTER) <item> <item> => x2
    // Redis cuts this index down to 32 bits.
    LSET <list> (@6 <-6..6>|<-300..300>) <item> => x2
    LREM <list> (@6 <-3..3>|<int>) <item> => x2
    LTRIM <list> (@3 <0..9> <-9..-1>|<index> <index>)
    (LPOP|RPOP) <list> [<popped>] => x3
    LMPOP #<list>+ <side> [COUNT <popped>]
    LMPOP <int> <list>+ <side> => rare
    LMOVE <list> <list> <side> <side> => x2
    RPOPLPUSH <list> <list>
    (BLPOP|BRPOP) <list>+ <timeout> => blocks
    BLMPOP <timeout> #<list>+ <side> [COUNT <popped>] => blocks
    BLMOVE <list> <list> <side> <side> <timeout> => blocks
    BRPOPLPUSH <list> <list> <timeout> => blocks
    BLPOP <list> (-1|nan|1e100|inf) => rare fixed
    LLEN <list>
    LINDEX <list> <index> => x2
    LRANGE <list> (@3 <index> <index>|0 -1) => x2
    LPOS <list> <item> [RANK (@5 <-3..3>|<int>)] [COUNT <popped>] [MAXLEN <popped>] => x2
";
