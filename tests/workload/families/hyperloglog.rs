//! HyperLogLog commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "hyperloglog", keys: &["hll"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    PFADD <hll> <member>+ => x3
    PFADD <hll> <many>{200,1500} => rare
    PFCOUNT <hll>+
";
