//! String commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "strings", keys: &[], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    SET <string> <value> [NX|XX] [GET] [EX <seconds> | PXAT <unix-millis> | KEEPTTL] => x3 both
    GET <string> => both
    INCRBY <string> <int>
    APPEND <string> <value>
    DELIFEQ <string> v<0..3> => valkey
";
