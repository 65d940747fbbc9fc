//! String commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "strings", keys: &[], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    <lifetime> = EX <seconds> | PX <millis> | EXAT <unix-seconds> | PXAT <unix-millis>
    <guess> = v<0..2>
    // The digests of `v0` and `v1`, and one of nothing stored.
    <digest> = 1510e373b29c80c3 | 699A96A965CD390D | 0123456789abcdef
    <comparison> = (IFEQ|IFNE) <guess> | (IFDEQ|IFDNE) <digest>
    <position> = @12 <0..50> | @2 <8180..8200> | @2 <65500..65600> | -1 | 536870912 \
        | 9223372036854775807
    <long-float> = @8 <float> | <-999..999>e<-25..25> | 0x<1..99>p<-9..9> | 1e4932 | -1e4932 | 1e

    SET <string> (<value>|<guess>) => x3 both
    SET <string> <value> [NX|XX] [GET] [<lifetime>|KEEPTTL] ; PEXPIRETIME $1 => x2 millis
    SET <string> <value> (NX|XX|GET|KEEPTTL|<lifetime>|IFEQ <guess>|IFNE <guess>)+
    // Redis sends two replies for GET with a malformed digest, so this line is never mutated.
    SET <string> <guess> <comparison> [GET] [<lifetime>] => x2 fixed
    SET <string> <guess> (IFDEQ|IFDNE) (<digest>|<value>)
    (SETNX|GETSET) <string> <value>
    SETEX <string> <seconds> <value>
    PSETEX <string> <millis> <value>
    (MSET|MSETNX) (<string> <value>)+
    MSETEX #(<string> <value>)+ [NX|XX] [<lifetime>|KEEPTTL]

    GET <string> => x2 both
    MGET <key>+
    (STRLEN|DIGEST|GETDEL) <string>
    GETEX <string> [<lifetime>|PERSIST]
    DELEX <key> [<comparison>]
    SET <string> <guess> => valkey ; DELIFEQ $1 <guess>
    DELIFEQ <key> <guess> => valkey

    APPEND <string> <value>
    SETRANGE <string> <position> <value> => fixed
    SETRANGE <string> <0..20> v<0..9>
    (GETRANGE|SUBSTR) <string> (<index>|<position>) (<index>|<position>)

    MSET lcs:a <0..99999999><0..99999999> lcs:b <0..99999999><0..99999999>
    LCS (@9 lcs:a|<key>) (@9 lcs:b|lcs:none) [LEN] [IDX] [MINMATCHLEN <-1..3>] [WITHMATCHLEN] => fixed
    LCS lcs:b lcs:a (IDX|LEN|WITHMATCHLEN|MINMATCHLEN <int>){0,3}

    SET <string> <int>
    (INCR|DECR) <string>
    (INCRBY|DECRBY) <string> <int>
    INCREX <string> [BYINT <int>] [SATURATE] [LBOUND <int>] [UBOUND <int>] \
        [<lifetime> [ENX]|PERSIST] => x2

    // Keys of their own, never mutated, because Redis calls a whole result `embstr`, not `int`.
    <amount> = amount:<0..2>
    SET <amount> (@4 <long-float>|<value>)
    INCRBYFLOAT <amount> <long-float> => x2 fixed
    INCRBYFLOAT <key> nan => rare fixed
    PEXPIRETIME <amount> => millis
    INCREX <amount> [SATURATE] [LBOUND <long-float>] [UBOUND <long-float>] BYFLOAT <long-float> \
        [<lifetime> [ENX]|PERSIST] => x2 fixed
    INCREX <amount> (BYINT 2|BYFLOAT .5|SATURATE|LBOUND 0|UBOUND 9|ENX|PERSIST|<lifetime>)+ => fixed
";
