//! Set commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "sets", keys: &["set"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    <set-integer> = @12 <-3..9> | @3 <-40000..40000> | <edge-int>

    SADD <set> <member>+ => x3
    SADD <set> <set-integer>+ => x2
    SADD <set> <many>{100,1500} => rare
    DEL <set> ; SADD $1 <set-integer>{1,8} ; OBJECT ENCODING $1
    DEL <set> => rare ; SADD $1 <0..3000>{400,700} ; OBJECT ENCODING $1
    SREM <set> <member>+ => x2
    SREM <set> <many>{1000,9000} => rare
    SMOVE <set> <set> <member> => x2
    SPOP <set> [<count>] => pop
    SCARD <set>
    SISMEMBER <set> <member>
    SMISMEMBER <set> <member>+
    SMEMBERS <set> => unordered
    SRANDMEMBER <set> [<count>] => shape
    SRANDMEMBER <set> (9223372036854775807|-9223372036854775808) => shape rare
    // Unmutated, as a cursor other than 0 means something else to each server.
    SSCAN <set> (@4 0|-1|junk) [COUNT|MATCH|junk] => scan fixed rare
    SSCAN <set> 0 [MATCH <glob>] [COUNT <count>] [@9 COUNT 5|NOVALUES] => scan fixed

    // A small set has an order.
    DEL <set> ; SADD $1 <set-integer>{1,3} ; SADD $1 [m<0..9>] <0..9> ; SMEMBERS $1

    (SINTER|SUNION|SDIFF) <set>+ => x2 unordered
    (SINTERSTORE|SUNIONSTORE|SDIFFSTORE) <set> <set>+ ; OBJECT ENCODING $1
    (SINTERSTORE|SUNIONSTORE|SDIFFSTORE) <key> <set>+
    SINTERCARD (@9 #<set>+|<-1..3> <set>) [LIMIT <count>]
";
