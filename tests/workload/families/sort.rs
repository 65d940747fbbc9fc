//! `SORT` and `SORT_RO`.

use super::Family;

pub const FAMILY: Family =
    Family { name: "sort", keys: &["sortable"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    <item> = @40 <0..9> | @8 <-50..50> | @4 <-9..9>.<0..99> | (inf | 1e400 | 0x10 | '' | m1)
    <sort-order> = [ASC|DESC] [LIMIT (<index>|<0..3>) <index>]
    <by> = BY (weight:* | record:*->weight | record:*->none | none:*)
    <get> = GET ('#' | weight:* | record:*->name | record:*-> | record:* | constant)

    RPUSH <sortable> <item>+ => x3
    RPUSH <sortable> <-500..500>{100,900} => rare
    SADD <sortable> <item>+ => x2
    DEL <sortable>
    SET weight:<0..9> <item> => x2
    HSET record:<0..9> weight <item> name <value> => x2
    DEL weight:<0..9> record:<0..9>

    (SORT|SORT_RO) <sortable> [ALPHA | <by>] <sort-order> <get>{0,3} => x6 fixed
    SORT <sortable> [ALPHA | <by>] <sort-order> <get>{0,2} STORE (<list>|<sortable>) => x2 fixed
    (SORT|SORT_RO) <sortable> [ALPHA] <sort-order> [STORE <list>] => x2
    SORT <sortable> BY nosort <sort-order> <get>{0,2} STORE <list> => fixed
    // Only a list gives ties an order, and a set has none to keep.
    DEL <sortable> ; RPUSH $1 <item>{1,20} \
        ; SORT $1 BY nosort <sort-order> <get>{0,2} ; SORT $1 <by> ALPHA [DESC] <get>{0,2} => x2
    // Redis turns a sorted set into a skiplist to sort it, so none is left for OBJECT ENCODING.
    DEL <sortable> ; ZADD $1 (<0..5> <item>){1,20} \
        ; SORT $1 [ALPHA | <by> | BY nosort] <sort-order> <get>{0,2} [STORE <list>] ; DEL $1 => x2
";
