//! Hash commands, with field expiry.

use super::Family;

pub const FAMILY: Family =
    Family { name: "hashes", keys: &["hash"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    <fields> = @12 FIELDS #<member>+ | FIELDS (0|-1|2|4294967296) <member>
    <field-values> = @12 FIELDS #(<member> <value>)+ | FIELDS (0|-1|2|4294967296) <member> <value>
    <field-condition> = @12 (NX|XX|GT|LT) | (NX|XX|GT|LT) (NX|XX|GT|LT)
    <field-deadline> = EX <seconds> | PX <millis> | EXAT <unix-seconds> | PXAT <unix-millis>
    <hgetex-option> = @4 <field-deadline> | PERSIST
    <hsetex-option> = @4 <field-deadline> | KEEPTTL | FNX | FXX

    HSET <hash> (<member> <value>)+ => x4 both
    HSET <hash> (<many> <0..999>){100,1500} => rare
    HMSET <hash> (<member> <value>)+
    HSETNX <hash> <member> <value>
    HDEL <hash> <member>+ => both
    HDEL <hash> <many>{1000,9000} => rare
    HINCRBY <hash> <member> <int>
    HINCRBYFLOAT <hash> <member> <float>
    (HGET|HEXISTS|HSTRLEN) <hash> <member> => x2
    HMGET <hash> <member>+
    HLEN <hash>
    HGETALL <hash> => pairs both
    (HKEYS|HVALS) <hash> => unordered
    HRANDFIELD <hash> [<count> [WITHVALUES]] => shape
    HRANDFIELD <hash> (9223372036854775807|4611686018427387904|-9223372036854775808) [WITHVALUES] \
        => shape rare
    // Unmutated, as a cursor other than 0 means something else to each server.
    HSCAN <hash> (@4 0|-1|junk) [COUNT|MATCH|junk] => scan fixed rare
    HSCAN <hash> 0 [MATCH <glob>] [COUNT <count>] => scan pairs fixed
    HSCAN <hash> 0 [MATCH <glob>] NOVALUES [COUNT <count>] => scan fixed

    // A small hash has an order, which deadlines change.
    DEL <hash> ; HSET $1 (m<0..4> v<0..99>)+ ; HSET $1 m<0..4> <0..999> ; HGETALL $1
    DEL <hash> ; HSET $1 (m<0..4> v)+ ; HPEXPIREAT $1 <unix-millis> FIELDS #m<0..4>+ \
        ; HSETEX $1 [KEEPTTL|PXAT <unix-millis>] FIELDS #(m<0..4> <0..99>)+ \
        ; HPERSIST $1 FIELDS 1 m<0..4> ; HKEYS $1

    HEXPIRE <hash> <seconds> [<field-condition>] <fields>
    HPEXPIRE <hash> <millis> <fields> [<field-condition>]
    HEXPIREAT <hash> <unix-seconds> [<field-condition>] <fields>
    HPEXPIREAT <hash> <unix-millis> [<field-condition>] <fields>
    HPEXPIREAT <hash> <unix-millis> FIELDS #<many>{100,1500} => rare
    HPEXPIREAT <hash> (70368744177663|70368744177664) <fields> => rare
    HPERSIST <hash> <fields>
    (HTTL|HEXPIRETIME) <hash> <fields> => seconds
    (HPTTL|HPEXPIRETIME) <hash> <fields> => millis
    HGETDEL <hash> <fields>
    HGETEX <hash> [<hgetex-option>] <fields> => x2
    HGETEX <hash> [<hgetex-option>] <fields> <hgetex-option>
    HSETEX <hash> [FNX|FXX] [<field-deadline>|KEEPTTL] <field-values> => x2
    HSETEX <hash> [<hsetex-option>] <field-values> <hsetex-option>
    HSETEX <hash> (NX|XX) [FNX|FXX] [KEEPTTL] FIELDS #(<member> <value>)+ => valkey fixed
";
