//! Transactions around the commands of the other families.

use super::Family;

pub const FAMILY: Family =
    Family { name: "transactions", keys: &[], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    SET <string> <value> => x2
    INCR <string>
    GET <key>

    MULTI ; ... ; EXEC => x6
    MULTI ; ... ; DISCARD
    WATCH <key>+ ; ... ; MULTI ; ... ; EXEC => x4
    WATCH <key>+ ; ... ; UNWATCH ; MULTI ; ... ; EXEC
    WATCH <key>+ ; MULTI ; DISCARD ; DEL $1 ; MULTI ; ... ; EXEC
    WATCH <key> ; (RENAME $1 <key> | COPY <key> $1 REPLACE | MOVE $1 1 | PERSIST $1) ; MULTI ; EXEC
    WATCH <key> ; SWAPDB <0..2> <0..2> ; MULTI ; EXEC => rare
    MULTI ; SELECT <0..2> ; ... ; SELECT 0 ; ... ; EXEC
    MULTI ; ... ; (MULTI | WATCH <key> | UNWATCH | NOSUCHCOMMAND <0..9> | GET) ; ... ; EXEC
    (EXEC|DISCARD|UNWATCH|WATCH) => rare fixed
";
