//! Commands on keys of any type, and on databases.

use super::Family;

pub const FAMILY: Family =
    Family { name: "keys", keys: &[], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    <database> = @12 <0..2> | 15 | 16 | -1
    <condition> = @6 (NX|XX|GT|LT) | (NX|XX|GT|LT) (NX|XX|GT|LT)
    <type> = string | list | set | zset | hash | stream | STRING

    SET <string> <value> => x6
    SET <odd> <value> => rare
    (DEL|UNLINK) <key>+
    (EXISTS|TOUCH) <key>+
    TYPE <key>
    (RENAME|RENAMENX) <key> <key> => x2
    COPY <key> <key> [DB <database>] [REPLACE] => x2
    MOVE <key> <database>

    EXPIRE <key> <seconds> [<condition>]
    PEXPIRE <key> <millis> [<condition>]
    EXPIREAT <key> <unix-seconds> [<condition>]
    PEXPIREAT <key> <unix-millis> [<condition>]
    PEXPIREAT <key> <unix-millis> ; PERSIST $1 ; TTL $1
    PERSIST <key>
    (TTL|EXPIRETIME) <key> => seconds
    (PTTL|PEXPIRETIME) <key> => millis

    KEYS <glob> => unordered
    SCAN 0 [MATCH <glob>] [COUNT <count>] [TYPE <type>] => scan
    RANDOMKEY => shape
    DBSIZE
    OBJECT (REFCOUNT|FREQ) <key> => shape
    // For a key that exists we answer with an error, as idle time is not tracked.
    OBJECT IDLETIME absent => rare fixed
    OBJECT HELP => kind rare

    SELECT <database> ; ... ; SELECT 0
    SWAPDB <database> <database> => rare
    SELECT <0..5> => rare ; FLUSHDB [SYNC|ASYNC] ; SELECT 0
    FLUSHALL (@30 NOW | SYNC | ASYNC |) => rare fixed
    PING [<value>] => rare
    ECHO <value> => rare
";
