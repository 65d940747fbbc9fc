//! `SORT` and `SORT_RO`.

use super::Family;

pub const FAMILY: Family =
    Family { name: "sort", keys: &["sortable"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    RPUSH <sortable> <-50..50>+ => x2
    SORT <sortable> [LIMIT <index> <index>] [ASC|DESC]
";
